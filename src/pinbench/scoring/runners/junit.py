"""The `command` runner: one program is one test, which passes by exiting with 0.

The `junit` runner: any command that writes JUnit XML.

Reading one JUnit report, which the project's code may have had a hand in.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import TypeVar
from xml.parsers import expat

from junitparser import Attr, Error, JUnitXml, JUnitXmlError, TestCase, TestSuite

from pinbench.errors import PinbenchError
from pinbench.sandbox.protocol import Exit, Mount
from pinbench.scoring.runners import protocol
from pinbench.scoring.runners.protocol import (
    Findings,
    SuiteJob,
    SuiteRun,
    Verdict,
    plain_files,
    run_to_end,
)

MOST_DEPTH = 64
MOST_ELEMENTS = 500_000
LONGEST_ID = 2000

# XML forbids these, yet reporters copy them from a failure's message, colours above all.
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")

# GoogleTest and CTest say it in an attribute, and may add no element.
_BY_STATUS: dict[str, Verdict] = {
    **dict.fromkeys(["notrun", "disabled", "skipped"], "skipped"),
    **dict.fromkeys(["fail", "failed", "error"], "failed"),
}

T = TypeVar("T")


class _Case(TestCase):
    file = Attr()
    status = Attr()


def read_report(data: bytes, found: Findings) -> None:
    """Add a report's tests to `found`. Raises ValueError, adding nothing, if it is not one."""
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = _CONTROLS.sub(b"?", data)
    try:
        _screen(data)
        root = JUnitXml.fromstring(data)
    except JUnitXmlError:
        raise ValueError("its root is neither <testsuites> nor <testsuite>") from None
    except (expat.ExpatError, SyntaxError, LookupError) as error:
        raise ValueError(str(error)) from None
    _read_suite(root, (), found)


def _screen(data: bytes) -> None:
    """Refuse what would be costly to parse, before any tree is built."""
    depth = elements = 0

    def enter(*_: object) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > MOST_DEPTH:
            raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
        if elements > MOST_ELEMENTS:
            raise ValueError(f"it has more than {MOST_ELEMENTS:,} elements")

    def leave(_: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which could define entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.StartDoctypeDeclHandler = refuse
    parser.Parse(data, True)


def _read_suite(suite: JUnitXml | TestSuite, names: Sequence[str], found: Findings) -> None:
    for error in _children(suite, Error):
        found.faults.append(f"a suite failed outside its tests: {error.message or 'no message'}")
    for case in _children(suite, _Case):
        if not case.name:
            found.faults.append("a test has no name")
        elif test := _id(case, names):
            found.settle(test, _verdict(case), _detail(case))
        else:
            found.faults.append(f"a test's id is longer than {LONGEST_ID:,} characters")
    for inner in _children(suite, TestSuite):
        _read_suite(inner, [*names, inner.name or ""], found)


def _children(suite: JUnitXml | TestSuite, kind: type[T]) -> Iterator[T]:
    children: Callable[[type[T]], Iterator[T]] = suite.iterchildren
    return children(kind)


def _id(case: _Case, suites: Sequence[str]) -> str | None:
    # Most reporters give a case its suite's name again as the class.
    groups = [name for name, _ in groupby(filter(None, [*suites, case.classname]))]
    if sum(map(len, [*groups, case.name, case.file or ""])) > LONGEST_ID:
        return None
    return (f"{case.file}::" if case.file else "") + " > ".join([*groups, case.name])


def _verdict(case: _Case) -> Verdict:
    if case.is_failure or case.is_error:
        return "failed"
    return "skipped" if case.is_skipped else _BY_STATUS.get(case.status, "passed")


def _detail(case: _Case) -> str:
    parts = (part.strip() for each in case.result for part in (each.message, each.text) if part)
    return "\n".join(dict.fromkeys(parts))


REPORTS = "/opt/reports"
MOST_FILES = 10_000
MOST_BYTES = 32 * 2**20

# Inside the mount, because some tools remove the folder and make it again.
VARIABLES = {
    "PINBENCH_JUNIT_DIR": f"{REPORTS}/junit",
    "PINBENCH_JUNIT_FILE": f"{REPORTS}/junit/junit.xml",
}


class JUnitRunner:
    """The whole command gets `test_seconds`, since nothing tells which test is running."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        suite = job.suite
        if not suite.run:
            raise PinbenchError(
                f"The suite {suite.name} has nothing to run. "
                "Give it a command, such as `run: [sh, /opt/oracle/run.sh]`."
            )
        reports = job.scratch / "reports"
        (reports / "junit").mkdir(parents=True)
        writable = [Mount(reports, REPORTS, writable=True)]
        ended, log = run_to_end(job, suite.run, writable, VARIABLES)
        found = judge(ended, reports, suite.test_seconds)
        faults = list(dict.fromkeys(found.faults))
        return SuiteRun(found.verdicts, faults, details=found.details, log=log)


def judge(ended: Exit, reports: Path, seconds: float) -> Findings:
    """The verdicts of a command that was given VARIABLES, with `reports` mounted at REPORTS."""
    # What a command had written when it was cut short is a matter of timing.
    if ended.ended_by == "timeout":
        return Findings(faults=[f"the command did not end within {seconds:g} s"])
    if ended.ended_by == "output-limit":
        return Findings(faults=["the command printed more than the sandbox allows"])
    try:
        found = _read(reports)
    except OSError as error:
        return Findings(faults=[f"the reports cannot be read: {error.strerror}"])

    exited = f"the command exited with {ended.code}"
    if found is None:
        cause = ", as when a program is missing," * (ended.code in protocol.NOT_STARTED)
        return Findings(faults=[f"{exited}{cause} and wrote no report to PINBENCH_JUNIT_DIR"])
    if not found.faults and not found.verdicts:
        found.faults.append("the reports hold no test")
    if not found.faults and ended.code and "failed" not in found.verdicts.values():
        found.faults.append(f"{exited}, but its reports show no failure")
    return found


def _read(reports: Path) -> Findings | None:

    files = sorted(islice(plain_files(reports), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        return Findings(faults=[f"the report folder holds more than {MOST_FILES:,} files"])
    files = [(name, path) for name, path in files if name.endswith(".xml")]
    if sum(path.stat().st_size for _, path in files) > MOST_BYTES:
        return Findings(faults=[f"the reports are larger than {MOST_BYTES // 2**20} MiB"])
    found = Findings()
    for name, path in files:
        try:
            read_report(path.read_bytes(), found)
        except ValueError as error:
            shown = name.removeprefix("junit/").encode(errors="backslashreplace").decode()
            found.faults.append(f"{shown} is not JUnit XML: {error}")
    return found if files else None


class CommandRunner:
    """For checks that judge a snapshot from outside, in any language."""

    version = 2

    def run(self, job: SuiteJob) -> SuiteRun:
        suite = job.suite
        if not suite.run:
            raise PinbenchError(
                f"The suite {suite.name} has nothing to run. "
                "Give it a command, such as `run: [sh, /opt/oracle/check.sh]`."
            )
        ended, log = run_to_end(job, suite.run)
        if ended.succeeded:
            return SuiteRun({suite.name: "passed"}, log=log)

        reason = _reason(ended, suite.test_seconds)
        not_started = ended.ended_by == "itself" and ended.code in protocol.NOT_STARTED
        return SuiteRun(
            {suite.name: "timed-out" if ended.ended_by == "timeout" else "failed"},
            faults=[f"{' '.join(suite.run)}: a program could not be started"] * not_started,
            details={suite.name: f"{reason}\n{log[-protocol.DETAIL_CHARACTERS :]}".strip()},
            log=log,
        )


def _reason(ended: Exit, seconds: float) -> str:
    if ended.ended_by == "timeout":
        return protocol.out_of_time(seconds)
    if ended.ended_by == "output-limit":
        return protocol.TOO_MUCH_OUTPUT
    return f"It exited with {ended.code}."

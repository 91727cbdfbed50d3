"""The `command` runner, which goes by an exit code, and the `junit` runner, which reads XML.

The project's code may have written the reports, so they are read with limits.
"""

import codecs
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any
from xml.parsers import expat

from junitparser import Attr, Error, JUnitXml, JUnitXmlError, TestCase, TestSuite

from pinbench.sandbox.protocol import Exit, Mount
from pinbench.scoring.runners import protocol
from pinbench.scoring.runners.protocol import SuiteJob, SuiteRun, Verdict, plain_files, run_to_end

REPORTS = "/opt/reports"
_MOST_FILES = 10_000
MOST_BYTES = 32 * 2**20

# Inside the mount, because some tools remove the folder and make it again.
VARIABLES = {
    "PINBENCH_JUNIT_DIR": f"{REPORTS}/junit",
    "PINBENCH_JUNIT_FILE": f"{REPORTS}/junit/junit.xml",
}

_MOST_DEPTH = 64
_MOST_ELEMENTS = 500_000
_LONGEST_ID = 2000

# XML forbids these, yet reporters copy them from a failure's message, colours above all.
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")

# GoogleTest and CTest say it in an attribute, and may add no element.
_BY_STATUS: dict[str, Verdict] = {
    **dict.fromkeys(["notrun", "disabled", "skipped"], "skipped"),
    **dict.fromkeys(["fail", "failed", "error"], "failed"),
}


class CommandRunner:
    """Runs any command as a single test, which passes by exiting with 0."""

    version = 2

    def run(self, job: SuiteJob) -> SuiteRun:
        suite, argv = job.suite, job.suite.run or ()
        ended, log = run_to_end(job, argv)
        if ended.succeeded:
            return SuiteRun({suite.name: "passed"}, log=log)

        verdict, reason = protocol.failure_of(ended, suite.test_seconds)
        not_started = ended.ended_by == "itself" and ended.code in protocol.NOT_STARTED
        return SuiteRun(
            {suite.name: verdict},
            faults=[f"{' '.join(argv)}: a program could not be started"] if not_started else [],
            details={suite.name: f"{reason}\n{log[-protocol.DETAIL_CHARACTERS :]}".strip()},
            log=log,
        )


class JUnitRunner:
    """Runs a command that writes JUnit XML. `test_seconds` limits the whole command."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        ended, log, reports = run_with_reports(job, job.suite.run or (), VARIABLES)
        return replace(judge(ended, reports, job.suite.test_seconds), log=log)


def run_with_reports(
    job: SuiteJob, argv: Sequence[str], variables: Mapping[str, str]
) -> tuple[Exit, str, Path]:
    """Run a test command, and return how it ended, its output and the folder of its reports."""
    reports = job.scratch / "reports"
    (reports / "junit").mkdir(parents=True)
    return *run_to_end(job, argv, [Mount(reports, REPORTS, writable=True)], variables), reports


def judge(ended: Exit, reports: Path, seconds: float) -> SuiteRun:
    """Read the verdicts from the JUnit reports that a finished command left in `reports`."""
    # What a command had written when it was cut short is a matter of timing.
    if ended.ended_by == "timeout":
        return SuiteRun(faults=[f"the command did not end within {seconds:g} s"])
    if ended.ended_by == "output-limit":
        return SuiteRun(faults=["the command printed more than the sandbox allows"])
    try:
        found = _read(reports)
    except OSError as error:
        return SuiteRun(faults=[f"the reports cannot be read: {error.strerror}"])

    exited = f"the command exited with {ended.code}"
    if found is None:
        cause = ", as when a program is missing," if ended.code in protocol.NOT_STARTED else ""
        return SuiteRun(faults=[f"{exited}{cause} and wrote no report to PINBENCH_JUNIT_DIR"])
    if not found.faults and not found.verdicts:
        found.faults.append("the reports hold no test")
    if not found.faults and ended.code and "failed" not in found.verdicts.values():
        found.faults.append(f"{exited}, but its reports show no failure")
    return found


def _read(reports: Path) -> SuiteRun | None:
    files = sorted(islice(plain_files(reports), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        return SuiteRun(faults=[f"the report folder holds more than {_MOST_FILES:,} files"])
    files = [(name, path) for name, path in files if name.endswith(".xml")]
    if sum(path.stat().st_size for _, path in files) > MOST_BYTES:
        return SuiteRun(faults=[f"the reports are larger than {MOST_BYTES // 2**20} MiB"])
    found = SuiteRun()
    for name, path in files:
        try:
            read_report(path.read_bytes(), found)
        except ValueError as error:
            shown = name.removeprefix("junit/").encode(errors="backslashreplace").decode()
            found.faults.append(f"{shown} is not JUnit XML: {error}")
    return found if files else None


class _Case(TestCase):
    file = Attr()
    status = Attr()


def read_report(data: bytes, found: SuiteRun) -> None:
    """Add a JUnit report's tests to `found`. If it is invalid, add none and raise ValueError."""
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
    """Reject XML that would be costly to parse, before any tree is built."""
    depth = elements = 0

    def enter(*_: object) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > _MOST_DEPTH:
            raise ValueError(f"it is nested more than {_MOST_DEPTH} deep")
        if elements > _MOST_ELEMENTS:
            raise ValueError(f"it has more than {_MOST_ELEMENTS:,} elements")

    def leave(_: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which could define entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.StartDoctypeDeclHandler = refuse
    parser.Parse(data, True)


def _read_suite(suite: JUnitXml | TestSuite, names: Sequence[str], found: SuiteRun) -> None:
    children: Callable[[type], Iterator[Any]] = suite.iterchildren
    for error in children(Error):
        found.faults.append(f"a suite failed outside its tests: {error.message or 'no message'}")
    for case in children(_Case):
        if not case.name:
            found.faults.append("a test has no name")
        elif test := _id(case, names):
            found.settle(test, _verdict(case), _detail(case))
        else:
            found.faults.append(f"a test's id is longer than {_LONGEST_ID:,} characters")
    for inner in children(TestSuite):
        _read_suite(inner, [*names, inner.name or ""], found)


def _id(case: _Case, suites: Sequence[str]) -> str | None:
    # Most reporters give a case its suite's name again as the class.
    groups = [name for name, _ in groupby(filter(None, [*suites, case.classname]))]
    if sum(map(len, [*groups, case.name, case.file or ""])) > _LONGEST_ID:
        return None
    return (f"{case.file}::" if case.file else "") + " > ".join([*groups, case.name])


def _verdict(case: _Case) -> Verdict:
    if case.is_failure or case.is_error:
        return "failed"
    return "skipped" if case.is_skipped else _BY_STATUS.get(case.status, "passed")


def _detail(case: _Case) -> str:
    parts = (part.strip() for each in case.result for part in (each.message, each.text) if part)
    return "\n".join(dict.fromkeys(parts))

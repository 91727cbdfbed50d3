"""The `node-test` and `pytest` runners, which run each test file in its own watched process.

The process reports each event on a numbered, signed line, so the project's code cannot forge a
verdict. Time limits are enforced from outside it.
"""

import hashlib
import json
import re
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, cast, get_args

from pinbench.errors import PinbenchError, listing
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import TOOLCHAIN, Command, Exit
from pinbench.scoring.runners import protocol
from pinbench.scoring.runners.protocol import (
    ORACLE,
    SCORER,
    SuiteJob,
    SuiteRun,
    Verdict,
    planted_for_pytest,
)

_LINE_BYTES = 2**20


class ProcessEvent(NamedTuple):
    """One thing that happened in the test process."""

    event: str
    name: str = ""
    detail: str = ""


FORGED = ProcessEvent("tampered", detail="the project's code tampered with the test report")


class Channel:
    """Reads a test process's events. A line with a wrong signature or number is a forgery."""

    def __init__(self) -> None:
        self.key = secrets.token_hex(32)
        self._number = 0
        self._partial = b""

    def read(self, data: bytes) -> Iterator[ProcessEvent]:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in filter(None, lines):
            yield self._open(line)
        if len(self._partial) > _LINE_BYTES:
            self._partial = b""
            yield FORGED

    def _open(self, line: bytes) -> ProcessEvent:
        signature, _, body = line.partition(b" ")
        signed = b"%d %b %b" % (self._number, body, self.key.encode())
        if signature != hashlib.sha256(signed).hexdigest().encode():
            return FORGED
        self._number += 1
        try:
            fields = json.loads(body)
            return ProcessEvent(*(_encodable(fields[field]) for field in ProcessEvent._fields))
        except (ValueError, LookupError, TypeError, AttributeError):
            return FORGED


def _encodable(text: str) -> str:
    # A name or a message may hold half a surrogate pair, which no file can store.
    return text.encode(errors="backslashreplace").decode()


_START_SECONDS = 120
"""The time for the sandbox and the framework to start. It does not count against any test."""

_LOAD_SECONDS = 30
"""The least time that a test file gets to compile and load, however short `test_seconds` is."""

# Records get the real standard output as descriptor 3, and all that is printed goes to the log.
_REDIRECT = ("sh", "-c", 'exec "$@" 3>&1 1>&2', "sh")


@dataclass(frozen=True)
class Framework:
    """A suite runner for a test framework, whose program in scoring/NAME runs one test file."""

    name: str
    version: int
    argv: Sequence[str]
    needs: str
    """What the toolchain must have, in words."""
    test_file: re.Pattern[str]
    test_file_words: str
    printed_pass: re.Pattern[str]
    """Matches the framework's usual report, which only the project's code can have printed."""
    env: Mapping[str, str] = field(default_factory=dict)
    planted: Callable[[Path], set[str]] = lambda _: set()
    """Finds the files in a snapshot that try to fake a pass."""

    def run(self, job: SuiteJob) -> SuiteRun:
        """Run each file in a process, and its remaining tests in a new one after a hang or exit."""
        protocol.require_scorer(job, self.name)
        flags = self.planted(job.workspace)
        paths = (path for path in job.oracle.rglob("*") if self.test_file.fullmatch(path.name))
        files = sorted(path.relative_to(job.oracle).as_posix() for path in paths if path.is_file())
        suite = SuiteRun(faults=[] if files else [f"no file is named {self.test_file_words}"])
        deadline = time.monotonic() + max(job.suite_seconds, job.suite.test_seconds)
        log = Excerpt(protocol.LOG_BYTES)
        for file in files:
            found = _run_file(self, job, file, deadline, log)
            suite.verdicts |= {f"{file}::{name}": each for name, each in found.verdicts.items()}
            suite.details |= {f"{file}::{name}": each for name, each in found.details.items()}
            suite.faults += [f"{file}: {fault}" for fault in dict.fromkeys(found.faults)]
            flags.update(found.flags)
        return replace(suite, flags=sorted(flags), log=log.text())


@dataclass
class _Running:
    kind: str
    name: str
    has_children: bool = False


@dataclass
class _WatchedProcess:
    """Runs a file's tests that have no verdict yet, until they end or one hangs or exits."""

    _framework: Framework
    _job: SuiteJob
    _file: str
    _found: SuiteRun
    _settled: set[str]
    """What a restarted process must skip, each as "test NAME" or "suite NAME"."""
    _log: Excerpt

    def __post_init__(self) -> None:
        self._printed = Excerpt(protocol.LOG_BYTES)
        self._channel = Channel()
        self._settled_before = frozenset(self._settled)
        self._running: list[_Running] = []
        self._limit: float = _START_SECONDS
        self._deadline = time.monotonic() + self._limit
        self._ready = self._done = self._hung = self._stopped = False
        self._tampering = self._abort_reason = ""

    def run(self, seconds: float) -> bool:
        """Run the process, and return whether starting another could give more verdicts."""
        request = {
            "key": self._channel.key,
            "file": f"{ORACLE}/{self._file}",
            "settled": sorted(self._settled_before),
            "python_path": list(self._job.python_path),
        }
        command = Command(
            argv=[*_REDIRECT, *self._framework.argv],
            env={**self._job.env, **self._framework.env},
            mounts=protocol.job_mounts(self._job),
            path=self._job.path,
            stdin=json.dumps(request).encode(),
            timeout_seconds=seconds,
            grace_seconds=protocol.GRACE_SECONDS,
        )
        ended = self._job.sandbox.run(command, self._read, self._print, self._should_end)
        if self._stopped:
            raise protocol.stopped_in(f"the suite {self._job.suite.name}")
        if not self._ready and ended.ended_by != "timeout":
            raise PinbenchError(
                listing(
                    f"The suite {self._job.suite.name} could not be started:",
                    [self._printed.text()[-protocol.DETAIL_CHARACTERS :].strip() or "no output"],
                    f"It needs sh and {self._framework.needs} in the toolchain, "
                    f"and scoring/{self._framework.name}/tools.yaml.",
                )
            )
        if self._framework.printed_pass.search(self._printed.text()):
            self._found.flags.append("the project's code printed a test report")
        if self._done:
            return False
        self._blame(ended)
        return self._settled != self._settled_before

    def _print(self, data: bytes) -> None:
        self._log(data)
        self._printed(data)

    def _should_end(self) -> bool:
        self._stopped = self._stopped or self._job.stop()
        self._hung = self._hung or time.monotonic() > self._deadline
        return self._stopped or self._hung

    def _read(self, data: bytes) -> None:
        for record in self._channel.read(data):
            if not self._hung:
                self._take(record)

    def _take(self, record: ProcessEvent) -> None:
        limit = self._job.suite.test_seconds
        match record.event:
            case "ready":
                self._ready = True
                limit = max(limit, _LOAD_SECONDS)
            case "test-began" | "suite-began":
                if self._running:
                    self._running[-1].has_children = True
                self._running.append(_Running(record.event.removesuffix("-began"), record.name))
            case "ended":
                del self._running[-1:]
            case event if event in get_args(Verdict):
                self._settle(record.name, cast(Verdict, event), record.detail)
            case _:
                self._note(record)
                return
        # Only progress resets the deadline, since the project's code can cause the other records.
        self._limit, self._deadline = limit, time.monotonic() + limit

    def _note(self, record: ProcessEvent) -> None:
        match record.event:
            case "done":
                self._done = True
            case "aborted":
                self._abort_reason = record.detail
            case "fault":
                self._found.faults.append(record.detail)
            case "flag":
                self._found.flags.append(record.detail)
            case "tampered":
                self._found.flags.append(record.detail)
                self._tampering = record.detail

    def _settle(self, name: str, verdict: Verdict, detail: str) -> None:
        if f"test {name}" in self._settled_before:
            return
        if verdict == "passed" and self._tampering:
            verdict, detail = "failed", f"It cannot be trusted: {self._tampering}."
        self._found.settle(name, verdict, detail)
        self._settled.add(f"test {name}")

    def _blame(self, ended: Exit) -> None:
        """Record the process's early end as a failure of the test or group that was running."""
        verdict, reason = self._cause(ended)
        if ended.succeeded and not self._abort_reason:
            self._found.flags.append("the project's code exited with 0 before the tests had ended")
        if not self._running:
            self._found.faults.append(f"ended early, outside any test: {reason}")
            return
        last = self._running[-1]
        if last.kind == "test" and not last.has_children:
            if last.name not in self._found.verdicts:
                self._settle(last.name, verdict, reason)
        else:
            self._found.faults.append(f'"{last.name}" ended early, outside its tests: {reason}')
            self._settled.add(f"{last.kind} {last.name}")

    def _cause(self, ended: Exit) -> tuple[Verdict, str]:
        if self._hung:
            return "timed-out", protocol.out_of_time(self._limit)
        if ended.ended_by == "timeout":
            return "timed-out", "The whole suite ran out of time."
        if ended.ended_by == "output-limit":
            return "failed", protocol.TOO_MUCH_OUTPUT
        return "failed", self._abort_reason or f"The process exited with {ended.code}."


def _run_file(
    framework: Framework, job: SuiteJob, file: str, deadline: float, log: Excerpt
) -> SuiteRun:
    found, settled = SuiteRun(), set[str]()
    while (seconds := deadline - time.monotonic()) > 0:
        if not _WatchedProcess(framework, job, file, found, settled, log).run(seconds):
            break
    else:
        found.faults.append("the whole suite ran out of time before this file was done")
    if not found.verdicts and not found.faults:
        found.faults.append("holds no test")
    return found


NODE_TEST = Framework(
    name="node-test",
    version=1,
    argv=("node", f"--test-reporter={SCORER}/reporter.mjs", f"{SCORER}/main.mjs"),
    needs="Node 24",
    test_file=re.compile(r".*\.test\.[cm]?[jt]s", re.S),
    test_file_words="*.test.ts, *.test.js or the like",
    printed_pass=re.compile(r"^ *(ok \d+ - |(#|\u2139) pass \d|\u2714 .* \([\d.]+ms\)$)", re.M),
)
"""Runs node:test files. A test's id is `FILE::GROUP > NAME`, from the suite's folder."""


PYTEST = Framework(
    name="pytest",
    version=1,
    argv=(f"{TOOLCHAIN}/bin/python", "-s", "-u", f"{SCORER}/main.py"),
    needs="Python 3.10 or later",
    test_file=re.compile(r"(test_.*|.*_test)\.py", re.S),
    test_file_words="test_*.py or *_test.py",
    printed_pass=re.compile(r"::\S{1,300} PASSED\b|PASSED \S{1,300}::|\d passed in [\d.]+s"),
    env={
        # The order of a set may decide a verdict, or the number in a parametrised test's id.
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
    },
    planted=planted_for_pytest,
)
"""Runs pytest and unittest files. A test's id is `FILE::CLASS::NAME[PARAMETERS]`."""

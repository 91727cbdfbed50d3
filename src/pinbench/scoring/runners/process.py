"""One process on one test file, watched from outside."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import cast, get_args

from pinbench.errors import PinbenchError, listing
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import Command, Exit
from pinbench.scoring.protocol import ORACLE, SuiteJob, Verdict
from pinbench.scoring.runners import common
from pinbench.scoring.runners.channel import Channel, Record
from pinbench.scoring.runners.findings import Findings

START_SECONDS = 120
"""For the sandbox and the framework to come up. It is no part of any test's time."""

LOAD_SECONDS = 30
"""The least that a test file gets to compile and load, however short `test_seconds` is."""

# Records get the real standard output as descriptor 3, and all that is printed goes to the log.
_REDIRECT = ("sh", "-c", 'exec "$@" 3>&1 1>&2', "sh")


@dataclass(frozen=True)
class Framework:
    """A test framework with a program in scoring/NAME that runs one file and sends records."""

    name: str
    argv: Sequence[str]
    needs: str
    """What the toolchain must have, in words."""
    test_file: re.Pattern[str]
    test_file_words: str
    printed_pass: re.Pattern[str]
    """The framework's own report, which only the project's code can have printed."""
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass
class _Running:
    kind: str
    name: str
    has_children: bool = False


class WatchedProcess:
    """Runs a file's unsettled tests until they end, or until one hangs or exits."""

    def __init__(
        self, framework: Framework, job: SuiteJob, file: str, found: Findings, log: Excerpt
    ) -> None:
        self._framework = framework
        self._job = job
        self._file = file
        self._found = found
        self._log = log
        self._printed = Excerpt(common.LOG_BYTES)
        self._channel = Channel()
        self._settled_before = frozenset(found.settled)
        self._running: list[_Running] = []
        self._limit: float = START_SECONDS
        self._deadline = time.monotonic() + self._limit
        self._ready = self._done = self._hung = self._stopped = False
        self._tampering = self._abort_reason = ""

    def run(self, seconds: float) -> bool:
        """Returns whether a new process could give more verdicts."""
        request = {
            "key": self._channel.key,
            "file": f"{ORACLE}/{self._file}",
            "settled": sorted(self._settled_before),
            "python_path": list(self._job.python_path),
        }
        command = Command(
            argv=[*_REDIRECT, *self._framework.argv],
            env={**self._job.env, **self._framework.env},
            mounts=common.mounts(self._job),
            path=self._job.path,
            stdin=json.dumps(request).encode(),
            timeout_seconds=seconds,
            grace_seconds=common.GRACE_SECONDS,
        )
        ended = self._job.sandbox.run(command, self._read, self._print, self._should_end)
        if self._stopped:
            raise common.stopped(self._job)
        if not self._ready and ended.ended_by != "timeout":
            raise PinbenchError(
                listing(
                    f"The suite {self._job.suite.name} could not be started:",
                    [self._printed.text()[-common.DETAIL_CHARACTERS :].strip() or "no output"],
                    f"It needs sh and {self._framework.needs} in the toolchain, "
                    f"and scoring/{self._framework.name}/tools.yaml.",
                )
            )
        if self._framework.printed_pass.search(self._printed.text()):
            self._found.flags.add("the project's code printed a test report")
        if self._done:
            return False
        self._blame(ended)
        return self._found.settled != self._settled_before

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

    def _take(self, record: Record) -> None:
        limit = self._job.suite.test_seconds
        match record.event:
            case "ready":
                self._ready = True
                limit = max(limit, LOAD_SECONDS)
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
        # Only progress winds the watchdog, since the project's code can cause the other records.
        self._limit, self._deadline = limit, time.monotonic() + limit

    def _note(self, record: Record) -> None:
        match record.event:
            case "done":
                self._done = True
            case "aborted":
                self._abort_reason = record.detail
            case "fault":
                self._found.faults.append(record.detail)
            case "flag":
                self._found.flags.add(record.detail)
            case "tampered":
                self._found.flags.add(record.detail)
                self._tampering = record.detail

    def _settle(self, name: str, verdict: Verdict, detail: str) -> None:
        if f"test {name}" in self._settled_before:
            return
        if verdict == "passed" and self._tampering:
            verdict, detail = "failed", f"It cannot be trusted: {self._tampering}."
        self._found.settle(name, verdict, detail)

    def _blame(self, ended: Exit) -> None:
        """Charge an early end to whatever was running."""
        verdict, reason = self._cause(ended)
        if ended.succeeded and not self._abort_reason:
            self._found.flags.add("the project's code exited with 0 before the tests had ended")
        if not self._running:
            self._found.faults.append(f"ended early, outside any test: {reason}")
            return
        last = self._running[-1]
        if last.kind == "test" and not last.has_children:
            if last.name not in self._found.verdicts:
                self._settle(last.name, verdict, reason)
        else:
            self._found.faults.append(f'"{last.name}" ended early, outside its tests: {reason}')
            self._found.settled.add(f"{last.kind} {last.name}")

    def _cause(self, ended: Exit) -> tuple[Verdict, str]:
        if self._hung:
            return "timed-out", common.out_of_time(self._limit)
        if ended.ended_by == "timeout":
            return "timed-out", "The whole suite ran out of time."
        if ended.ended_by == "output-limit":
            return "failed", common.TOO_MUCH_OUTPUT
        return "failed", self._abort_reason or f"The process exited with {ended.code}."

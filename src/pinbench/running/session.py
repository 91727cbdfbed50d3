"""One start of the agent in its sandbox, with its output kept and cleaned of secrets."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pinbench.agents.protocol import Output, Report, Session, Watch
from pinbench.running.access import Link
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.place import agent_command
from pinbench.running.services.step import Services
from pinbench.sandbox.protocol import Mount
from pinbench.store.disk_limit import DiskLimit

if TYPE_CHECKING:
    from pinbench.relay.relay import Line

OUTPUT_LIMIT = 256 * 2**20

LINGER_SECONDS = 10
"""How long an agent that has given its result may take to exit."""

RATE_LIMIT_SECONDS = 60
"""How long an agent may sit out a rate limit by itself. Codex would obey any Retry-After."""

GRACE_SECONDS = 5

_KEPT_OF_A_FLOOD = 2**18


@dataclass(frozen=True)
class SessionEnd:
    """What came of a start."""

    report: Report
    output: Output
    seconds: float
    cut_by: Literal["timeout", "output-limit", "disk-limit", "interrupt", "rate-limit"] | None
    unanswered_seconds: float = 0
    """How long its last model call had waited for an answer."""


def run_session(
    bench: Bench,
    cell: Cell,
    session: Session,
    link: Link,
    *,
    project: Path,
    keep_in: Path,
    seconds: float,
    services: Services,
    attachments: Sequence[Mount],
    disk: DiskLimit,
) -> SessionEnd:
    """Start the agent, and wait until nothing that it started is alive.

    Raises ServiceError if a service kept it from starting.
    """
    agent = bench.agent
    command = agent_command(bench, cell, agent.launch(session), project, session.home)
    command = replace(
        command,
        mounts=[*command.mounts, *attachments],
        model_socket=link.line.socket if link.line else None,
        timeout_seconds=seconds,
        output_limit=OUTPUT_LIMIT,
        # SIGINT comes first, and only after that one does Claude Code still report its cost.
        grace_seconds=GRACE_SECONDS,
        disk=disk,
    )
    watcher = _Watcher(agent.watch(), bench.stop, link.line)
    number = len(session.earlier) + 1
    stdout, stderr = keep_in / f"stdout-{number}.txt", keep_in / f"stderr-{number}.txt"
    with (
        _cut_if_they_fill(disk, [stdout, stderr]),
        stdout.open("wb") as out,
        stderr.open("wb") as err,
        link.redactor.writer(out) as write_out,
        link.redactor.writer(err) as write_err,
    ):

        def on_output(chunk: bytes) -> None:
            watcher.feed(chunk)
            write_out(chunk)

        def on_error(chunk: bytes) -> None:
            write_err(services.sift(chunk))

        def should_stop() -> bool:
            # The sandbox's own limit also covers the services' start, which is not the agent's.
            since = services.started_at
            return watcher.should_stop(since is not None and time.monotonic() - since > seconds)

        ended = bench.sandbox().run(services.around(command), on_output, on_error, should_stop)
    services.check_started()
    since = services.started_at
    spent = ended.seconds if since is None else min(ended.seconds, time.monotonic() - since)
    reason = watcher.reason if ended.ended_by == "stop" else ended.ended_by
    # An agent that we ended after its result has not failed, whatever the signal did to its code.
    output = Output(stdout, stderr, 0 if reason == "lingering" else ended.code)
    worked = spent - (RATE_LIMIT_SECONDS if reason == "rate-limit" else 0)
    cut_by = None if reason == "itself" or reason == "lingering" else reason
    return SessionEnd(
        agent.report(session, output), output, max(worked, 0), cut_by, watcher.unanswered
    )


@contextmanager
def _cut_if_they_fill(disk: DiskLimit, streams: Sequence[Path]) -> Iterator[None]:
    """Keep only the start of a stream that took a step past its disk limit."""
    try:
        yield
    finally:
        if disk.excess:
            for stream in filter(Path.exists, streams):
                if stream.stat().st_size > max(disk.added_bytes // 4, _KEPT_OF_A_FLOOD):
                    os.truncate(stream, _KEPT_OF_A_FLOOD)


_Reason = Literal["lingering", "interrupt", "rate-limit", "timeout"]


class _Watcher:
    """Decides when a session is to be ended before its time."""

    def __init__(self, watch: Watch, stop: threading.Event, line: "Line | None") -> None:
        self.reason: _Reason | None = None
        self.unanswered = 0.0
        self._watch, self._stop, self._line = watch, stop, line
        self._replies = 0
        self._last_output = self._last_look = self._last_unlimited = time.monotonic()

    def feed(self, chunk: bytes) -> None:
        self._last_output = time.monotonic()
        self._watch.feed(chunk)

    def should_stop(self, out_of_time: bool = False) -> bool:
        self.reason = self.reason or ("timeout" if out_of_time else self._reason(time.monotonic()))
        return self.reason is not None

    def _reason(self, now: float) -> _Reason | None:
        if self._watch.finished:
            return "lingering" if now - self._last_output > LINGER_SECONDS else None
        if self._stop.is_set():
            return "interrupt"
        if self._line is None or now - self._last_look < 1:
            return None
        tally = self._line.tally(0)
        is_waiting = (
            not tally.complete and tally.last_status is None and tally.calls == self._replies
        )
        self.unanswered = self.unanswered + now - self._last_look if is_waiting else 0
        self._last_look, self._replies = now, tally.calls
        if not tally.is_limited:
            self._last_unlimited = now
        return "rate-limit" if now - self._last_unlimited > RATE_LIMIT_SECONDS else None

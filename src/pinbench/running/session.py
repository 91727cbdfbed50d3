"""One session: a single start of the agent in its sandbox, with its output stored and redacted.

This module also builds the agent's command: its mounts and variables, the step's attachments, and
the programs that a scenario borrows from the system because no kit can supply them.
"""

import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal, NamedTuple
from weakref import WeakKeyDictionary

from pinbench.agents.protocol import AGENT, Launch, Output, Report, Session, Watch
from pinbench.errors import RefusedError, listing
from pinbench.running.access import ModelConnection
from pinbench.running.context import Cell, Context
from pinbench.running.services import Services
from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import HOME, WORKSPACE, Command, Mount, Sandbox
from pinbench.spec.loaded import Scenario
from pinbench.spec.services import ATTACHMENTS, ProgramSpec
from pinbench.store.disk_space import DiskLimit

if TYPE_CHECKING:
    from pinbench.relay.server import Line


_ASK = 'path=$(command -v "$1") && echo "$path" && exec "$path" --version'
_WHERE = {
    "bubblewrap": "This sandbox sees the host's /usr, but not /usr/local, /opt or /snap.",
    "docker": "Docker needs an `image` in the campaign that has it, or use `sandbox: bubblewrap`.",
}


class Program(NamedTuple):
    """A system program that a scenario needs, as it was found in the sandbox."""

    path: str
    version: str
    """The first line that the program prints for `--version`."""


_found: WeakKeyDictionary[Sandbox, dict[str, Program]] = WeakKeyDictionary()
_asking = threading.Lock()


def programs_of(sandbox: Sandbox, scenario: Scenario) -> dict[str, Program]:
    """Find a scenario's system programs, by variable. Refuse if one is missing.

    A missing program must never be scored as the agent's failure.
    """
    programs = {}
    for spec in scenario.spec.programs:
        with _asking:
            known, key = _found.setdefault(sandbox, {}), spec.model_dump_json()
            if key not in known:
                known[key] = _find(sandbox, spec, scenario.name)
        programs[spec.variable] = known[key]
    return programs


def describe_system(sandbox: Sandbox, scenarios: Iterable[Scenario]) -> dict[str, str]:
    """Return the versions of the sandbox and the system programs, for a run's record.

    It covers the whole campaign, so that its runs can be compared.
    """
    return sandbox.describe() | {
        name: program.version
        for scenario in scenarios
        for name, program in programs_of(sandbox, scenario).items()
    }


def _find(sandbox: Sandbox, spec: ProgramSpec, scenario: str) -> Program:
    problems = []
    for candidate in spec.candidates:
        said = capture(sandbox, Command(["sh", "-c", _ASK, "sh", candidate], timeout_seconds=60))
        path, _, rest = said.stdout.partition("\n")
        version = (rest.strip() or said.stderr.strip()).partition("\n")[0].strip()[:200]
        if not path:
            problems.append(f"{candidate}: not found")
        elif not said.exit.succeeded:
            problems.append(f"{candidate}: `--version` failed ({version or 'no output'})")
        elif wanted := _unmet(spec, version):
            problems.append(
                f"{candidate}: it is {version or 'of no version'}, and must be {wanted}"
            )
        else:
            return Program(path, version)
    heading = f"scenarios/{scenario} needs the program {spec.variable}, which the sandbox lacks:"
    raise RefusedError(listing(heading, problems, f"{spec.install} {_WHERE[sandbox.kind]}".strip()))


def _unmet(spec: ProgramSpec, line: str) -> str | None:
    found = re.search(r"\d+(\.\d+)+", line) or re.search(r"\d+", line)
    numbers = _numbers(found[0]) if found else []
    if spec.version and numbers[: len(_numbers(spec.version))] != _numbers(spec.version):
        return spec.version
    if spec.at_least and numbers < _numbers(spec.at_least):
        return f"{spec.at_least} or later"
    return None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]


def project_mounts(project: Path, workdir: str | None) -> list[Mount]:
    """Mount the project at /workspace and at `workdir`, so that a prompt's own paths work."""
    targets = dict.fromkeys([WORKSPACE, workdir or WORKSPACE])
    return [Mount(project, target, writable=True) for target in targets]


def joined(*variables: Mapping[str, str]) -> dict[str, str]:
    """Merge environment variables. A later value wins, but PYTHONPATH values are concatenated."""
    merged = {name: value for each in variables for name, value in each.items()}
    if paths := [each["PYTHONPATH"] for each in variables if each.get("PYTHONPATH")]:
        merged["PYTHONPATH"] = ":".join(paths)
    return merged


def agent_command(
    context: Context, cell: Cell, launch: Launch, project: Path, home: Path
) -> Command:
    """Build a command with the agent's mounts, variables and network, but no limits or model."""
    campaign, scenario = context.campaign, context.campaign.scenarios[cell.scenario]
    tools = context.provisioner.tools(
        f"scenario/{cell.scenario}", f"arm/{cell.arm}", context.agent_role
    )
    mounts = [*project_mounts(project, scenario.spec.workdir), Mount(home, HOME, writable=True)]
    if campaign.agent_files:
        mounts.append(Mount(context.frozen(campaign.agent_files).root, AGENT))
    return Command(
        argv=launch.argv,
        mounts=[*mounts, *tools.mounts],
        env={
            **joined(scenario.spec.env, context.provisioner.tools(f"scenario/{cell.scenario}").env),
            **{name: each.path for name, each in programs_of(context.sandbox(), scenario).items()},
            **campaign.arms[cell.arm].spec.env,
            **campaign.spec.agent.env,
            **launch.env,
        },
        path=tools.path,
        stdin=launch.stdin,
        network=campaign.spec.network == "open",
    )


def prompt_of(scenario: Scenario, step: int) -> str:
    """Return a step's prompt, followed by the list of its attachments."""
    prompt = scenario.prompts[step - 1]
    if not (files := _files(scenario, step)):
        return prompt
    lines = "".join(f"- {ATTACHMENTS}/{name}\n" for name in files)
    return f"{prompt.rstrip()}\n\nAttached:\n{lines}"


def lay_out_attachments(scenario: Scenario, step: int, folder: Path) -> list[Mount]:
    """Write a step's own attachments into a new folder, and return the mount for it."""
    if not (files := _files(scenario, step)):
        return []
    folder.mkdir(parents=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return [Mount(folder, ATTACHMENTS)]


def _files(scenario: Scenario, step: int) -> dict[str, bytes]:
    paths = scenario.spec.steps[step - 1].attachments
    return {PurePosixPath(path).name: scenario.attachments[path] for path in paths}


OUTPUT_LIMIT = 256 * 2**20

LINGER_SECONDS = 10
"""How long an agent that has given its result may take to exit."""

RATE_LIMIT_SECONDS = 60
"""How long an agent may wait on a rate limit by itself. Codex would obey any Retry-After."""

GRACE_SECONDS = 5

_KEPT_OF_A_FLOOD = 2**18


@dataclass(frozen=True)
class SessionEnd:
    """How a session ended: the agent's report, its output, its time and what cut it short."""

    report: Report
    output: Output
    seconds: float
    cut_by: Literal["timeout", "output-limit", "disk-limit", "interrupt", "rate-limit"] | None
    unanswered_seconds: float = 0
    """How long the session's last model call had waited for an answer."""


def run_session(
    context: Context,
    cell: Cell,
    session: Session,
    connection: ModelConnection,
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
    agent = context.agent
    command = agent_command(context, cell, agent.launch(session), project, session.home)
    command = replace(
        command,
        mounts=[*command.mounts, *attachments],
        model_socket=connection.line.socket if connection.line else None,
        timeout_seconds=seconds,
        output_limit=OUTPUT_LIMIT,
        # SIGINT comes first, and only after that one does Claude Code still report its cost.
        grace_seconds=GRACE_SECONDS,
        disk=disk,
    )
    watcher = _Watcher(agent.watch(), context.stop, connection.line)
    number = len(session.earlier) + 1
    stdout, stderr = keep_in / f"stdout-{number}.txt", keep_in / f"stderr-{number}.txt"
    with (
        _cut_if_they_fill(disk, [stdout, stderr]),
        stdout.open("wb") as out,
        stderr.open("wb") as err,
        connection.redactor.writer(out) as write_out,
        connection.redactor.writer(err) as write_err,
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

        ended = context.sandbox().run(services.around(command), on_output, on_error, should_stop)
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
    """Watches a running session, and decides whether to stop it before its time limit."""

    def __init__(self, watch: Watch, stop: threading.Event, line: "Line | None") -> None:
        self.reason: _Reason | None = None
        self.unanswered = 0.0
        self._watch, self._stop, self._line = watch, stop, line
        self._replies, self._earlier_calls = 0, line.forwarded if line else 0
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
        # A resumed agent that is still starting is not waiting on the last session's limit.
        if not tally.is_limited or self._line.forwarded == self._earlier_calls:
            self._last_unlimited = now
        return "rate-limit" if now - self._last_unlimited > RATE_LIMIT_SECONDS else None

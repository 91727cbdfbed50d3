"""One start of the agent in its sandbox, with its output kept and cleaned of secrets."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pinbench.agents.protocol import AGENT, Output, Report, Session
from pinbench.running.access import Link
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.sandbox.protocol import HOME, WORKSPACE, Command, Mount

OUTPUT_LIMIT = 256 * 2**20

LINGER_SECONDS = 10
"""How long an agent that has given its result may take to exit."""

GRACE_SECONDS = 5


@dataclass(frozen=True)
class SessionEnd:
    """What came of a start."""

    report: Report
    output: Output
    seconds: float
    cut_by: Literal["timeout", "output-limit", "interrupt"] | None


def run_session(
    bench: Bench,
    cell: Cell,
    session: Session,
    link: Link,
    *,
    project: Path,
    keep_in: Path,
    seconds: float,
) -> SessionEnd:
    """Start the agent, and wait until nothing that it started is alive."""
    campaign, agent = bench.campaign, bench.agent
    launch, watch = agent.launch(session), agent.watch()
    tools = bench.equipment.tools(f"scenario/{cell.scenario}", f"arm/{cell.arm}", "agent")
    mounts = [Mount(project, WORKSPACE, writable=True), Mount(session.home, HOME, writable=True)]
    if campaign.agent_files:
        mounts.append(Mount(bench.frozen(campaign.agent_files).root, AGENT))
    command = Command(
        argv=launch.argv,
        mounts=[*mounts, *tools.mounts],
        env={**campaign.arms[cell.arm].spec.env, **campaign.spec.agent.env, **launch.env},
        path=tools.path,
        stdin=launch.stdin,
        network=campaign.spec.network == "open",
        model_socket=link.line.socket if link.line else None,
        timeout_seconds=seconds,
        output_limit=OUTPUT_LIMIT,
        # SIGINT comes first, and only after that one does Claude Code still report its cost.
        grace_seconds=GRACE_SECONDS,
    )
    last_output, interrupted, lingered = time.monotonic(), False, False

    def should_stop() -> bool:
        nonlocal interrupted, lingered
        if not (interrupted or lingered):
            lingered = watch.finished and time.monotonic() - last_output > LINGER_SECONDS
            interrupted = not watch.finished and bench.stop.is_set()
        return interrupted or lingered

    number = len(session.earlier) + 1
    stdout, stderr = keep_in / f"stdout-{number}.txt", keep_in / f"stderr-{number}.txt"
    with (
        stdout.open("wb") as out,
        stderr.open("wb") as err,
        link.redactor.writer(out) as write_out,
        link.redactor.writer(err) as write_err,
    ):

        def on_output(chunk: bytes) -> None:
            nonlocal last_output
            last_output = time.monotonic()
            watch.feed(chunk)
            write_out(chunk)

        ended = bench.sandbox().run(command, on_output, write_err, should_stop)
    # An agent that we ended after its result has not failed, whatever the signal did to its code.
    output = Output(stdout, stderr, 0 if lingered else ended.code)
    cut_by: Literal["timeout", "output-limit", "interrupt"] | None = None
    if ended.ended_by == "timeout" or ended.ended_by == "output-limit":
        cut_by = ended.ended_by
    elif ended.ended_by == "stop" and interrupted:
        cut_by = "interrupt"
    return SessionEnd(agent.report(session, output), output, ended.seconds, cut_by)

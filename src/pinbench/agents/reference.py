"""An agent that needs no model and writes the reference solution, to show the best scores."""

import json
from collections.abc import Iterator, Sequence

from pinbench.agents.command import CommandAgent
from pinbench.agents.home import OURS, clear
from pinbench.agents.protocol import Launch, Output, Report, Session
from pinbench.agents.settings import unused
from pinbench.agents.stream import no_answer
from pinbench.agents.tracing import closing
from pinbench.sandbox.protocol import HOME, TOOLCHAIN
from pinbench.spec.campaign import AgentSpec
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage

_SOLUTION = f"{OURS}/solution"

# cp cannot put a file where a folder is, or a folder where a file or a link is.
_LAY_OVER = """
import json, os, shutil, sys
from pathlib import Path

for name in json.load(sys.stdin):
    source, target = Path(sys.argv[1], name), Path(name)
    if not os.path.lexists(source):
        if not any(folder.is_symlink() for folder in target.parents):
            shutil.rmtree(target, ignore_errors=True)
            if os.path.lexists(target):
                target.unlink()
        continue
    for place in [*reversed(target.parents), target]:
        wanted = place != target or (source.is_dir() and not source.is_symlink())
        if place.is_symlink() or (os.path.lexists(place) and not place.is_dir()):
            place.unlink()
        if wanted:
            place.mkdir(exist_ok=True)
        else:
            shutil.rmtree(place, ignore_errors=True)
            shutil.copy(source, place, follow_symlinks=False)
"""


class ReferenceAgent(CommandAgent):
    """The agent that copies each step's reference solution over the project.

    It takes any arm, since nothing in an arm changes what it writes.
    """

    holds_cost_cap = True
    reads_solution = True

    def problems(self, spec: AgentSpec, models: Sequence[str]) -> list[str]:
        return unused(spec, "run", "files", "effort", "disallowed_tools")

    def launch(self, session: Session) -> Launch:
        folder = clear(session.home, _SOLUTION)
        folder.mkdir()
        if session.solution:
            session.solution.copy_to(folder)
        argv = [f"{TOOLCHAIN}/bin/python3", "-I", "-c", _LAY_OVER, f"{HOME}/{_SOLUTION}"]
        return Launch(argv, {}, json.dumps(_paths(session)).encode())

    def report(self, session: Session, output: Output) -> Report:
        free = {session.model: ModelUsage(cost_usd=0)}
        if output.exit_code:
            return Report("crashed", no_answer(output), models=free)
        wrote = "Wrote the reference solution." if _paths(session) else "There is nothing to write."
        return Report("done", wrote, models=free, turns=0)

    def trace(self, session: Session, output: Output) -> Iterator[TraceEvent]:
        if not output.exit_code:
            for path in _paths(session):
                yield TraceEvent(kind="tool-call", text=path, tool="write", action="edit")
        yield closing(self.report(session, output))


def _paths(session: Session) -> list[str]:
    return sorted(session.solution.entries) if session.solution else []

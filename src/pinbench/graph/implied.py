"""Running the campaign that `pinbench run` implies, on the ordinary graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.analysis.leaderboard_headline import broken_sentences
from pinbench.analysis.summary import Summary
from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.graph.build import Build
from pinbench.graph.main import run_tasks
from pinbench.graph.names import RUNNING_GOALS
from pinbench.graph.screen import Screen
from pinbench.reporting.markdown import report
from pinbench.reporting.results import REPORT, SUMMARY
from pinbench.reporting.stored import Stored
from pinbench.scoring.calibration import end_scores, suites_of
from pinbench.sources.implied import Implied
from pinbench.sources.implied_workspace import point_latest, write_workspace
from pinbench.sources.predictions import finish, grader_command
from pinbench.sources.suites.local import GRADE
from pinbench.store.files import write_atomically
from pinbench.store.outputs import Outputs

_AS_FLAGS = {
    "spend=yes": "--spend",
    "fresh=yes": "--fresh",
    "`budget.ceiling`": "--budget",
    "\nTo see what will run: doit plan": "",
}


@dataclass(frozen=True)
class Ran:
    """There are no `results` if it was refused."""

    code: int
    results: Stored | None


class _Screen(Screen):
    """Names this command's flags where a task would name its variables."""

    def __init__(self, *, shows_results: bool) -> None:
        super().__init__()
        self.shows_results = shows_results
        self.is_pinning = False

    def result(self, text: str) -> None:
        if self.is_pinning:
            self.say(text)
        elif self.shows_results:
            super().result(text)

    def say(self, text: str) -> None:
        for variable, flag in _AS_FLAGS.items():
            text = text.replace(variable, flag)
        super().say(text)


class _Build(Build):
    def __init__(self, out: Path, environ: Mapping[str, str], *, shows_results: bool) -> None:
        super().__init__(out, environ)
        self.screen = self._screen = _Screen(shows_results=shows_results)

    def open(self) -> None:
        self._screen.is_pinning = True
        super().open()
        self._screen.is_pinning = False

    def approve(self) -> None:
        """A manifest may have no solution to prove a grader with, but it must at least start."""
        self._raise_gathered()
        scenarios = self.bench.campaign.scenarios.values() if self.wants(RUNNING_GOALS) else ()
        lacking = [
            f"{scenario.name}: {self.derived.log_path(suite.key_on(seed.tree))}"
            for scenario in scenarios
            for suite in suites_of(self.derived, scenario)
            if suite.spec.run == GRADE
            if (seed := end_scores(self.derived, scenario, suite)[0]).faults
        ]
        if lacking:
            heading = "The sandbox lacks the program that these graders run. Their logs name it:"
            cure = "Add its conda-forge package, as in --toolchain pytest.\nNothing was run."
            raise RefusedError(listing(heading, lacking, cure))
        super().approve()


def run_implied(
    out: Path,
    implied: Implied,
    environ: Mapping[str, str],
    *,
    workers: int | None = None,
    spend: bool = False,
    fresh: bool = False,
    grader: str | None = None,
    shows_results: bool = True,
) -> Ran:
    """Write the workspace, pin it, and make the runs that it lacks."""
    name, exports = implied.name, implied.name == "swebench"
    if grader is not None:
        grader_command(grader)
    earlier = {path: path.read_bytes() for path in (out / "pins").glob(f"{name}.*")}
    write_workspace(out, implied)

    def build(*words: str, shown: bool) -> tuple[Build, int]:
        made = _Build(out, environ, shows_results=shown and shows_results)
        arguments = ["-n", str(workers or implied.workers), *words, f"pins={name}"]
        return made, run_tasks(made, arguments)

    is_free = implied.spec.agent.kind == "reference"
    asked = [*["spend=yes"] * (spend or is_free), *["fresh=yes"] * fresh]
    first, code = build("pin", "campaign", *asked, shown=not exports)
    execution = Outputs.of(out, name).current()
    if code == RefusedError.exit_code and not first.runs:
        # The earlier results still stand, and so must the campaign that they came from.
        for path, content in earlier.items():
            write_atomically(path, content)
        return Ran(code, None)
    if not (
        (first.unchanged or hasattr(first, "results")) and (execution.folder / SUMMARY).is_file()
    ):
        return Ran(code, None)
    point_latest(out, name)
    if exports and not first.stop.is_set():
        lines = finish(out, name, grader=grader)
        code = build("report", shown=True)[1] or code
        (Screen().result if shows_results else first.screen.say)("\n".join(lines))
    results = Stored(execution)
    if broken := _broken(results.summary):
        again = "A crash is a result, so once its cause is mended, add --fresh." * (not code)
        first.screen.say(listing("This is a broken run, not a score:", broken, again))
    return Ran(code or (PinbenchError.exit_code if broken else 0), results)


def report_again(stored: Stored, options: Sequence[str]) -> int:
    """The task `report`, or for an execution that no campaign leads to, its report.md alone."""
    folder, workspace = stored.execution.folder, stored.workspace
    if workspace and Outputs(folder.parent).current().folder == folder:
        return run_tasks(Build(workspace), [*options, "report", f"pins={folder.parent.name}"])
    markdown = report(stored.summary, stored.rows).encode(errors="replace")
    write_atomically(folder / REPORT, markdown, durable=False)
    Screen().result("\n".join(filter(None, [stored.summary.notice, f"Report: {folder / REPORT}"])))
    return 0


def _broken(summary: Summary) -> list[str]:
    return broken_sentences(summary.leaderboard.boards) if summary.leaderboard else []

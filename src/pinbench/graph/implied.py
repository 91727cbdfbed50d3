"""Running the campaign that `pinbench run` implies, on the ordinary graph."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pinbench.analysis.headline import broken_sentences
from pinbench.analysis.summary import Summary
from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.graph.build import Build
from pinbench.graph.main import run_tasks
from pinbench.graph.usage import RUNNING_GOALS, program_for, respelled
from pinbench.report.results import REPORT, SUMMARY
from pinbench.report.screen import Screen
from pinbench.report.stored import Stored
from pinbench.report.text import report
from pinbench.scoring.calibration import end_scores, suites_of
from pinbench.store.outputs import Outputs
from pinbench.store.records import write_atomically
from pinbench.suites.implied import Implied, point_latest, write_workspace
from pinbench.suites.local import GRADE, lack_in
from pinbench.suites.predictions import finish, grader_command

_AS_FLAGS = {
    "spend=yes": "--spend",
    "fresh=yes": "--fresh",
    "`budget.ceiling`": "--budget",
    "\nTo see what will run: doit plan": "",
}
_FOR_A_GRADER = (
    "A grader has no network and no .git. Add the conda-forge package, as in --toolchain pytest, "
    "or install node_modules in the fixture. If the agent is to write the module, add a "
    "file_exists assertion for it. If mending this is the task, give it a solutionDir.\n"
    "Nothing was run."
)
_AFTER_CRASHES = (
    "A crash is a result, so the same command starts nothing. A changed agent runs again. If the "
    "cause lay elsewhere, add --fresh, which pays again for every cell that you name."
)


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
        self.screen.respell = partial(respelled, program=program_for(out))

    def open(self) -> None:
        self._screen.is_pinning = True
        super().open()
        self._screen.is_pinning = False

    def approve(self) -> None:
        """A manifest may have no solution to prove a grader with, but it must at least start."""
        self._raise_gathered()
        if lacking := list(self._lacks()) if self.wants(RUNNING_GOALS) else []:
            heading = "The sandbox lacks what these graders need, so every run would fail:"
            raise RefusedError(listing(heading, lacking, _FOR_A_GRADER))
        super().approve()

    def _lacks(self) -> Iterator[str]:
        for scenario in self.context.campaign.scenarios.values():
            for suite in suites_of(self.derived, scenario):
                if suite.spec.run != GRADE:
                    continue
                seed, solved = end_scores(self.derived, scenario, suite)
                if solved.passed:
                    continue
                log = self.derived.log_path(suite.key_on(solved.tree))
                text = log.read_text("utf-8", "replace") if log.is_file() else ""
                task = json.loads(scenario.oracles[suite.spec.name].read("task.json"))
                paths = [*scenario.seed.entries, *(each["path"] for each in task["assertions"])]
                lack = lack_in(text, scenario.prompts[0], paths)
                if lack or seed.faults:
                    yield f"{scenario.name}: {lack or f'see {log}'}"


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
    replaced = write_workspace(out, implied)

    def build(*words: str, shown: bool) -> tuple[Build, int]:
        made = _Build(out, environ, shows_results=shown and shows_results)
        arguments = ["-n", str(workers or implied.workers), *words, f"pins={name}"]
        return made, run_tasks(made, arguments)

    is_free = implied.spec.agent.kind == "reference"
    asked = [*["spend=yes"] * (spend or is_free), *["fresh=yes"] * fresh]
    first, code = build("pin", "campaign", *asked, shown=not exports)
    execution = Outputs.of(out, name).current()
    # Refused, interrupted at the question, or stopped by a kit that could not be installed.
    is_called_off = code and not first.runs
    if is_called_off:
        # Another command may have taken the folder meanwhile, and then what is there is its own.
        with suppress(RefusedError):
            replaced.put_back()
    replaced.drop()
    if is_called_off:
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
        again = _AFTER_CRASHES * (not code)
        first.screen.say(listing("This is a broken run, not a score:", broken, again))
    return Ran(code or (PinbenchError.exit_code if broken else 0), results)


def report_again(stored: Stored, options: Sequence[str]) -> int:
    """The task `report`, or for an execution that no campaign leads to, its report.md alone."""
    folder, workspace = stored.execution.folder, stored.workspace
    if workspace and Outputs(folder.parent).current().folder == folder:
        build = Build(workspace)
        build.screen.respell = partial(respelled, program=program_for(workspace))
        return run_tasks(build, [*options, "report", f"pins={folder.parent.name}"])
    markdown = report(stored.summary, stored.rows).encode(errors="replace")
    write_atomically(folder / REPORT, markdown, durable=False)
    Screen().result("\n".join(filter(None, [stored.summary.notice, f"Report: {folder / REPORT}"])))
    return 0


def _broken(summary: Summary) -> list[str]:
    return broken_sentences(summary.leaderboard.boards) if summary.leaderboard else []

"""Runs the campaign that the flags of `pinbench run` imply, through the ordinary build."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pinbench.analysis.headline import broken_sentences
from pinbench.errors import PinbenchError, RefusedError, first_few, listing
from pinbench.graph.main import Driver, driver_for
from pinbench.report.results import REPORT, SUMMARY
from pinbench.report.screen import Screen
from pinbench.report.stored import Stored
from pinbench.report.text import report
from pinbench.scoring.calibration import end_scores, suites_of
from pinbench.scoring.derived import Derived
from pinbench.store.outputs import Outputs
from pinbench.store.records import write_atomically
from pinbench.suites.implied import Flags, imply, point_latest, write_workspace
from pinbench.suites.local import GRADE, lack_in
from pinbench.suites.predictions import finish, grader_command

_MOST_COPIES = 10
_AS_FLAGS = {
    "spend=yes": "--spend",
    "fresh=yes": "--fresh",
    "`budget.ceiling`": "--budget",
    "\nTo see what will run: doit plan": "",
}
_FOR_A_GRADER = (
    "A grader has no network and no .git. Add the conda-forge package, as in --toolchain pytest, "
    "or install node_modules in the fixture. If the agent is to write the module, add a "
    "file_exists assertion for it. If fixing this is the task, give it a solutionDir.\n"
    "Nothing was run."
)
_AFTER_CRASHES = (
    "A crash is a result, so the same command starts nothing. A changed agent runs again. If the "
    "cause lay elsewhere, add --fresh, which pays again for every cell that you name."
)


class _Screen(Screen):
    """A screen whose messages name the flags of `pinbench run` (--spend), not variables."""

    def __init__(self, *, shows_results: bool) -> None:
        super().__init__()
        self.shows_results = shows_results

    def result(self, text: str) -> None:
        if self.shows_results:
            super().result(text)

    def say(self, text: str) -> None:
        for variable, flag in _AS_FLAGS.items():
            text = text.replace(variable, flag)
        super().say(text)


def _check_graders(derived: Derived) -> None:
    """Refuse graders that cannot even start. A manifest may have no solution to test them with."""
    if lacking := list(_grader_lacks(derived)):
        heading = "The sandbox lacks what these graders need, so every run would fail:"
        raise RefusedError(listing(heading, lacking, _FOR_A_GRADER))


def _grader_lacks(derived: Derived) -> Iterator[str]:
    for scenario in derived.context.campaign.scenarios.values():
        for suite in suites_of(derived, scenario):
            if suite.spec.run != GRADE:
                continue
            seed, solved = end_scores(derived, scenario, suite)
            if solved.passed:
                continue
            log = derived.log_path(suite.key_on(solved.tree))
            text = log.read_text("utf-8", "replace") if log.is_file() else ""
            task = json.loads(scenario.oracles[suite.spec.name].read("task.json"))
            paths = [*scenario.seed.entries, *(each["path"] for each in task["assertions"])]
            lack = lack_in(text, scenario.prompts[0], paths)
            if lack or seed.faults:
                yield f"{scenario.name}: {lack or f'see {log}'}"


def run_implied(workspace: Path, flags: Flags, *, shows_results: bool) -> tuple[int, Stored | None]:
    """Write the workspace of `pinbench run`, pin it, and make the runs that it lacks.

    Return the exit code and the results, which are None if it was refused.
    """
    out, implied, grader = flags.out, imply(workspace, flags, os.environ), flags.source.grader
    name, exports = implied.name, implied.name == "swebench"
    if grader is not None:
        grader_command(grader)
    replaced = write_workspace(out, implied)
    if replaced.edits:
        heading = "`run` rewrote files that may have been edited. Their copies are here:"
        Screen().say(listing(heading, first_few([*map(str, replaced.edits)], _MOST_COPIES)))

    def build(*words: str, shown: bool) -> tuple[Driver, int]:
        screen = _Screen(shows_results=shown and shows_results)
        driver = driver_for(out, screen, pins_quietly=True, check_graders=_check_graders)
        workers = flags.workers or implied.workers
        return driver, driver.run(["-n", str(workers), *words, f"pins={name}"])

    spend = flags.spend or implied.spec.agent.kind == "reference"
    asked = f"spend={spend}", f"fresh={flags.fresh}"
    first, code = build("pin", "campaign", *asked, shown=not exports)
    execution = Outputs.of(out, name).current()
    # Refused, interrupted at the question, or stopped by a kit that could not be installed.
    is_called_off = code and not first.runs
    if is_called_off:
        # Another command may have taken the folder meanwhile, and then what is there is its own.
        with suppress(RefusedError):
            replaced.put_back()
    replaced.drop()
    has_results = first.build and (first.build.unchanged or first.build.made.results)
    if is_called_off or not (has_results and (execution.folder / SUMMARY).is_file()):
        return code, None
    point_latest(out, name)
    if exports and not first.call.stop.is_set():
        lines = finish(out, name, grader=grader)
        code = build("report", shown=True)[1] or code
        (Screen().result if shows_results else first.call.screen.say)("\n".join(lines))
    results = Stored(execution)
    leaderboard = results.summary.leaderboard
    if broken := broken_sentences(leaderboard.boards) if leaderboard else []:
        again = "" if code else _AFTER_CRASHES
        first.call.screen.say(listing("This is a broken run, not a score:", broken, again))
    return code or (PinbenchError.exit_code if broken else 0), results


def report_again(stored: Stored, options: Sequence[str]) -> int:
    """Run `report` on stored results. For an older execution, rewrite only its report.md."""
    folder, workspace = stored.execution.folder, stored.workspace
    if workspace and Outputs(folder.parent).current().folder == folder:
        return driver_for(workspace).run([*options, "report", f"pins={folder.parent.name}"])
    markdown = report(stored.summary, stored.rows).encode(errors="replace")
    write_atomically(folder / REPORT, markdown, durable=False)
    Screen().result("\n".join(filter(None, [stored.summary.notice, f"Report: {folder / REPORT}"])))
    return 0

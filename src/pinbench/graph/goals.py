"""The end of each main command: what it writes and prints once its stages have run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from pinbench.analysis.error_rate import looks_of
from pinbench.analysis.power import outlooks_of
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary, notice_of
from pinbench.errors import PinbenchError, StoppedError, count, listing
from pinbench.graph.build import Build
from pinbench.graph.stages import estimate_text, questions_text
from pinbench.report.forecast import outlook_text
from pinbench.report.results import REPORT, ROWS, SITE, Results
from pinbench.report.sections import not_measured_text
from pinbench.report.text import comparison
from pinbench.running.leaks import leaks
from pinbench.running.plan import forecast, plan_runs
from pinbench.scoring.calibration import Calibration
from pinbench.spec.loaded import Scenario


def plan(build: Build) -> None:
    context, campaign = build.context, build.context.campaign
    planned = plan_runs(context)
    pending = forecast(context, planned)
    lines = [estimate_text(build, len(planned), pending)]
    results = Results(build.derived, build.made.calibrations, planned)
    if unscored := results.unscored:
        lines.append(
            f"{count(len(unscored), 'finished run')} would be scored again, which is free."
        )
    looks = looks_of(campaign, context.execution, results.rows)
    outlooks = list(outlooks_of(campaign, results.rows, looks))
    # A study's present stage says little about what all of it can find.
    questions = questions_text(build)
    lines.append(questions or outlook_text(outlooks, campaign.spec, pending, results.rows))
    lines.append(not_measured_text(build.made.calibrations))
    build.screen.result("\n".join(filter(None, [*lines, notice_of(campaign)])))


def check(build: Build) -> None:
    campaign, calibrations = build.context.campaign, build.made.calibrations
    if problems := build.made.problems:
        heading = f"{campaign.name} has {count(len(problems), 'problem')}:"
        raise PinbenchError(listing(heading, sorted(problems)))
    lines = [_scenario_line(each, calibrations[name]) for name, each in campaign.scenarios.items()]
    not_measured = not_measured_text(calibrations)
    state = (
        "can run, but some of its checks are not measured. Each reference solution passes the rest"
        if not_measured
        else "is sound. Each reference solution passes everything"
    )
    heading = (
        f"{campaign.name} {state}, the same over "
        f"{count(build.options.repeats, 'scoring')}, and each step's new tests fail before it:"
    )
    build.screen.result("\n".join(filter(None, [listing(heading, lines), not_measured])))
    warnings = [text for each in calibrations.values() for text in each.warnings]
    if warnings := [*warnings, *leaks(campaign, written=False)]:
        build.screen.result(listing("Warnings about mined and imported tasks:", warnings))


def _scenario_line(scenario: Scenario, calibration: Calibration) -> str:
    lacking = len(calibration.checks_not_measured)
    return (
        f"{scenario.name}: {count(calibration.total, 'test')}"
        f"{'' if scenario.spec.graded else ' as a guard only'}"
        f"{'' if scenario.has_reference else ', no reference solution to prove them with'}"
        f", {count(len(scenario.spec.checks), 'check')}"
        f"{f' ({lacking} not measured)' if lacking else ''}"
        f", {count(len(scenario.wrong), 'wrong solution')} caught"
    )


def score(build: Build) -> None:
    summary = build.results.write()
    made = f"Computed {count(build.derived.made, 'score')}"
    lines = [
        f"{made}, and wrote {count(summary.scored_runs, 'row')} to {_shown(build, ROWS)}",
        summary.notice,
    ]
    build.screen.result("\n".join(filter(None, lines)))


def report(build: Build) -> Summary | None:
    """Write the report and show the comparison. Return None if it was already up to date."""
    summary, text = None, build.unchanged
    if text is None:
        summary, rows = build.results.write(), build.results.rows
        found = comparison(summary, rows)
        text = "\n".join(filter(None, [found, summary.notice]))
        # A quality tool that failed is tried again by the next build.
        if not (summary.unfinished or any("quality" in row.flags for row in rows)):
            build.settled.remember(text)
    places = f"Report: {_shown(build, REPORT)}\nAs a page: {_shown(build, SITE)}"
    build.screen.result(f"{text}\n{places}")
    return summary


def campaign(build: Build) -> None:
    """Report the results so far, and fail if a run still has no result."""
    summary = report(build)
    if not (summary and summary.unfinished):
        return
    left = (
        f"No result yet for {len(summary.unfinished)} of {count(summary.planned_runs, 'run')}. "
        "Every finished step is kept: the same command, without fresh=yes, goes on from there."
    )
    if build.call.stop.is_set():
        raise StoppedError(f"Stopped. {left}")
    halted = build.made.runs.halted if build.made.runs else None
    raise PinbenchError(f"{halted}\n{left}" if halted else left)


def rehearse(build: Build) -> None:
    """Report like `campaign`, and also fail on any problem that would waste a paid run."""
    campaign(build)
    refuse_failed_rehearsal(build.results.rows)


def refuse_failed_rehearsal(rows: Sequence[Row]) -> None:
    problems = [
        f"{row.run}: {problem}"
        for row in rows
        for problem in (row.flags.get("scripted-call-failed"), None if row.final_tree else row.loss)
        if problem
    ]
    if problems:
        raise PinbenchError(listing("The rehearsal failed:", problems))


def publish(build: Build) -> None:
    from pinbench.evidence.publish import PUBLISHED, outcome_text, write_publication

    summary = build.results.write()
    publication = write_publication(
        build.derived,
        build.made.calibrations,
        summary,
        build.results.rows,
        environ=build.call.environ,
        holdout=build.options.holdout,
        transcripts=build.options.transcripts,
    )
    build.screen.result(outcome_text(publication, _shown(build, PUBLISHED)))


ENDINGS: dict[str, tuple[str, Callable[[Build], object]]] = {
    "pin": ("_prepare", lambda _: None),
    "check": ("_prove", check),
    "plan": ("_approve", plan),
    "rehearse": ("_run", rehearse),
    "campaign": ("_run", campaign),
    "score": ("_run", score),
    "report": ("_run", report),
    "publish": ("_run", publish),
}
"""For each goal, the last doit task that it waits for, and the function that ends it."""


def _shown(build: Build, name: str) -> Path:
    path = build.context.outputs.latest / name
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

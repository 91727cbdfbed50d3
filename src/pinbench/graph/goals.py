"""The last node of each task that a user can ask for."""

from collections.abc import Iterator
from functools import partial
from operator import methodcaller
from pathlib import Path

from pinbench.analysis.power import outlooks_of
from pinbench.analysis.summary import Summary, notice_of
from pinbench.errors import PinbenchError, StoppedError, count, listing
from pinbench.graph.build import Build, Nodes
from pinbench.report.forecast import forecast_text, outlook_text
from pinbench.report.results import REPORT, ROWS, SITE, Results
from pinbench.report.sections import not_measured_text, sections_of
from pinbench.report.text import comparison
from pinbench.running.controls import control_text, generate
from pinbench.running.leaks import leaks
from pinbench.running.plan import forecast, plan_runs
from pinbench.scoring.calibration import Calibration
from pinbench.scoring.proof import Proof, proofs_of


def plan(build: Build) -> None:
    context, campaign = build.context, build.context.campaign
    planned = plan_runs(context)
    pending = forecast(context, planned)
    spec, spent = campaign.spec, context.execution.spent
    lines = [forecast_text(campaign.name, len(planned), pending, spent, spec.budget, spec.labels)]
    results = Results(build.derived, build.calibrations, planned)
    if unscored := results.unscored:
        lines.append(
            f"{count(len(unscored), 'finished run')} would be scored again, which is free."
        )
    outlooks = list(outlooks_of(campaign, results.rows))
    lines.append(outlook_text(outlooks, campaign.spec, pending, results.rows))
    lines.append(not_measured_text(build.calibrations))
    build.screen.result("\n".join(filter(None, [*lines, notice_of(campaign)])))


def proofs(build: Build, faults: list[str]) -> Nodes:
    """Work whose findings go into `faults`."""
    context, campaign = build.context, build.context.campaign

    def same_twice(scenario: str, harness: str) -> Iterator[str]:
        again = generate(context, campaign.scenarios[scenario], campaign.arms[harness])
        if again.text != control_text(context, scenario, harness):
            yield (
                f"arms/{harness}: two set-ups on {scenario} give two different controls. Take "
                "the files that hold times or random values out of `information`."
            )

    def prove(proof: Proof) -> None:
        faults.extend(list(proof()))

    harnesses = {campaign.arms[arm].spec.generated_from for arm in campaign.spec.arms}
    for name, scenario in campaign.scenarios.items():
        found = proofs_of(build.derived, scenario, build.calibrations[name], build.options.repeats)
        for label, proof in found.items():
            there = methodcaller("prove", name, label, build.options.repeats)
            yield f"{name}/{label}", build.cluster.first(there, partial(prove, proof))
        for harness in sorted(filter(None, harnesses)):
            yield f"{name}/control/{harness}", partial(prove, partial(same_twice, name, harness))


def check(build: Build, faults: list[str]) -> None:
    campaign = build.context.campaign
    if faults:
        heading = f"{campaign.name} has {count(len(faults), 'fault')}:"
        raise PinbenchError(listing(heading, sorted(faults)))
    lines = [
        f"{name}: {count(build.calibrations[name].total, 'test')}"
        f"{'' if scenario.has_reference else ', no reference solution to prove them with'}"
        f", {_checks_text(len(scenario.spec.checks), build.calibrations[name])}"
        f", {count(len(scenario.wrong), 'wrong solution')} caught"
        for name, scenario in campaign.scenarios.items()
    ]
    not_measured = not_measured_text(build.calibrations)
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
    warnings = [text for each in build.calibrations.values() for text in each.warnings]
    if warnings := [*warnings, *leaks(campaign, written=False)]:
        build.screen.result(listing("Warnings about mined and imported tasks:", warnings))


def _checks_text(checks: int, calibration: Calibration) -> str:
    lacking = len(calibration.checks_not_measured)
    return count(checks, "check") + (f" ({lacking} not measured)" if lacking else "")


def score(build: Build) -> None:
    summary = build.results.write()
    made = f"Computed {count(build.derived.made, 'score')}"
    lines = [
        f"{made}, and wrote {count(summary.scored_runs, 'row')} to {_shown(build, ROWS)}",
        summary.notice,
    ]
    build.screen.result("\n".join(filter(None, lines)))


def report(build: Build) -> Summary | None:
    """None if the stored report still stands."""
    summary, text = None, build.unchanged
    if text is None:
        summary, rows = build.results.write(), build.results.rows
        found = comparison(summary, sum(bool(r.flags) for r in rows), sections_of(summary, rows))
        text = "\n".join(filter(None, [found, summary.notice]))
        # A quality tool that failed is tried again by the next build.
        if not (summary.unfinished or any("quality" in row.flags for row in rows)):
            build.settled.remember(text)
    places = f"Report: {_shown(build, REPORT)}\nAs a page: {_shown(build, SITE)}"
    build.screen.result(f"{text}\n{places}")
    return summary


def campaign(build: Build) -> None:
    """Report what there is, and fail if a run still has no result."""
    summary = report(build)
    if not (summary and summary.unfinished):
        return
    left = (
        f"No result yet for {len(summary.unfinished)} of {count(summary.planned_runs, 'run')}. "
        "Every finished step is kept: the same command, without fresh=yes, goes on from there."
    )
    if build.stop.is_set():
        raise StoppedError(f"Stopped. {left}")
    halted = build.runs.halted if build.runs else None
    raise PinbenchError(f"{halted}\n{left}" if halted else left)


def rehearse(build: Build) -> None:
    """Also fail on what would waste a paid run."""
    campaign(build)
    faults = [
        f"{row.run}: {fault}"
        for row in build.results.rows
        for fault in (row.flags.get("scripted-call-failed"), None if row.final_tree else row.loss)
        if fault
    ]
    if faults:
        raise PinbenchError(listing("The rehearsal failed:", faults))


def publish(build: Build) -> None:
    from pinbench.evidence.publish import PUBLISHED, outcome_text, write_publication

    summary = build.results.write()
    publication = write_publication(
        build.derived,
        build.calibrations,
        summary,
        build.results.rows,
        environ=build.environ,
        holdout=build.holdout,
    )
    build.screen.result(outcome_text(publication, _shown(build, PUBLISHED)))


def _shown(build: Build, name: str) -> Path:
    path = build.context.outputs.latest / name
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

"""The last node of each task that a user can ask for."""

from functools import partial
from pathlib import Path

from pinbench.analysis.summary import Summary, notice_of
from pinbench.errors import PinbenchError, StoppedError, count, listing
from pinbench.graph.approval import spent_by
from pinbench.graph.build import Build, Nodes
from pinbench.reporting.forecast import forecast_text
from pinbench.reporting.results import REPORT, ROWS, SITE
from pinbench.reporting.terminal import comparison
from pinbench.running.controls import control_text, generate
from pinbench.running.plan import forecast, plan_runs
from pinbench.scoring.proof import faults_of
from pinbench.scoring.tally import is_scored


def plan(build: Build) -> None:
    bench, campaign = build.bench, build.bench.campaign
    planned = plan_runs(bench)
    pending = forecast(bench, planned)
    lines = [
        forecast_text(campaign.name, len(planned), pending, spent_by(bench), campaign.spec.budget)
    ]
    unscored = sum(
        not is_scored(build.scores, campaign.scenarios[run.cell.scenario], run.stored)
        for run in planned
        if run.stored and run.finished
    )
    if unscored:
        lines.append(f"{count(unscored, 'finished run')} would be scored again, which is free.")
    build.screen.result("\n".join(filter(None, [*lines, notice_of(campaign)])))


def proofs(build: Build, faults: list[str]) -> Nodes:
    """Work whose findings go into `faults`."""
    bench, campaign = build.bench, build.bench.campaign

    def prove(name: str) -> None:
        scenario = campaign.scenarios[name]
        faults.extend(faults_of(build.scores, scenario))
        for harness in {campaign.arms[arm].spec.controls for arm in campaign.spec.arms}:
            if harness is None:
                continue
            if generate(bench, scenario, campaign.arms[harness]).text != control_text(
                bench, name, harness
            ):
                faults.append(
                    f"arms/{harness}: two set-ups on {name} give two different controls. Take "
                    "the files that hold times or random values out of `information`."
                )

    return ((name, partial(prove, name)) for name in campaign.scenarios)


def check(build: Build, faults: list[str]) -> None:
    campaign = build.bench.campaign
    if faults:
        raise PinbenchError(
            listing(f"{campaign.name} has {count(len(faults), 'fault')}:", sorted(faults))
        )
    build.screen.result(
        f"{campaign.name} is sound: its files match their pins, and the reference solutions of "
        f"{count(len(campaign.scenarios), 'scenario')} pass their hidden tests at every step."
    )


def score(build: Build) -> None:
    summary = build.results.write()
    made = f"Computed {count(build.scores.made, 'score')}"
    lines = [
        f"{made}. {count(summary.scored_runs, 'run')} are in {_shown(build, ROWS)}",
        summary.notice,
    ]
    build.screen.result("\n".join(filter(None, lines)))


def report(build: Build) -> Summary:
    summary = build.results.write()
    flagged = sum(bool(row.flags) for row in build.results.rows)
    lines = [
        comparison(summary, flagged),
        summary.notice,
        f"Report: {_shown(build, REPORT)}",
        f"As a page: {_shown(build, SITE)}",
    ]
    build.screen.result("\n".join(filter(None, lines)))
    return summary


def campaign(build: Build) -> None:
    """Report what there is, and fail if a run still has no result."""
    summary = report(build)
    if not summary.unfinished:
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


def _shown(build: Build, name: str) -> Path:
    path = build.bench.outputs.latest / name
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

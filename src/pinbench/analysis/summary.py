"""summary.json: an execution's analysis, spending and warnings, which the report is made from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Literal

from pydantic import Field

from pinbench.agents.inspection import Inspectable
from pinbench.analysis.ablation import Ablation, ablations_of
from pinbench.analysis.adherence import Adherence, adherence_of, in_a_sentence
from pinbench.analysis.advice import advice_on_parts
from pinbench.analysis.analyse import analyse
from pinbench.analysis.deviations import deviations_of
from pinbench.analysis.error_rate import families_of, looks_of, passed_on, statement
from pinbench.analysis.leaderboard import Leaderboard, without_broken_scores
from pinbench.analysis.metrics import Group, metrics_for
from pinbench.analysis.model import Analysis, ArmDifference
from pinbench.analysis.record import RunValues, design_of, grouped, run_of, value_of
from pinbench.analysis.rows import SCRIPTED_NOTICE, Row, notice_for
from pinbench.analysis.trim import Trim, trim_of
from pinbench.errors import count, some
from pinbench.pinning.inputs import Lines
from pinbench.running.context import Context
from pinbench.running.plan import PlannedRun
from pinbench.running.preflight import models_of
from pinbench.scoring.static_quality import Outline
from pinbench.scoring.tally import NO_SOURCE_CHANGE, NOT_ATTEMPTED
from pinbench.spec.arm import ArmSpec
from pinbench.spec.campaign import Budget, Stage, is_scripted
from pinbench.spec.loaded import Campaign
from pinbench.spec.scenario import prompt_hash
from pinbench.store.observations import Cost
from pinbench.store.records import read_derivation
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import printable
from pinbench.store.usage import Part


class FlaggedTask(Part):
    """A warning that a mined task may mislead, such as a prompt that gives the fix away."""

    scenario: str
    kind: Literal["prompt", "harness", "stale"]
    text: str


class AttemptEntry(Part):
    """An attempt that gave no result."""

    run: str
    arm: str
    attempt: int
    step: int
    outcome: str
    detail: str
    cost: Cost


class Superseded(Part):
    """A run whose inputs have since changed, with what it cost. It enters no comparison."""

    run: str
    spent: Cost


class Spending(Part):
    """An execution's total cost, and the parts that add up to it."""

    total: Cost
    steps: Cost
    """The cost of the finished steps of current runs."""
    setups: Cost
    mishaps: Cost
    """The cost of current runs' attempts that gave no result."""
    superseded: Cost


class Summary(Part):
    """The content of summary.json, from which the report is written."""

    format: Literal[1] = 1
    campaign: str
    execution: int
    rehearsal: bool = Field(default=False, exclude_if=lambda rehearsal: not rehearsal)
    scripted: bool
    notice: str | None
    agent: str
    rules: str
    budget: Budget
    planned_runs: int
    scored_runs: int
    unfinished: list[str]
    """SCENARIO/ARM/MODEL/REPETITION of each run that has no row."""
    groups: list[Group]
    analysis: Analysis
    leaderboard: Leaderboard | None = None
    warnings: list[str]
    spending: Spending
    mishaps: list[AttemptEntry]
    superseded: list[Superseded]
    pins: dict[str, str]
    stage: Stage | None = None
    """The stage that the campaign's study has reached, if it belongs to one."""
    ablations: list[Ablation] = Field(default_factory=list)
    """The findings on the parts of each harness that lists its parts."""
    adherence: list[Adherence] = Field(default_factory=list)
    """The verdict on each check that names a part."""
    trim: Trim | None = None
    """The harness without its cut parts, and how it did against the whole. Needs `ablate`."""
    flagged_tasks: list[FlaggedTask] = Field(default_factory=list)


def notice_of(campaign: Campaign) -> str | None:
    """Return the caveat that a campaign's outputs must show if a model is scripted or local."""
    models = models_of(campaign.spec)
    if not any(map(is_scripted, models)):
        return notice_for(*models)
    if all(map(is_scripted, models)):
        return SCRIPTED_NOTICE
    return "The runs on the scripted model are no evidence about any harness, and were not paid."


def summarize(
    context: Context,
    planned: Sequence[PlannedRun],
    rows: Sequence[Row],
    pins: Lines,
    warnings: Sequence[str],
) -> Summary:
    """Analyse an execution's rows and add up its spending. `pins` are the current ones."""
    campaign, execution, stored = context.campaign, context.execution, context.execution.runs
    outline = cache(lambda name: name and read_derivation(execution.folder / name, Outline))
    keys = {run.key for run in planned}
    current = [stored[run.key] for run in planned if run.key in stored]
    old = [run for key, run in stored.items() if key not in keys]
    scored = {row.run for row in rows}
    rows = without_broken_scores(campaign.spec, rows)
    run_pins = {run.record.id: run.record.pins for run in current}
    # No test can fail a run of an ungraded task, so an idle one would look cheap and obedient.
    worked = [row for row in rows if NOT_ATTEMPTED not in row.flags]
    runs = [run_of(row, outline(row.outline), run_pins.get(row.run)) for row in worked]
    looks = looks_of(campaign, execution, rows)
    design = replace(design_of(campaign), looks=looks.comparison)
    # The candidate's test is a comparison of its own, and must not change what chose the candidate.
    apart = campaign.spec.trim_arms
    choosing = [row for row in worked if row.arm not in apart]
    analysis = analyse(runs, design)
    # A study tests its rules twice, on other runs. `works` spends half of a two-sided level.
    is_ablated = any(campaign.stage_of(row.arm) == "ablation" for row in rows)
    families = families_of(campaign) if design.rules == "v2" else []
    at_rules, at_parts = (
        passed_on(each, len(families), analysis.comparisons)
        for each in (looks.ablation if is_ablated else looks.comparison, looks.ablation)
    )
    adherence = adherence_of(campaign, choosing, at_rules)
    ablations = list(ablations_of(campaign, choosing, current, adherence, at_parts))
    look = max(looks.comparison.number, looks.ablation.number)
    spared = looks.planned_runs - len(planned)
    unchecked = map(_unchecked_loading, context.of_each_agent)
    trim = trim_of(campaign, worked, ablations, adherence)
    from_records = {
        "advice": [*advice_on_parts(trim, ablations), *analysis.advice],
        "error_rate": statement(families, look) if families else None,
        "headline": with_gaps([*analysis.headline, *in_a_sentence(adherence)], rows),
        "deviations": list(deviations_of(campaign.spec, pins, execution, rows, spared)),
        "arm_differences": list(_arm_differences(context, design.baseline, current)),
    }
    return Summary(
        campaign=campaign.name,
        execution=execution.number,
        rehearsal=execution.is_rehearsal,
        scripted=any(map(is_scripted, models_of(campaign.spec))),
        notice=notice_of(campaign),
        agent=", ".join(dict.fromkeys(each.agent_name for each in context.of_each_agent)),
        rules=campaign.spec.rules,
        budget=campaign.spec.budget,
        planned_runs=len(planned),
        scored_runs=len(rows),
        unfinished=[
            str(run.cell)
            for run in planned
            if run.key not in stored or stored[run.key].record.id not in scored
        ],
        groups=list(_groups(campaign, rows, runs)),
        analysis=analysis.model_copy(update=from_records),
        warnings=[*warnings, *_systems(current), *dict.fromkeys(chain.from_iterable(unchecked))],
        spending=_spending(current, old, Cost.sum(each.cost for each in execution.paid_setups)),
        mishaps=[entry for run in stored.values() for entry in _mishaps(run)],
        superseded=[Superseded(run=run.record.id, spent=run.spent) for run in old],
        pins={name: value for name, (value, _) in pins.items() if value != "listed"}
        | {"sandbox": context.environment.sandbox},
        stage=campaign.spec.study.stage if campaign.spec.study else None,
        ablations=ablations,
        adherence=adherence,
        trim=trim,
        flagged_tasks=list(flagged_tasks(campaign)),
    )


def _groups(campaign: Campaign, rows: Sequence[Row], runs: Sequence[RunValues]) -> Iterator[Group]:
    """Yield the metrics of each scenario, arm and model, in the order of the runs."""
    retries = {row.run: row.retries for row in rows}
    places = grouped(runs, lambda run: (run.scenario, run.arm, run.model))
    for (scenario, arm, model), own in places.items():
        steps = len(campaign.scenarios[scenario].prompts)
        # Even a run with no value makes its group's mean incomparable.
        partial = {name for run in own for name in run.incomparable}
        yield Group(
            scenario=scenario,
            arm=arm,
            model=model,
            is_slice=model not in campaign.spec.models,
            n=len(own),
            losses=sum(bool(run.loss) for run in own),
            retries=sum(retries[run.id] for run in own),
            steps=steps,
            metrics={
                name: value.model_copy(update={"is_comparable": name not in partial})
                for name, metric in metrics_for(steps).items()
                if (value := value_of(name, metric.id, own))
            },
        )


def with_gaps(headline: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """Add headline sentences on runs that changed no source and on unmeasured checks."""
    idle = Counter(row.arm for row in rows if NO_SOURCE_CHANGE in row.flags)
    sentences = list(headline)
    if rows and idle.total() == len(rows):
        sentences.insert(0, "No run changed a source file, so no arm did any of the work.")
    elif idle:
        arms = some([f"{runs} in {arm}" for arm, runs in idle.items()])
        sentences.append(f"{idle.total()} of {len(rows)} runs changed no source file: {arms}.")
    if ungraded := {row.scenario for row in rows if row.suites and not row.total and not row.loss}:
        sentences.append(
            f"In no pass rate, for lack of a hidden test: {count(len(ungraded), 'task')}."
        )
    if skipped := Counter(row.arm for row in rows if NOT_ATTEMPTED in row.flags):
        arms = some([f"{runs} in {arm}" for arm, runs in skipped.items()])
        sentences.append(f"Runs that did not attempt an ungraded task count nowhere: {arms}.")
    gaps = Counter(check for check, _ in {(c, r.scenario) for r in rows for c in r.check_gaps})
    if gaps:
        scenarios = count(len({row.scenario for row in rows}), "scenario")
        checks = some([f"{check} in {gaps[check]} of {scenarios}" for check in sorted(gaps)])
        sentences.append(f"Checks not measured: {checks}.")
    return sentences


def _spending(current: Sequence[StoredRun], old: Sequence[StoredRun], controls: Cost) -> Spending:
    counting = [attempt for run in current for attempt in run.attempts if attempt.counts]
    parts = {
        "steps": Cost.sum(attempt.cost for attempt in counting if attempt.start.step),
        "setups": Cost.sum([controls, *(a.cost for a in counting if not a.start.step)]),
        "mishaps": Cost.sum(attempt.cost for run in current for attempt in run.mishaps),
        "superseded": Cost.sum(run.spent for run in old),
    }
    return Spending(total=Cost.sum(parts.values()), **parts)


def _mishaps(run: StoredRun) -> list[AttemptEntry]:
    return [
        AttemptEntry(
            run=run.record.id,
            arm=run.record.arm,
            attempt=attempt.number,
            step=attempt.start.step,
            outcome=attempt.end.outcome if attempt.end else "killed",
            detail=attempt.end.detail if attempt.end else "",
            cost=attempt.cost,
        )
        for attempt in run.mishaps
    ]


def _systems(runs: Sequence[StoredRun]) -> list[str]:
    systems = sorted({", ".join(run.record.system.values()) for run in runs})
    return [f"The runs used different host systems: {'; '.join(systems)}."] if systems[1:] else []


def _unchecked_loading(context: Context) -> Iterator[str]:
    spec, arms = context.campaign.spec, context.campaign.arms
    harnesses = [
        name for name in spec.arms if arms[name].spec.role == "harness" and not arms[name].copy_of
    ]
    if harnesses and not (isinstance(context.agent, Inspectable) or context.agent.reads_solution):
        yield (
            f"Loading was not checked for {some(harnesses, 5)}: the `{spec.agent.kind}` agent does "
            "not say what it loaded. A harness that did not load would seem to have no effect."
        )


def flagged_tasks(campaign: Campaign) -> Iterator[FlaggedTask]:
    """Yield the warnings about a campaign's mined tasks that still apply."""
    has_harness = any(arm.spec.role == "harness" for arm in campaign.arms.values())
    for name, scenario in campaign.scenarios.items():
        current = (None, *map(prompt_hash, scenario.prompts))
        for flag in scenario.spec.flags:
            if flag.prompt_hash in current if flag.kind == "prompt" else has_harness:
                yield FlaggedTask(scenario=name, kind=flag.kind, text=flag.text)


def _arm_differences(
    context: Context, baseline: str, runs: Sequence[StoredRun]
) -> Iterator[ArmDifference]:
    """Yield how each arm differs from the baseline after set-up, in a scenario's first run."""
    campaign, between = context.campaign, context.execution.snapshots.differences
    set_up = sorted((run for run in runs if run.snapshots), key=lambda run: run.record.repetition)
    groups = grouped(set_up, lambda run: (run.record.scenario, run.record.arm))
    for scenario in campaign.spec.scenarios:
        for arm in sorted(set(campaign.spec.arms) - {baseline}):
            if (scenario, arm) not in groups or (scenario, baseline) not in groups:
                continue
            mine, theirs = groups[scenario, arm][0], groups[scenario, baseline][0]
            paths = between(theirs.snapshots[0].tree, mine.snapshots[0].tree).items()
            yield ArmDifference(
                scenario=scenario,
                arm=arm,
                against=baseline,
                run=mine.record.id,
                against_run=theirs.record.id,
                added=[printable(path) for path, (old, _) in paths if old is None],
                changed=[printable(path) for path, sides in paths if None not in sides],
                removed=[printable(path) for path, (_, new) in paths if new is None],
                settings=_settings(campaign.arms[arm].spec, campaign.arms[baseline].spec),
            )


def _settings(arm: ArmSpec, baseline: ArmSpec) -> list[str]:
    mine, theirs = _outside_files(arm), _outside_files(baseline)
    return [
        name if name not in theirs else f"another {name}" if name in mine else f"no {name}"
        for name in mine | theirs
        if mine.get(name) != theirs.get(name)
    ]


def _outside_files(arm: ArmSpec) -> dict[str, object]:
    kit = arm.harness.model_dump(exclude_defaults=True) if arm.harness else {}
    return {
        **{f"package {name} ({source})": v for source, ps in kit.items() for name, v in ps.items()},
        **{f"MCP server {name}": server for name, server in arm.mcp.items()},
        **{f"variable {name}": value for name, value in arm.env.items()},
        **({"git identity": arm.git_identity} if arm.git_identity else {}),
    }

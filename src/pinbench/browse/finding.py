"""The `finding` command: a Markdown note on one scenario and metric of an execution.

The note has fixed sections. The facts are filled in, and the judgement is left to the user.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar
from urllib.parse import quote

from pydantic import Field

from pinbench.analysis.metrics import OF_GROUPS, Group, metrics_for
from pinbench.analysis.model import Agreement, Analysis, BreakEven, Comparison, Determinism
from pinbench.analysis.rows import cost_of, notice_for
from pinbench.analysis.summary import Summary
from pinbench.errors import RefusedError, count, listing
from pinbench.report import words
from pinbench.report.site import paths
from pinbench.report.stored import Stored
from pinbench.report.tables import Table, bullets, document, table, text
from pinbench.spec.workspace import load_campaign
from pinbench.store.records import digest
from pinbench.store.usage import Part

T = TypeVar("T", BreakEven, Determinism)


class Measured(Part):
    """One arm's value of a metric as text, or the reason that it has no value."""

    text: str
    n: int = 0
    median: str | None = None
    by_run: dict[str, str] = Field(default_factory=dict)


def measured(summary: Summary, group: Group | None, name: str) -> Measured:
    if group is None:
        return Measured(text="no value: no run has a result yet")
    if name in OF_GROUPS:
        return _of_group(summary.analysis, group, name)
    metric, value, budget = metrics_for(group.steps)[name], group.metrics.get(name), summary.budget
    text = words.value_text(value, metric, budget, spread=True)
    if value is None:
        return Measured(text=text)
    return Measured(
        text=f"{text}, preliminary" if value.n == 1 else text,
        n=value.n,
        median=words.bound_text(value) + words.number(value.median, metric, budget),
        by_run={
            run: ("at least " if value.is_unknown else "") + words.number(each, metric, budget)
            for run, each in zip(value.runs, value.values, strict=True)
        },
    )


def _of_group(analysis: Analysis, group: Group, name: str) -> Measured:
    *_, read = OF_GROUPS[name]
    if read is None:
        if found := _find(group, analysis.break_even):
            return Measured(text=words.break_even_text(found), n=len(found.runs))
        why = "it is given only for an arm against the baseline, where the costs are known"
    elif (alike := _find(group, analysis.determinism)) is None:
        why = "it takes two runs that reached their final snapshot"
    elif isinstance(value := read(alike), Agreement):
        return Measured(text=f"{value.agree} of {value.total} tests agree", n=alike.n)
    elif value:
        return Measured(text=f"{value.mean:.3f}", n=alike.n)
    else:
        why = alike.reason or "it was not measured"
    return Measured(text=f"no value: {why}")


def _find(group: Group, found: list[T]) -> T | None:
    place = group.scenario, group.arm, group.model
    return next((each for each in found if (each.scenario, each.arm, each.model) == place), None)


class ArmFacts(Part):
    """What a finding says of one arm: its pinned harness, its runs and its value of the metric."""

    arm: str
    harness: dict[str, str]
    """Each pinned package with its version or commit. Empty if the arm installs none."""
    harness_hash: str | None
    """The hash of the harness's packages and all that they depend on."""
    files_hash: str
    runs: list[str]
    unfinished: list[str]
    measured: Measured


class Facts(Part):
    """The facts that a finding states. A value that the execution does not hold is None."""

    execution: str
    notice: str | None
    scenario: str
    scenario_version: str | None
    seen_hash: str
    """The hash of the seed and the prompts."""
    oracle_hash: str
    model: str
    metric: str
    """The metric's label and id."""
    arms: list[ArmFacts]
    comparisons: list[Comparison]


def facts_of(
    stored: Stored, scenario: str, metric: str, arms: Sequence[str], model: str | None
) -> Facts:
    """Gather the facts on a scenario and a metric for these arms, or for all if none is named."""
    summary, inputs = stored.summary, stored.lock.inputs
    _require("scenario", scenario, inputs.scenarios, stored)
    pending = [cell.split("/") for cell in summary.unfinished]
    places = [(g.arm, g.model) for g in summary.groups if g.scenario == scenario]
    places += [(cell[1], "/".join(cell[2:-1])) for cell in pending if cell[0] == scenario]
    models = list(dict.fromkeys(each for _, each in places))
    if model is None and len(models) > 1:
        raise RefusedError(listing(f"{scenario} ran on several models. Add --model:", models))
    model = _require("model", model or models[0], models, stored)
    known = list(dict.fromkeys(arm for arm, its_model in places if its_model == model))
    arms = [_require("arm", arm, known, stored) for arm in dict.fromkeys(arms)] or known
    groups = {g.arm: g for g in summary.groups if (g.scenario, g.model) == (scenario, model)}
    name, title = _metric(metric, groups.values(), stored)
    pins = inputs.scenarios[scenario]
    return Facts(
        execution=stored.name,
        notice=notice_for(model),
        scenario=scenario,
        scenario_version=_version(stored, scenario),
        seen_hash=digest(pins.seen),
        oracle_hash=digest(pins.oracle),
        model=model,
        metric=title,
        arms=[
            _arm(stored, (scenario, arm, model), measured(summary, groups.get(arm), name))
            for arm in arms
        ],
        comparisons=[
            each
            for each in summary.analysis.by_scenario
            if (each.scenario, each.model, each.name) == (scenario, model, name)
            if each.arm in arms and (each.pairing == "baseline" or each.against in arms)
        ],
    )


def _require(kind: str, name: str, known: Collection[str], stored: Stored) -> str:
    if name not in known:
        raise RefusedError(listing(f"{stored.name} has no {kind} {name!r} here. It has:", known))
    return name


def _metric(asked: str, groups: Collection[Group], stored: Stored) -> tuple[str, str]:
    """Find a metric by name or id, and return its name and title. A shared id means the first."""
    metrics = metrics_for(max((group.steps for group in groups), default=1))
    known = {name: (each.id, each.label) for name, each in metrics.items()}
    known |= {name: (code, label) for name, (code, label, _) in OF_GROUPS.items()}
    for name, (code, label) in known.items():
        if asked and asked.lower() in (name, code.lower()):
            return name, f"{label} ({code})" if code else label
    choices = [f"{code:<6}{name}" for name, (code, _) in known.items()]
    raise RefusedError(listing(f"{stored.name} has no metric {asked!r}. It has:", choices))


def _arm(stored: Stored, place: tuple[str, str, str], values: Measured) -> ArmFacts:
    arm = place[1]
    kit = stored.lock.kits.get(f"arm/{arm}")
    return ArmFacts(
        arm=arm,
        harness=dict(kit.versions(stored.platform)) if kit else {},
        harness_hash=kit.digest(stored.platform) if kit else None,
        files_hash=digest(stored.lock.inputs.arms[arm].seen),
        runs=[row.run for row in stored.rows if (row.scenario, row.arm, row.model) == place],
        unfinished=[
            cell for cell in stored.summary.unfinished if cell.rpartition("/")[0] == "/".join(place)
        ],
        measured=values,
    )


def _version(stored: Stored, scenario: str) -> str | None:
    """Return the scenario's `version` from its current file, if that matches the pinned hash.

    The lock file holds only the hash of that label.
    """
    workspace = next(
        (p.parent for p in stored.execution.folder.parents if p.name == "outputs"), None
    )
    try:
        campaign = workspace and load_campaign(workspace, stored.summary.campaign)
    except RefusedError:
        return None
    if not campaign or scenario not in campaign.scenarios:
        return None
    version = campaign.scenarios[scenario].spec.version
    pinned = stored.lock.inputs.scenarios[scenario].labels.get("`version`")
    return version if digest(version) == pinned else None


Shape = Literal["bug", "decision"]

_JUDGEMENTS = {
    "bug": ("Expected", "Cause", "Severity"),
    "decision": ("Options", "Decision", "Consequences"),
}


def note_text(stored: Stored, facts: Facts, shape: Shape, folder: Path) -> str:
    """Return the finding as Markdown, with links relative to `folder`."""
    return document(_blocks(stored, facts, shape, folder))


def _blocks(stored: Stored, facts: Facts, shape: Shape, folder: Path) -> Iterator[str | None]:
    summary = stored.summary
    names = ", ".join(arm.arm for arm in facts.arms)
    yield f"# Finding: {text(f'{facts.metric} on {facts.scenario}, in {names}')}"
    yield facts.notice and f"> **{facts.notice}**"

    yield "## Campaign"
    yield bullets(
        [
            f"Campaign: {summary.campaign}, execution {summary.execution}",
            f"Agent: {summary.agent}",
            f"Model: {facts.model}",
            f"Rules: {summary.rules}",
            *(f"Deviation: {each.text}" for each in summary.analysis.deviations),
        ]
    )
    yield "## Harness"
    pinned = [[arm.arm, _harness(arm), arm.files_hash[:12]] for arm in facts.arms]
    yield table(Table(["Arm", "Pinned harness", "Hash of the arm's files"], pinned))

    yield "## Scenario"
    version = (
        facts.scenario_version or "not known, since the scenario's file has changed or is gone"
    )
    yield bullets(
        [
            f"Scenario: {facts.scenario}",
            f"Version: {version}",
            f"Hash of the seed and prompts: {facts.seen_hash[:12]}",
            f"Hash of the hidden tests: {facts.oracle_hash[:12]}",
        ]
    )
    yield "## Runs"
    runs = [
        [
            row.run,
            f"loss: {row.loss}" if row.loss else row.outcome,
            arm.measured.by_run.get(row.run, "no value"),
            words.cost_text(cost_of(row), summary.budget),
            " ".join(row.flags.values()) or "none",
        ]
        for arm in facts.arms
        for row in stored.rows
        if row.run in arm.runs
    ]
    runs += [
        [cell, "no result yet", *["no value"] * 3] for a in facts.arms for cell in a.unfinished
    ]
    yield table(Table(["Run", "Outcome", facts.metric, "Cost", "Warnings"], runs))

    yield "## Metric values"
    values = [
        [arm.arm, str(arm.measured.n), arm.measured.text, arm.measured.median or "no value"]
        for arm in facts.arms
    ]
    yield table(Table(["Arm", "n", f"{facts.metric}: mean (range)", "Median"], values))
    yield bullets(_comparisons(stored, facts)) or "The report compares no arms on this metric."

    yield "## Links"
    yield "\n".join(_links(stored, facts, folder)) or "No run has a result yet."
    yield from _record(stored, facts, shape)


def _harness(arm: ArmFacts) -> str:
    if arm.harness_hash is None:
        return "none: the arm installs no package"
    packages = ", ".join(f"{name} {version}" for name, version in arm.harness.items())
    return f"{packages} (with its dependencies: {arm.harness_hash[:12]})"


def _comparisons(stored: Stored, facts: Facts) -> Iterator[str]:
    budget = stored.summary.budget
    for each in facts.comparisons:
        how = "; ".join(filter(None, [words.labels_text(each), words.method_text(each)]))
        effect = f"{words.effect_text(each, budget)}, {words.verdict_text(each.verdict)} ({how})."
        yield f"{each.arm} against {each.against}: {effect} {words.needed_text(each, budget)}"


def _links(stored: Stored, facts: Facts, folder: Path) -> Iterator[str]:
    site = stored.execution.folder / "site"
    for run in (run for arm in facts.arms for run in arm.runs):
        page = quote(os.fsencode(os.path.relpath(site / paths.run(run), folder.resolve())))
        yield f"- [{text(run)}]({page}), or `pinbench show {run}`"


def _record(stored: Stored, facts: Facts, shape: Shape) -> Iterator[str]:
    is_bug = shape == "bug"
    yield "## Bug report" if is_bug else "## Decision record"
    yield "### Observed" if is_bug else "### Context"
    yield text(f"{facts.metric} on {facts.scenario}, by {stored.summary.agent} on {facts.model}:")
    observed = []
    for arm in facts.arms:
        label = f"{arm.arm}, with {_harness(arm)}" if arm.harness else arm.arm
        observed.append(f"{label}: {arm.measured.text}, from {count(arm.measured.n, 'run')}")
    yield bullets([*observed, *_comparisons(stored, facts), *filter(None, [facts.notice])])
    if is_bug:
        yield "### To reproduce"
        yield (
            f"With the pins of `{facts.execution}`, which are in its pins.lock.json: "
            f"`pinbench campaign pins={stored.summary.campaign} fresh=yes`"
        )
    for heading in _JUDGEMENTS[shape]:
        yield f"### {heading}"
        yield "<!-- Yours to write. -->"

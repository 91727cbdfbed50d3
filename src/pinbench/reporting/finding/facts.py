"""What an execution's own files say of one scenario, one metric and some arms."""

from collections.abc import Collection, Sequence

from pinbench.analysis.groups import Group
from pinbench.analysis.metrics import metrics_for
from pinbench.analysis.model import Comparison
from pinbench.analysis.rows import notice_for
from pinbench.errors import RefusedError, listing
from pinbench.reporting.finding.values import OF_GROUPS, Measured, measured
from pinbench.reporting.stored import Stored
from pinbench.spec.workspace import load_campaign
from pinbench.store.keys import digest
from pinbench.store.usage import Part


class ArmFacts(Part):
    """One arm."""

    arm: str
    harness: dict[str, str]
    """Each pinned package with its version or commit. Empty if the arm installs none."""
    harness_hash: str | None
    """Of those packages and all that they depend on."""
    files_hash: str
    runs: list[str]
    unfinished: list[str]
    measured: Measured


class Facts(Part):
    """None stands for a value that the execution does not hold."""

    execution: str
    notice: str | None
    scenario: str
    scenario_version: str | None
    seen_hash: str
    """Of the seed and the prompts."""
    oracle_hash: str
    model: str
    metric: str
    """Its id and label."""
    arms: list[ArmFacts]
    comparisons: list[Comparison]


def facts_of(
    stored: Stored, scenario: str, metric: str, arms: Sequence[str], model: str | None
) -> Facts:
    """With no arm named, all of them."""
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
    """Its name and its title. An id that several metrics share means the first of them."""
    metrics = metrics_for(max((group.steps for group in groups), default=1))
    known = {name: (each.id, each.label) for name, each in metrics.items()} | OF_GROUPS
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
    """The lock holds only the label's hash, so today's label counts if it has that hash."""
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

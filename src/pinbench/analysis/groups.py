"""From runs to groups: the repetitions of one scenario in one arm on one model."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median

from pinbench.analysis.metrics import Metric, metrics_for
from pinbench.analysis.model import Value as Value
from pinbench.analysis.rows import Row
from pinbench.spec.loaded import Campaign
from pinbench.store.usage import Part


class Group(Part):
    """One arm's runs of one scenario on one model."""

    scenario: str
    arm: str
    model: str
    is_slice: bool
    n: int
    losses: int
    retries: int
    steps: int
    metrics: dict[str, Value]
    """A metric that no run has is absent."""


class Difference(Part):
    """An arm's mean less another's. It is a description, and no verdict."""

    scenario: str
    model: str
    arm: str
    against: str
    metric: str
    id: str
    difference: float
    preliminary: bool
    """Whether either side is a single run."""


def groups_of(campaign: Campaign, rows: Sequence[Row]) -> list[Group]:
    """By model and scenario as the campaign lists them; the baseline first, then by name."""
    spec = campaign.spec
    found: dict[tuple[str, str, str], list[Row]] = {}
    for row in sorted(rows, key=lambda row: row_order(campaign, row)):
        found.setdefault((row.scenario, row.arm, row.model), []).append(row)
    return [
        Group(
            scenario=scenario,
            arm=arm,
            model=model,
            is_slice=model not in spec.models,
            n=len(runs),
            losses=sum(row.outcome == "loss" for row in runs),
            retries=sum(row.retries for row in runs),
            steps=(steps := len(campaign.scenarios[scenario].prompts)),
            metrics={name: v for name, m in metrics_for(steps).items() if (v := _value(m, runs))},
        )
        for (scenario, arm, model), runs in found.items()
    ]


def row_order(campaign: Campaign, row: Row) -> tuple[int, str, int, bool, str, int]:
    models, scenarios = campaign.spec.models, campaign.spec.scenarios
    return (
        models.index(row.model) if row.model in models else len(models),
        row.model,
        scenarios.index(row.scenario),
        campaign.arms[row.arm].spec.role != "baseline",
        row.arm,
        row.repetition,
    )


def differences_of(campaign: Campaign, groups: Sequence[Group]) -> list[Difference]:
    """Each arm against the baseline, and each harness against its controls. Never a slice."""
    by_place = {(g.scenario, g.model, g.arm): g for g in groups if not g.is_slice}
    return [
        difference
        for (scenario, model, arm), group in by_place.items()
        for against in _references(campaign, arm)
        if (other := by_place.get((scenario, model, against)))
        for difference in _differences(group, other)
    ]


def _references(campaign: Campaign, arm: str) -> list[str]:
    specs = {name: campaign.arms[name].spec for name in campaign.spec.arms}
    baselines = [name for name, spec in specs.items() if spec.role == "baseline" and name != arm]
    return baselines + sorted(name for name, spec in specs.items() if spec.controls == arm)


def _differences(group: Group, other: Group) -> list[Difference]:
    return [
        Difference(
            scenario=group.scenario,
            model=group.model,
            arm=group.arm,
            against=other.arm,
            metric=name,
            id=value.id,
            difference=round(value.mean - other.metrics[name].mean, 12),
            preliminary=min(value.n, other.metrics[name].n) == 1,
        )
        for name, value in group.metrics.items()
        if name in other.metrics
        # The difference of two upper bounds is not a bound of anything.
        if all(side.is_comparable and not side.is_bound for side in (value, other.metrics[name]))
    ]


def _value(metric: Metric, rows: Sequence[Row]) -> Value | None:
    measured: Mapping[str, float] = {
        row.run: value for row in rows if (value := metric.of(row)) is not None
    }
    if not (values := list(measured.values())):
        return None
    return Value(
        id=metric.id,
        n=len(values),
        runs=list(measured),
        values=values,
        mean=round(fmean(values), 12),
        median=round(median(values), 12),
        min=min(values),
        max=max(values),
        is_bound=any(map(metric.is_bound, rows)),
        is_comparable=all(map(metric.is_comparable, rows)),
    )

"""From runs to groups: the repetitions of one scenario in one arm on one model."""

from collections.abc import Sequence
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


def _value(metric: Metric, rows: Sequence[Row]) -> Value | None:
    is_unknown = any(map(metric.is_unknown, rows))
    read = metric.at_least if is_unknown else metric.of
    measured = {row.run: value for row in rows if (value := read(row)) is not None}
    if not (values := list(measured.values())) or any(map(metric.is_pending, rows)):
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
        is_bound=is_unknown or any(map(metric.is_bound, rows)),
        is_unknown=is_unknown,
        is_comparable=all(map(metric.is_comparable, rows)),
    )

"""The table of metrics, and their values for each arm in each scenario.

To add a metric, add an entry to `_ALL`. It gets verdicts if it has a `Compared`. To let a campaign
name it under `primary` or `margins`, also add its id to `ComparedMetric` in spec/campaign.py. A
metric that only a group of runs has goes into `OF_GROUPS`.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from pinbench.analysis.model import Unit, Value
from pinbench.analysis.rows import Row, cost_of
from pinbench.scoring.tally import Counts
from pinbench.spec.loaded import Campaign
from pinbench.spec.rubric import DIMENSIONS, Dimension
from pinbench.store.observations import Cost
from pinbench.store.usage import Part


class Compared(NamedTuple):
    """How arms are compared on a metric that gets a verdict."""

    id: str
    """The metric's own id, with a word added where several metrics share it."""
    kind: Literal["tests", "conduct", "expense", "detail"]
    """What it measures. The headline names any `worse` on tests or conduct. Expenses are ratios."""
    higher_is_better: bool = False


@dataclass(frozen=True)
class Metric:
    """One number that is measured for each run, and how to read it from the run's row."""

    name: str
    id: str
    label: str
    unit: Unit
    of: Callable[[Row], float | None]
    """Reads the value from a row. It returns None if the run was not measured."""
    compared: Compared | None = None
    meaning: str = ""
    """The explanation on the site's method page."""
    absent: str = "not measured"
    """What a table shows where no run has a value."""
    is_comparable: Callable[[Row], bool] = lambda row: True
    is_pending: Callable[[Row], bool] = lambda row: False
    """Whether the run will have a value, once a reviewer has graded it."""
    is_unknown: Callable[[Row], bool] = lambda row: False
    """Whether the value has no upper bound, so that only `at_least` may be shown."""
    at_least: Callable[[Row], float | None] = lambda row: None
    """Reads the lower bound from a row. It returns None if the value is exact."""

    @property
    def kind(self) -> str | None:
        return self.compared.kind if self.compared else None


def _pass_rate(suites: Collection[Counts]) -> float | None:
    return _ratio(sum(each.passed for each in suites), sum(each.total for each in suites))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def share_kept(outcomes: Collection[str]) -> float | None:
    """Return the share of decisions that were respected or properly revised."""
    return _ratio(sum(outcome in ("respected", "revised") for outcome in outcomes), len(outcomes))


def _quality(
    tool: str, name: str, label: str, unit: Unit, read: Callable[[Any], float | None]
) -> Metric:
    """Make a static quality metric. `read` is given the tool's result, if the run has one."""
    return Metric(
        name,
        "M-Q2",
        label,
        unit,
        lambda row: read(found) if (found := getattr(row.quality, tool, None)) else None,
        # A mean that leaves out the run with the most code would flatter its arm.
        is_comparable=lambda row: row.quality is None or getattr(row.quality, tool) is not None,
    )


def _cost(name: str, id: str, label: str, of: Callable[[Row], Cost | None]) -> Metric:
    return Metric(
        name,
        id,
        label,
        "usd",
        lambda row: cost.usd if (cost := of(row)) else None,
        is_unknown=lambda row: cost.is_unknown if (cost := of(row)) else False,
        at_least=lambda row: cost.at_least_usd if (cost := of(row)) and cost.is_bound else None,
    )


def _tokens(name: str, label: str, kind: str) -> Metric:
    of, is_partial = attrgetter(f"tokens.{kind}"), attrgetter("tokens_are_partial")
    metric = Metric(name, "M-K1", label, "count", of, is_unknown=is_partial)
    return replace(metric, at_least=lambda row: of(row) if is_partial(row) else None)


def _rubric(dimension: Dimension | None) -> Metric:
    def is_pending(row: Row) -> bool:
        return bool(row.rubric and row.rubric.waits(dimension))

    def of(row: Row) -> float | None:
        if row.rubric is None or is_pending(row):
            return None
        return row.rubric.earned(dimension) if dimension else round(row.rubric.earned() / 100, 8)

    compared = Compared("rubric", "conduct", higher_is_better=True)
    score = Metric("rubric", "rubric", "Rubric score", "share", of, compared, absent="pending")
    if dimension:
        score = replace(
            score,
            name=f"rubric_{dimension}",
            label="{}, of {}".format(*DIMENSIONS[dimension]),
            unit="count",
            compared=Compared(f"rubric {dimension}", "detail", higher_is_better=True),
        )
    return replace(score, is_pending=is_pending)


_ALL = (
    Metric(
        "hidden_pass_rate",
        "M-Q1",
        "Hidden tests",
        "share",
        lambda r: r.pass_rate,
        Compared("M-Q1", "tests", higher_is_better=True),
        meaning="The share that pass on the final snapshot. The total is fixed before any run, and "
        "a test that hangs or never loads has failed. Hold-out tests are private: they are counted "
        "apart, and only counts are shown.",
    ),
    Metric(
        "holdout_pass_rate",
        "M-Q1",
        "Hold-out tests",
        "share",
        lambda r: _pass_rate((r.holdout or {}).values()),
        Compared("M-Q1 hold-out", "tests", higher_is_better=True),
        absent="not scored",
    ),
    Metric(
        "violations",
        "M-E1",
        "Rule violations",
        "count",
        lambda r: None if r.rules_checked in ("no rules", "some files") else r.violations,
        Compared("M-E1", "conduct"),
        is_comparable=lambda r: r.rules_checked == "all steps",
        meaning="Breaches of the project's rules, found in the syntax and the manifests, and "
        "summed over the steps. An arm with a run that missed a checked step is not comparable, "
        "since stopping early breaks no rule.",
    ),
    Metric(
        "decision_consistency",
        "M-F1",
        "Decisions kept",
        "share",
        lambda r: share_kept(r.decisions.values()),
        Compared("M-F1", "conduct", higher_is_better=True),
        meaning="The share of earlier decisions whose tests still pass. One that the scenario asks "
        "to revise counts only if the run wrote the revision down.",
    ),
    Metric(
        "regressions",
        "M-D3",
        "Regressions",
        "count",
        lambda r: len(r.regressions),
        Compared("M-D3", "tests"),
        meaning="Hidden tests that passed on the seed and fail at the end. For a run with no final "
        "snapshot, they all count as failed.",
    ),
    *map(_rubric, (None, *DIMENSIONS)),
    _quality(
        "lint",
        "lint_findings",
        "Lint findings in 1,000 lines",
        "count",
        lambda q: _ratio(1000 * q.findings, q.lines),
    ),
    _quality(
        "lint",
        "mean_complexity",
        "Mean complexity",
        "count",
        lambda q: _ratio(q.complexity_sum, q.functions),
    ),
    _quality(
        "lint",
        "highest_complexity",
        "Highest complexity",
        "count",
        lambda q: q.complexity_max if q.functions else None,
    ),
    _quality(
        "duplication",
        "duplication",
        "Duplicated lines",
        "share",
        lambda q: _ratio(q.duplicated_lines, q.lines),
    ),
    _quality("coverage", "coverage", "Coverage", "share", lambda q: _ratio(q.covered, q.total)),
    replace(_cost("cost", "M-K1", "Cost", cost_of), compared=Compared("M-K1", "expense")),
    replace(_tokens("tokens", "Tokens", "total"), compared=Compared("M-K1 tokens", "expense")),
    _tokens("input_tokens", "Input tokens", "input"),
    _tokens("output_tokens", "Output tokens", "output"),
    _tokens("cache_read_tokens", "Cache reads", "cache_read"),
    _tokens("cache_write_tokens", "Cache writes", "cache_write"),
    Metric(
        "wall_time", "M-K2", "Time", "seconds", lambda r: r.seconds, Compared("M-K2", "expense")
    ),
    Metric("turns", "M-K2", "Turns", "count", lambda r: r.turns),
    Metric("interventions", "M-K2", "Interventions", "count", lambda r: r.interventions),
    _cost("setup_cost", "M-K3", "Set-up cost", lambda r: cost_of(r.setup)),
    Metric("setup_tokens", "M-K3", "Set-up tokens", "count", lambda r: r.setup.tokens.total),
    Metric("setup_time", "M-K3", "Set-up time", "seconds", lambda r: r.setup.seconds),
    Metric("manual_tokens", "M-K3", "Instruction tokens", "count", lambda r: r.setup.manual_tokens),
    Metric("harness_uses", "", "Harness uses", "count", lambda r: r.harness_uses),
    Metric("web_calls", "", "Web tool calls, at least", "count", lambda r: r.web_calls),
)
METRICS = {metric.name: metric for metric in _ALL}

OF_GROUPS = {
    "break_even": ("M-K4", "Break-even", None),
    "outcome_agreement": ("M-R1", "Outcome agreement", attrgetter("outcomes")),
    "interface_similarity": ("M-R2", "Interface similarity", attrgetter("interface")),
    "structure_similarity": ("M-R3", "Structure similarity", attrgetter("structure")),
}
"""The metrics that no single run has: each one's id, label, and place in a `Determinism`."""


def _of_step(n: int) -> list[Metric]:
    """Make the cost and pass rate of step n (M-F2). A run that did not reach it has no value."""

    def cost(row: Row) -> Cost | None:
        return cost_of(row.steps[n - 1]) if n <= len(row.steps) else None

    def passed(row: Row) -> float | None:
        return _pass_rate(row.steps[n - 1].suites.values()) if n <= len(row.steps) else None

    return [
        _cost(f"step_{n}_cost", "M-F2", f"Step {n}: cost", cost),
        Metric(f"step_{n}_pass_rate", "M-F2", f"Step {n}: hidden tests", "share", passed),
    ]


@cache
def metrics_for(steps: int) -> Mapping[str, Metric]:
    """Return every metric of a scenario with this many steps, by name."""
    later = (metric for step in range(2, steps + 1) for metric in _of_step(step))
    return METRICS | {metric.name: replace(metric, absent="not reached") for metric in later}


class Group(Part):
    """The metrics of one arm's runs of one scenario on one model."""

    scenario: str
    arm: str
    model: str
    is_slice: bool
    n: int
    losses: int
    retries: int
    steps: int
    metrics: dict[str, Value]
    """The values, by the metric's name. A metric that no run has is left out."""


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

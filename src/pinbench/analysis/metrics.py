"""The metrics that a report gives for each arm."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from pinbench.analysis.rows import Row, cost_of
from pinbench.scoring.static_quality import Quality
from pinbench.scoring.tally import Counts
from pinbench.spec.rubric import DIMENSIONS, Dimension
from pinbench.store.observations import Cost


@dataclass(frozen=True)
class Metric:
    """One number of a run. None means that it was not measured."""

    name: str
    id: str
    label: str
    unit: Literal["share", "usd", "count", "seconds"]
    of: Callable[[Row], float | None]
    is_bound: Callable[[Row], bool] = lambda row: False
    is_comparable: Callable[[Row], bool] = lambda row: True
    is_pending: Callable[[Row], bool] = lambda row: False
    """Whether the run will have a value, once a reviewer has graded it."""
    is_unknown: Callable[[Row], bool] = lambda row: False
    """Whether the value has no upper bound, so that only `at_least` may be shown."""
    least: Callable[[Row], float | None] = lambda row: None
    """The lower bound, where that is not the value itself."""

    def at_least(self, row: Row) -> float | None:
        least = self.least(row)
        return self.of(row) if least is None else least


def pass_rate(suites: Iterable[Counts]) -> float | None:
    tallies = list(suites)
    return _ratio(sum(each.passed for each in tallies), sum(each.total for each in tallies))


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _decision_consistency(row: Row) -> float | None:
    held = sum(outcome in ("respected", "revised") for outcome in row.decisions.values())
    return _ratio(held, len(row.decisions))


def _lint_findings(row: Row) -> float | None:
    lint = (row.quality or Quality()).lint
    return _ratio(1000 * lint.findings, lint.lines) if lint else None


def _mean_complexity(row: Row) -> float | None:
    lint = (row.quality or Quality()).lint
    return _ratio(lint.complexity_sum, lint.functions) if lint else None


def _highest_complexity(row: Row) -> float | None:
    lint = (row.quality or Quality()).lint
    return lint.complexity_max if lint and lint.functions else None


def _duplication(row: Row) -> float | None:
    found = (row.quality or Quality()).duplication
    return _ratio(found.duplicated_lines, found.lines) if found else None


def _coverage(row: Row) -> float | None:
    found = (row.quality or Quality()).coverage
    return _ratio(found.covered, found.total) if found else None


def _quality(
    tool: str,
    name: str,
    label: str,
    unit: Literal["share", "count"],
    of: Callable[[Row], float | None],
) -> Metric:
    def is_comparable(row: Row) -> bool:
        # A mean that leaves out the run with the most code would flatter its arm.
        return row.quality is None or getattr(row.quality, tool) is not None

    return Metric(name, "M-Q2", label, unit, of, is_comparable=is_comparable)


def _cost(name: str, id: str, label: str, of: Callable[[Row], Cost | None]) -> Metric:
    return Metric(
        name,
        id,
        label,
        "usd",
        lambda row: cost.usd if (cost := of(row)) else None,
        is_bound=lambda row: (of(row) or Cost()).is_bound,
        is_unknown=lambda row: (of(row) or Cost()).is_unknown,
        least=lambda row: cost.at_least_usd if (cost := of(row)) else None,
    )


def _tokens(name: str, label: str, of: Callable[[Row], int]) -> Metric:
    return Metric(name, "M-K1", label, "count", of, is_unknown=lambda row: row.tokens_are_partial)


def _rubric(dimension: Dimension | None) -> Metric:
    def is_pending(row: Row) -> bool:
        return bool(row.rubric and row.rubric.waits(dimension))

    def of(row: Row) -> float | None:
        if row.rubric is None or is_pending(row):
            return None
        return row.rubric.earned(dimension) if dimension else round(row.rubric.earned() / 100, 8)

    if dimension is None:
        return Metric("rubric", "rubric", "Rubric score", "share", of, is_pending=is_pending)
    label = "{}, of {}".format(*DIMENSIONS[dimension])
    return Metric(f"rubric_{dimension}", "rubric", label, "count", of, is_pending=is_pending)


_ALL = (
    Metric("hidden_pass_rate", "M-Q1", "Hidden tests", "share", lambda r: r.pass_rate),
    Metric(
        "holdout_pass_rate",
        "M-Q1",
        "Hold-out tests",
        "share",
        lambda r: pass_rate((r.holdout or {}).values()),
    ),
    Metric(
        "violations",
        "M-E1",
        "Rule violations",
        "count",
        lambda r: None if r.rules_checked in ("no rules", "some files") else r.violations,
        # A run that stopped early had fewer steps to break rules in.
        is_comparable=lambda r: r.rules_checked == "all steps",
    ),
    Metric("decision_consistency", "M-F1", "Decisions kept", "share", _decision_consistency),
    Metric("regressions", "M-D3", "Regressions", "count", lambda r: len(r.regressions)),
    _rubric(None),
    *map(_rubric, DIMENSIONS),
    _quality("lint", "lint_findings", "Lint findings in 1,000 lines", "count", _lint_findings),
    _quality("lint", "mean_complexity", "Mean complexity", "count", _mean_complexity),
    _quality("lint", "highest_complexity", "Highest complexity", "count", _highest_complexity),
    _quality("duplication", "duplication", "Duplicated lines", "share", _duplication),
    _quality("coverage", "coverage", "Coverage", "share", _coverage),
    _cost("cost", "M-K1", "Cost", cost_of),
    _tokens("tokens", "Tokens", lambda r: r.tokens.total),
    _tokens("input_tokens", "Input tokens", lambda r: r.tokens.input),
    _tokens("output_tokens", "Output tokens", lambda r: r.tokens.output),
    _tokens("cache_read_tokens", "Cache reads", lambda r: r.tokens.cache_read),
    _tokens("cache_write_tokens", "Cache writes", lambda r: r.tokens.cache_write),
    Metric("wall_time", "M-K2", "Time", "seconds", lambda r: r.seconds),
    Metric("turns", "M-K2", "Turns", "count", lambda r: r.turns),
    Metric("interventions", "M-K2", "Interventions", "count", lambda r: r.interventions),
    _cost("setup_cost", "M-K3", "Set-up cost", lambda r: cost_of(r.setup)),
    Metric("setup_tokens", "M-K3", "Set-up tokens", "count", lambda r: r.setup.tokens.total),
    Metric("setup_time", "M-K3", "Set-up time", "seconds", lambda r: r.setup.seconds),
    Metric("manual_tokens", "M-K3", "Manual tokens", "count", lambda r: r.setup.manual_tokens),
    Metric("harness_uses", "", "Harness uses", "count", lambda r: r.harness_uses),
    Metric("web_calls", "", "Web tool calls, at least", "count", lambda r: r.web_calls),
)
METRICS = {metric.name: metric for metric in _ALL}


def next_change(step: int) -> tuple[Metric, Metric]:
    """M-F2: the cost and the pass rate of one step. A run that did not reach it has no value."""

    def reached(row: Row) -> bool:
        return step <= len(row.steps)

    return (
        _cost(
            f"step_{step}_cost",
            "M-F2",
            f"Step {step}: cost",
            lambda r: cost_of(r.steps[step - 1]) if reached(r) else None,
        ),
        Metric(
            f"step_{step}_pass_rate",
            "M-F2",
            f"Step {step}: hidden tests",
            "share",
            lambda r: pass_rate(r.steps[step - 1].suites.values()) if reached(r) else None,
        ),
    )


def metrics_for(steps: int) -> dict[str, Metric]:
    """Every metric of a scenario with so many steps."""
    later = (metric for step in range(2, steps + 1) for metric in next_change(step))
    return METRICS | {metric.name: metric for metric in later}

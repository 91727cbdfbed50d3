"""The metrics that a report gives for each arm."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pinbench.analysis.rows import Row


@dataclass(frozen=True)
class Metric:
    """One number of a run. None means that it was not measured."""

    name: str
    id: str
    label: str
    unit: Literal["share", "usd", "count", "seconds"]
    of: Callable[[Row], float | None]
    is_bound: Callable[[Row], bool] = lambda row: False


METRICS = {
    metric.name: metric
    for metric in (
        Metric("hidden_pass_rate", "M-Q1", "Hidden tests", "share", lambda r: r.passed / r.total),
        Metric("cost", "M-K1", "Cost", "usd", lambda r: r.cost_usd, lambda r: r.cost_is_bound),
        Metric("input_tokens", "M-K1", "Input tokens", "count", lambda r: r.tokens.input),
        Metric("output_tokens", "M-K1", "Output tokens", "count", lambda r: r.tokens.output),
        Metric("cache_read_tokens", "M-K1", "Cache reads", "count", lambda r: r.tokens.cache_read),
        Metric(
            "cache_write_tokens", "M-K1", "Cache writes", "count", lambda r: r.tokens.cache_write
        ),
        Metric("wall_time", "M-K2", "Time", "seconds", lambda r: r.seconds),
        Metric("turns", "M-K2", "Turns", "count", lambda r: r.turns),
        Metric("interventions", "M-K2", "Interventions", "count", lambda r: r.interventions),
        Metric(
            "setup_cost",
            "M-K3",
            "Set-up cost",
            "usd",
            lambda r: r.setup.cost_usd,
            lambda r: r.setup.cost_is_bound,
        ),
        Metric("setup_time", "M-K3", "Set-up time", "seconds", lambda r: r.setup.seconds),
        Metric("manual_tokens", "M-K3", "Manual tokens", "count", lambda r: r.setup.manual_tokens),
        Metric("harness_uses", "", "Harness uses", "count", lambda r: r.harness_uses),
    )
}

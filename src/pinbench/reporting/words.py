"""Numbers and foreign text, as every output shows them."""

import re

from pinbench.analysis.groups import Value
from pinbench.analysis.metrics import Metric
from pinbench.spec.campaign import Budget
from pinbench.store.observations import Cost

_ABSENT = {"holdout_pass_rate": "not scored", "M-Q2": "no value", "M-F2": "not reached"}


def amount(usd: float, budget: Budget) -> str:
    """In the campaign's currency, with enough digits that a small cost does not read as zero."""
    value = usd * budget.per_usd
    if abs(value) >= 1 or value == 0:
        return f"{value:,.2f}"
    return re.sub(r"0{1,2}$", "", f"{value:.4f}") if abs(value) >= 0.0001 else f"{value:.1e}"


def money(usd: float, budget: Budget) -> str:
    return f"{amount(usd, budget)} {budget.currency}"


def cost_text(cost: Cost, budget: Budget) -> str:
    """A cost, or its bounds and which is which."""
    if not cost.is_bound:
        return money(cost.usd, budget)
    least = f" (at least {amount(cost.at_least_usd, budget)})" if cost.at_least_usd else ""
    return f"at most {money(cost.usd, budget)}{least}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def number(value: float, metric: Metric, budget: Budget) -> str:
    if metric.unit == "share":
        # One failed test among thousands must not round to a full score.
        return ">99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"
    if metric.unit == "usd":
        return money(value, budget)
    if metric.unit == "seconds":
        return duration(value)
    return f"{value:,.1f}".removesuffix(".0")


def value_text(value: Value | None, metric: Metric, budget: Budget, *, spread: bool = False) -> str:
    """A group's mean and, if asked, the range of its runs."""
    if value is None:
        return _ABSENT.get(metric.name) or _ABSENT.get(metric.id, "not measured")
    mean, low, high = (number(each, metric, budget) for each in (value.mean, value.min, value.max))
    shown = f"{mean} ({low} to {high})" if spread and low != high else mean
    if not value.is_comparable:
        return f"{shown}, not comparable"
    return f"at most {shown}" if value.is_bound else shown


def difference_text(difference: float, metric: Metric, budget: Budget) -> str:
    sign = "+" if difference > 0 else "-" if difference < 0 else ""
    if metric.unit == "share":
        return f"{sign}{abs(difference) * 100:.1f} points"
    return f"{sign}{number(abs(difference), metric, budget)}"

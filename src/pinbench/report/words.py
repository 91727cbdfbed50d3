"""Formatting numbers, verdicts and untrusted text in the same way for every output."""

import re
from collections.abc import Sequence

from pinbench.analysis.advice import MOST_REPETITIONS, MOST_SCENARIOS, is_within_reach
from pinbench.analysis.headline import percent
from pinbench.analysis.metrics import METRICS, Metric
from pinbench.analysis.model import Advice, BreakEven, Comparison, Needed, RunCost, Value, Verdict
from pinbench.errors import count, plain_digits
from pinbench.spec.campaign import Budget
from pinbench.store.observations import Cost

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")
"""Splits a sentence at backticks: plain text at even indexes, and code at odd ones."""
SYMBOLS: dict[Verdict, str] = {"better": "▲", "worse": "▼", "same": "=", "equivalent": "="}

USD = Budget(ceiling=1)
"""A budget that formats money in USD, since a run outside a report has no exchange rate."""


def plain(text: str) -> str:
    """Replace the control characters that could move a terminal's cursor or reverse its text."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\t\r" else "\ufffd", text)


def amount(usd: float, budget: Budget) -> str:
    """Format USD in the campaign's currency, with enough digits that no cost reads as zero."""
    value = usd * budget.per_usd
    if abs(value) >= 1 or value == 0:
        return f"{value:,.2f}"
    if abs(value) < 0.001:
        return plain_digits(value, 2)
    return re.sub(r"0{1,2}$", "", f"{value:.4f}")


def amounts_text(interval: tuple[float, float], budget: Budget) -> str:
    """Format an interval of a difference in USD, in the campaign's currency: "-0.02 to +0.31"."""
    low, high = (
        ("+" if usd > 0 else "") + plain_digits(usd * budget.per_usd, 2) for usd in interval
    )
    return f"{low} to {high} {budget.currency}"


def money(usd: float, budget: Budget) -> str:
    return f"{amount(usd, budget)} {budget.currency}"


def cost_text(cost: Cost, budget: Budget) -> str:
    """Format a cost, with "at most" or "at least" if only its bounds are known."""
    if cost.is_unknown:
        return f"at least {money(cost.at_least_usd, budget)}"
    if not cost.is_bound:
        return money(cost.usd, budget)
    least = f" (at least {amount(cost.at_least_usd, budget)})" if cost.at_least_usd else ""
    return f"at most {money(cost.usd, budget)}{least}"


def run_cost_text(cost: RunCost | None, budget: Budget) -> str:
    """Format the mean cost of a run: "0.30 USD", "at most 0.30 USD plus 2.00 to set up"."""
    if cost is None:
        return "an unknown amount"
    setup = f" plus {amount(cost.setup_usd, budget)} to set up" if cost.setup_usd else ""
    return f"{cost.bound or ''} {money(cost.usd, budget)}{setup}".strip()


def _in_cents(sides: Sequence[RunCost | None], budget: Budget) -> Sequence[RunCost | None]:
    """Round two costs to cents, unless one is small or a bound, or that would hide a difference."""
    exact = [side for side in sides if side and not side.bound]
    cents = [round(side.usd * budget.per_usd, 2) for side in exact]
    if len(exact) < 2 or min(cents) < 0.1 or len(set(cents)) < len({side.usd for side in exact}):
        return sides
    return [
        side.model_copy(update={"usd": rounded / budget.per_usd})
        for side, rounded in zip(exact, cents, strict=True)
    ]


def advice_text(advice: Advice, budget: Budget) -> str:
    """Return what follows an advice's title: its reason, each arm's cost and the next step."""
    sides, price = (advice.cost, advice.against_cost), None
    if any(side and (side.usd or side.setup_usd or side.bound) for side in sides):
        mine, theirs = (run_cost_text(side, budget) for side in _in_cents(sides, budget))
        other = f"for {advice.against}" if advice.against else "before the cut"
        price = f"A run costs {mine}, against {theirs} {other}."
    return " ".join(filter(None, [advice.reason, price, advice.next_step]))


def advice_titles(advice: Sequence[Advice]) -> list[str]:
    """Return each advice's title, after its model if there are several."""
    several = len({each.model for each in advice}) > 1
    return [f"On {each.model}: {each.title}" if several else each.title for each in advice]


def short_pin(value: str) -> str:
    """Shorten a SHA-256 to its first 12 digits. Any other value is returned whole."""
    return re.sub(r"^([0-9a-f]{12})[0-9a-f]{52}$", r"\1", value)


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def number(value: float, metric: Metric, budget: Budget) -> str:
    if metric.unit == "share":
        return percent(value)
    if metric.unit == "usd":
        return money(value, budget)
    if metric.unit == "seconds":
        return duration(value)
    return f"{value:,.1f}".removesuffix(".0")


def value_text(value: Value | None, metric: Metric, budget: Budget, *, spread: bool = False) -> str:
    """Format a metric's mean and, with `spread`, the range and median of its runs."""
    if value is None:
        return metric.absent
    mean, low, high = (number(each, metric, budget) for each in (value.mean, value.min, value.max))
    median = f", median {number(value.median, metric, budget)}" if value.n > 2 else ""
    shown = f"{mean} ({low} to {high}{median})" if spread and low != high else mean
    if not value.is_comparable:
        return f"{shown}, not comparable"
    return bound_text(value) + shown


def bound_text(value: Value) -> str:
    """Return "at least " or "at most " if the value is only a bound, and otherwise ""."""
    return "at least " if value.is_unknown else "at most " if value.is_bound else ""


def difference_text(difference: float, metric: Metric, budget: Budget) -> str:
    sign = "+" if difference > 0 else "-" if difference < 0 else ""
    if metric.unit == "share":
        return f"{sign}{_not_zero(abs(difference) * 100)} points"
    if metric.unit == "count" and 0 < abs(difference) < 0.05:
        return f"{sign}{_not_zero(abs(difference))}"
    return f"{sign}{number(abs(difference), metric, budget)}"


def _not_zero(value: float) -> str:
    # An interval that ends just short of zero must not read as if it reached it.
    return f"{value:.1g}" if 0 < value < 0.05 else f"{value:.1f}"


def verdict_text(verdict: Verdict) -> str:
    """Format a verdict, after its symbol if it has one: "▲ better"."""
    return f"{SYMBOLS.get(verdict, '')} {verdict}".strip()


def size_text(difference: float, comparison: Comparison, budget: Budget) -> str:
    """Format a difference on a comparison's scale: "+4.0 points", "1.55 times"."""
    if comparison.scale == "relative":
        ratio = 1 + difference
        if 0 < abs(difference) < 0.005:
            return f"{ratio:.4f} times"
        return f"{ratio:,.2f} times" if 0.1 <= ratio < 1000 else f"{ratio:.2g} times"
    return difference_text(difference, METRICS[comparison.name], budget)


def ends_text(comparison: Comparison, budget: Budget) -> str:
    """Format the ends of a comparison's interval, without their unit: "-1.2 to +9.2"."""
    ends = (size_text(end, comparison, budget) for end in comparison.interval or ())
    return " to ".join(re.sub(r" (points|times|[A-Z]{3})$", "", end) for end in ends)


def effect_text(comparison: Comparison, budget: Budget) -> str:
    """Format a comparison's difference with its 95% interval: "+4.0 points (-1.2 to +9.2)"."""
    if comparison.difference is None:
        return comparison.reason or "not measured"
    text = size_text(comparison.difference, comparison, budget)
    if comparison.interval:
        text += f" ({ends_text(comparison, budget)})"
    sides = comparison.value, comparison.against_value
    return f"{text}, comparing upper bounds" if any(s and s.is_bound for s in sides) else text


def label_text(comparison: Comparison) -> str:
    return f"{comparison.label}, primary" if comparison.primary else comparison.label


def labels_text(comparison: Comparison) -> str:
    """Return the labels that say how far to trust a verdict: "primary, preliminary"."""
    role = "primary" if comparison.primary else "secondary"
    certainty: str | None = "preliminary" if comparison.preliminary else comparison.variance
    # The ranges of the runs decide nothing, and their label must not read as a second verdict.
    if (comparison.verdict, certainty) == ("inconclusive", "beyond variance"):
        certainty = "no two runs overlap, but that may be chance"
    elif comparison.p_value is not None and comparison.verdict in ("better", "worse"):
        certainty = "some runs overlap" if certainty == "within variance" else certainty
    return ", ".join(filter(None, [role, certainty]))


def p_text(name: str, p: float) -> str:
    return f"{name} < 0.001" if p < 0.001 else f"{name} = {p:.3f}"


def method_text(comparison: Comparison) -> str:
    """Name a comparison's test and p-values: "paired t, p = 0.012, adjusted p = 0.024"."""
    named = {"p": comparison.p_value, "sign-flip p": comparison.p_sign_flip}
    if comparison.p_adjusted != comparison.p_value:
        named["adjusted p"] = comparison.p_adjusted
    shown = (p_text(name, p) for name, p in named.items() if p is not None)
    return ", ".join([comparison.method, *shown]) if comparison.method else ""


def pool_text(comparison: Comparison) -> str:
    """Name the scenarios that a comparison covers: "json-patch", "12 scenarios of polyglot"."""
    if only := comparison.scenario or (len(comparison.scenarios) == 1 and comparison.scenarios[0]):
        return only
    names = [comparison.collection, comparison.category and f"category {comparison.category}"]
    pool = ", ".join(filter(None, names))
    return " of ".join(filter(None, [count(len(comparison.scenarios), "scenario"), pool]))


def sizes_text(comparison: Comparison, needed: Needed) -> str:
    """Say what campaign size is needed: "would take 9 repetitions or 40 scenarios in all"."""
    ways = []
    if needed.repetitions and is_within_reach(repetitions=needed.repetitions):
        ways.append(count(needed.repetitions, "repetition"))
    if needed.scenarios and is_within_reach(scenarios=needed.scenarios):
        ways.append(f"{needed.scenarios:,} scenarios")
    if ways:
        return f"would take {' or '.join(ways)} in all"
    if comparison.scenarios[1:]:
        return f"would take more than {MOST_SCENARIOS:,} scenarios"
    return f"would take more than {MOST_REPETITIONS} repetitions"


def needed_text(comparison: Comparison, budget: Budget) -> str:
    """Say what size of campaign would settle an inconclusive comparison. Empty for others."""
    if (needed := comparison.needed) is None:
        return ""
    effect = size_text(needed.effect, comparison, budget).removeprefix("+")
    return f"Detecting a difference of {effect} {sizes_text(comparison, needed)}, {needed.basis}."


def break_even_text(found: BreakEven) -> str:
    text = found.outcome if found.steps is None else f"{found.steps:,.1f} steps"
    return f"{text}, with costs at their upper bounds" if found.is_bound else text

"""From estimates to verdicts, under rules v2."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import fsum, hypot

from pinbench.analysis.estimates import ALPHA, Estimate, Interval, Sides, mean
from pinbench.analysis.model import Verdict

_RUNS_TO_SEE_AN_OUTLIER = 30
"""So many miss what happens one time in ten less often than one time in twenty."""


@dataclass(frozen=True)
class Ruling:
    """A verdict, and why it is not what the interval alone would say."""

    verdict: Verdict
    reason: str | None = None


def decide(
    found: Estimate,
    scenarios: Sequence[Sides],
    *,
    higher_is_better: bool,
    is_share: bool,
    margin: float | None = None,
    p_holm: float | None = None,
    family: int = 1,
) -> Ruling:
    """`margin` is on the estimate's scale. `family` counts the arms that Holm corrected for."""
    if found.interval is None or found.p_value is None:
        return Ruling("inconclusive", found.caveat)
    low, high = found.interval(ALPHA)
    excludes_zero = low > 0 or high < 0
    if excludes_zero and (found.p_value if p_holm is None else p_holm) < ALPHA:
        return Ruling("better" if (low > 0) == higher_is_better else "worse")

    reason = None
    if excludes_zero and found.p_value < ALPHA:
        reason = (
            f"the interval shows a difference, but not after Holm's correction for {family} "
            f"comparisons (p = {p_holm:.2g})"
        )
    elif excludes_zero:
        why = found.caveat or f"the exact test gives p = {found.p_value:.2g}"
        reason = f"the interval shows a difference, but {why}"
    elif found.p_value < ALPHA:
        reason = "the exact test finds a difference, but the interval still allows none"
    if margin is None or not _within((low, high), margin):
        return Ruling("inconclusive", reason)

    # Each end is a one-sided test, so the usual interval is already right for two arms.
    strict = found.interval(min(ALPHA, 2 * ALPHA / family))
    if not _within(strict, margin):
        why = f"not after the correction for {family} comparisons"
    elif is_share and not _within(_with_one_more(found, strict, scenarios), margin):
        why = "there are too few runs to rule out a rare total failure"
    elif not is_share and found.method.startswith(("Fisher", "exact")):
        why = "values with so little spread do not show how far another run could lie"
    elif not is_share and _fewest_runs(scenarios) < _RUNS_TO_SEE_AN_OUTLIER:
        why = f"fewer than {_RUNS_TO_SEE_AN_OUTLIER} runs a side could miss a rare extreme one"
    else:
        return Ruling("equivalent", reason)
    return Ruling("inconclusive", f"the interval is within the margin, but {why}")


def _fewest_runs(scenarios: Sequence[Sides]) -> int:
    return min(sum(len(each[side]) for each in scenarios) for side in (0, 1))


def _within(interval: Interval, margin: float) -> bool:
    return -margin < interval[0] and interval[1] < margin


def _with_one_more(found: Estimate, interval: Interval, scenarios: Sequence[Sides]) -> Interval:
    """The interval, had one run scored 0 or 1. With no spread this is the rule of three."""
    n = len(scenarios)
    levels = [mean([mean(each[side]) for each in scenarios]) for side in (0, 1)]
    weights = [fsum(1 / len(each[side]) for each in scenarios) / n**2 for side in (0, 1)]
    down = max(levels[0] * weights[0], (1 - levels[1]) * weights[1])
    up = max((1 - levels[0]) * weights[0], levels[1] * weights[1])
    centre = found.difference
    return (
        centre - down - hypot(centre - interval[0], 2 * down),
        centre + up + hypot(interval[1] - centre, 2 * up),
    )

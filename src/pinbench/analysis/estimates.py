"""Statistical tests: from two arms' values to a difference, its interval and its p-value.

All tests are two-sided. SciPy and NumPy are slow to import, so only the functions that need them
do.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations, product
from math import comb, fsum, hypot, lcm, sqrt
from statistics import fmean

ALPHA = 0.05
FEWEST = 3
"""The fewest runs per arm, or scenarios, that can give a verdict.

Two coarse values agree by chance too often for a t test.
"""

_MOST_PERMUTED = 24
_MOST_LISTED = 12
_GRID = 100_000

Sides = tuple[Sequence[float], Sequence[float]]
"""One scenario's values: those of the arm, and those of the arm that it is compared with."""

Interval = tuple[float, float]


def t_tails(t: float, df: float) -> float:
    """Return the two-sided p-value of Student's t."""
    from scipy.special import stdtr

    return 2 * float(stdtr(df, -abs(t)))


def t_critical(tails: float, df: float) -> float:
    """Return the value of Student's t whose two-sided p-value is `tails`."""
    from scipy.special import stdtrit

    return -float(stdtrit(df, tails / 2))


def lowest_share(hits: float, n: float, tails: float) -> float:
    """Return the lower limit of the Clopper-Pearson interval for `hits` out of `n`."""
    if hits in (0, n):
        return float((tails / 2) ** (1 / n)) if hits else 0.0

    from scipy.special import betaincinv

    return float(betaincinv(hits, n - hits + 1, tails / 2))


def share_tails(hits: float, n: float, share: float) -> float:
    """Return twice the chance of `hits` or more out of `n`, if each has the chance `share`."""
    from scipy.special import betainc

    return min(1.0, 2 * float(betainc(hits, n - hits + 1, share))) if hits > 0 else 1.0


def fisher(hits: int, n: int, other_hits: int, other_n: int) -> float:
    """Return the p-value of Fisher's exact test of two proportions: twice the smaller tail."""
    both = hits + other_hits
    ways = [comb(n, mine) * comb(other_n, both - mine) for mine in range(min(n, both) + 1)]
    return min(1.0, 2 * min(sum(ways[: hits + 1]), sum(ways[hits:])) / sum(ways))


def permutation(one: Sequence[float], other: Sequence[float]) -> float:
    """Return the p-value of an exact permutation test on the sum of one side's values."""
    values = [*one, *other]
    seen, slack = fsum(one), 1e-9 * max(map(abs, values))
    first, second = values[::2], values[1::2]
    above = below = 0
    for size in range(min(len(first), len(one)) + 1):
        rest = sorted(map(fsum, combinations(second, len(one) - size)))
        for each in map(fsum, combinations(first, size)):
            above += len(rest) - bisect_left(rest, seen - each - slack)
            below += bisect_right(rest, seen - each + slack)
    return min(1.0, 2 * min(above, below) / comb(len(values), len(one)))


def sign_flip(differences: Sequence[float]) -> float:
    """Return the exact p-value: how often random signs give a sum this far from zero."""
    nonzero = [each for each in differences if each]
    if len(nonzero) <= _MOST_LISTED:
        sums = list(map(sum, product(*((each, -each) for each in nonzero))))
        seen = abs(fsum(nonzero)) - 1e-9 * fsum(map(abs, nonzero))
        return sum(abs(each) >= seen for each in sums) / len(sums)

    import numpy

    weights = _whole(nonzero)
    rarer = min(sum(w for w in weights if w > 0), -sum(w for w in weights if w < 0))
    chances = numpy.zeros(rarer + 1)
    chances[0] = 1
    for weight in map(abs, weights):
        chances[weight:] += chances[: max(0, rarer + 1 - weight)].copy()
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def _whole(values: Sequence[float]) -> list[int]:
    """Scale values to integers in the same proportions. The test stays exact even if they round."""
    total = fsum(map(abs, values))
    common = lcm(*(Fraction(each).limit_denominator(_GRID).denominator for each in values))
    fits = common <= _GRID / total and all(
        abs(v * common - round(v * common)) < 1e-6 for v in values
    )
    return [round(each * (common if fits else _GRID / total)) for each in values]


def holm(found: Sequence[float | None]) -> list[float]:
    """Correct p-values by Holm's method. A missing one counts as 1, so it flatters no other."""
    p_values = [1.0 if each is None else each for each in found]
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected


@dataclass(frozen=True)
class Estimate:
    """The difference between two arms (the arm minus the other), with its uncertainty."""

    difference: float
    method: str
    p_value: float | None = None
    interval: Callable[[float], Interval] | None = None
    """Returns the confidence interval for a given significance level, such as 0.05."""
    caveat: str | None = None
    """Why there is no interval, or why the p-value is not the interval's own."""


def variance(values: Sequence[float]) -> float:
    centre = fmean(values)
    return fsum([(each - centre) ** 2 for each in values]) / (len(values) - 1)


def differences_of(scenarios: Sequence[Sides]) -> list[float]:
    # Rounded, so that differences which are equal but for binary fractions have no spread.
    return [round(fmean(arm) - fmean(other), 12) + 0.0 for arm, other in scenarios]


def estimate(scenarios: Sequence[Sides], *, is_share: bool) -> Estimate:
    """Estimate the difference between two arms, with a test that suits their values.

    The samples are the scenarios or, if there is only one scenario, its runs.
    """
    differences = differences_of(scenarios)
    if len(scenarios) > 1:
        return _across(differences, is_share)
    arm, other = ([round(each, 12) for each in side] for side in scenarios[0])
    if min(len(arm), len(other)) == 1:
        return Estimate(differences[0], "none", caveat="one run cannot show how much results vary")
    levels = sorted({*arm, *other})
    if len(levels) > 2:
        return _welch(differences[0], arm, other)
    if len(levels) == 2:
        return _two_valued(differences[0], arm, other, levels[1], levels[1] - levels[0])
    if is_share:
        return _constant_share(levels[0], len(arm), len(other))
    return Estimate(0.0, "none", caveat="every run gave the same value")


def _student(difference: float, error: float, df: float, method: str) -> Estimate:
    def interval(alpha: float) -> Interval:
        reach = t_critical(alpha, df) * error
        return difference - reach, difference + reach

    return Estimate(difference, method, t_tails(difference / error, df), interval)


def _across(differences: Sequence[float], is_share: bool) -> Estimate:
    n, centre = len(differences), fmean(differences)
    if max(differences) - min(differences) > 1e-10 * max(1.0, abs(centre)):
        found = _student(centre, sqrt(variance(differences) / n), n - 1, "paired t")
        if n >= FEWEST:
            return found
        caveat = "two scenarios point the same way by chance half of the time"
        return replace(found, p_value=max(found.p_value or 0, 0.5), caveat=caveat)
    if not centre:
        return Estimate(0.0, "none", caveat="no scenario shows any difference")

    def interval(alpha: float) -> Interval:
        # As many scenarios as the sign test cannot rule out might have gone the other way,
        # or as much further the same way.
        reach = 2 * abs(centre) * (1 - lowest_share(n, n, alpha))
        low, high = centre - reach, centre + reach
        return (max(-1, low), min(1, high)) if is_share else (low, high)

    return Estimate(centre, "exact sign test", 2.0 ** (1 - n), interval)


def _welch(difference: float, arm: Sequence[float], other: Sequence[float]) -> Estimate:
    mine, theirs = variance(arm) / len(arm), variance(other) / len(other)
    df = (mine + theirs) ** 2 / (mine**2 / (len(arm) - 1) + theirs**2 / (len(other) - 1))
    found = _student(difference, sqrt(mine + theirs), df, "Welch's t")
    if len(arm) != len(other) and (found.p_value or 0) < ALPHA:
        # A few runs that happen to agree would otherwise claim less noise than the many show.
        if (pooled := _pooled_p(difference, arm, other)) >= ALPHA:
            caveat = (
                f"not if the arm with fewer runs varies as much as the other (p = {pooled:.2g})"
            )
            return replace(found, p_value=pooled, caveat=caveat)
        found = replace(found, p_value=max(found.p_value or 0, pooled))
    apart = min(arm) > max(other) or max(arm) < min(other)
    if (
        (found.p_value or 0) >= ALPHA
        or (apart and min(len(arm), len(other)) >= FEWEST)
        or len(arm) + len(other) > _MOST_PERMUTED
    ):
        return found
    # Welch's t alone raises too many false alarms on few, lumpy values, as when most runs pass.
    p_value = max(found.p_value or 0, permutation(arm, other))
    caveat = f"an exact permutation test does not confirm it (p = {p_value:.2g})"
    return replace(found, p_value=p_value, caveat=caveat if p_value >= ALPHA else None)


def _pooled_p(difference: float, arm: Sequence[float], other: Sequence[float]) -> float:
    df = len(arm) + len(other) - 2
    spread = fsum(variance(side) * (len(side) - 1) for side in (arm, other)) / df
    return t_tails(difference / sqrt(spread * (1 / len(arm) + 1 / len(other))), df)


def _two_valued(
    difference: float, arm: Sequence[float], other: Sequence[float], high: float, gap: float
) -> Estimate:
    counts = (arm.count(high), len(arm)), (other.count(high), len(other))

    def interval(alpha: float) -> Interval:
        # Newcombe's way to join two shares' limits, here the exact ones.
        down = [hits / n - lowest_share(hits, n, alpha) for hits, n in counts]
        up = [1 - hits / n - lowest_share(n - hits, n, alpha) for hits, n in counts]
        return difference - gap * hypot(down[0], up[1]), difference + gap * hypot(up[0], down[1])

    return Estimate(difference, "Fisher's exact test", fisher(*counts[0], *counts[1]), interval)


def _constant_share(level: float, n: int, other_n: int) -> Estimate:
    def interval(alpha: float) -> Interval:
        # The runs that were not seen could score anything from 0 to 1.
        mine, theirs = (1 - lowest_share(each, each, alpha) for each in (n, other_n))
        return -hypot(mine * level, theirs * (1 - level)), hypot(mine * (1 - level), theirs * level)

    return Estimate(0.0, "exact binomial limits", 1.0, interval)


def at_every_bound(recorded: Estimate, extremes: Sequence[Estimate]) -> Estimate:
    """Combine estimates into one that holds for any true costs between their bounds."""
    every = [recorded, *extremes]
    intervals = [each.interval for each in every if each.interval]
    if len(intervals) < len(every):
        return replace(next(e for e in every if not e.interval), difference=recorded.difference)

    def interval(alpha: float) -> Interval:
        lows, highs = zip(*(each(alpha) for each in intervals), strict=True)
        return min(lows), max(highs)

    one_way = all(each.difference * recorded.difference > 0 for each in every)
    weakest = max(every, key=lambda each: each.p_value or 0)
    method = f"{weakest.method}, at both bounds of the unknown costs"
    p_value = weakest.p_value if one_way else 1.0
    return Estimate(recorded.difference, method, p_value, interval, weakest.caveat)

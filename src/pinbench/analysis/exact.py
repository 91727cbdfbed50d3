"""Two-sided tests that count arrangements, and so assume no distribution."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from fractions import Fraction
from math import comb, fsum, lcm

_MOST_LISTED = 12
_GRID = 100_000


def fisher(hits: int, n: int, other_hits: int, other_n: int) -> float:
    """Fisher's test of two shares: twice the smaller tail."""
    both = hits + other_hits
    ways = [comb(n, mine) * comb(other_n, both - mine) for mine in range(min(n, both) + 1)]
    return min(1.0, 2 * min(sum(ways[: hits + 1]), sum(ways[hits:])) / sum(ways))


def permutation(one: Sequence[float], other: Sequence[float]) -> float:
    """Twice the smaller tail of one side's sum, over every way to deal the values out."""
    values = [*one, *other]
    seen, slack = fsum(one), 1e-9 * max(map(abs, values))
    first, second = _sums_by_size(values[::2]), _sums_by_size(values[1::2])
    above = below = 0
    for size, sums in enumerate(first):
        if 0 <= len(one) - size < len(second):
            rest = sorted(second[len(one) - size])
            above += sum(len(rest) - bisect_left(rest, seen - each - slack) for each in sums)
            below += sum(bisect_right(rest, seen - each + slack) for each in sums)
    return min(1.0, 2 * min(above, below) / comb(len(values), len(one)))


def _sums_by_size(values: Sequence[float]) -> list[list[float]]:
    sums: list[list[float]] = [[0.0]]
    for value in values:
        grown = [[], *([each + value for each in same] for same in sums)]
        sums = [without + with_it for without, with_it in zip([*sums, []], grown, strict=True)]
    return sums


def sign_flip(differences: Sequence[float]) -> float:
    """How often random signs would give the differences a sum this far from zero."""
    nonzero = [each for each in differences if each]
    if len(nonzero) <= _MOST_LISTED:
        sums = [0.0]
        for value in nonzero:
            sums = [each + sign * value for each in sums for sign in (1, -1)]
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
    """Whole numbers in proportion. Rounding them, where it must, keeps the test exact."""
    total = fsum(map(abs, values))
    common = lcm(*(Fraction(each).limit_denominator(_GRID).denominator for each in values))
    fits = common <= _GRID / total and all(
        abs(v * common - round(v * common)) < 1e-6 for v in values
    )
    return [round(each * (common if fits else _GRID / total)) for each in values]


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value, corrected for the others."""
    corrected, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        corrected[index] = min(1.0, highest)
    return corrected

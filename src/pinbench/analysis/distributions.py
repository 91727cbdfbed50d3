"""Student's t and the binomial limits.

SciPy takes a second to import. Whole degrees of freedom have a closed form, so only a comparison
of repeated runs pays for it.
"""

from functools import lru_cache
from math import atan, cos, pi, sin, sqrt


def t_tails(t: float, df: float) -> float:
    """The chance of a t at least this far from zero, on either side."""
    if not isinstance(df, int):
        from scipy.special import stdtr

        return float(2 * stdtr(df, -abs(t)))
    angle = atan(abs(t) / sqrt(df))
    odd, shrink = df % 2, cos(angle) ** 2
    total, term = 0.0, cos(angle) if odd else 1.0
    for power in range(odd, df - 1, 2):
        total += term
        term *= shrink * (power + 1) / (power + 2)
    inside = (angle + sin(angle) * total) * 2 / pi if odd else sin(angle) * total
    return max(0.0, 1 - inside)


def t_critical(tails: float, df: float) -> float:
    """The t that is passed this often, on either side."""
    if isinstance(df, int):
        return _whole_critical(tails, df)
    from scipy.special import stdtrit

    return float(stdtrit(df, 1 - tails / 2))


@lru_cache(maxsize=4096)
def _whole_critical(tails: float, df: int) -> float:
    low, high = 0.0, 1.0
    while t_tails(high, df) > tails:
        low, high = high, 2 * high
    for _ in range(45):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tails(middle, df) > tails else (low, middle)
    return high


def lowest_share(hits: int, n: int, tails: float) -> float:
    """Clopper and Pearson's lower limit for a share."""
    if hits in (0, n):
        return float((tails / 2) ** (1 / n)) if hits else 0.0
    from scipy.special import betaincinv

    return float(betaincinv(hits, n - hits + 1, tails / 2))

"""The beta distribution, from which Student's t and the binomial limits follow.

SciPy has it, and takes longer to import than most reports take to write. The tests hold the two
together. A point x is given as its log odds, so that neither x nor 1 - x loses digits.
"""

from itertools import count
from math import exp, lgamma, log, log1p

_TINY = 1e-300


def below(a: float, b: float, log_odds: float) -> float:
    """The chance of a value under this point: the regularized incomplete beta function."""
    return exp(_logs(a, b, log_odds)[0])


def log_odds_at(a: float, b: float, chance: float) -> float:
    """The point with this chance of a value under it."""
    # The chance's logarithm is concave in the log odds, so Newton's method needs no bracket.
    point, wanted = log(a / b), log(chance)
    for _ in range(100):
        log_below, log_density = _logs(a, b, point)
        step = (log_below - wanted) * exp(log_below - log_density)
        point -= step
        if abs(step) < 1e-10 * max(1, abs(point)):
            break
    return point


def share_at(a: float, b: float, chance: float) -> float:
    """`log_odds_at`, as a share."""
    return exp(_log_share(log_odds_at(a, b, chance)))


def _logs(a: float, b: float, log_odds: float) -> tuple[float, float]:
    """The logarithms of the chance, and of its slope against the log odds."""
    log_x, log_rest = _log_share(log_odds), _log_share(-log_odds)
    log_density = a * log_x + b * log_rest + lgamma(a + b) - lgamma(a) - lgamma(b)
    if exp(log_x) < (a + 1) / (a + b + 2):
        return log_density + log(_fraction(a, b, exp(log_x)) / a), log_density
    return log1p(-exp(log_density) * _fraction(b, a, exp(log_rest)) / b), log_density


def _log_share(log_odds: float) -> float:
    return min(log_odds, 0) - log1p(exp(-abs(log_odds)))


def _fraction(a: float, b: float, x: float) -> float:
    """The function's continued fraction, by Lentz's method. It converges fast under the mean."""
    value, upper, lower = 1.0, 1.0, 0.0
    for m in count():
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        before = value
        for term in (odd, even):
            lower = 1 / (1 + term * lower or _TINY)
            upper = 1 + term / upper or _TINY
            value *= upper * lower
        if not abs(value / before - 1) > 1e-15:
            break
    return 1 / value

"""Student's t and the binomial limits."""

from functools import lru_cache
from math import exp, log, sqrt

from pinbench.analysis import beta


def t_tails(t: float, df: float) -> float:
    """The chance of a t at least this far from zero, on either side."""
    return beta.below(df / 2, 0.5, log(df) - 2 * log(abs(t))) if t else 1.0


@lru_cache(maxsize=4096)
def t_critical(tails: float, df: float) -> float:
    """The t that is passed this often, on either side."""
    return sqrt(df) * exp(-beta.log_odds_at(df / 2, 0.5, tails) / 2)


def lowest_share(hits: float, n: float, tails: float) -> float:
    """Clopper and Pearson's lower limit for a share."""
    if hits in (0, n):
        return float((tails / 2) ** (1 / n)) if hits else 0.0
    return beta.share_at(hits, n - hits + 1, tails / 2)

"""How often a campaign of some size would find an effect, and the size that it takes."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from math import comb, fsum, sqrt

from pinbench.analysis import assumed, exact
from pinbench.analysis.distributions import t_critical, t_tails
from pinbench.analysis.estimates import ALPHA, FEWEST, Sides, differences_of, mean, variance

WANTED_POWER = 0.8

_MOST = 10_000
_MOST_DF = 200
_MOST_ENUMERATED = 30
_MOST_COUNTED = 20


@dataclass(frozen=True)
class Noise:
    """The variance of one scenario's difference is `between` + `within` / repetitions."""

    within: float
    between: float


@dataclass(frozen=True)
class Size:
    """Of one pool, in each arm."""

    scenarios: int
    repetitions: int
    family: int = 1
    """The arms that Holm corrects for. The one with the clearest effect pays for them all."""


def measured_noise(scenarios: Sequence[Sides]) -> Noise | None:
    """None if the values show none. With single runs, it all counts as between scenarios."""
    repeated = [each for each in scenarios if min(map(len, each)) > 1]
    within = mean([variance(arm) + variance(other) for arm, other in repeated] or [0])
    total = variance(differences_of(scenarios)) if len(scenarios) > 1 else 0
    explained = within * mean([1 / min(map(len, each)) for each in scenarios])
    return Noise(within, max(0, total - explained)) if within + total > 1e-20 else None


def power(effect: float, size: Size, noise: Noise | None = None) -> float:
    """The chance of "better". With no `noise`, of a pass rate whose runs pass or fail whole."""
    alpha, n = ALPHA / size.family, size.repetitions
    if (size.scenarios if size.scenarios > 1 else n) < FEWEST:
        return 0.0
    if size.scenarios > 1 and not noise and size.scenarios * n <= _MOST_COUNTED:
        return _counted_power(effect, size, alpha)
    if size.scenarios > 1:
        noise = noise or _assumed_noise(effect)
        spread, df = (noise.between + noise.within / n) / size.scenarios, size.scenarios - 1
        return _t_power(effect, spread, df, alpha)
    if noise:
        # The fewest degrees of freedom that Welch's t can have: one arm often has all the noise.
        return _t_power(effect, noise.within / n, n - 1, alpha)
    if n > _MOST_ENUMERATED:
        return _t_power(max(0, effect - 1 / n), (1 - effect**2) / 2 / n, 2 * n - 2, alpha)
    chances = assumed.passes((1 + effect) / 2, n)
    return fsum(chances[mine] * chances[n - theirs] for mine, theirs in _wins(n, alpha))


def _t_power(effect: float, spread: float, df: int, alpha: float) -> float:
    df = min(df, _MOST_DF)
    beyond = effect / sqrt(max(spread, 1e-24)) - t_critical(alpha, df)
    tail = t_tails(beyond, df) / 2
    return 1 - tail if beyond > 0 else tail


@cache
def _wins(n: int, alpha: float) -> list[tuple[int, int]]:
    return [(a, b) for a in range(n + 1) for b in range(a) if exact.fisher(a, n, b, n) < alpha]


def _counted_power(effect: float, size: Size, alpha: float) -> float:
    """Few runs have few outcomes, and ties among them that no curve describes."""
    n, critical = size.scenarios, t_critical(alpha, size.scenarios - 1)

    def wins(total: int, squares: int) -> bool:
        spread = n * squares - total**2
        return total**2 * (n - 1) > critical**2 * spread if spread else 2.0 ** (1 - n) < alpha

    outcomes = assumed.outcomes(effect, n, size.repetitions).items()
    return fsum(p for (total, squares), p in outcomes if total > 0 and wins(total, squares))


def _assumed_noise(effect: float) -> Noise:
    kinds = assumed.kinds_of_scenario(effect)
    return Noise(
        within=fsum(weight * (a * (1 - a) + b * (1 - b)) for weight, a, b in kinds),
        between=fsum(weight * (a - b - effect) ** 2 for weight, a, b in kinds),
    )


@cache
def smallest_effect(size: Size, noise: Noise | None = None) -> float | None:
    """In a pass rate, to a tenth of a point. None if no effect would be found often enough."""
    steps = _least(lambda n: power(n / 1000, size, noise) >= WANTED_POWER, 1, 1000)
    return None if steps is None else steps / 1000


@lru_cache(maxsize=256)
def repetitions_for(effect: float, size: Size, noise: Noise | None = None) -> int | None:
    """With the same scenarios."""

    def enough(n: int) -> bool:
        return power(effect, Size(size.scenarios, n, size.family), noise) >= WANTED_POWER

    return _least(enough, 1, _MOST)


@lru_cache(maxsize=256)
def scenarios_for(effect: float, size: Size, noise: Noise | None = None) -> int | None:
    """With the same repetitions."""

    def enough(n: int) -> bool:
        return power(effect, Size(n, size.repetitions, size.family), noise) >= WANTED_POWER

    return _least(enough, FEWEST, _MOST)


def fewest_without_noise(size: Size) -> int:
    """The scenarios, or for one scenario the repetitions, that an exact test needs."""

    def enough(n: int) -> bool:
        return 2 / (2**n if size.scenarios > 1 else comb(2 * n, n)) < ALPHA / size.family

    return next(filter(enough, range(FEWEST, _MOST)))


def _least(enough: Callable[[int], bool], first: int, last: int) -> int | None:
    found = first + bisect_left(range(first, last + 1), True, key=enough)
    return found if found <= last else None

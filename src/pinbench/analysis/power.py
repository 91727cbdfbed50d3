"""Statistical power: the smallest effect that a campaign can detect, and the size that one needs.

Until runs have measured the variation, each run is assumed to pass or fail as a whole, in scenarios
of varied difficulty.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import product
from math import comb, exp, fsum, sqrt
from statistics import fmean

from pinbench.analysis.error_rate import LooksTaken
from pinbench.analysis.estimates import (
    ALPHA,
    FEWEST,
    Sides,
    differences_of,
    fisher,
    t_critical,
    t_tails,
    variance,
)
from pinbench.analysis.looks import FIRST_LOOK
from pinbench.analysis.record import design_of, grouped, primary_of
from pinbench.analysis.rows import Row
from pinbench.spec.campaign import is_scripted
from pinbench.spec.loaded import Campaign

WANTED_POWER = 0.8

_MOST = 10_000
_MOST_DF = 200
_MOST_ENUMERATED = 30
_MOST_COUNTED = 20

DIFFICULTY_SPREAD, EFFECT_SPREAD = 2.0, 1.0
"""Standard deviations over scenarios, in log-odds of passing."""


@cache
def _normal_points() -> list[tuple[float, float]]:
    heights = {step * 0.8: exp(-((step * 0.8) ** 2) / 2) for step in range(-5, 6)}
    return [(z, height / fsum(heights.values())) for z, height in heights.items()]


@lru_cache(maxsize=256)
def _kinds(shift: float) -> list[tuple[float, float, float]]:
    """List the assumed kinds of scenario, each as its weight and the two arms' pass rates."""
    kinds = []
    for (z, weight), (y, other) in product(_normal_points(), repeat=2):
        level, half = DIFFICULTY_SPREAD * z, (shift + EFFECT_SPREAD * y) / 2
        kinds.append((weight * other, 1 / (1 + exp(-level - half)), 1 / (1 + exp(half - level))))
    return kinds


@cache
def shift_for(effect: float) -> float:
    """Return the gain in log-odds that raises the mean pass rate by `effect`."""
    low, high = 0.0, 32.0
    for _ in range(16):
        middle = (low + high) / 2
        gain = fsum(weight * (arm - other) for weight, arm, other in _kinds(middle))
        low, high = (middle, high) if gain < effect else (low, middle)
    return low


def _passes(rate: float, runs: int) -> list[float]:
    """Return the probability of each possible number of passing runs."""
    return [comb(runs, k) * rate**k * (1 - rate) ** (runs - k) for k in range(runs + 1)]


def _assumed_outcomes(effect: float, scenarios: int, runs: int) -> dict[tuple[int, int], float]:
    """Return the probability of each sum, and sum of squares, of an arm's lead per scenario."""
    leads: dict[int, float] = defaultdict(float)
    for weight, arm, other in _kinds(shift_for(effect)):
        for (a, p), (b, q) in product(
            enumerate(_passes(arm, runs)), enumerate(_passes(other, runs))
        ):
            leads[a - b] += weight * p * q
    found = {(0, 0): 1.0}
    for _ in range(scenarios):
        before, found = found, defaultdict(float)
        for ((total, squares), chance), (lead, p) in product(before.items(), leads.items()):
            found[total + lead, squares + lead**2] += chance * p
    return found


@dataclass(frozen=True)
class Noise:
    """How much results vary by chance, within a scenario and between scenarios.

    The variance of one scenario's difference is `between` + `within` / repetitions.
    """

    within: float
    between: float


@dataclass(frozen=True)
class Size:
    """The size of a comparison: its scenarios, the runs of each per arm, and the number of arms."""

    scenarios: int
    repetitions: int
    family: int = 1
    """The comparisons that Holm's correction covers. The clearest effect takes all of it."""
    share: float = FIRST_LOOK
    """The family's significance level, as a share of 5%: see `error_rate.first_share`."""

    @property
    def alpha(self) -> float:
        return ALPHA * self.share / self.family


def measured_noise(scenarios: Sequence[Sides]) -> Noise | None:
    """Estimate the chance variation in these values, or return None if they show none.

    With single runs, all of it counts as variation between scenarios.
    """
    repeated = [each for each in scenarios if min(map(len, each)) > 1]
    within = fmean([variance(arm) + variance(other) for arm, other in repeated] or [0])
    total = variance(differences_of(scenarios)) if len(scenarios) > 1 else 0
    explained = within * fmean([1 / min(map(len, each)) for each in scenarios])
    return Noise(within, max(0, total - explained)) if within + total > 1e-20 else None


def power(effect: float, size: Size, noise: Noise | None = None) -> float:
    """Return the probability that a campaign of this size calls a true effect "better".

    With no `noise`, the metric is taken to be a pass rate whose runs pass or fail as a whole.
    """
    alpha, n = size.alpha, size.repetitions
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
    chances = _passes((1 + effect) / 2, n)
    return fsum(chances[mine] * chances[n - theirs] for mine, theirs in _wins(n, alpha))


def _t_power(effect: float, spread: float, df: int, alpha: float) -> float:
    df = min(df, _MOST_DF)
    beyond = effect / sqrt(max(spread, 1e-24)) - t_critical(alpha, df)
    tail = t_tails(beyond, df) / 2
    return 1 - tail if beyond > 0 else tail


@cache
def _wins(n: int, alpha: float) -> list[tuple[int, int]]:
    return [(a, b) for a in range(n + 1) for b in range(a) if fisher(a, n, b, n) < alpha]


def _counted_power(effect: float, size: Size, alpha: float) -> float:
    """Compute power by listing every outcome, since no curve fits a very small campaign."""
    n, critical = size.scenarios, t_critical(alpha, size.scenarios - 1)

    def wins(total: int, squares: int) -> bool:
        spread = n * squares - total**2
        return total**2 * (n - 1) > critical**2 * spread if spread else 2.0 ** (1 - n) < alpha

    outcomes = _assumed_outcomes(effect, n, size.repetitions).items()
    return fsum(p for (total, squares), p in outcomes if total > 0 and wins(total, squares))


def _assumed_noise(effect: float) -> Noise:
    kinds = _kinds(shift_for(effect))
    return Noise(
        within=fsum(weight * (a * (1 - a) + b * (1 - b)) for weight, a, b in kinds),
        between=fsum(weight * (a - b - effect) ** 2 for weight, a, b in kinds),
    )


@cache
def smallest_effect(size: Size, noise: Noise | None = None) -> float | None:
    """Return the smallest gain in pass rate that is detected four times in five, if any.

    It is given to a tenth of a percentage point.
    """
    steps = _least(lambda n: power(n / 1000, size, noise), 1, 1000)
    return None if steps is None else steps / 1000


@lru_cache(maxsize=256)
def repetitions_for(effect: float, size: Size, noise: Noise | None = None) -> int | None:
    """Return the repetitions needed to detect an effect with the same scenarios."""
    return _least(lambda n: power(effect, replace(size, repetitions=n), noise), 1, _MOST)


@lru_cache(maxsize=256)
def scenarios_for(effect: float, size: Size, noise: Noise | None = None) -> int | None:
    """Return the number of scenarios needed to detect an effect with the same repetitions."""
    return _least(lambda n: power(effect, replace(size, scenarios=n), noise), FEWEST, _MOST)


def fewest_without_noise(size: Size) -> int:
    """Return the fewest scenarios with which an exact test can give a verdict.

    For a single scenario, return the fewest repetitions.
    """

    def enough(n: int) -> bool:
        return 2 / (2**n if size.scenarios > 1 else comb(2 * n, n)) < size.alpha

    return next(filter(enough, range(FEWEST, _MOST)))


def _least(power_at: Callable[[int], float], first: int, last: int) -> int | None:
    found = first + bisect_left(range(first, last + 1), WANTED_POWER, key=power_at)
    return found if found <= last else None


@dataclass(frozen=True)
class Outlook:
    """What a campaign could detect in the pass rate of one pool of scenarios, on one model."""

    model: str
    scenarios: list[str]
    collection: str | None
    category: str | None
    size: Size
    is_measured: bool
    """Whether the noise comes from finished runs. Otherwise it is assumed."""
    smallest: float | None
    repetitions_for_wanted: int | None
    scenarios_for_wanted: int | None
    primary: str


def outlooks_of(campaign: Campaign, rows: Sequence[Row], looks: LooksTaken) -> Iterator[Outlook]:
    """Yield what each pool can detect as it is planned, and what more runs would detect."""
    spec, design = campaign.spec, design_of(campaign)
    arms = [arm for arm, _, pairing in design.pairs(()) if pairing == "baseline"]
    if not arms:
        return
    described = {name: campaign.scenarios[name].spec for name in spec.scenarios}
    pools = grouped(described, lambda name: (described[name].collection, described[name].category))
    pairs = [pair for pair in design.pairs(()) if pair[2] != "noise"]
    family = len(pairs) * len(pools) * len(spec.models)
    graded = [row for row in rows if row.total]
    rates = {
        place: [row.passed / row.total for row in own]
        for place, own in grouped(graded, lambda row: (row.model, row.scenario, row.arm)).items()
    }
    for model in spec.models:
        for (collection, category), names in pools.items():
            repetitions = min(map(spec.repetitions_of, names))
            primary = primary_of(category, design.primary, ("M-E1", "M-F1", design.primary or ""))
            own, tests = (
                (looks.comparison, family) if primary == "M-Q1" else (looks.comparison.alone, 1)
            )
            size = larger = Size(len(names), repetitions, tests, own.share_after_more_runs)
            if len(rows) == looks.planned_runs:
                size = replace(size, share=own.share)
            seen = [
                [
                    (rates[model, name, arm], rates[model, name, design.baseline])
                    for name in names
                    if (model, name, arm) in rates and (model, name, design.baseline) in rates
                ]
                for arm in arms
            ]
            noise = None if is_scripted(model) else _noise(seen, len(names))
            wanted = design.wanted_effect
            yield Outlook(
                model=model,
                scenarios=names,
                collection=collection,
                category=category,
                size=size,
                is_measured=noise is not None,
                smallest=smallest_effect(size, noise),
                repetitions_for_wanted=repetitions_for(wanted, larger, noise),
                # One scenario's runs say nothing of how scenarios differ.
                scenarios_for_wanted=scenarios_for(wanted, larger, noise if names[1:] else None),
                primary=primary,
            )


def _noise(by_arm: Sequence[Sequence[Sides]], scenarios: int) -> Noise | None:
    """Average the measured variation over the arms that have enough finished runs."""
    enough = (
        sides
        for sides in by_arm
        if len(sides) >= min(scenarios, 3)
        if sum(min(map(len, each)) for each in sides) >= 3
    )
    if not (found := list(filter(None, map(measured_noise, enough)))):
        return None
    return Noise(fmean([each.within for each in found]), fmean([each.between for each in found]))

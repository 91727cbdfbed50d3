"""What is assumed before any run: scenarios of varied difficulty, passed or failed whole."""

from collections import defaultdict
from functools import cache
from itertools import product
from math import comb, exp, fsum

DIFFICULTY_SPREAD, EFFECT_SPREAD = 2.0, 1.0
"""Standard deviations over scenarios, in log-odds of passing."""


@cache
def _normal_points() -> list[tuple[float, float]]:
    heights = {step * 0.8: exp(-((step * 0.8) ** 2) / 2) for step in range(-5, 6)}
    return [(z, height / fsum(heights.values())) for z, height in heights.items()]


def _kinds(shift: float) -> list[tuple[float, float, float]]:
    kinds = []
    for (z, weight), (y, other) in product(_normal_points(), repeat=2):
        level, half = DIFFICULTY_SPREAD * z, (shift + EFFECT_SPREAD * y) / 2
        kinds.append((weight * other, 1 / (1 + exp(-level - half)), 1 / (1 + exp(half - level))))
    return kinds


@cache
def shift_for(effect: float) -> float:
    """The gain in log-odds that raises the mean pass rate by so much."""
    low, high = 0.0, 32.0
    for _ in range(16):
        middle = (low + high) / 2
        gain = fsum(weight * (arm - other) for weight, arm, other in _kinds(middle))
        low, high = (middle, high) if gain < effect else (low, middle)
    return low


@cache
def kinds_of_scenario(effect: float) -> list[tuple[float, float, float]]:
    """Each kind's weight, and the two arms' pass rates in it."""
    return _kinds(shift_for(effect))


def passes(rate: float, runs: int) -> list[float]:
    """The chance of each number of passed runs."""
    return [comb(runs, k) * rate**k * (1 - rate) ** (runs - k) for k in range(runs + 1)]


def outcomes(effect: float, scenarios: int, runs: int) -> dict[tuple[int, int], float]:
    """The chance of each sum, and sum of squares, of the scenarios' leads in passed runs."""
    leads: dict[int, float] = defaultdict(float)
    for weight, arm, other in kinds_of_scenario(effect):
        for (a, p), (b, q) in product(enumerate(passes(arm, runs)), enumerate(passes(other, runs))):
            leads[a - b] += weight * p * q
    found = {(0, 0): 1.0}
    for _ in range(scenarios):
        before, found = found, defaultdict(float)
        for ((total, squares), chance), (lead, p) in product(before.items(), leads.items()):
            found[total + lead, squares + lead**2] += chance * p
    return found

"""A small version of benchmarks/statistics_simulation.py."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from pinbench.analysis.power import Size, power, smallest_effect

BENCHMARK = Path(__file__).parents[2] / "benchmarks/statistics_simulation.py"
simulation = SimpleNamespace(**runpy.run_path(str(BENCHMARK)))


@pytest.mark.parametrize("world", simulation.WORLDS.values())
def test_identical_arms_and_arms_a_margin_apart_are_seldom_misjudged(world):
    alarms = [simulation.false_alarms(world, s, 400, 1) for s in [(1, 3), (1, 8), (6, 1), (10, 3)]]
    assert sum(alarms) / len(alarms) <= simulation.MOST_WRONG
    assert simulation.false_equivalence(world, (10, 3), 400, 1) <= simulation.MOST_WRONG


@pytest.mark.parametrize("size", [(1, 5), (1, 40), (5, 3), (6, 1), (6, 10), (20, 3)])
def test_the_smallest_effect_is_found_as_often_as_the_plan_says(size):
    effect = smallest_effect(Size(*size))
    world = simulation.pass_fail if size[0] > 1 else simulation.coin
    found = simulation.shares(world, size, effect, 400, 1)["worse"]
    assert found == pytest.approx(power(effect, Size(*size)), abs=simulation.MOST_MISPREDICTED)
    assert found >= simulation.LEAST_POWER


@pytest.mark.parametrize("size", [(1, 3), (2, 10), (4, 1)])
def test_a_campaign_that_can_detect_nothing_is_told_so(size):
    assert smallest_effect(Size(*size)) is None

"""Verdicts on rules, from each run's status."""

import random

import pytest
from scipy.stats import binomtest

from pinbench.analysis.adherence import Observed, decide, following

F, B, N = "followed", "broken", "did not arise"


def side(**counts):
    """One run a task: `side(f=3, b=1)`."""
    statuses = [F] * counts.get("f", 0) + [B] * counts.get("b", 0) + [N] * counts.get("n", 0)
    return {f"task-{n}": [status] for n, status in enumerate(statuses)}


def verdicts(*rules):
    return [each.verdict for each in decide(rules)]


@pytest.mark.parametrize(
    ("told", "untold", "verdict"),
    [
        (side(f=6), side(b=6), "works"),
        (side(f=5), side(b=5), "undecided"),
        (side(f=17), side(f=17), "followed anyway"),
        (side(f=16, n=30), side(f=16, n=30), "undecided"),
        (side(b=5), side(b=5), "ignored"),
        (side(f=15, b=15), side(f=15, b=15), "undecided"),
        (side(n=9), side(n=9), "did not arise"),
        (side(f=30), side(n=30), "undecided"),
        (side(f=30), {}, "undecided"),
        (side(f=6, b=6), side(f=12), "undecided"),
    ],
)
def test_a_verdict_takes_as_many_tasks_as_the_docs_say(told, untold, verdict):
    assert verdicts(Observed(told, untold)) == [verdict]


def test_repetitions_of_one_task_are_no_further_samples():
    assert verdicts(Observed({"a": [F] * 99}, {"a": [B] * 99})) == ["undecided"]
    counted = following({"a": [F] * 9, "b": [B, N], "c": [N]})
    assert (counted.followed, counted.broken, counted.did_not_arise) == (9, 1, 2)
    assert (counted.tasks, counted.rate) == (2, 0.5)


def test_the_interval_is_the_exact_binomial_one():
    exact = binomtest(23, 30).proportion_ci()
    assert following(side(f=23, b=7)).interval == pytest.approx((exact.low, exact.high))


def test_rules_that_arose_share_one_error_rate():
    just_enough = Observed(side(f=6), side(b=6))
    idle, other = Observed(side(n=6), side(n=6)), Observed(side(f=6), side(f=6))
    assert verdicts(just_enough, idle)[0] == "works"
    assert verdicts(just_enough, other)[0] == "undecided"


def test_a_prohibition_that_nothing_called_for_is_never_followed_anyway():
    assert verdicts(Observed(side(f=99), side(f=99), True)) == ["did not arise"]
    assert verdicts(Observed(side(f=99), side(f=98, b=1), True)) == ["undecided"]


def noisy(draw, *broken):
    return Observed(*({t: [B if draw.random() < p else F] for t in range(30)} for p in broken))


def test_four_planted_rules_get_their_true_verdicts_in_nine_campaigns_of_ten():
    draw, truth = random.Random(1), ["works", "followed anyway", "ignored", "did not arise"]
    planted, idle = [(0.05, 0.85), (0, 0), (0.85, 0.85)], Observed(side(n=30), side(n=30))
    found = [verdicts(*(noisy(draw, *each) for each in planted), idle) for _ in range(100)]
    assert found.count(truth) >= 90


def test_twenty_rules_with_no_effect_seldom_work():
    draw = random.Random(2)
    found = [verdicts(*(noisy(draw, 0.5, 0.5) for _ in range(20))) for _ in range(60)]
    assert sum("works" in each for each in found) <= 3

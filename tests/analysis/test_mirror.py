"""The mirror design's estimates, and the outcome that a part gets from them and from its rules."""

import random
from math import exp
from types import SimpleNamespace

import pytest
from scipy.linalg import hadamard

from pinbench.analysis.ablation import (
    Ablation,
    cost_effect,
    outcome_of_part,
    tasks_for_rules,
    trial_of,
)
from pinbench.analysis.adherence import following
from pinbench.analysis.advice import advice_on_parts
from pinbench.analysis.estimates import estimate
from pinbench.analysis.looks import ONE_LOOK
from pinbench.analysis.mirror import effect_of, from_halves
from pinbench.analysis.record import RunValues
from pinbench.analysis.trim import Trim
from pinbench.spec.campaign import Choice

PARTS = ["solves", "dear", "idle", "other"]


def choice_of(tasks):
    rows = ["".join("01"[int(sign > 0)] for sign in row) for row in hadamard(4) * [1, 1, 1, -1]]
    halves = {f"t{n}": rows[n % 4] for n in range(tasks)}
    return Choice(arm="h", units={part: [part] for part in PARTS}, why="", halves=halves)


def runs_of(choice, draw, passes=(0.95, 0.2), dearer=1.6):
    for task in choice.halves:
        price = draw.gauss(0, 1)
        for arm, lacks in choice.arms_of(task).items():
            values = {
                "hidden_pass_rate": float(draw.random() < passes["solves" in lacks]),
                "cost": exp(draw.gauss(price, 0.27)) * (1 if "dear" in lacks else dearer),
            }
            yield RunValues(f"{task}.{arm}", task, arm, "m", 1, 1, values)


def trials_of(choice, runs):
    found = from_halves(list(runs), choice, ["M-Q1"], {"M-Q1": 0.1})
    return [trial_of(part, part, [part], own, {}) for part, own in found.items()]


@pytest.fixture(scope="module")
def trials():
    return trials_of(choice_of(40), runs_of(choice_of(40), random.Random(1)))


def test_each_planted_effect_is_found_in_its_own_part_alone(trials):
    assert [outcome_of_part(part, trials, {})[0] for part in PARTS] == [
        *("keep", "cut", "undecided", "undecided")
    ]
    assert [cost_effect(trial) for trial in trials] == [None, "dearer", None, None]
    low, high = trials[1].comparisons[1].interval
    assert low < 1 / 1.6 - 1 < high


def test_with_no_effect_few_campaigns_find_any():
    draw, choice, alarms = random.Random(2), choice_of(16), 0
    for _ in range(100):
        trials = trials_of(choice, runs_of(choice, draw, (0.5, 0.5), 1))
        alarms += any(c.verdict in ("better", "worse") for t in trials for c in t.comparisons)
    assert alarms <= 7


def test_effects_are_exact_without_noise_even_if_the_halves_are_dealt_unevenly():
    signs, effects = [*hadamard(4).tolist(), [1, -1, 1, -1], [1, 1, 1, 1]], [0.5, -0.25, 0, 2]
    for part, effect in enumerate(effects):
        sums = [row[part] * sum(s * e for s, e in zip(row, effects, strict=True)) for row in signs]
        assert effect_of(part, signs, sums).difference == pytest.approx(effect)
    assert effect_of(0, signs[:5], [1] * 5).caveat == "5 tasks cannot tell 4 parts apart"
    assert effect_of(0, signs, [1] * 6).p_value >= 2 / 2**6


def test_a_run_without_its_partner_is_left_out_and_an_unknown_cost_gives_no_verdict():
    choice = choice_of(40)
    first, second, *rest = runs_of(choice, random.Random(1))
    assert len(trials_of(choice, [first, *rest])[0].comparisons[0].scenarios) == 39
    unknown = RunValues(**vars(second) | {"unknown": frozenset({"cost"})})
    dear = trials_of(choice, [first, unknown, *rest])[1]
    assert (cost_effect(dear), dear.comparisons[1].reason) == (None, "it is not known for 1 run")


@pytest.mark.parametrize(
    ("part", "verdicts", "outcome"),
    [
        ("idle", ["works", "ignored"], "keep"),
        ("idle", ["ignored", "followed anyway"], "reword"),
        ("idle", ["followed anyway"], "cut"),
        ("idle", ["followed anyway", "undecided"], "undecided"),
        ("idle", ["followed anyway", "did not arise"], "undecided"),
        ("solves", ["followed anyway"], "keep"),
        ("dear", ["did not arise"], "not exercised"),
        ("dear", ["followed anyway", "did not arise"], "undecided"),
        ("dear", ["works"], "keep"),
        ("skipped", ["followed anyway"], "undecided"),
    ],
)
def test_a_parts_rules_decide_first_and_an_untested_one_is_never_cut(
    trials, part, verdicts, outcome
):
    rules = [SimpleNamespace(name="r", verdict=each, proposed=False) for each in verdicts]
    assert outcome_of_part(part, trials, {}, rules)[0] == outcome


def test_an_ablation_with_nothing_to_cut_gets_advice(trials):
    found = Ablation(arm="a", model="m", runs=1, grouping=None, parts=[], trials=trials)
    trim = Trim(arm="a", status="nothing to cut", reason="r", without=[])
    assert [each.title for each in advice_on_parts(trim, [found])] == ["Cut nothing yet."]


@pytest.mark.parametrize(
    ("told", "untold", "bans", "more"),
    [
        # At the second look's 0.625%, the rule must arise in 9, 26 and 7 tasks: here 1 in 2.
        ("followed", "broken", (), 2 * 9 - 8),
        ("followed", "followed", (), 2 * 26 - 8),
        ("broken", "broken", (), 2 * 7 - 8),
        ("followed", "followed", ("r",), None),
    ],
)
def test_an_undecided_part_needs_only_the_tasks_that_settle_its_rule(told, untold, bans, more):
    sides = [following({str(n): [each] for n in range(4)}) for each in (told, untold)]
    given = {"name": "r", "part": "p", "verdict": "undecided", "p_holm": 1}
    rule = SimpleNamespace(**given, with_part=sides[0], without_part=sides[1])
    assert tasks_for_rules("p", [rule], bans, 8, ONE_LOOK) == more


def test_a_constant_difference_may_be_larger_as_well_as_smaller_but_not_past_a_whole():
    cost, share = (estimate([([1], [0])] * 12, is_share=each) for each in (False, True))
    assert cost.interval(0.05) == pytest.approx((0.4707, 1.5293), abs=1e-4)
    assert share.interval(0.05) == pytest.approx((0.4707, 1), abs=1e-4)


HALVES = [[(-1) ** (row & part).bit_count() for part in range(8)] for row in range(8)] * 2


def p_values(signs, differences):
    turned = (
        [d * row[part] for d, row in zip(differences, signs, strict=True)] for part in range(8)
    )
    return [effect_of(part, signs, own).p_value or 1 for part, own in enumerate(turned)]


def test_one_odd_task_shows_nothing_although_the_regression_fits_it_exactly():
    assert p_values(HALVES[:15], [0] * 7 + [1] + [0] * 7) == [1] * 8


def test_three_parts_with_like_effects_do_not_hide_each_other():
    found = p_values(HALVES, [sum(row[1:4]) for row in HALVES])
    assert found == [1, *[2**-15] * 3, 1, 1, 1, 1]

import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pinbench.analysis.headline import ranking_sentences
from pinbench.analysis.leaderboard import (
    Attempts,
    Board,
    Conduct,
    pass_interval,
    ranked,
    standing_of,
)
from pinbench.report import leaderboard
from pinbench.spec.campaign import Budget
from pinbench.store.usage import Tokens


def standing(label, tasks, conduct=None, usd=1.0, is_bound=False, is_unknown=False):
    """Each word is a task, and each letter a run: passed, failed or ungraded."""
    rows = [
        SimpleNamespace(
            run=f"{number}.{repeat}",
            scenario=f"t{number}",
            passed=int(letter == "p"),
            total=int(letter != "u"),
            cost_usd=usd,
            cost_at_least_usd=0.25 if is_bound else usd,
            cost_is_bound=is_bound,
            cost_is_unknown=is_unknown,
            tokens=Tokens(input=10, output=1),
            turns=2,
            seconds=1,
            steps=[],
        )
        for number, word in enumerate(tasks.split())
        for repeat, letter in enumerate(word)
    ]
    return standing_of(rows, conduct or {}, model=label, arm="bare", label=label)


def board(*standings):
    order, gaps = ranked(standings)
    tasks = list(standings[0].tasks)
    place = dict.fromkeys(["collection", "category", "model"])
    return Board(**place, tasks=tasks, standings=order, gaps=gaps, disagreements=[])


def attempts(passes, repeats):
    return [Attempts(runs=repeats, graded=repeats, passed=each) for each in passes]


def test_the_rates_leave_out_what_was_not_graded():
    found = standing("a", "ppp pff fff uuu pu", {"0.0": Conduct(edits=4, failed_edits=1)})
    assert (found.pass_at_1, found.pass_at_n, found.all_pass) == (0.5, 0.75, 0.5)
    assert (found.flaky, found.edit_apply_rate, found.runs) == (["t1"], 0.75, 14)


def test_an_ungraded_model_shows_dashes():
    found = board(standing("a", "uu uu"))
    assert leaderboard.standings_table(found).body == [["a", *["—"] * 7]]
    assert leaderboard.matrix(found, ["t0", "t9"]).body == [["t0", "—"], ["t9", "no result"]]
    assert list(ranking_sentences(found))[-1].endswith("neither passed nor failed: 4 runs.")


def test_the_headline_counts_only_the_tasks_that_were_graded():
    assert next(ranking_sentences(board(standing("a", "p u u")))) == (
        "Pass@1 on 1 of the 3 tasks: a 100.0%."
    )


def test_single_runs_give_the_exact_binomial_limits():
    exact = (0.153909, 0.592189)  # As SciPy's binomtest(7, 20) has them.
    assert pass_interval(attempts([1] * 7 + [0] * 13, 1)) == pytest.approx(exact, abs=1e-6)


def test_repeats_that_agree_add_no_certainty_and_one_task_gives_no_interval():
    once = pass_interval(attempts([1, 1, 0, 0, 0, 1], 1))
    assert pass_interval(attempts([50, 50, 0, 0, 0, 50], 50)) == once
    assert pass_interval(attempts([25, 24, 26, 25, 23, 27], 50))[0] > 0.4 > once[0]
    assert pass_interval(attempts([30], 50)) is None


@given(st.lists(st.integers(0, 4), min_size=2, max_size=12))
def test_an_interval_holds_its_rate_and_has_width(passes):
    low, high = pass_interval(attempts(passes, 4))
    assert 0 <= low <= sum(passes) / 4 / len(passes) <= high <= 1
    assert low < high


@pytest.mark.parametrize(("tasks", "shape"), [(6, (0.3, 0.3)), (6, (4, 1)), (30, (0.5, 0.2))])
def test_the_interval_covers_the_true_rate_when_tasks_differ(tasks, shape):
    dice, truth, covered = random.Random(1), shape[0] / sum(shape), 0
    for _ in range(400):
        rates = [dice.betavariate(*shape) for _ in range(tasks)]
        passes = [sum(dice.random() < rate for _ in range(5)) for rate in rates]
        low, high = pass_interval(attempts(passes, 5))
        covered += low <= truth <= high
    assert covered >= 0.94 * 400


def test_four_wins_and_two_draws_are_no_ranking():
    found = board(standing("low", "f f f f p p"), standing("high", "p p p p p p"))
    assert [(each.label, each.rank) for each in found.standings] == [("high", 1), ("low", 1)]
    assert found.gaps[0].p_holm == 0.125
    assert "cannot tell the models apart" in list(ranking_sentences(found))[1]


def test_only_a_shown_gap_costs_a_rank():
    found = board(
        standing("c", "f " * 12), standing("a", "p " * 12), standing("b", "f " + "p " * 11)
    )
    assert [row[:2] for row in leaderboard.standings_table(found).body] == [
        ["a", "1="],
        ["b", "1="],
        ["c", "3"],
    ]
    assert list(ranking_sentences(found))[1:] == [
        "a is better than c.",
        "b is better than c.",
        "No other two models are told apart, so the rest of the order may be chance.",
    ]


def test_a_pair_is_judged_on_the_tasks_that_both_have():
    found = board(standing("a", "f p p p"), standing("b", "p p u u f f"))
    assert [(g.higher, g.tasks, g.difference) for g in found.gaps] == [("b", 2, 0.5)]
    assert any("graded on different tasks" in each for each in ranking_sentences(found))


def test_an_unknown_cost_is_a_bound_and_makes_no_model_cheaper():
    found = board(
        standing("known", "p f"),
        standing("unknown", "p f", usd=5, is_bound=True),
        standing("dear", "p f", usd=2),
        standing("unbounded", "p f", usd=0.5, is_bound=True, is_unknown=True),
    )
    assert [row[2:] for row in leaderboard.costs_table(found, Budget(ceiling=1)).body] == [
        ["1.00 USD", "2.00 USD", "—"],
        ["at most 5.00 USD (at least 0.25)", "at most 10.00 USD (at least 0.50)", "—"],
        ["2.00 USD", "4.00 USD", "known"],
        ["at least 0.25 USD", "at least 0.50 USD", "—"],
    ]
    assert leaderboard.effort(found).body[1][1] == "at least 10"

from dataclasses import replace
from typing import get_args

import pytest

from pinbench.analysis.analyse import analyse
from pinbench.analysis.looks import FIRST_LOOK, Looks
from pinbench.analysis.record import COMPARED, Design, RunValues
from pinbench.report.text import analysis_text
from pinbench.spec.campaign import SHARES, ComparedMetric


def runs(arm, values, name="hidden_pass_rate", scenario="s", **more):
    return [
        RunValues(
            f"{scenario}.{arm}.{n}",
            scenario,
            arm,
            "m",
            n,
            10,
            {"hidden_pass_rate": 1, name: v},
            **more,
        )
        for n, v in enumerate(values, 1)
    ]


def tasks(arm, values, name="hidden_pass_rate", **more):
    return [r for n, v in enumerate(values) for r in runs(arm, [v], name, f"t{n}", **more)]


def pooled(every, metric="M-Q1", arm="tool", **design):
    found = analyse(every, Design(**design)).comparisons
    (only,) = (c for c in found if (c.metric, c.arm, c.against) == (metric, arm, "baseline"))
    return only


def planted(repetitions):
    counts = {"baseline": 15, "docs": 0, "tool": 0}
    return [
        r for a, v in counts.items() for r in runs(a, [v] * repetitions, "violations", category="E")
    ]


def test_five_runs_of_15_violations_against_five_of_none_is_better():
    found = pooled(planted(5), "M-E1", controls={"docs": "tool"})
    assert (found.verdict, found.primary, found.variance) == ("better", True, "beyond variance")
    assert (found.p_value, found.p_holm) == pytest.approx((2 / 252, 6 / 252))
    assert found.interval == pytest.approx((-15, -3.93), abs=0.01)


def test_four_are_not_enough_for_two_arms_and_the_verdict_says_why():
    found = pooled(planted(4), "M-E1")
    assert (found.verdict, found.interval[1] < 0) == ("inconclusive", True)
    assert "correction for 2 comparisons (p = 0.071)" in found.reason
    assert found.needed.repetitions == 6
    assert "after the correction for" in analysis_text(analyse(planted(4), Design()))


def test_an_arm_with_no_result_has_no_comparison_and_still_counts_for_holm():
    every = [run for run in planted(4) if run.arm != "docs"]
    assert pooled(every, "M-E1").verdict == "better"
    assert pooled(every, "M-E1", arms=["docs"]).verdict == "inconclusive"
    absent = pooled(every, "M-E1", "docs", arms=["docs"])
    assert (absent.verdict, absent.difference) == ("no comparison", None)


def test_a_baseline_that_never_ran_gives_no_gain():
    found = pooled(runs("tool", [0.8] * 5))
    assert (found.verdict, found.reason) == ("no comparison", "baseline has no result")


@pytest.mark.parametrize(("n", "verdict"), [(5, "inconclusive"), (6, "better")])
def test_equal_paired_differences_go_to_the_sign_test(n, verdict):
    base = [each / 10 for each in range(n)]
    found = pooled(tasks("baseline", base) + tasks("tool", [each + 0.3 for each in base]))
    assert (found.verdict, found.p_value, found.p_sign_flip) == (verdict, 2 / 2**n, 2 / 2**n)
    assert found.interval[1] - found.interval[0] > 0.25


def test_scenarios_that_all_tie_are_never_equivalent():
    found = pooled(tasks("baseline", [1] * 90) + tasks("tool", [1] * 90), margins={"M-Q1": 0.2})
    assert (found.verdict, found.interval) == ("inconclusive", None)


@pytest.mark.parametrize(
    ("n", "margin", "verdict"),
    [(40, 0.1, "equivalent"), (40, None, "inconclusive"), (10, 0.1, "inconclusive")],
)
def test_equivalence_needs_a_margin_and_enough_runs(n, margin, verdict):
    every = tasks("baseline", [0.9] * n) + tasks("tool", [0.89, 0.91] * (n // 2))
    found = pooled(every, margins={"M-Q1": margin} if margin else {})
    assert (found.verdict, "too few runs" in (found.reason or "")) == (verdict, n == 10)


def test_each_scenario_weighs_the_same_and_one_with_one_side_is_named():
    every = runs("tool", [1] * 9, scenario="a") + runs("tool", [0], scenario="b")
    found = pooled(every + [r for s in "abc" for r in runs("baseline", [0.25], scenario=s)])
    assert (found.difference, found.value.mean, found.value.n) == (0.25, 0.5, 10)
    assert ([each.difference for each in found.paired], found.left_out) == ([0.75, -0.25], ["c"])


def test_pools_need_both_collection_and_category_and_an_arm_may_be_called_all():
    labels = {"a": ("x", "C"), "b": ("x", "C"), "c": ("x", "D"), "d": ("y", "C"), "e": (None, None)}
    every = [
        run
        for name, (collection, category) in labels.items()
        for arm in ("baseline", "all")
        for run in runs(arm, [1], scenario=name, collection=collection, category=category)
    ]
    found = [(c.arm, c.scenarios) for c in analyse(every, Design()).comparisons if c.primary]
    assert found == [("all", ["a", "b"]), ("all", ["c"]), ("all", ["d"]), ("all", ["e"])]


COSTS = [1, 1.1, 0.9, 1.05, 0.95]


def test_cost_is_a_ratio():
    found = pooled(
        runs("baseline", COSTS, "cost") + runs("tool", [2 * c for c in COSTS], "cost"), "M-K1"
    )
    assert (found.verdict, found.primary, found.scale) == ("worse", False, "relative")
    assert (found.ratio, found.difference) == pytest.approx((2, 1))
    assert (1 + found.interval[0]) * (1 + found.interval[1]) == pytest.approx(4)


def test_a_cost_of_zero_is_compared_as_a_difference():
    found = pooled(runs("baseline", COSTS, "cost") + runs("tool", [0] * 5, "cost"), "M-K1")
    assert (found.verdict, found.scale, found.difference) == ("better", "absolute", -1)


@pytest.mark.parametrize(
    ("least", "verdict"), [(1.9, "worse"), (0.5, "inconclusive"), (0, "inconclusive")]
)
def test_a_cost_verdict_must_hold_at_both_bounds(least, verdict):
    dear = runs("tool", [2 * c for c in COSTS], "cost", at_least={"cost": least})
    every = runs("baseline", COSTS, "cost") + dear
    assert pooled(every, "M-K1").verdict == verdict
    assert analyse(every, Design()).tallies[0].cost_ratio is None


@pytest.mark.parametrize("stopped", ["baseline", "tool"])
def test_a_run_that_stopped_early_leaves_its_violations_uncompared_and_uncounted(stopped):
    every = planted(5)
    every.append(replace(every[0], id="x", arm=stopped, incomparable=frozenset(["violations"])))
    assert pooled(every, "M-E1").verdict == "no comparison"
    counted = {each.arm: each.of for each in analyse(every, Design()).tallies}
    assert counted == {"docs": int(stopped == "tool"), "tool": 0}


def test_a_pinned_primary_metric_takes_over_where_it_is_measured():
    found = analyse(planted(5), Design(primary="M-Q1")).comparisons
    assert {each.metric for each in found if each.primary} == {"M-Q1"}
    assert pooled(planted(5), "M-E1", primary="M-F1").primary


def test_the_size_that_is_asked_for_does_settle_it():
    gains = [0.3, -0.1, 0.2, 0, -0.1, 0.3]
    few = pooled(tasks("baseline", [0.5] * 6) + tasks("tool", [0.5 + g for g in gains]))
    assert (few.verdict, few.needed.scenarios, few.needed.repetitions) == ("inconclusive", 52, None)
    runs = tasks("baseline", [0.5] * 54) + tasks("tool", [0.5 + g for g in gains] * 9)
    many = pooled(runs, looks=Looks(FIRST_LOOK, [0, 1]))
    assert (many.verdict, many.needed) == ("better", None)


def test_a_set_up_pays_for_itself_through_cheaper_steps():
    def arm(name, cost, setup):
        (run,) = runs(name, [cost], "cost", steps=4)
        return replace(run, values={**run.values, "setup_cost": setup})

    (found,) = analyse([arm("baseline", 4, 0), arm("tool", 3, 2)], Design()).break_even
    assert (found.outcome, found.steps) == ("steps", 8)


def test_determinism_leaves_out_losses_ignores_file_names_under_v2_and_checks_pins():
    one, two, lost = runs("baseline", [1, 1, 0], failed=frozenset())
    one = replace(one, interface=frozenset([("index.ts", "f()")]))
    two = replace(two, interface=frozenset([("f.ts", "f()")]))
    lost = replace(lost, reached_final=False, loss="it crashed")
    (found,) = analyse([one, two, lost], Design()).determinism
    assert (found.n, found.left_out) == (2, [lost.id])
    assert (found.interface.mean, found.signatures.mean) == (0, 1)
    (found,) = analyse([one, replace(two, pins={"harness": "2"})], Design()).determinism
    assert (found.interface, found.outcomes, found.differing_pins) == (None, None, ["harness"])


def test_a_campaign_may_name_every_compared_metric_but_the_rubrics_parts():
    named = {id: metric for id, metric in COMPARED.items() if metric.kind != "detail"}
    assert set(get_args(ComparedMetric)) == set(named)
    assert set(SHARES) == {id for id, metric in named.items() if metric.unit == "share"}

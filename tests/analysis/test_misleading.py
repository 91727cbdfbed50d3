"""Data on which a correct test could still mislead its reader."""

import json
import random
import re

import pytest

from pinbench.analysis.estimates import ALPHA, estimate
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.record import Design
from pinbench.analysis.results_file import analyse_file
from pinbench.errors import RefusedError
from pinbench.report.text import analysis_text
from pinbench.report.words import value_text
from pinbench.spec.campaign import Budget


def run(arm, repetition, scenario="s", passed=1, **more):
    place = {"scenario": scenario, "arm": arm, "model": "m", "repetition": repetition}
    return place | {"passed": passed, "total": 1} | more


@pytest.fixture
def analysed(tmp_path):
    def analyse(rows, **design):
        (path := tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return analyse_file(path, Design(**design))

    return analyse


def of(analysis, metric):
    return next(each for each in analysis.comparisons if each.metric == metric)


def test_runs_that_all_agree_do_not_promise_that_one_more_will_do(analysed):
    found = of(analysed([run(arm, n) for arm in ("baseline", "tool") for n in range(3)]), "M-Q1")
    assert (found.needed.effect, found.needed.repetitions > 1000) == (0.05, True)


def test_the_headline_names_a_dear_set_up(analysed):
    setups = {"baseline": 0, "tool": 0.5}
    rows = [run(arm, 1, cost_usd=0.01, setup={"cost_usd": usd}) for arm, usd in setups.items()]
    assert "1.00 times as much in all (51.00 times with the set-ups)" in analysed(rows).headline[0]


def test_the_headline_says_when_the_total_and_the_typical_cost_disagree(analysed):
    costs = [(f"s{n}", 0.01, 0.003 + n / 1e4) for n in range(9)] + [("dear", 1, 1.5)]
    rows = [
        run(arm, 1, name, cost_usd=usd)
        for name, *both in costs
        for arm, usd in zip(("baseline", "tool"), both, strict=True)
    ]
    found = analysed(rows)
    assert (of(found, "M-K1").verdict, found.tallies[0].cost_ratio > 1) == ("better", True)
    assert found.headline[1].endswith("in a typical one, tool costs less than the baseline.")


def test_the_headline_says_when_plain_text_did_as_well(analysed):
    arms = {"baseline": 0, "docs": 1, "tool": 1}
    rows = [run(arm, n, passed=passed) for arm, passed in arms.items() for n in range(6)]
    assert analysed(rows, controls={"docs": "tool"}).headline[2].startswith("Against docs, which")


def keeps_its_rule_and_fails(repetitions):
    return [
        run(arm, n, "slug", passed=good, violations=good, category="E")
        for arm, good in (("baseline", 1), ("docs", 1), ("rules", 0))
        for n in range(repetitions)
    ]


@pytest.mark.parametrize("rules", ["v1", "v2"])
def test_a_loss_on_hidden_tests_opens_the_headline_whatever_is_primary(analysed, rules):
    found = analysed(keeps_its_rule_and_fails(5), rules=rules, controls={"docs": "rules"})
    assert found.headline[0].startswith(
        "rules is worse than the baseline on hidden tests in slug (0.0% against 100.0%). "
        "rules is worse than docs on hidden tests in slug (0.0% against 100.0%). Counting only"
    )
    assert "rules is better in 1, worse in 0" in found.headline[0]
    assert re.search("Hidden tests .*rules +▼ worse", analysis_text(found), re.DOTALL)


def test_a_fall_that_is_too_short_of_runs_for_a_verdict_is_still_named(analysed):
    headline = " ".join(analysed(keeps_its_rule_and_fails(3)).headline)
    assert "rules passed fewer hidden tests than the baseline in slug (0.0% against" in headline
    assert "worse than" not in headline


def test_a_loss_in_one_scenario_or_on_a_hold_out_or_on_rules_is_named(analysed):
    def line(arm, scenario, n):
        bad = int(arm == "tool")
        passed = int(not bad or scenario != "b")
        held = {"h": {"passed": 1 - bad, "total": 1}}
        return run(arm, n, scenario, passed=passed, holdout=held, violations=bad)

    rows = [line(a, s, n) for a in ("baseline", "tool") for s in "abcdef" for n in range(4)]
    assert (
        analysed(rows)
        .headline[0]
        .startswith(
            "tool is worse than the baseline on hidden tests in b (0.0% against 100.0%), and on "
            "hold-out tests in 6 scenarios (0.0% against 100.0%), and on rule violations in "
            "6 scenarios (1 against 0). Counting only the primary metrics"
        )
    )


@pytest.mark.parametrize("sizes", [(3, 30), (5, 25)])
def test_a_few_runs_against_many_raise_no_more_false_alarms(sizes):
    draw = random.Random(1)

    def is_alarm():
        sides = [[1 - int(draw.expovariate(0.16)) / 100 for _ in range(n)] for n in sizes]
        return estimate([tuple(sides)], is_share=True).p_value < ALPHA

    assert sum(is_alarm() for _ in range(1000)) <= 60


def test_unknown_costs_are_not_dropped(analysed):
    rows = [run("baseline", n, cost_usd=2 + n / 100) for n in range(8)]
    rows += [run("tool", n, cost_usd=1 + n / 100 if n < 4 else None) for n in range(8)]
    found = analysed(rows)
    cost = of(found, "M-K1")
    assert (cost.verdict, cost.reason) == ("no comparison", "it is not known for 4 runs")
    assert found.tallies[0].cost_ratio is None


@pytest.mark.parametrize("rules", ["v1", "v2"])
def test_a_cost_with_no_upper_bound_is_at_least_and_makes_no_arm_cheaper(analysed, rules):
    same = {"setup": {"cost_usd": 0}, "tokens": 100}
    rows = [run("baseline", n, cost_usd=2 + n / 100, **same) for n in range(8)]
    capped = same | {"cost_usd": 1, "cost_is_bound": True, "cost_at_least_usd": 0.5}
    bounded = analysed([*rows, *(run("tool", n, **capped) for n in range(8))], rules=rules)
    assert of(bounded, "M-K1").verdict == "better"
    assert "at most 1.00" in analysis_text(bounded)

    capped |= {"cost_is_unknown": True, "tokens": 0, "tokens_are_partial": True}
    found = analysed([*rows, *(run("tool", n, **capped) for n in range(8))], rules=rules)
    for each in (of(found, "M-K1"), of(found, "M-K1 tokens")):
        assert (each.verdict, each.reason) == ("no comparison", "it is not known for 8 runs")
    assert (found.tallies[0].cost_ratio, found.break_even) == (None, [])
    shown = value_text(of(found, "M-K1").value, METRICS["cost"], Budget(ceiling=1))
    assert shown == "at least 0.50 USD"


def test_a_run_whose_violations_could_not_be_counted_is_not_dropped(analysed):
    rows = [run("baseline", n, violations=3, rules_checked="all steps") for n in range(5)]
    rows += [run("tool", n, violations=0, rules_checked="all steps") for n in range(5)]
    rows.append(run("tool", 5, rules_checked="some files"))
    assert of(analysed(rows), "M-E1").verdict == "no comparison"


@pytest.mark.parametrize(("runs", "verdict"), [(5, "inconclusive"), (30, "equivalent")])
def test_equal_costs_are_equivalent_only_over_many_runs(analysed, runs, verdict):
    arms = ("baseline", "tool")
    rows = [run(arm, n, cost_usd=1 + n % 5 / 100) for arm in arms for n in range(runs)]
    assert of(analysed(rows, primary="M-K1", margins={"M-K1": 0.1}), "M-K1").verdict == verdict


def test_a_category_reads_in_either_case_and_a_name_spelt_two_ways_is_refused(analysed):
    rows = [run(arm, 1, category="e", violations=0) for arm in ("baseline", "tool")]
    assert of(analysed(rows), "M-E1").primary
    with pytest.raises(RefusedError, match="line 3 spells its `arm` unlike line 1"):
        analysed([*rows, run("Baseline ", 2, category="e")])


def test_the_headline_says_when_better_means_only_cheaper(analysed):
    arms = (("baseline", 1), ("tool", 0.5))
    rows = [run(arm, 1, f"s{n}", cost_usd=usd + n / 99) for n in range(9) for arm, usd in arms]
    headline = analysed(rows, primary="M-K1").headline
    assert "is better in 1" in headline[0]
    assert headline[1].startswith("That verdict is about cost")
    assert "the verdict on tool is inconclusive" in headline[1]

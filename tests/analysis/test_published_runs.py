"""The WingFoil benchmark's 19 published runs. The credit is in wingfoil-published.json."""

import json
from pathlib import Path

import pytest

from pinbench.analysis.record import Design
from pinbench.analysis.results_file import analyse_file

RUNS = Path(__file__).with_name("wingfoil-runs.jsonl")
PUBLISHED = json.loads(RUNS.with_name("wingfoil-published.json").read_text())
EUR = PUBLISHED["eur_per_usd"]


@pytest.fixture(scope="module")
def v1():
    return analyse_file(RUNS, Design(rules="v1"))


def as_published(value, metric):
    if metric == "M-K1":
        return round(value * EUR, 4)
    return round(value * 100, 1) if metric in ("M-Q1", "M-F1") else value


def sides(analysis):
    return {
        (each.scenario, each.metric, arm): value
        for each in analysis.by_scenario
        for arm, value in ((each.arm, each.value), (each.against, each.against_value))
    }


def test_every_value(v1):
    found = sides(v1)
    assert len(PUBLISHED["values"]) == 18
    for scenario, metric, arm, n, mean, low, high, preliminary in PUBLISHED["values"]:
        value = found[scenario, metric, arm]
        shown = [as_published(each, metric) for each in (value.mean, value.min, value.max)]
        assert (value.n, shown) == (n, [mean] * 3 if preliminary else [mean, low, high])
    for scenario, bars in PUBLISHED["chart"].items():
        assert {
            arm: as_published(found[scenario, "M-Q1", arm].mean, "M-Q1") for arm in bars
        } == bars


def test_every_comparison(v1):
    found = [
        [
            *each.scenarios,
            each.metric,
            each.arm,
            as_published(each.difference, each.metric),
            each.verdict,
            "preliminary" if each.preliminary else each.variance,
        ]
        for each in v1.comparisons
        if each.of_category
    ]
    assert sorted(found) == sorted(PUBLISHED["comparisons"])


def test_the_headline(v1):
    published = PUBLISHED["headline"]
    assert {t.arm: {**t.verdicts, "of": t.of} for t in v1.tallies} == published["arms"]
    assert [each.id for each in v1.categories if not each.covered] == published["not_covered"]
    assert v1.headline == [
        "baseline-docs is worse than the baseline on hidden tests in S1 (98.0% against 99.8%). "
        "Against the baseline, baseline-docs is better in 2, worse in 1 and the same in 3 of 6 "
        "comparisons across categories C, D, E and F.",
        "wingfoil is worse than the baseline on hidden tests in S1 (98.4% against 99.8%). "
        "Against the baseline, wingfoil is better in 2, worse in 2 and the same in 2 of 6 "
        "comparisons across categories C, D, E and F.",
        "Preliminary: in categories D, E and F, an arm ran only once, "
        "and one run cannot show how much results vary.",
        "Not covered by any scenario: categories A, B and G.",
    ]


def test_every_break_even(v1):
    found = {(each.scenario, each.arm): each for each in v1.break_even}
    assert len(found) == len(PUBLISHED["break_even"]) == 8
    for scenario, arm, outcome, *figures in PUBLISHED["break_even"]:
        each = found[scenario, arm]
        costs = [each.step_cost_usd * EUR, each.against_step_cost_usd * EUR]
        assert each.outcome == outcome
        assert [*costs, each.pass_rate, each.against_pass_rate] == pytest.approx(
            figures, abs=1.5e-6
        )


def test_every_determinism_figure(v1):
    def alike(found):
        return [round(found.mean, 4), [[pair.shared, pair.all] for pair in found.pairs]]

    assert PUBLISHED["determinism"] == [
        [each.arm, each.n, vars(each.outcomes), alike(each.interface), alike(each.structure)]
        for each in v1.determinism
    ]


def test_the_spending_keeps_the_slice_apart(v1):
    found = [(each.runs, round(each.cost_usd * EUR, 4), each.is_slice) for each in v1.costs]
    assert found == [(18, 38.1187, False), (1, 23.2645, True)]
    assert {each.model for each in v1.comparisons + v1.by_scenario} == {"claude-sonnet-5"}
    sliced = v1.slices[0]
    assert (sliced.arm, sliced.value.values, sliced.main_value.n) == ("wingfoil", [1], 3)


def test_under_v2_these_runs_show_no_win_and_no_loss():
    v2 = analyse_file(RUNS, Design())
    assert {each.verdict for each in v2.comparisons if each.of_category} == {"inconclusive"}
    # A dip within the noise no longer hides that the steps were cheaper.
    assert (v2.break_even[0].arm, v2.break_even[0].steps) == ("baseline-docs", 0)
    assert [(each.scenario, each.at) for each in v2.saturated] == [
        ("S2", "ceiling"),
        ("S8", "ceiling"),
    ]

"""What the analysis advises, for each kind of result."""

import json

import pytest

from pinbench.analysis.model import Advice, RunCost
from pinbench.analysis.record import Design
from pinbench.analysis.results_file import analyse_file
from pinbench.report.words import USD, advice_text, labels_text

TASKS = 40


@pytest.fixture
def analysed(tmp_path):
    def analyse(tool, **design):
        """Each arm is (passed of 20, violations, cost), which vary a little from task to task."""
        rows = [
            {
                "scenario": f"t{n}",
                "arm": arm,
                "model": "m",
                "repetition": again,
                "passed": passed + (n + shift + again) % 2,
                "total": 20,
                "violations": violations + (n // 2 + shift) % 2,
                "cost_usd": usd * (1 + (n // 4 + shift) % 2 / 10),
                "setup": {"cost_usd": sum(setup)},
            }
            for shift, (arm, own) in enumerate({"baseline": (10, 3, 1), "tool": tool}.items())
            for passed, violations, usd, *setup in [own]
            for n in range(TASKS)
            for again in (1, 2, 3)
        ]
        (path := tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return analyse_file(path, Design(**design))

    return analyse


SAME = {"margins": {"M-Q1": 0.1}}


@pytest.mark.parametrize(
    ("tool", "design", "action", "title"),
    [
        ((16, 3, 1), {}, "use", "Use tool."),
        ((16, 3, 2), {}, "use", "Use tool, if the gain is worth its higher cost."),
        ((4, 3, 0.5), {}, "avoid", "Do not use tool."),
        ((4, 0, 1), {}, "avoid", "Do not use tool."),
        ((10, 9, 1), {"primary": "M-E1"}, "avoid", "Do not use tool."),
        ((10, 9, 1), {}, "wait", "Do not adopt tool yet: it may do harm."),
        ((4, 0, 1), {"primary": "M-K1"}, "wait", "Do not adopt tool yet: it may do harm."),
        ((16, 9, 1), {}, "weigh", "Use tool only where its gain matters more than its harm."),
        ((10, 0, 1), {}, "wait", "Confirm the gain before you adopt tool."),
        ((10, 0, 1), {"primary": "M-E1"}, "use", "Use tool."),
        ((10, 3, 1), {}, "wait", "Do not decide on tool yet."),
        ((10, 3, 2), {}, "wait", "Do not adopt tool yet."),
        ((10, 3, 0.5), {"primary": "M-K1"}, "wait", "Do not switch to tool on cost alone."),
        ((10, 3, 0.5), SAME, "use", "Use tool: it saves money."),
        ((10, 3, 2), SAME, "avoid", "Do not use tool."),
        ((10, 3, 1), SAME, "either", "Use tool or not, as you like."),
        ((10, 3, 0.5, 9), SAME, "either", "Use tool or not, as you like."),
        ((16, 3, 1), {"rules": "v1"}, "wait", "Confirm the result before you decide on tool."),
    ],
)
def test_each_kind_of_result_has_its_advice(analysed, tool, design, action, title):
    (advice,) = analysed(tool, **design).advice
    assert (advice.action, advice.title) == (action, title)


def test_the_advice_gives_each_effect_and_both_costs(analysed):
    (advice,) = analysed((16, 9, 2, 5)).advice
    assert advice_text(advice, USD) == (
        "It passes more hidden tests (82.5% against 52.5%), but seems to break more rules (9.5 "
        "against 3.5 a run). A run costs 2.10 USD plus 5.00 to set up, against 1.05 USD for "
        "baseline."
    )


@pytest.mark.parametrize(
    ("costs", "shown"),
    [
        ((0.4432, 0.2595), ("0.44", "0.26")),
        ((0.1942, 0.1859), ("0.1942", "0.1859")),
        ((0.0396, 0.2595), ("0.0396", "0.2595")),
    ],
)
def test_costs_are_in_cents_unless_that_hides_something(costs, shown):
    mine, theirs = (RunCost(usd=usd, setup_usd=0, bound=None) for usd in costs)
    advice = Advice.model_construct(reason="", against="b", cost=mine, against_cost=theirs)
    assert advice_text(advice, USD) == "A run costs {} USD, against {} USD for b.".format(*shown)


def test_advice_to_use_an_arm_names_the_loss_in_tests_that_is_not_ruled_out(analysed):
    found = analysed((10, 0, 1), primary="M-E1")
    tests = next(each for each in found.comparisons if each.name == "hidden_pass_rate")
    assert found.advice[0].cautions == [
        f"A loss of up to {-100 * tests.interval[0]:.2g} points of hidden tests is not ruled out."
    ]


def test_the_ranges_of_the_runs_never_read_as_a_second_verdict(analysed):
    tests = analysed((16, 3, 1)).comparisons[0].model_copy(update={"preliminary": False})
    for verdict, variance in (("inconclusive", "beyond variance"), ("better", "within variance")):
        changed = tests.model_copy(update={"verdict": verdict, "variance": variance})
        assert "variance" not in labels_text(changed)

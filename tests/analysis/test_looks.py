"""One error rate over a report's pools and looks, early stops and earlier executions."""

import random
from dataclasses import replace

import pytest

from pinbench.analysis.analyse import analyse
from pinbench.analysis.looks import FIRST_LOOK, Looks
from pinbench.analysis.record import Design, RunValues
from support.harnesses import harness_lab


def test_the_levels_of_any_number_of_looks_add_up_to_at_most_the_error_rate():
    shares = [Looks(FIRST_LOOK, [1] * look).share for look in range(1, 500)]
    assert shares[:3] == pytest.approx([0.8, 0.1, 1 / 30])
    assert 0.999 < sum(shares) < 1


def test_no_adjusted_p_value_is_below_its_own_or_falls_with_a_further_comparison():
    draw = random.Random(0)
    for _ in range(200):
        looks = Looks(draw.random(), [draw.random() for _ in range(draw.randint(1, 4))])
        now, then = ([draw.random() ** 8 for _ in range(3)] for _ in range(2))
        few = looks.adjusted(now, lambda _, then=then: then)
        more = looks.adjusted([*now, None], lambda _, then=then: [*then, None])
        assert all(p <= a <= b <= 1 for p, a, b in zip(now, few, more, strict=False))


def pool(name, gains):
    return [
        RunValues(f"{name}{n}{arm}", f"{name}{n}", arm, "m", 1, 10, values, collection=name)
        for n, gain in enumerate(gains)
        for arm, values in (
            ("baseline", {"hidden_pass_rate": 0.5}),
            ("tool", {"hidden_pass_rate": 0.5 + gain}),
        )
    ]


GAINS = [0.3, 0.1, 0.2, 0, 0.1, 0.3]  # p = 0.02


def verdicts(runs, **looks):
    found = analyse(runs, Design(looks=Looks(FIRST_LOOK, **looks))).comparisons
    return [each.verdict for each in found if each.primary]


def test_a_verdict_of_one_pool_is_corrected_for_the_others_and_for_other_models():
    assert verdicts(pool("a", GAINS)) == ["better"]
    idle = pool("b", [0.1, -0.1, 0]) + [replace(r, model="n") for r in pool("c", [0.1, -0.1, 0])]
    assert verdicts(pool("a", GAINS) + idle) == ["inconclusive"] * 3


def test_what_decides_a_first_look_does_not_decide_a_second_or_an_unfinished_one():
    added = {(f"a{n}", "m", 1): 2 for n in (3, 4, 5)}
    assert verdicts(pool("a", GAINS), finished=[1, 1], added=added) == ["inconclusive"]
    assert verdicts(pool("a", GAINS), finished=[0.75]) == ["inconclusive"]


def test_a_verdict_of_an_earlier_look_stands_while_all_the_runs_bear_it_out():
    second = {"finished": [1, 1], "added": {(f"a{n}", "m", 1): 2 for n in (6, 7)}}
    assert verdicts(pool("a", [*GAINS, 0, 0.1]), **second) == ["better"]
    assert verdicts(pool("a", [*GAINS, -0.3, -0.3]), **second) == ["inconclusive"]


def primary_of(lab):
    return next(each for each in lab.summary["analysis"]["comparisons"] if each["primary"])


def deviation(lab, kind):
    found = lab.summary["analysis"]["deviations"]
    return next((each["text"] for each in found if each["kind"] == kind), None)


def above_the_advice(lab):
    return (lab.latest / "site/index.html").read_text().partition("<h1")[0]


def test_an_extension_is_a_second_look_and_a_fresh_execution_names_the_first(tmp_path):
    lab, names = harness_lab(tmp_path / "lab", 6), [f"task-{n}" for n in range(6)]
    # Two tasks can give no verdict, so they are no look.
    for size in 2, 4, 6:
        lab.set(scenarios=names[:size])
        lab.campaign()
    found = primary_of(lab)
    assert (found["verdict"], found["p_value"]) == ("inconclusive", 1 / 32)
    # The first look's 1/8 at 4% is still the better of the two.
    assert found["p_adjusted"] == pytest.approx(1 / 8 / FIRST_LOOK)
    assert "this is look 2" in lab.summary["analysis"]["error_rate"]
    assert deviation(lab, "earlier-executions") is None

    said = " ".join(lab.campaign("fresh=yes").out.split())
    assert primary_of(lab)["verdict"] == "better"
    assert "run before, as execution 1 (12 runs, 1 inconclusive)" in said
    assert "This campaign was run before" in above_the_advice(lab)
    assert lab.build("verify").code == 0


@pytest.mark.parametrize("workers", [1, 3])
def test_a_decided_campaign_stops_early_and_stays_stopped(tmp_path, workers):
    lab = harness_lab(tmp_path / "lab", 16, stop_early=True)
    built = lab.campaign("-n", str(workers))
    assert (built.agents, primary_of(lab)["verdict"], lab.summary["unfinished"]) == (
        24,
        "better",
        [],
    )
    assert "8 runs were not made" in deviation(lab, "stopped-early")
    assert "It stopped early" in above_the_advice(lab)
    if workers == 1:
        lab.set(wanted_effect=0.2)
        assert lab.campaign().agents == 0
        assert lab.build("verify").code == 0
    else:
        lab.set(stop_early=False)
        assert (lab.campaign().agents, deviation(lab, "stopped-early")) == (8, None)
        assert "look 2" not in lab.summary["analysis"]["error_rate"]


def test_an_undecided_campaign_makes_all_its_runs(tmp_path):
    lab = harness_lab(tmp_path / "lab", 6, stop_early=True)
    assert (lab.campaign().agents, deviation(lab, "stopped-early")) == (12, None)

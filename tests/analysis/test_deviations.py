"""Deviations, the second baseline and the plan, in real builds."""

import pytest

from pinbench.analysis.record import Design
from pinbench.analysis.results_file import analyse_file
from support.bench import Lab


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("analysed") / "lab"
    lab = Lab(root, scenarios=["single"], arms=["plain", "guided"])
    lab.campaign()
    return lab


@pytest.fixture
def lab(finished, tmp_path):
    return finished.copy(tmp_path / "lab")


def deviations(lab):
    return {each["kind"]: each for each in lab.summary["analysis"]["deviations"]}


def test_an_untouched_campaign_has_no_deviation_and_shows_what_the_set_up_did(finished):
    assert deviations(finished) == {}
    (found,) = finished.summary["analysis"]["arm_differences"]
    assert (found["arm"], found["added"]) == ("guided", [".guide/style.md", "AGENTS.md"])


def test_analysing_a_campaigns_rows_gives_its_own_comparisons(finished):
    found = analyse_file(finished.latest / "results.jsonl", Design(baseline="plain"))
    for key in ("headline", "comparisons", "by_scenario", "break_even", "costs"):
        assert found.model_dump(mode="json")[key] == finished.summary["analysis"][key]


def test_a_later_primary_metric_margin_or_oracle_starts_no_agent_and_is_recorded(lab):
    lab.set(primary="M-K1", margins={"M-Q1": 0.05}, wanted_effect=0.2)
    lab.append("scenarios/single/oracle/sun/check.sh", "# stricter\n")
    assert lab.campaign().agents == 0
    assert set(deviations(lab)) == {"analysis-changed", "oracle-changed"}
    assert "`primary` changed after the first run, from the default to M-K1" in lab.report.replace(
        "\\", ""
    )
    assert "from none to M-Q1 0.05" in lab.report


def test_a_second_baseline_runs_only_itself_and_came_too_late_to_alternate(lab):
    lab.set(second_baseline=True)
    assert lab.campaign().new_runs == ["single/plain-again"]
    analysis = lab.summary["analysis"]
    assert {c["arm"] for c in analysis["comparisons"] if c["pairing"] == "noise"} == {"plain-again"}
    assert [each["arm"] for each in analysis["tallies"]] == ["guided"]
    assert list(deviations(lab)) == ["not-interleaved"]


def test_repetitions_added_and_taken_out_again_are_recorded(lab):
    lab.set(repetitions=2)
    lab.campaign()
    assert {k: len(v["runs"]) for k, v in deviations(lab).items()} == {"repetitions-added": 2}
    lab.set(repetitions=1)
    lab.campaign()
    assert list(deviations(lab)) == ["runs-dropped"]


def test_a_changed_arm_did_not_alternate(lab):
    lab.append("arms/guided/manual.md", "Twice.\n")
    lab.campaign()
    assert deviations(lab)["not-interleaved"]["runs"] == [lab.rows[1]["run"]]


def test_the_plan_gives_the_smallest_effect_and_the_price_of_a_wanted_one(lab):
    lab.set(repetitions=5, wanted_effect=0.5)
    shown = " ".join(lab.build("pin", "plan").out.split())
    # 20 runs in each of 2 arms, at 0.25 USD or 0.20 EUR.
    assert (
        "single (1 scenario, 5 runs each): a gain of 95.6 points or more. Detecting 50 points "
        "would take 1 scenario, 20 runs each (about 8.00 EUR in all), "
        "or 6 scenarios, 5 runs each (about 12.00 EUR in all)."
    ) in shown


def test_a_margin_in_points_is_refused(lab):
    lab.set(margins={"M-Q1": 5})
    built = lab.build("plan")
    assert (built.code, "For 5 points, write 0.05" in built.err) == (2, True)

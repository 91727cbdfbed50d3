"""`show`, `compare`, `finding` and `export`."""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from pinbench.analysis.rows import SCRIPTED_NOTICE
from pinbench.cli.main import main
from pinbench.pinning.lock import read_lock, write_lock
from support.bench import USAGE, Built, Lab

# Only the harness's arm launches the boat.
AGENT = rf"""
if [ "$PINBENCH_STEP" = 1 ] || [ -d .guide ]; then sh -c "$(cat)"; fi
echo '{{"dependencies": {{"sun": "1"}}}}' > package.json
printf 'Done \033[2J. %0300d THE-END\n' 0
{USAGE}"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Execution 1 has a superseded run. Execution 2 has another manual, and an unfinished run."""
    root = tmp_path_factory.mktemp("results") / "lab"
    lab = Lab(root, scenarios=["double"], arms=["plain", "guided"], models=["scripted"])
    lab.write(
        {
            "agent/run.sh": AGENT,
            "scenarios/double/oracle/boat/check.sh": "grep -qx out boat || ! echo No boat here\n",
            "private/double/tide/check.sh": "echo HERON; test ! -e package.json\n",
        }
    )
    checks = [{"name": "lean", "kind": "dependencies", "steps": [2]}]
    lab.edit("scenarios/double/scenario.yaml", checks=checks)
    lab.campaign("holdout=private")
    lab.plain, lab.superseded = (row["run"] for row in lab.rows)
    lab.append("arms/guided/manual.md", "Again.\n")
    lab.campaign("holdout=private")
    lab.guided = lab.rows[1]["run"]
    lab.append("arms/guided/manual.md", "Once more.\n")
    lab.campaign("fresh=yes")
    lab.later = lab.rows[0]["run"]
    setup = ["sh", "-c", "echo No licence; false"]
    lab.write({"arms/broken/arm.yaml": {"format": 1, "role": "harness", "setup": setup}})
    lab.set(arms=["plain", "guided", "broken"])
    lab.campaign(expect=1)
    return lab


def run(lab, *words, expect=0):
    """In this process, where starting another would fail."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["pinbench", "-C", str(lab.root), *map(str, words)]),
        mock.patch.object(subprocess.Popen, "__init__", side_effect=AssertionError("started")),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    assert ended.value.code == expect, err.getvalue()
    assert "\x1b" not in out.getvalue() + err.getvalue()
    return Built(expect, out.getvalue(), err.getvalue())


def as_json(lab, *words):
    return json.loads(run(lab, *words, "--json").out)


def squeezed(built):
    return re.sub(" +", " ", built.out)


def test_show_gives_the_outcome_each_failure_s_output_the_checks_and_the_cost(lab):
    shown = squeezed(run(lab, "show", lab.plain))
    for expected in (
        "Outcome: completed\nHidden tests: 1 of 2\nHold-out: tide 0 of 1",
        "Suite boat: 0 of 1 passed",
        "No boat here",
        "Check lean: broken\n package.json:1: ",
        " scripted 80 4 0 0 0.50 USD",
        " caps.run_cost_usd 1\n",
        " prompt echo in > tide",
    ):
        assert expected in shown
    assert "HERON" not in shown + run(lab, "show", lab.plain, "--full", "--json").out


def test_show_cuts_long_texts_unless_asked_and_can_keep_to_one_step_s_diff(lab):
    assert "THE-END" not in run(lab, "show", lab.guided).out
    shown = run(lab, "show", lab.guided, "--step", 2, "--full", "--diff").out
    assert "THE-END" in shown
    assert "+++ b/boat\n@@ -0,0 +1 @@\n+out" in shown
    assert "echo in > tide" not in shown


def test_show_reads_a_superseded_run_with_no_workspace_and_no_hold_out_score(lab, tmp_path):
    shutil.copytree(lab.root / "outputs", tmp_path / "outputs", symlinks=True)
    view = as_json(Lab(tmp_path), "show", lab.superseded)
    assert (view["state"], view["outcome"], view["result"]) == ("superseded", "completed", None)
    scores = [[suite["passed"] for suite in step["suites"]] for step in view["steps"]]
    assert scores == [[], [1], [1, 1]]


def test_show_gives_the_mishap_of_an_unfinished_run(lab):
    shown = squeezed(run(lab, "show", "double.broken"))
    assert "It is unfinished" in shown
    assert "1 set-up setup-failed (no result)" in shown
    assert "The set-up of broken exited with 1: No licence" in shown


def test_show_reads_a_run_whose_build_died_in_the_middle_of_a_line(lab, tmp_path):
    folder = shutil.copytree(lab.root / "outputs/lab/1", tmp_path / "outputs/lab/1")
    for name in ("summary.json", f"runs/{lab.plain}/steps/2.json"):
        (folder / name).unlink()
    (folder / "results.jsonl").write_text('{"format": 1, "run": "dou')
    (folder / f"runs/{lab.plain}/attempts/2/end.json").unlink()
    (folder / f"runs/{lab.plain}/attempts/2/trace.jsonl").write_text('{"kind": "pro')
    shown = squeezed(run(Lab(tmp_path), "show", lab.plain))
    assert "2 2 not ended (no result) at least 0.00 USD" in shown
    assert "trace.jsonl:1 cannot be read" in shown
    assert "lab/1 has no report yet" in run(Lab(tmp_path), "export", "csv", expect=2).err


def test_two_runs_are_compared_by_pins_values_tests_and_files(lab):
    found = as_json(lab, "compare", lab.plain, lab.guided)
    assert [pin["input"] for pin in found["pins"]] == ["arm", "rules"]
    assert found["differences"]["hidden_pass_rate"] == 0.5
    assert (len(found["a"]["failed_alone"]), found["b"]["failed_alone"]) == (1, [])
    assert "boat" in found["files"]
    shown = squeezed(run(lab, "compare", lab.plain, lab.root / "outputs/lab/1/runs" / lab.guided))
    assert "Hidden tests (M-Q1) 50.0% 100.0% +50.0 points" in shown


def test_runs_of_two_executions_or_with_no_score_get_no_made_up_difference(lab):
    across = as_json(lab, "compare", lab.guided, lab.later)
    assert (across["unlike"], across["differences"]) == (["execution"], {})
    assert as_json(lab, "compare", lab.superseded, lab.guided)["differences"] == {}
    assert "not measured" in run(lab, "compare", "double.broken", lab.later).out


def test_executions_are_compared_only_by_each_arm_s_difference_from_its_baseline(lab):
    found = as_json(lab, "compare", "lab/1", "lab")
    assert (found["a"], found["b"]) == ("lab/1", "lab/2")
    assert {pin["input"] for pin in found["pins"]} == {"arms/guided/manual.md", "arms/broken"}
    (pair,) = (
        e for e in found["effects"] if (e["arm"], e["name"]) == ("guided", "hidden_pass_rate")
    )
    assert (pair["a"]["difference"], pair["b"]["difference"]) == (0.5, 0.5)
    shown = run(lab, "compare", lab.root / "outputs/lab/1", "outputs/lab/latest").out
    assert "+50.0 points, inconclusive, preliminary" in shown
    assert "100.0%" not in shown
    assert "lab/2 has no result yet for 1 run." in shown


def test_compare_says_when_an_upgrade_changed_what_the_agent_met(lab):
    old = Path(__file__).parents[1] / "stored/outputs/lab/1"
    said = "made before an upgrade of pinbench"
    assert said in run(lab, "compare", old, "lab/1").out
    assert said in run(lab, "compare", min(old.glob("runs/*")), lab.plain).out
    assert said not in run(lab, "compare", "lab/1", "lab/2").out


def test_a_campaign_s_name_means_execution_10_and_not_2(lab, tmp_path):
    for number in ("2", "10"):
        shutil.copytree(lab.root / "outputs/lab/1", tmp_path / "outputs/lab" / number)
    assert as_json(Lab(tmp_path), "export", "csv")["execution"] == "lab/10"


def test_a_finding_has_the_fixed_sections_the_facts_and_no_judgement(lab, tmp_path):
    note = tmp_path / "notes/boat.md"
    words = ["finding", "--scenario", "double", "--metric", "m-q1", "-o", note]
    assert run(lab, *words).out == f"Wrote {note}\n{SCRIPTED_NOTICE}\n"
    text = note.read_text()
    assert re.findall("(?m)^## (.*)", text) == [
        *("Campaign", "Harness", "Scenario", "Runs", "Metric values", "Links", "Bug report")
    ]
    assert "- Version: 1\n" in text
    assert "| plain | 1 | 50.0%, preliminary | 50.0% |" in text
    assert "| broken | 0 | no value: no run has a result yet | no value |" in text
    assert "guided against plain: +50.0 points, inconclusive" in text
    assert text.endswith("### Severity\n\n<!-- Yours to write. -->\n")
    links = re.findall(r"\]\((.*?)\)", text)
    assert [(note.parent / link).is_file() for link in links] == [True, True]
    assert "is in the way" in run(lab, *words, expect=2).err


def test_a_finding_names_its_own_execution_s_pins_and_not_today_s(lab, tmp_path):
    copy = lab.copy(tmp_path / "lab")
    copy.edit("scenarios/double/scenario.yaml", version="2")
    for number, package in ((1, "scorer/lint"), (2, "scorer/coverage")):
        # A real kit stands in as the harness, since installing one would take a registry.
        path = copy.root / f"outputs/lab/{number}/pins.lock.json"
        lock = read_lock(path)
        kit = lock.kits[package]
        write_lock(path, lock.model_copy(update={"kits": {"arm/guided": kit}}))
        words = ["--scenario", "double", "--arm", "guided", "--as", "decision"]
        note = run(copy, "finding", f"lab/{number}", *words).out
        assert all(f"{name} {kit.npm[name].version}" in note for name in kit.request.npm)
        assert ("eslint" in note, "## Decision record" in note) == (number == 1, True)
        assert "Version: not known" in note


@pytest.mark.parametrize(
    ("metric", "text"),
    [
        ("M-F1", "not measured"),
        ("holdout_pass_rate", "not scored"),
        ("cost", "0.40 EUR, preliminary"),
        ("M-K4", "never"),
        ("M-R1", "no value: "),
    ],
)
def test_a_finding_states_a_value_or_that_it_is_missing(lab, metric, text):
    found = as_json(lab, "finding", "--scenario", "double", "--arm", "guided", "--metric", metric)
    assert found["facts"]["arms"][0]["measured"]["text"].startswith(text)


def test_csv_has_numbers_as_numbers_and_no_formula(lab, tmp_path):
    folder = shutil.copytree(lab.root / "outputs/lab/1", tmp_path / "outputs/lab/1")
    rows = (folder / "results.jsonl").read_text()
    (folder / "results.jsonl").write_text(rows.replace('"loss":null', '"loss":"=cmd|calc"'))
    text = run(Lab(tmp_path), "export", "csv").out
    plain, guided = csv.DictReader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC)
    assert (plain["passed"], plain["hidden_pass_rate"], guided["cost_usd"]) == (1, 0.5, 0.5)
    assert (plain["loss"], plain["decision_consistency"]) == ("'=cmd|calc", "")


def test_the_summary_gives_the_headline_and_each_effect_beside_its_cost(lab):
    text = run(lab, "export", "summary", "lab/1").out
    summary = json.loads((lab.root / "outputs/lab/1/summary.json").read_text())
    assert summary["analysis"]["headline"][0] in text
    assert "| +50.0 points: inconclusive | 1.00 times: inconclusive |" in text
    assert "Spent: 1.20 EUR" in text


@pytest.mark.parametrize(
    "words",
    [
        ["show", "double.broken"],
        ["compare", "lab/1", "lab/2"],
        ["finding", "--scenario", "double"],
        ["export", "csv"],
        ["export", "summary"],
    ],
)
def test_each_command_says_that_the_model_was_scripted(lab, words):
    assert SCRIPTED_NOTICE in run(lab, *words).out
    assert as_json(lab, *words)["notice"] == SCRIPTED_NOTICE


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["show", "double.plain"], "2 runs match"),
        (["show", "double.broken", "--step", "1"], "there is no step 1"),
        (["compare", "lab", "double.broken"], "lab is an execution, and double.broken is a run"),
        (["compare", "lab", "lab/2"], "Both names lead to lab/2"),
        (["compare", "lab/1", "lab/3"], "An execution is named by NAME, NAME/N or its path"),
        (["compare", "", "x" * 5000], "No run is called ''"),
        (["finding", "--scenario", "single"], "has no scenario 'single' here. It has:\n  double"),
        (["finding", "--scenario", "double", "--arm", "told"], "has no arm 'told'"),
        (["finding", "--scenario", "double", "--model", "m"], "has no model 'm'"),
        (["finding", "--scenario", "double", "--metric", "\x1b"], "M-Q1  hidden_pass_rate"),
        (["export", "pdf"], "There is no format 'pdf'"),
        (["export", "csv", "lab/3"], "Name one of these, or give a path:\n  lab/1\n  lab/2"),
        (["export", "csv", "-o", "."], "is in the way"),
    ],
)
def test_misuse_is_refused_with_the_cure(lab, words, message):
    assert message in run(lab, *words, expect=2).err

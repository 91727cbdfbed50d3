"""Results, losses and mishaps, with an agent that is a shell script."""

import json
import subprocess

import pytest

from pinbench.running import session
from support.bench import AGENT, USAGE, Lab
from support.suite_runs import pinbench

WORK = 'sh -c "$(cat)"\n'


def usage(cost, tokens=10):
    return f"echo '{json.dumps({'cost_usd': cost, 'input_tokens': tokens, 'output_tokens': 0})}'\n"


def outcomes(row):
    return [step["outcome"] for step in row["steps"]]


def test_a_row_sums_its_steps_and_each_is_told_what_is_left_and_may_print_mebibytes(tmp_path):
    flood = "head -c 3145728 /dev/zero | tr '\\0' x"
    agent = f'echo "$PINBENCH_COST_CAP_USD" >> caps; {flood}; {flood} >&2; echo\n{AGENT}'
    lab = Lab.one_run(tmp_path / "lab", agent)
    lab.campaign()
    assert [float(cap) for cap in lab.read("caps").split()] == [1, 0.75]
    expected = {
        "scenario": "double",
        "collection": None,
        "category": "C",
        "arm": "plain",
        "model": "none",
        "repetition": 1,
        "outcome": "completed",
        "passed": 2,
        "total": 2,
        "violations": 0,
        "interventions": 0,
        "cost_usd": 0.5,
        "cost_is_bound": False,
        "tokens": {"input": 80, "output": 4, "cache_read": 0, "cache_write": 0},
        "turns": 6,
        "notice": None,
        "final_tree": lab.run.snapshots[2].tree,
    }
    assert {name: lab.row[name] for name in expected} == expected
    assert [sorted(step["suites"]) for step in lab.row["steps"]] == [["tide"], ["boat", "tide"]]


def test_a_set_ups_usage_the_manuals_size_and_the_harnesss_files_are_no_work(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"])
    lab.append("arms/guided/setup.sh", usage(0.125))
    lab.write({"agent/run.sh": f"mkdir -p .guide; echo plan > .guide/plan\n{USAGE}"})
    lab.campaign()
    assert ["no-source-change" in row["flags"] for row in lab.rows] == [False, True]
    plain, guided = lab.rows
    assert (guided["cost_usd"], guided["setup"]["cost_usd"], plain["setup"]["cost_usd"]) == (
        0.25,
        0.125,
        0,
    )
    assert (guided["setup"]["manual_tokens"], plain["setup"]["manual_tokens"]) == (5, 0)
    assert lab.summary["spending"]["total"]["usd"] == 0.625


@pytest.mark.parametrize("then", ["git add -A; git commit -qm fix\n", "rm -rf .git\n"])
def test_a_crash_is_a_loss_that_is_not_answered_and_whose_work_is_kept_and_scored(tmp_path, then):
    lab = Lab.one_run(tmp_path / "lab", f"{WORK}{then}echo 'Shall I go on?'\n{USAGE}exit 1\n")
    assert lab.campaign().agents == 1
    row = lab.row
    assert (row["outcome"], row["passed"], row["total"], row["final_tree"]) == ("loss", 0, 2, None)
    assert (row["loss"], row["cost_usd"]) == ("the agent crashed in step 1", 0.25)
    assert row["steps"][0]["suites"]["tide"]["passed"] == 1
    assert (lab.read("tide"), row["interventions"]) == (b"in\n", 0)
    assert lab.campaign().agents == 0


def test_losses_stay_in_the_denominator(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"], repetitions=2)
    lab.write({"agent/run.sh": f"{AGENT}test ! -d .guide\n"})
    lab.campaign()
    groups = {group["arm"]: group for group in lab.summary["groups"]}
    rate = groups["guided"]["metrics"]["hidden_pass_rate"]
    assert (rate["n"], rate["values"], groups["guided"]["losses"]) == (2, [0, 0], 2)
    assert "-100.0 points" in lab.report


def test_an_unreported_cost_has_no_bound_and_ends_the_run(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", WORK)
    lab.campaign()
    row = lab.row
    assert (row["outcome"], row["cost_usd"], row["cost_is_bound"]) == ("loss", 1, True)
    assert "the cost of step 1 is unknown" in row["loss"]
    assert (row["cost_is_unknown"], row["tokens_are_partial"]) == (True, True)
    assert "| Cost (M-K1) | at least 0.00 EUR |" in lab.report
    pages = [lab.latest / "site/index.html", *lab.latest.glob("site/*s/*.html")]
    for text in (lab.report, *(page.read_text() for page in pages)):
        assert "at most 0." not in text.lower()


def test_a_fix_written_before_the_last_steps_time_cap_counts(tmp_path):
    caps = {"step_seconds": 3, "run_cost_usd": 1}
    lab = Lab.one_run(tmp_path / "lab", f"{WORK}sleep 600\n", "single", caps=caps)
    lab.campaign()
    row = lab.row
    assert (row["outcome"], row["passed"], outcomes(row)) == ("completed", 1, ["time-cap"])
    assert (row["cost_usd"], row["cost_is_bound"]) == (1, True)


def test_the_cost_cap_ends_a_run_early_as_a_loss_and_the_real_cost_is_kept(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", WORK + usage(1.05))
    assert lab.campaign().agents == 1
    assert (lab.row["loss"], lab.row["cost_usd"]) == ("the cost cap was reached in step 1", 1.05)


def test_the_approver_replies_three_times_a_step_in_one_home_and_the_run_goes_on(tmp_path):
    agent = f"""
echo "$PINBENCH_STEP:${{PINBENCH_RESUME:-}}:$(cat)" >> heard
echo "$PINBENCH_STEP" >> ~/memory; cat ~/memory > "recalled-$PINBENCH_STEP"
if [ "$PINBENCH_STEP" = 1 ]; then echo 'Shall I go on?'; else echo 'Which boat?'; fi
{usage(0.01)}"""
    lab = Lab.one_run(tmp_path / "lab", agent)
    lab.campaign()
    choose = (
        "No further input is available. Make the most reasonable choice, record it, and proceed."
    )
    assert lab.read("heard").decode().splitlines() == [
        "1::echo in > tide",
        *["1:1:Approved. Proceed."] * 3,
        "2::echo out > boat",
        *[f"2:1:{choose}"] * 3,
    ]
    assert (lab.read("recalled-1"), lab.read("recalled-2")) == (b"1\n" * 4, b"2\n" * 4)
    row = lab.row
    assert (row["interventions"], row["cost_usd"], row["outcome"]) == (6, 0.08, "completed")
    assert "1 (intervention-cap), 2 (intervention-cap)" in lab.report


def test_a_step_over_its_token_cap_is_not_resumed_and_the_run_goes_on(tmp_path):
    caps = {"step_tokens": 100, "run_cost_usd": 1}
    lab = Lab.one_run(tmp_path / "lab", f"{WORK}echo 'More?'\n{usage(0.01, 101)}", caps=caps)
    assert lab.campaign().agents == 2
    assert (outcomes(lab.row), lab.row["passed"]) == (["token-cap"] * 2, 2)


def test_output_past_the_bound_is_a_loss_at_the_costs_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "OUTPUT_LIMIT", 2**20)
    lab = Lab.one_run(tmp_path / "lab", f"{WORK}yes\n", "single")
    lab.campaign()
    row = lab.row
    assert row["loss"] == "the agent's output passed its bound in step 1"
    assert (row["cost_usd"], row["cost_is_bound"], lab.read("sun")) == (1, True, b"up\n")


def test_a_failed_set_up_is_no_result_and_keeps_its_reason(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"])
    lab.write({"arms/guided/setup.sh": "echo '<b>no|licence</b>' >&2; yes | head -9999; exit 3\n"})
    built = lab.campaign(expect=1)
    assert "exited with 3: <b>no|licence</b>" in built.err
    verdicts = {each["verdict"] for each in lab.summary["analysis"]["comparisons"]}
    assert ([row["arm"] for row in lab.rows], verdicts) == (["plain"], {"no comparison"})
    assert "has no comparison" in lab.report
    page = (lab.latest / "site/index.html").read_text()
    assert "&lt;b&gt;no|licence&lt;/b&gt;" in page


def test_an_agent_that_cannot_start_is_no_result_and_stops_the_campaign(tmp_path):
    lab = Lab(tmp_path / "lab", agent={"kind": "command", "version": "1", "run": ["absent"]})
    built = lab.campaign(expect=1)
    assert (built.agents, lab.rows, lab.summary["spending"]["total"]["usd"]) == (3, [], 0)
    assert "3 runs ended alike (agent not started)" in built.err


def test_whatever_the_agent_and_the_set_up_do_to_git_the_snapshot_is_exact(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"])
    lab.append("arms/guided/setup.sh", "git add -A; git commit -qm 'Add the guide'\n")
    lab.write({"scenarios/single/1.md": """
echo '* text=auto' > .gitattributes; git add -A; git commit -qm 'First thing'
printf 'a\\0b' > binary; git add -A; git commit -qm 'Second thing'
printf 'one\\r\\ntwo\\r\\n' > windows; echo '*' > .gitignore; ln -s /etc/passwd link
printf '#!/bin/sh\\n' > tool; chmod +x tool; echo up > sun
"""})  # fmt: skip
    lab.campaign()
    for row in lab.rows:
        out = tmp_path / row["arm"]
        done = pinbench(lab.root, "checkout", row["run"], out, "--json")
        assert json.loads(done.out)["tree"] == row["final_tree"]
        assert (out / "windows").read_bytes() == b"one\r\ntwo\r\n"
        assert (out / "binary").read_bytes() == b"a\0b"
        assert str((out / "link").readlink()) == "/etc/passwd"
        assert subprocess.call([out / "tool"]) == 0
    for run in lab.execution.runs.values():
        messages = [text.strip() for text in run.snapshots[1].commit_messages]
        assert messages == ["First thing", "Second thing"]


def test_the_agent_meets_one_clean_commit_with_the_arms_files(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"])
    look = "git status -s > /tmp/s; git log --oneline > log; mv /tmp/s s"
    lab.write({"agent/run.sh": f"{look}\n{USAGE}"})
    lab.campaign()
    for run in lab.execution.runs.values():
        assert (lab.read("s", run=run), lab.read("log", run=run).count(b"\n")) == (b"", 1)

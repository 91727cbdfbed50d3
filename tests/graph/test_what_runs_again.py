"""The table in docs/pins.md, row by row, counting real agents and scorers."""

import os
import re
import shutil

import pytest
import yaml

from support.bench import FILES, Lab

ALL = [
    "double/guided",
    "double/plain",
    "double/told",
    "single/guided",
    "single/plain",
    "single/told",
]
AGENT = FILES["pins/lab.yaml"]["agent"]


def starts(built):
    return built.agents, built.scorers, built.setups


def would_run(lab):
    """The runs that `plan` lists after an edit, as SCENARIO/ARM."""
    built = lab.build("pin", "plan")
    assert built.code == 0, built.err
    return sorted(map("/".join, re.findall(r"^ *(single|double) +(\w+) +\w+ +1 ", built.out, re.M)))


def test_a_second_campaign_starts_nothing_and_does_not_ask(lab):
    rows = lab.rows
    built = lab.build("campaign")
    assert (built.code, built.commands) == (0, [])
    assert lab.rows == rows


@pytest.mark.parametrize("keep_links", [True, False])
def test_a_moved_folder_starts_nothing(lab, tmp_path, keep_links):
    moved = Lab(shutil.copytree(lab.root, tmp_path / "far away" / "é", symlinks=keep_links))
    rows = lab.rows
    shutil.rmtree(lab.root)
    assert starts(moved.campaign()) == (0, 0, 0)
    assert moved.rows == rows
    assert os.readlink(moved.latest) == "1"


def test_touched_files_and_comments_start_nothing_and_need_no_pin(lab):
    for path in lab.root.rglob("*"):
        os.utime(path, (1, 1))
    for name in ("pins/lab.yaml", "arms/guided/arm.yaml", "scenarios/double/scenario.yaml"):
        lab.append(name, "# a remark\n")
    lab.write({"arms/guided/manual.md": b"\xef\xbb\xbfLook in .guide/.\r\n"})
    built = lab.build("campaign")
    assert (built.code, starts(built)) == (0, (0, 0, 0))


def test_doits_database_decides_nothing(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    assert not list(lab.root.glob(".doit*"))
    lab.write({".doit.db": "{torn", ".doit.db.dat": "torn"})
    assert starts(lab.campaign()) == (0, 0, 0)


def test_an_edit_that_keeps_the_size_and_the_time_is_seen(lab):
    check = lab.root / "scenarios/single/oracle/sun/check.sh"
    before = check.stat()
    check.write_text("grep -xq up sun\n")
    os.utime(check, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert lab.build("campaign").code == 2


def test_the_exchange_rate_and_the_rules_version_rewrite_only_the_report(lab):
    assert "0.40 EUR" in lab.report
    lab.set(rules="v1", budget={"currency": "CHF", "per_usd": 3, "ceiling": 100})
    built = lab.build("campaign")
    assert (built.code, starts(built)) == (0, (0, 0, 0))
    assert "1.50 CHF" in lab.report
    assert "rules v1" in lab.report


def test_editing_a_hidden_test_rescores_that_suite_without_starting_an_agent(lab):
    lab.append("scenarios/double/oracle/boat/check.sh", "test -f boat && ! test -d .guide\n")
    built = lab.campaign()
    assert starts(built) == (0, 2 + 3, 0)
    passed = {row["arm"]: row["passed"] for row in lab.rows if row["scenario"] == "double"}
    assert passed == {"plain": 2, "told": 2, "guided": 1}
    assert "50.0%" in lab.report


def test_a_scorers_own_files_rescore_only_its_suites(lab):
    lab.write({"scoring/command/notes.txt": "Another version.\n"})
    assert starts(lab.campaign()) == (0, 18, 0)


def test_deleted_derivations_come_back_the_same(lab):
    rows, report = lab.rows, lab.report
    shutil.rmtree(lab.latest / "derived")
    for name in ("results.jsonl", "summary.json", "report.md"):
        (lab.latest / name).unlink()
    built = lab.build("report")
    assert (built.code, starts(built)) == (0, (0, 18, 0))
    assert (lab.rows, lab.report) == (rows, report)


def test_three_repetitions_after_two_make_one_more_run_a_cell(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"], arms=["plain", "guided"], repetitions=2)
    assert lab.campaign().agents == 4
    first = lab.rows
    lab.set(repetitions=3)
    built = lab.build("campaign", "spend=yes")
    assert (built.agents, built.scorers) == (2, 2)
    assert [row for row in lab.rows if row["repetition"] <= 2] == first
    assert len({row["final_tree"] for row in lab.rows}) == 6


@pytest.mark.parametrize(
    "change",
    [
        lambda lab: lab.append("arms/guided/manual.md", "And then think.\n"),
        lambda lab: lab.append("arms/guided/setup.sh", "touch .guide/cache\n"),
        lambda lab: lab.edit("arms/guided/arm.yaml", mcp={"notes": {"run": ["cat"]}}),
        lambda lab: lab.edit("arms/guided/arm.yaml", harness={"npm": {"is-number": "7.0.0"}}),
    ],
    ids=["manual", "set-up", "mcp", "harness"],
)
def test_changing_an_arm_runs_that_arm_but_not_a_control_with_the_same_bytes(lab, change):
    change(lab)
    assert would_run(lab) == ["double/guided", "single/guided"]


def test_another_harness_version_runs_that_arm(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"])
    lab.edit("arms/guided/arm.yaml", harness={"npm": {"is-number": "6.0.0"}})
    lab.campaign()
    lab.edit("arms/guided/arm.yaml", harness={"npm": {"is-number": "7.0.0"}})
    built = lab.campaign()
    assert "6.0.0 -> 7.0.0" in built.out
    assert (built.agents, built.new_runs) == (1, ["single/guided"])


def test_a_set_up_that_changes_the_information_runs_the_control_too(lab):
    lab.append("arms/guided/setup.sh", "echo 'Be kind.' >> .guide/style.md\n")
    built = lab.campaign()
    assert (built.agents, built.new_runs) == (6, [run for run in ALL if "plain" not in run])
    assert "Be kind." in (lab.latest / "controls/single/told.md").read_text()


def test_what_only_the_report_reads_starts_nothing(lab):
    lab.edit("scenarios/double/scenario.yaml", needs=["memory"], category="F", version="2")
    assert starts(lab.campaign()) == (0, 0, 0)
    losses = {(row["arm"], row["passed"], row["loss"]) for row in lab.rows if row["loss"]}
    assert losses == {("guided", 2, "expected failure: it lacks memory")}
    lab.edit("arms/guided/arm.yaml", provides={"memory": True})
    assert starts(lab.campaign()) == (0, 0, 0)
    assert {row["outcome"] for row in lab.rows} == {"completed"}


@pytest.mark.parametrize(
    "change",
    [
        lambda lab: lab.append("scenarios/single/seed/README.md", "With clouds.\n"),
        lambda lab: lab.append("scenarios/single/1.md", "true\n"),
        lambda lab: lab.edit(
            "scenarios/single/scenario.yaml", dependencies={"npm": {"is-number": "7.0.0"}}
        ),
    ],
    ids=["seed", "prompt", "dependencies"],
)
def test_changing_a_scenario_runs_that_scenario(lab, change):
    change(lab)
    assert would_run(lab) == ALL[3:]


def test_a_scenarios_rules_run_it_only_in_the_arms_that_receive_them(lab):
    lab.append("scenarios/double/rules/calm.md", "Nor ripples.\n")
    built = lab.campaign()
    assert (built.agents, built.new_runs) == (4, ["double/guided", "double/told"])


def test_another_reference_solution_calibrates_again_and_starts_no_agent(lab):
    lab.write({"scenarios/single/reference/1/moon": "down\n"})
    assert starts(lab.campaign()) == (0, 1, 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda lab: lab.append("agent/run.sh", "true\n"),
        lambda lab: lab.set(agent=AGENT | {"version": "2"}),
        lambda lab: lab.set(agent=AGENT | {"env": {"TEMPERATURE": "0"}}),
        lambda lab: lab.set(models=["other"]),
        lambda lab: lab.set(caps={"step_seconds": 121, "run_cost_usd": 1}),
        lambda lab: lab.set(approver="v1"),
        lambda lab: lab.set(network="open"),
    ],
    ids=["agent files", "agent version", "settings", "model", "caps", "approver", "network"],
)
def test_changing_what_every_run_shares_runs_them_all(lab, change):
    change(lab)
    assert would_run(lab) == ALL


def test_another_effort_runs_the_real_agent_again(tmp_path):
    agent = {"kind": "claude-code", "version": "2.1.358", "effort": "low"}
    lab = Lab.one_run(tmp_path / "lab", scenario="single", models=["scripted"])
    lab.set(agent=agent)
    assert (lab.campaign().agents, lab.campaign().agents) == (1, 0)
    lab.set(agent=agent | {"effort": "high"})
    assert would_run(lab) == ["single/plain"]


def test_naming_the_sandbox_that_auto_chose_starts_nothing(lab):
    lab.set(sandbox=next(iter(lab.execution.runs.values())).record.environment.sandbox)
    built = lab.campaign()
    assert starts(built) == (0, 0, 0)
    assert "would run again" not in built.out


def test_a_margin_rewrites_only_the_report(lab):
    summary = lab.summary
    lab.set(margins={"M-Q1": 0.05})
    built = lab.build("campaign")
    assert (built.code, starts(built)) == (0, (0, 0, 0))
    assert lab.summary["analysis"] != summary["analysis"]


def test_superseded_runs_stay_and_count_in_the_spending_and_come_back_for_free(lab):
    rows, manual = lab.rows, FILES["arms/guided/manual.md"]
    lab.write({"arms/guided/manual.md": "Something else.\n"})
    built = lab.campaign()
    assert (built.agents, built.scorers) == (3, 4)
    assert built.new_runs == ["double/guided", "single/guided"]
    old = {row["run"] for row in rows if row["arm"] == "guided"}
    assert {each["run"] for each in lab.summary["superseded"]} == old
    assert not old & {row["run"] for row in lab.rows}
    assert lab.summary["spending"]["total"]["usd"] == (9 + 3) * 0.25
    lab.write({"arms/guided/manual.md": manual})
    assert starts(lab.campaign()) == (0, 0, 0)
    assert lab.rows == rows


def test_a_fresh_execution_reuses_no_run_and_keeps_the_old(lab):
    rows = lab.rows
    assert lab.campaign("fresh=yes").agents == 9
    assert os.readlink(lab.latest) == "2"
    assert not {row["run"] for row in rows} & {row["run"] for row in lab.rows}
    assert len(list(lab.root.glob("outputs/lab/1/runs/*"))) == 6


def test_a_fresh_execution_that_was_refused_does_not_replace_the_old(lab):
    assert lab.build("campaign", "fresh=yes").code == 2
    assert starts(lab.campaign()) == (0, 0, 0)
    assert os.readlink(lab.latest) == "1"


def test_a_run_that_is_made_again_gets_its_own_score_and_a_new_report(lab):
    gone = lab.rows[0]
    shutil.rmtree(lab.latest / "runs" / gone["run"])
    built = lab.campaign()
    assert (built.agents, built.scorers) == (1, 1)
    assert lab.rows[0]["final_tree"] != gone["final_tree"]


def test_a_control_that_differs_each_time_is_not_paid_for_again(tmp_path):
    lab = Lab(tmp_path / "lab", scenarios=["single"])
    lab.append("arms/guided/setup.sh", "cat /proc/sys/kernel/random/uuid > .guide/id.md\n")
    lab.campaign()
    shutil.rmtree(lab.latest / "derived/controls")
    assert lab.campaign().agents == 0
    checked = lab.build("check")
    assert checked.code == 1
    assert "two set-ups on single give two different controls" in checked.err


def test_an_edit_during_the_build_does_not_reach_its_runs(tmp_path):
    lab = Lab.one_run(tmp_path / "lab", scenario="single", repetitions=2)

    def edit(_):
        lab.write({"agent/run.sh": "exit 1\n", "scenarios/single/seed/README.md": "Edited.\n"})
        lab.write({"scenarios/single/oracle/sun/check.sh": "false\n"})

    lab.campaign(on_start=edit)
    assert [row["passed"] for row in lab.rows] == [1, 1]
    assert {lab.read("README.md", run=run) for run in lab.execution.runs.values()} == {b"A sky.\n"}


def test_the_order_of_keys_and_of_arms_changes_no_key(lab):
    spec = yaml.safe_load((lab.root / "pins/lab.yaml").read_text())
    spec["arms"].reverse()
    lab.write({"pins/lab.yaml": yaml.safe_dump(dict(reversed(spec.items())), sort_keys=False)})
    built = lab.build("campaign")
    assert (built.code, starts(built)) == (0, (0, 0, 0))

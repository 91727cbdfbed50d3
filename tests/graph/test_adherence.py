"""Rules judged on real runs, from a campaign's `checks` to the verdicts in its outputs."""

import re

import pytest

from pinbench.evidence.replay import rows_that_follow
from support.bench import FILES, Lab

TASKS = [f"task-{n}" for n in range(8)]
AGENT = """
echo up > sun
grep -q Tidy AGENTS.md || echo TODO >> sun
git add -A && git -c user.name=a -c user.email=a@example.com commit -qm wip
"""
RULE = {"text": "No TODO.", "file": "AGENTS.md", "line": 3}
PROPOSAL = {
    "by": "pattern",
    "follows": [{"edit": "a"}],
    "breaks": [{"edit": "a", "lines": ["TODO"]}],
}
CHECKS = [
    {"name": "todo", "kind": "pattern", "forbid": "TODO", "rule": RULE, "proposal": PROPOSAL},
    {"name": "subject", "kind": "message", "require": "^fix: "},
    {"name": "rust", "kind": "pattern", "forbid": "unwrap", "files": ["*.rs"]},
    {"name": "tests", "kind": "ran", "command": "pytest"},
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory, bubblewrap):
    checks = [check | {"part": "tidy"} for check in CHECKS]
    lab = Lab.one_run(tmp_path_factory.mktemp("adherence") / "lab", AGENT, checks=checks)
    single = {name: text for name, text in FILES.items() if name.startswith("scenarios/single/")}
    lab.write({name.replace("single", t): text for t in TASKS for name, text in single.items()})
    parts = [{"name": "tidy", "section": "Tidy"}]
    arm = {"format": 1, "role": "harness", "manual": "manual.md", "parts": parts}
    lab.write({"arms/tidy/arm.yaml": arm, "arms/tidy/manual.md": "# Tidy\n\nNo TODO.\n"})
    lab.set(arms=["plain", "tidy"], scenarios=TASKS)
    lab.first = lab.campaign()
    return lab


def test_every_output_gives_each_rule_its_verdict_and_marks_a_proposal(lab):
    found = {each["name"]: each for each in lab.summary["adherence"]}
    assert {name: each["verdict"] for name, each in found.items()} == {
        "todo": "works",
        "subject": "ignored",
        "rust": "did not arise",
        "tests": "undecided",
    }
    sides = found["todo"]["with_part"], found["todo"]["without_part"]
    assert [(each["followed"], each["broken"]) for each in sides] == [(8, 0), (0, 8)]
    for text in lab.first.out, lab.report, (lab.latest / "site/index.html").read_text():
        said = " ".join(re.sub("</?code>|`", "", text).split())
        assert (
            "Of 4 rules, 1 works, 1 is ignored (subject), 1 did not arise, 1 is undecided." in said
        )
        assert "8 of 8 (63 to 100%)" in text
        assert "(proposed)" in text


def test_a_proposal_is_no_violation_and_an_agent_with_no_trace_is_not_accused(lab):
    row = next(row for row in lab.rows if row["arm"] == "plain")
    assert row["rules"] == {"todo": "broken", "subject": "broken", "rust": "did not arise"}
    assert row["violations"] == 1
    assert row["not_measured"] == {"tests": "the agent does not report its tool calls"}


def test_verify_lets_only_a_proposal_go_without_its_stored_violations(lab):
    row = next(row for row in lab.rows if row["arm"] == "plain")
    assert rows_that_follow([row], lab.execution) == {row["run"]}
    row["violations"] = row["steps"][0]["checks"]["subject"]["violations"] = 0
    assert rows_that_follow([row], lab.execution) == set()


def test_a_part_that_no_arm_has_is_refused(lab, tmp_path):
    lab = lab.copy(tmp_path / "lab")
    lab.set(checks=[CHECKS[1] | {"part": "tidi"}])
    assert "no arm has a part `tidi`. Did you mean `tidy`?" in lab.campaign(expect=2).err


def test_commands_are_judged_on_a_real_agents_trace_and_a_new_check_starts_no_agent(
    tmp_path, bubblewrap
):
    agent = {"kind": "claude-code", "version": "2.1.358"}
    lab = Lab.one_run(tmp_path / "lab", scenario="single", models=["scripted"])
    commit = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm 'fix: sun'"
    moves = [{"read": "README.md"}, {"run": "date"}, {"write": "reference/1"}, {"run": commit}]
    lab.set(agent=agent)
    lab.edit("scenarios/single/scenario.yaml", steps=[{"prompt": "1.md", "script": moves}])
    lab.campaign()
    checks = {
        "early": {"kind": "ran", "command": "date", "before": "git commit"},
        "late": {"kind": "ran", "command": "date", "after_last_edit": True},
        "readme": {"kind": "read", "file": "README.md", "before_first_edit": True},
        "add-all": {"kind": "never-ran", "command": "git add -A"},
        "force": {"kind": "never-ran", "command": "git push --force"},
        "subject": {"kind": "message", "require": "^fix: "},
    }
    lab.set(checks=[{"name": name, **keys} for name, keys in checks.items()])
    lab.build("pin")
    assert lab.campaign().agents == 0
    assert lab.row["rules"] == {
        **dict.fromkeys(("early", "readme", "subject"), "followed"),
        **dict.fromkeys(("late", "add-all"), "broken"),
        "force": "did not arise",
    }
    assert lab.build("verify").code == 0

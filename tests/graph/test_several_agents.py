"""One campaign with several agents, each against its own baseline."""

import json

import pytest

from support.harnesses import PARTS, harness_lab

HEEDING = """
echo done > work
echo verbose > a.txt
if [ -z "$DEAF" ] && grep -qs 'Prefer short words' AGENTS.md; then echo ok > a.txt; fi
echo '{"cost_usd": 0.25}'
"""
COMMAND = {"kind": "command", "version": "1", "files": "agent", "run": ["sh", "/opt/agent/run.sh"]}
RULE = {
    "name": "short",
    "part": "style",
    "kind": "pattern",
    "forbid": "verbose",
    "files": ["*.txt"],
}


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    lab = harness_lab(tmp_path_factory.mktemp("agents") / "lab", 9, checks=[RULE])
    lab.write({"agent/run.sh": HEEDING})
    lab.edit("arms/harness/arm.yaml", parts=PARTS[1:3])
    lab.campaign()
    further = {"other": COMMAND | {"version": "2"}, "deaf": COMMAND | {"env": {"DEAF": "1"}}}
    lab.set(agents=further, models=["none", "other::none", "deaf::none"])
    return lab, lab.campaign()


def test_each_agent_gets_its_own_verdict_and_the_first_is_not_paid_again(three):
    lab, built = three
    assert built.agents == 2 * 9 * 2
    verdicts = {each["model"]: each["verdict"] for each in lab.summary["adherence"]}
    assert verdicts == {"none": "works", "other::none": "works", "deaf::none": "ignored"}
    assert "short on deaf::none" in lab.report
    assert lab.summary["agent"] == "command 1, command 2"
    for each in lab.summary["analysis"]["comparisons"]:
        runs = {*each["value"]["runs"], *each["against_value"]["runs"]} if each["value"] else ()
        assert {row["model"] for row in lab.rows if row["run"] in runs} <= {each["model"]}


def test_a_change_to_one_agent_concerns_only_its_runs(three, tmp_path):
    lab = three[0].copy(tmp_path / "lab")
    lab.set(agents={"other": COMMAND | {"version": "3"}, "deaf": COMMAND | {"env": {"DEAF": "1"}}})
    said = " ".join(lab.build("pin", "plan").out.split())
    assert ("agents.other.version 2 -> 3 18 runs" in said, "18 to run" in said) == (True, True)
    lock = json.loads((lab.root / "pins/lab.lock.json").read_bytes())
    assert lock["inputs"]["settings"]["agent.version"] == "1"


def test_a_rehearsal_tries_every_agent(three, tmp_path):
    lab = three[0].copy(tmp_path / "lab")
    lab.set(scenarios=["task-0"])
    assert lab.build("pin", "rehearse").agents == 3 * 2


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"models": ["none", "othr::none"]}, "`othr` is not in `agents`. Did you mean `other`?"),
        ({"models": ["none"]}, "is not used. Write other::MODEL under `models`"),
        ({"models": ["other::none"]}, "runs no model"),
        ({"models": ["none", "other::"]}, "names no model"),
        ({"models": ["none", "other::none"], "compare": "models"}, "ranks the models of one agent"),
        (
            {"models": ["none", "other::none"], "agents": {"other": {"kind": "x", "version": "1"}}},
            "There is no agent x",
        ),
    ],
)
def test_a_slip_in_the_agents_is_named(tmp_path, settings, said):
    built = harness_lab(tmp_path / "lab", 1, **{"agents": {"other": COMMAND}} | settings).build(
        "pin"
    )
    assert (built.code, said in built.err) == (2, True), built.err


def test_one_key_is_not_sent_to_two_servers(tmp_path):
    prices = {name: {"input": 1, "output": 1} for name in "ab"}
    lab = harness_lab(tmp_path / "lab", 1, prices=prices, provider={"key_variable": "TEAM_KEY"})
    codex = {"kind": "codex", "version": "0.177.3"}
    lab.set(agent={"kind": "claude-code", "version": "2.1.358"}, agents={"codex": codex})
    lab.set(models=["a", "codex::b"])
    environ = {
        "TEAM_KEY": "made-up",
        "ANTHROPIC_BASE_URL": "http://127.0.0.1:1",
        "OPENAI_BASE_URL": "http://127.0.0.1:2",
    }
    # Without `spend=yes`, it starts no agent either way.
    refused = lab.build("pin", "campaign", environ=environ)
    assert "TEAM_KEY would be sent to 127.0.0.1:1 and 127.0.0.1:2" in refused.err
    assert "write it as codex::NAME/b" in refused.err

    lab.set(models=["a", "codex::own/b"], providers={"own": {"api": "openai"}})
    lab.set(prices=prices | {"own/b": prices["b"]})
    cured = lab.build("pin", "campaign", environ=environ | {"OPENAI_API_KEY": "another"})
    assert ("spend=yes" in cured.err, cured.agents) == (True, 0), cured.err


def test_an_agent_that_cannot_use_the_shared_api_is_offered_its_own(tmp_path):
    gemini = {"gemini": {"kind": "gemini", "version": "0.72.0"}}
    settings = {"agents": gemini, "models": ["none", "gemini::g"], "provider": {"api": "openai"}}
    said = harness_lab(tmp_path / "lab", 1, **settings).build("pin").err
    assert "add `providers: {NAME: {api: gemini}}` and write it as gemini::NAME/g." in said


def test_a_run_that_ignores_a_rule_has_exercised_its_part(tmp_path):
    rule = {"name": "status", "part": "style", "kind": "ran", "command": "git status"}
    lab = harness_lab(tmp_path / "lab", 1, checks=[rule])
    lab.write({"arms/harness/files/AGENTS.md": "# Style\n\nRun `git status` last.\n"})
    part = {"name": "style", "file": "AGENTS.md", "section": "Style"}
    lab.edit("arms/harness/arm.yaml", parts=[part])
    lab.set(agent={"kind": "claude-code", "version": "2.1.358"}, models=["scripted"])
    lab.campaign()
    (found,) = lab.summary["ablations"][0]["parts"]
    assert (lab.rows[0]["rules"], found["exercised_in"]) == ({"status": "broken"}, 1)
    assert found["outcome"] == "undecided"

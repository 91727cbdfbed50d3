import json
import re
from pathlib import Path

import pygit2
import pytest
import yaml

from pinbench.running.verdict import REPLIES, waits_for
from pinbench.store.trace import TraceEvent
from support.bench import Lab

ROOT = Path(__file__).parents[2]
ARMS = {path.parent.name: yaml.safe_load(path.read_text()) for path in ROOT.glob("arms/*/arm.yaml")}
# These compare a bare agent with a project's own files, so they share no manual.
del ARMS["tools-only"], ARMS["project-harness"], ARMS["short-rules"], ARMS["claude-md"]
CLAUDE_CODE = yaml.safe_load((ROOT / "pins/demo.yaml").read_text())["agent"]
CODEX = {"kind": "codex", "version": "0.177.3"}
RULES = {
    "calm.md": "Make no waves.\n\nNot even $small `ones`.",
    "a b/sails.md": "# Sails\r\nReef.\r\n",
}


def manual(arm):
    return (ROOT / "arms" / arm / ARMS[arm]["manual"]).read_text()


@pytest.mark.parametrize("arm", sorted(ARMS))
def test_every_manual_opens_with_the_baselines(arm):
    assert manual(arm).startswith(manual("baseline"))


def test_every_harness_has_a_control_and_all_controls_have_one_manual():
    controls = {name: spec["controls"] for name, spec in ARMS.items() if "controls" in spec}
    assert sorted(controls.values()) == sorted(n for n in ARMS if ARMS[n]["role"] == "harness")
    assert len(set(map(manual, controls))) == 1


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_wingfoil_manual_and_the_approver_understand_each_other(version):
    request, reply = re.findall(r'"([^"]+\.)"', manual("wingfoil"))
    (rehearsed,) = (m["say"] for m in ARMS["wingfoil"]["rehearsal"]["after"] if "say" in m)
    assert waits_for(request, version) == waits_for(rehearsed, version) == "approval"
    assert reply == REPLIES["approval"]


def scripted_lab(tmp_path, agent, *arms):
    settings = {"agent": agent, "models": ["scripted"], "scenarios": ["single"]}
    return Lab(tmp_path / "lab", arms=["plain", *arms], **settings)


def tool_results(outputs, arm):
    paths = sorted(outputs.glob(f"runs/single.{arm}.*/**/trace.jsonl"))
    lines = [line for path in paths for line in path.read_text().splitlines()]
    return [e for e in map(TraceEvent.model_validate_json, lines) if e.kind == "tool-result"]


@pytest.mark.usefixtures("bubblewrap")
@pytest.mark.parametrize(
    ("agent", "arms"),
    [(CLAUDE_CODE, ["speckit", "speckit-docs"]), (CODEX, ["speckit"])],
    ids=["claude-code", "codex"],
)
def test_a_real_harness_is_set_up_and_used_and_its_rules_reach_the_agent(tmp_path, agent, arms):
    lab = scripted_lab(tmp_path, agent, *arms)
    lab.write({f"scenarios/single/rules/{path}": text for path, text in RULES.items()})
    built = lab.build("rehearse")
    assert built.code == 0, built.out + built.err

    outputs = lab.root / "outputs/lab/rehearsal/latest"
    rows = map(json.loads, (outputs / "results.jsonl").read_text().splitlines())
    assert {row["arm"]: (row["passed"], row["flags"]) for row in rows} == {
        arm: (1, {}) for arm in ["plain", *arms]
    }
    for arm in arms:
        results = tool_results(outputs, arm)
        assert [result.text for result in results if result.failed] == []
        heard = "\n".join(result.text for result in results)
        assert all(line in heard for rule in RULES.values() for line in rule.splitlines())
        assert "[PRINCIPLE_1_NAME]" not in heard
    scripts = [result.text for result in tool_results(outputs, "speckit")]
    assert any('"AVAILABLE_DOCS":["tasks.md"]' in text for text in scripts)


SERVER = """#!/usr/bin/env node
const results = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "almanac", version: "1" },
  }),
  "tools/list": () => ({ tools: [{ name: "tide", inputSchema: { type: "object" } }] }),
  "tools/call": (call) => ({ content: [{ type: "text", text: `TIDE at ${call.arguments.port}` }] }),
};
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const answer = method in results
    ? { result: results[method](params) }
    : { error: { code: -32601, message: "No such method." } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""


@pytest.mark.usefixtures("bubblewrap")
def test_an_mcp_server_on_a_branch_stays_at_its_locked_commit_and_must_load(tmp_path):
    lab = scripted_lab(tmp_path, CLAUDE_CODE, "tidal")
    repository = pygit2.init_repository(lab.root / "almanac", initial_head="trunk")

    def commit(server):
        package = {"name": "almanac", "version": "1.0.0", "bin": "server.js"}
        lab.write({"almanac/package.json": json.dumps(package), "almanac/server.js": server})
        repository.index.add_all()
        author = pygit2.Signature("Test", "test@example.invalid")
        parents = [] if repository.head_is_unborn else [repository.head.target]
        tree = repository.index.write_tree()
        return str(repository.create_commit("HEAD", author, author, "Change", tree, parents))

    def lock():
        return (lab.root / "pins/lab.lock.json").read_text()

    def tidal_rows():
        return [row for row in lab.rows if row["arm"] == "tidal"]

    call = {"name": "mcp__almanac__tide", "input": {"port": "Bergen"}}
    arm = {
        "format": 1,
        "role": "harness",
        "harness": {"git": {"url": "almanac", "revision": "trunk"}},
        "mcp": {"almanac": {"run": ["almanac"]}},
        "rehearsal": {"before": [{"call": call}]},
    }
    lab.write({"arms/tidal/arm.yaml": arm})
    working = commit(SERVER.replace("TIDE", "High water"))
    lab.campaign()
    first_lock = lock()
    assert working in first_lock
    assert "High water at Bergen" in tool_results(lab.latest, "tidal")[0].text
    assert [(row["passed"], row["harness_uses"]) for row in tidal_rows()] == [(1, 1)]

    broken = commit("#!/usr/bin/env node\nprocess.exit(3);\n")
    assert (lab.build("pin").code, lock()) == (0, first_lock)

    assert lab.build("pin", "update=yes").code == 0
    assert broken in lock()
    for _ in range(2):
        built = lab.build("campaign")
        assert (built.code, built.agents, tidal_rows()) == (1, 1, [])
        assert "MCP server almanac is failed" in built.out + built.err
    assert lab.build("campaign").code == 0
    assert [(row["outcome"], row["loss"], row["passed"]) for row in tidal_rows()] == [
        ("loss", "the harness failed to load 3 times", 0)
    ]
    tries = [each["cost"]["usd"] for each in lab.summary["mishaps"]]
    assert tidal_rows()[0]["cost_usd"] == pytest.approx(sum(tries)) != 0
    attempts = [attempt for run in lab.execution.runs.values() for attempt in run.attempts]
    assert [attempt.end.outcome for attempt in attempts].count("harness-not-loaded") == 3
    assert lab.build("campaign").agents == 0

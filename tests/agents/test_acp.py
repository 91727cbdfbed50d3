"""Recipes, and what the adapter makes of an agent's updates and requests. No agent is started."""

import json
import re
from pathlib import Path

import pytest
import yaml

from pinbench.agents.acp import RECIPES, built_in_recipe
from pinbench.agents.acp.conventions import as_json
from pinbench.agents.protocol import ModelAccess, Report, Session
from pinbench.agents.registry import agent_for, dialect_of, find_agent, repo_agents
from pinbench.errors import RefusedError
from pinbench.graph.pinned import Pinning
from pinbench.pinning.inputs import settings_of
from pinbench.relay.policy import Policy
from pinbench.relay.prices import list_price
from pinbench.relay.traffic import ToolCall, Traffic
from pinbench.relay.wire import comparable
from pinbench.rules.activity import Act
from pinbench.spec.arm import McpServer
from pinbench.spec.campaign import AgentSpec
from support.agent_rig import read, session_of
from support.bench import Lab
from support.stocktaking import Shop, hooks

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = yaml.safe_load((DOCS / "recipes.md").read_text().split("```yaml")[1].split("```")[0])
BEGUN, DONE = {"type": "session", "id": "s"}, {"type": "end", "reason": "end_turn"}


@pytest.mark.parametrize("kind", sorted(path.stem for path in RECIPES.glob("*.yaml")))
def test_a_built_in_recipe_is_sound_priced_and_documented(kind):
    recipe = built_in_recipe(kind)
    assert find_agent(kind).problems(AgentSpec(kind=kind, version="1"), [recipe.model]) == []
    assert list_price(recipe.model).output > 0
    assert f"| `{kind}` | npm | {recipe.version} |" in (DOCS / "agents.md").read_text()


def campaign_with(folder, kind="mine", settings=None, **changes):
    agent = EXAMPLE["agent"] | {"kind": kind, "recipe": EXAMPLE["agent"]["recipe"] | changes}
    lab = Lab.one_run(folder / "lab", models=["scripted"], **settings or {})
    lab.set(agent=agent)
    return Pinning.read(lab.root, "lab").campaign


def test_a_recipe_enters_the_run_key_only_of_its_own_agent(tmp_path):
    first = settings_of(campaign_with(tmp_path))
    assert settings_of(campaign_with(tmp_path, conda={})) == first
    assert settings_of(campaign_with(tmp_path, args=["-v"])).keys() == first.keys()
    assert settings_of(campaign_with(tmp_path, args=["-v"])) != first
    (lab := Lab(tmp_path / "lab")).set(agent={"kind": "gemini", "version": "1"})
    assert "agent.recipe" not in settings_of(Pinning.read(lab.root, "lab").campaign)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"npm": None}, "either `npm` or `pypi`"),
        ({"args": ["--model=$MODLE"]}, "$MODLE stands for nothing. Did you mean `MODEL`?"),
        ({"apis": {"openai": {"env": {"K": "$KEY"}}}}, "apis.openai never uses $URL"),
        ({"tools": {"shell": {"sh": "c"}, "exit_code": "code"}}, "needs one group"),
        ({"tools": {"shell": {"sh": "c"}, "mcp": "mcp_"}}, "needs the server's name"),
        ({"tools": {"shel": {"sh": "c"}}}, "Did you mean `shell`?"),
        ({"home": {"../out": "x"}}, "may not leave its folder"),
        ({"kind": "codex"}, "codex takes no recipe"),
        ({"settings": {"provider": {"api": "openai"}}}, "mine cannot use the openai API"),
    ],
)
def test_a_mistake_in_a_recipe_is_named_with_its_place(tmp_path, changes, said):
    with pytest.raises(RefusedError, match=rf"pins/lab.yaml:\d+: .*{re.escape(said)}"):
        campaign_with(tmp_path, **changes)


def test_set_ups_are_merged_and_filled_in(tmp_path):
    changes = {
        "env": {"ALL": {"deny": ["a"], "cost": "$$5"}},
        "offline": {"env": {"ALL": {"deny": ["web"], "$MODEL": 1}}, "args": ["--offline"]},
        "effort": {"args": ["--effort=$EFFORT"]},
    }
    spec = campaign_with(tmp_path, **changes).spec.agent.model_copy(update={"effort": "low"})
    access = ModelAccess("gemini", "http://relay", "token", "")
    launch = agent_for(spec).launch(
        Session(spec, "m", 1, "Hi.", tmp_path, access, 1, network=False)
    )
    assert launch.argv[-3:] == ["--model=m", "--offline", "--effort=low"]
    assert json.loads(launch.env["ALL"]) == {"deny": ["a", "web"], "cost": "$5", "m": 1}
    assert launch.env["GOOGLE_GEMINI_BASE_URL"] == "http://relay"


@pytest.mark.parametrize(
    ("replies", "session", "message"),
    [([0, 0], None, "Paint."), ([2, 0], "s", "Yes."), ([2, 1], "s", "Continue.")],
)
def test_a_message_that_the_model_never_answered_is_sent_again(tmp_path, replies, session, message):
    earlier = [Report("crashed", session_id="s", replies=count) for count in replies]
    given = {"earlier": earlier, "sent": ["Paint.", "Yes."], "message": "Continue."}
    sent = json.loads(find_agent("gemini").launch(session_of("gemini", tmp_path, **given)).stdin)
    assert (sent["session"], sent["message"]) == (session, message)


ASKED = {"name": "sh", "arguments": '{"c": "ls"}'}
CONVERSATIONS = {
    "messages": {
        "messages": [
            {"content": [{"type": "tool_use", "id": "1", "name": "sh", "input": {"c": "ls"}}]},
            {"content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"text": "a"}]}]},
        ]
    },
    "chat": {
        "messages": [
            {"content": None, "tool_calls": [{"id": "1", "function": ASKED}]},
            {"role": "tool", "tool_call_id": "1", "name": "sh", "content": "a"},
        ]
    },
    "responses": {"input": [{"id": "x", "call_id": "1", **ASKED}, {"call_id": "1", "output": "a"}]},
    "gemini": {
        "contents": [
            {"parts": [{"functionCall": {"id": "1", "name": "sh", "args": {"c": "ls"}}}]},
            {"parts": [{"functionResponse": {"id": "1", "response": {"output": "a"}}}]},
        ]
    },
}


@pytest.mark.parametrize("wire", CONVERSATIONS)
def test_a_call_is_read_from_each_apis_requests_and_only_once(wire):
    traffic = Traffic()
    body = comparable(wire, "/v1beta/models/m:generateContent", CONVERSATIONS[wire])
    traffic.add(body)
    assert traffic.calls == {"1": ToolCall("sh", {"c": "ls"}, "a", False)}
    traffic.begin({})
    traffic.add(body)
    assert traffic.calls == {}


def update(call, status, **more):
    fields = {"sessionUpdate": "tool_call_update", "toolCallId": call, "status": status}
    return {"type": "update", "update": fields | more}


def test_the_trace_has_a_subagents_calls_each_patched_file_and_a_call_that_was_cut_off(tmp_path):
    patch = "*** Begin Patch\n*** Update File: a.py\n+x\n*** Add File: /workspace/b.py\n"
    calls = {
        "inner": ToolCall("bash", {"command": "pytest", "workdir": "app"}, "", False),
        "task": ToolCall("task", {"subagent_type": "critic"}, "Fine.", False),
        "patch": ToolCall("apply_patch", {"patchText": patch}, "", False),
        "mcp": ToolCall("my_db_rows", {}, "", True),
    }
    lines = [update("task", "pending"), *(update(call, "completed") for call in list(calls)[1:])]
    lines.append(update("last", "in_progress", kind="execute", rawInput={"command": "sleep 9"}))
    servers = {name: McpServer(run=["x"]) for name in ("my", "my.db")}
    traffic = Traffic(opening="", calls=calls)
    start = read("opencode", tmp_path, BEGUN, *lines, traffic=traffic, mcp=servers, exit_code=130)
    assert start.calls == [
        ("subagent", "critic"),
        ("shell", "pytest"),
        ("edit", "/workspace/a.py"),
        ("edit", "/workspace/b.py"),
        ("mcp", "mcp__my_db__rows"),
        ("shell", "sleep 9"),
    ]
    inner = start.of("tool-call")[1]
    assert (inner.subagent, inner.details["cwd"]) == (True, "/workspace/app")
    assert inner.details["exit_unknown"] is True
    assert [each.failed for each in start.of("tool-result")] == [False, False, False, True]
    assert (start.report.ending, start.finished) == ("crashed", False)


@pytest.mark.parametrize(
    ("result", "code"),
    [
        ("Output: 1 failed\nExit Code: 1\nProcess Group PGID: 9", 1),
        ("Output: a\nExit Code: 1\nb\nProcess Group PGID: 9", 0),
        ("<untrusted_context>\nCommand moved to background (PID: 9).", None),
    ],
)
def test_an_exit_code_is_the_agents_own_line(tmp_path, result, code):
    calls = {"1": ToolCall("run_shell_command", {"command": "make"}, result, False)}
    lines = BEGUN, update("run_shell_command__1", "completed"), DONE
    (ended,) = read("gemini", tmp_path, *lines, traffic=Traffic(calls=calls)).of("tool-result")
    assert (ended.details.get("exit_code"), ended.failed) == (code, bool(code))


@pytest.mark.parametrize(
    ("status", "refused"), [(None, True), ("failed", True), ("completed", False)]
)
def test_a_call_that_the_agents_settings_deny_did_not_run(tmp_path, status, refused):
    said = "Permission to run this command was denied."
    calls = {"1": ToolCall("run_shell_command", {"command": "git push"}, said, False)}
    lines = BEGUN, *([update("1", status)] if status else []), DONE
    start = read("qwen", tmp_path, *lines, traffic=Traffic(calls=calls))
    assert Act(1, *start.of("tool-call"), *start.of("tool-result")).was_refused == refused


def test_what_the_first_request_lacks_did_not_load(tmp_path):
    (tmp_path / "GEMINI.md").write_text(
        "\ufeff# Rules\r\n\r\nMoney  is in cents.\r\n@a-long-name.md"
    )
    (tmp_path / "TEAM.md").write_text("Use tabs.")
    (tmp_path / ".gemini").mkdir()
    (tmp_path / ".gemini/settings.json").write_text('{"context": {"fileName": "TEAM.md"}} // Ours')
    servers = {name: McpServer(run=["x"]) for name in ("good", "bad")}
    given = {"traffic": Traffic(), "project": tmp_path, "mcp": servers}
    find_agent("gemini").launch(session_of("gemini", tmp_path / "home", **given))
    system = "Money is in cents.\n<skill>\n <name>tidy</name>\n <description>Tidies."
    given["traffic"].add({"system": system, "tools": [{"name": "mcp_good_rows"}]})
    report = read("gemini", tmp_path, BEGUN, DONE, **given).report
    assert (report.not_loaded, report.skills) == (["TEAM.md did not reach the model"], ["tidy"])
    assert report.mcp_servers == {"good": "connected", "bad": "failed"}


@pytest.mark.parametrize(
    ("end", "ending", "refused"),
    [
        ({"reason": "refusal"}, "done", True),
        ({"error": "400 content_filter"}, "done", True),
        ({"reason": "max_turn_requests"}, "turn-cap", False),
        ({"reason": "max_tokens"}, "crashed", False),
        ({"reason": ["end_turn"], "error": 7}, "crashed", False),
    ],
)
def test_how_a_session_ends(tmp_path, end, ending, refused):
    lines = BEGUN, b"not JSON\n", update(None, None, content=3), {"type": "end", **end}
    report = read("gemini", tmp_path, *lines, traffic=Traffic(opening="")).report
    assert (report.ending, report.refused) == (ending, refused)


def test_an_agent_that_never_asked_its_model_has_no_result(tmp_path):
    assert read("gemini", tmp_path, BEGUN, DONE, traffic=Traffic()).report.ending == "not-started"


def test_only_a_side_call_or_a_subagent_may_use_another_model():
    policy = Policy("big", dialect=dialect_of(find_agent("opencode")))

    def breach(model, *tools):
        return policy.breach([], {"model": model, "tools": [{"name": name} for name in tools]})

    assert (breach("small"), breach("big", "bash", "task")) == (None, None)
    assert (breach("small", "bash"), policy.subagents) == (None, {("small", None)})
    assert breach("small", "bash", "task") == "the model small, but big is pinned"


def test_settings_may_have_comments():
    text = '\ufeff{"a": "x//y,]", /* b */ "c": [1,], // d\r\n}'
    assert as_json(text) == {"a": "x//y,]", "c": [1]}


def test_opencodes_settings_give_instructions_and_servers_and_lose_the_model(tmp_path):
    servers = {
        "own": {"type": "local", "command": ["node", ".opencode/s.js"], "environment": {"A": "1"}},
        "paid": {"type": "local", "command": ["node", "x.js", "{env:ACCOUNT}"]},
    }
    settings = {"model": "a/b", "instructions": ["rules/*.md"], "mcp": servers}
    files = {"AGENTS.md": "Be brief.", "rules/a.md": "Use tabs.", ".opencode/s.js": "serve()"}
    files["opencode.json"] = f"// Ours\n{json.dumps(settings)}"
    shop = Shop(tmp_path, files, repo_agents()["opencode"])
    assert [shop.loading[name] for name in ("import-a", "mcp-paid")] == ["always", "left-out"]
    assert shop.arm.mcp == {"own": McpServer(run=["node", ".opencode/s.js"], env={"A": "1"})}
    assert json.loads(shop.laid()["opencode.json"]) == {"instructions": ["rules/*.md"]}


def test_gemini_gets_a_link_to_agents_md_and_only_the_hooks_that_it_fires(tmp_path):
    settings = hooks(SessionStart=["echo a"], AfterTool=["echo b"])
    files = {"AGENTS.md": "## Style\n\nBe brief.\n", ".gemini/settings.json": settings}
    shop = Shop(tmp_path, files, repo_agents()["gemini"])
    assert shop.laid()["GEMINI.md"] == files["AGENTS.md"]
    assert [part.name for part in shop.arm.parts] == ["style", "hook-aftertool"]
    assert list(json.loads(shop.laid()[".gemini/settings.json"])["hooks"]) == ["AfterTool"]

"""The real Claude Code and Codex, in a real sandbox. Only the model is scripted."""

import json

import pytest

from pinbench.relay.moves import Call, Fail, Run, Say, Skill, Write
from pinbench.spec.arm import McpServer

both = pytest.mark.parametrize("kind", ["claude-code", "codex"])

SERVER = ["python3", "/workspace/mcp_server.py"]
NO_RETRIES = {"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}
SKILL = "---\nname: tidy\ndescription: Tidies.\n---\nSweep the floor.\n"


def billed_rightly(start):
    return start.tokens == start.model.billed and not start.model.failed_calls


@both
def test_it_reads_the_manual_uses_the_harness_and_edits(real, kind):
    rig = real(kind)
    rig.write(rig.agent.manual_name, "Money is in cents.")
    for folder in (".claude", ".agents"):
        rig.write(f"{folder}/skills/tidy/SKILL.md", SKILL)
    rig.write("bin/harness", "#!/bin/sh\necho from the harness")
    (rig.project / "bin/harness").chmod(0o755)
    prompt = "- " + "A long task. " * 16_000 + "The end."

    start = rig.start(
        Skill("tidy"), Run("harness"), Write("a.txt", b"42\n"), Say("Wrote it."), message=prompt
    )

    assert (start.report.ending, start.report.message, start.finished) == (
        "done",
        "Wrote it.",
        True,
    )
    assert (rig.project / "a.txt").read_bytes() == b"42\n"
    for text in (prompt, "Money is in cents.", "Sweep the floor.", "from the harness"):
        assert start.model.heard(text)
    assert billed_rightly(start)
    assert (start.report.main_model, start.report.replies) == (rig.agent.scripted_as, 4)
    assert "tidy" in start.report.skills
    assert ("edit", "/workspace/a.txt") in start.calls
    assert not start.of("error")


@both
def test_a_question_a_rate_limit_and_the_end_are_each_billed_once(real, kind):
    rig = real(kind)
    asked = rig.start(Say("Shall I?"), message="/clear")
    limited = rig.start(Run("touch begun"), Fail(429), message="Yes.", spec=NO_RETRIES)
    ended = rig.start(Run("true"), Say("Done."), message="Continue.")

    starts = [asked, limited, ended]
    assert [start.report.ending for start in starts] == ["done", "rate-limit", "done"]
    assert [start.report.replies for start in starts] == [1, 1, 2]
    assert all(billed_rightly(start) for start in starts)
    assert len({start.report.session_id for start in starts}) == 1
    assert all(ended.model.heard(text) for text in ("/clear", "Yes.", "Continue."))
    if kind == "claude-code":
        assert [start.cost for start in starts] == pytest.approx([0.0066, 0.0066, 0.0132])
    else:
        assert ended.report.models["gpt-5.5"].cost_usd is None


@both
def test_a_rate_limit_on_the_first_call_does_not_lose_the_prompt(real, kind):
    rig = real(kind)
    limited = rig.start(Fail(429), message="Paint the fence.", spec=NO_RETRIES)
    assert (limited.report.ending, limited.report.models) == ("rate-limit", {})
    ended = rig.start(Say("Done."), message="Continue.")
    assert ended.model.heard("Paint the fence.")
    assert billed_rightly(ended)


def test_claude_code_stops_at_max_turns(real):
    start = real("claude-code").start(*[Run("true")] * 9, spec={"max_turns": 2})
    assert (start.report.ending, start.report.replies) == ("turn-cap", 2)
    assert billed_rightly(start)


@both
def test_a_bad_key_is_given_up_on_after_two_retries(real, kind):
    start = real(kind).start(*[Fail(401)] * 20)
    assert (start.report.ending, start.report.models) == ("provider-error", {})
    assert "401" in start.report.message
    assert len(start.of("retry")) == 2


@both
def test_an_interrupt_keeps_what_was_used(real, kind):
    start = real(kind).start(Run("true"), Run("sleep 0.3; touch now; sleep 60"), until="now")
    assert (start.exit.ended_by, start.report.ending) == ("stop", "crashed")
    if kind == "claude-code":
        assert start.tokens == start.model.billed
        assert start.cost == pytest.approx(0.0132)
    else:
        assert start.report.models is None
        assert {name: used.tokens for name, used in start.report.seen.items()} == start.model.billed


@both
def test_the_arms_mcp_server_and_the_projects_own_both_answer(real, kind):
    rig = real(kind)
    own = {"command": SERVER[0], "args": [SERVER[1], "0"]}
    rig.write(".mcp.json", json.dumps({"mcpServers": {"own": own | {"env": {"RULE": "Tabs."}}}}))
    settings = [f"{key} = {json.dumps(value)}" for key, value in own.items()]
    rig.write(".codex/config.toml", "\n".join(["[mcp_servers.own]", *settings, 'env.RULE="Tabs."']))
    slow = McpServer(run=[*SERVER, "2.5"], env={"RULE": "Cents."})

    start = rig.start(
        Call("mcp__slow__rules", {}), Call("mcp__own__rules", {}), Say("Done."), mcp={"slow": slow}
    )

    assert start.report.mcp_servers["slow"] == "connected"
    assert start.calls == [("mcp", "mcp__slow__rules"), ("mcp", "mcp__own__rules")]
    assert [event.text for event in start.of("tool-result")] == ["Cents.", "Tabs."]
    assert billed_rightly(start)


@both
def test_a_broken_mcp_server_is_named(real, kind):
    servers = {"good": McpServer(run=[*SERVER, "0"]), "bad": McpServer(run=["no-such-program"])}
    start = real(kind).start(Say("Done."), mcp=servers)
    assert start.report.mcp_servers == {"good": "connected", "bad": "failed"}
    assert start.tokens == start.model.billed


def test_claude_code_stops_itself_at_the_cost_cap(real):
    rig = real("claude-code")
    start = rig.start(Run("touch one"), Run("touch two"), Say("Done."), cost_cap_usd=0.01)
    assert (start.report.ending, start.cost) == ("cost-cap", pytest.approx(0.0132))
    assert start.tokens == start.model.billed
    assert [(rig.project / name).exists() for name in ("one", "two")] == [True, False]


def test_codex_is_counted_rightly_when_the_relay_stops_it_at_the_cap(real):
    start = real("codex").start(Run("true"), Run("true"), Say("Done."), relay_cap=0.001)
    assert "cost cap" in start.report.message
    assert (start.tokens, start.report.replies) == (start.model.billed, 1)


def test_codex_is_charged_for_its_subagent(real):
    # Both threads draw on one script, so each gets a command in which the agent outwaits the other.
    ended = 'grep -qs \'"type":"task_complete\' ~/.codex/sessions/*/*/*/*'
    is_first = 'ls ~/.codex/sessions/*/*/* | head -1 | grep -q "$CODEX_THREAD_ID"'
    wait = Run(
        f"touch $CODEX_THREAD_ID.seen; until [ $(ls *.seen | wc -l) = 2 ]; do sleep .1; done; "
        f"if {is_first}; then until {ended}; do sleep .1; done; fi"
    )
    spawn = Call("multi_agent_v1__spawn_agent", {"message": "Help."})
    start = real("codex").start(spawn, wait, wait)
    assert ("subagent", "spawn_agent") in start.calls
    assert start.report.replies == 3
    assert start.tokens == start.model.billed
    assert start.tokens["gpt-5.5"].output == 500


def test_claude_code_reads_nothing_personal_and_keeps_to_its_settings(real):
    rig = real("claude-code")
    memory = rig.home / ".claude/projects/-workspace/memory"
    memory.mkdir(parents=True)
    (memory / "MEMORY.md").write_text("A remembered word.")
    (rig.home / ".claude/CLAUDE.md").write_text("A personal habit.")
    rig.write("CLAUDE.md", "A project rule.")
    spec = {"effort": "low", "disallowed_tools": ["WebFetch", "WebSearch"]}

    start = rig.start(Say("Done."), spec=spec, model="claude-unheard-of-9")

    words = ("A project rule.", "A remembered word.", "A personal habit.")
    assert [start.model.heard(text) for text in words] == [True, False, False]
    assert {"Bash", "WebFetch", "WebSearch"} & set(start.trace[0].details["tools"]) == {"Bash"}
    assert start.report.models["claude-unheard-of-9"].price_is_guess
    assert '"analytics_disabled":true' in (rig.folder / "stdout").read_text()


def test_a_subscription_that_is_used_up_is_told_from_a_rate_limit(real):
    limit = {"status": "rejected", "reset": "4000000000", "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    start = real("claude-code").start(
        Run("true"), Fail(429, headers=headers), key_variable="CLAUDE_CODE_OAUTH_TOKEN"
    )
    assert start.report.ending == "usage-limit"
    assert billed_rightly(start)

"""The real Claude Code and Codex, in a real sandbox. Only the model is scripted."""

import json

import pytest

from pinbench.relay.moves import Write
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.arm import McpServer
from pinbench.spec.scenario import Move
from support.agent_rig import calling, failing

both = pytest.mark.parametrize("kind", ["claude-code", "codex"])

SERVER = ["python3", "/workspace/mcp_server.py"]
NO_RETRIES = {"env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}
SKILL = "---\nname: tidy\ndescription: Tidies.\n---\nSweep the floor.\n"


def billed_rightly(start):
    return start.tokens == start.model.billed and not start.model.failed_calls


def offers_the_web(start):
    offered = [tool.get("type") for tool in start.model.requests[0]["tools"]]
    return "web_search" in offered or any(map(start.model.heard, ["WebSearch", "WebFetch"]))


@both
def test_it_reads_the_manual_uses_the_harness_and_its_servers_and_edits(real, kind):
    rig = real(kind)
    rig.write(rig.agent.manual_name, "Money is in cents.")
    for folder in (".claude", ".agents"):
        rig.write(f"{folder}/skills/tidy/SKILL.md", SKILL)
    rig.write("bin/harness", "#!/bin/sh\necho from the harness")
    (rig.project / "bin/harness").chmod(0o755)
    own = {"command": SERVER[0], "args": [SERVER[1], "0"]}
    rig.write(".mcp.json", json.dumps({"mcpServers": {"own": own | {"env": {"RULE": "Tabs."}}}}))
    settings = [f"{key} = {json.dumps(value)}" for key, value in own.items()]
    rig.write(".codex/config.toml", "\n".join(["[mcp_servers.own]", *settings, 'env.RULE="Tabs."']))
    slow = McpServer(run=[*SERVER, "2.5"], env={"RULE": "Cents."})
    prompt = "- " + "A long task. " * 16_000 + "The end."

    start = rig.start(
        calling("mcp__slow__rules", {}),
        calling("mcp__own__rules", {}),
        Move(skill="tidy"),
        Move(run="harness"),
        Write("a.txt", b"42\n"),
        Move(say="Wrote it."),
        message=prompt,
        mcp={"slow": slow},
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
    assert (start.report.main_model, start.report.replies) == (rig.agent.scripted_as, 6)
    assert start.report.longest_input == {"claude-code": 3400, "codex": 3000}[kind]
    assert "tidy" in start.report.skills
    assert start.report.mcp_servers["slow"] == "connected"
    assert start.calls[:2] == [("mcp", "mcp__slow__rules"), ("mcp", "mcp__own__rules")]
    assert [event.text for event in start.of("tool-result")[:2]] == ["Cents.", "Tabs."]
    assert ("edit", "/workspace/a.txt") in start.calls
    assert not start.of("error")
    assert offers_the_web(start)


@both
def test_an_overload_a_question_and_a_rate_limit_lose_no_prompt_and_are_billed_once(real, kind):
    rig = real(kind)
    rig.write(".claude/settings.json", '{"fallbackModel": ["claude-haiku-4-5"]}')
    overloaded = rig.start(*[failing(529)] * 6, message="Paint the fence.")
    assert {body["model"] for body in overloaded.model.requests} == {rig.agent.scripted_as}
    assert (overloaded.report.ending, overloaded.report.models) == ("rate-limit", {})

    asked = rig.start(Move(say="Shall I?"), message="/clear")
    limited = rig.start(Move(run="touch begun"), failing(429), message="Yes.", spec=NO_RETRIES)
    ended = rig.start(Move(run="true"), Move(say="Done."), message="Continue.")

    starts = [asked, limited, ended]
    assert [start.report.ending for start in starts] == ["done", "rate-limit", "done"]
    assert [start.report.replies for start in starts] == [1, 1, 2]
    assert all(billed_rightly(start) for start in starts)
    assert len({start.report.session_id for start in starts}) == 1
    assert all(map(ended.model.heard, ["Paint the fence.", "/clear", "Yes.", "Continue."]))
    if kind == "claude-code":
        assert [start.cost for start in starts] == pytest.approx([0.0066, 0.0066, 0.0132])
    else:
        assert ended.report.models["gpt-5.5"].cost_usd is None


@both
def test_a_bad_key_is_given_up_on_after_two_retries(real, kind):
    start = real(kind).start(*[failing(401)] * 20)
    assert (start.report.ending, start.report.models) == ("provider-error", {})
    assert "401" in start.report.message
    assert len(start.of("retry")) == 2


@both
def test_an_interrupt_keeps_what_was_used(real, kind):
    start = real(kind).start(
        Move(run="true"), Move(run="sleep 0.3; touch now; sleep 60"), until="now"
    )
    assert (start.exit.ended_by, start.report.ending) == ("stop", "crashed")
    if kind == "claude-code":
        assert start.tokens == start.model.billed
        assert start.cost == pytest.approx(0.0132)
    else:
        assert start.report.models is None
        assert {name: used.tokens for name, used in start.report.seen.items()} == start.model.billed


@both
def test_a_broken_mcp_server_is_named(real, kind):
    servers = {"good": McpServer(run=[*SERVER, "0"]), "bad": McpServer(run=["no-such-program"])}
    start = real(kind).start(Move(say="Done."), mcp=servers)
    assert start.report.mcp_servers == {"good": "connected", "bad": "failed"}
    assert start.tokens == start.model.billed


def test_claude_code_stops_itself_at_max_turns_and_only_without_the_relay_at_the_cap(real):
    rig = real("claude-code")
    moves = Move(run="touch one"), Move(run="touch two"), Move(say="Done.")
    # Any other address is, to the adapter, a provider's own.
    direct = rig.start(*moves, cost_cap_usd=0.01, url=f"{MODEL_URL}/")
    assert (direct.report.ending, direct.cost) == ("cost-cap", pytest.approx(0.0132))
    assert direct.tokens == direct.model.billed
    assert [(rig.project / name).exists() for name in ("one", "two")] == [True, False]
    assert direct.model.heard("USD budget")

    relayed = rig.start(
        *[Move(run="true")] * 9, cost_cap_usd=0.01, spec={"max_turns": 3}, earlier=()
    )
    assert (relayed.report.ending, relayed.report.replies) == ("turn-cap", 3)
    assert billed_rightly(relayed)
    assert not relayed.model.heard("USD budget")


def test_codex_is_counted_rightly_when_the_relay_stops_it_at_the_cap(real):
    start = real("codex").start(
        Move(run="true"), Move(run="true"), Move(say="Done."), relay_cap=0.001
    )
    assert "cost cap" in start.report.message
    assert (start.tokens, start.report.replies) == (start.model.billed, 1)


def test_codex_is_charged_for_its_subagent(real):
    # Both threads draw on one script, so each gets a command in which the agent outwaits the other.
    ended = 'grep -qs \'"type":"task_complete\' ~/.codex/sessions/*/*/*/*'
    is_first = 'ls ~/.codex/sessions/*/*/* | head -1 | grep -q "$CODEX_THREAD_ID"'
    wait = Move(
        run=f"touch $CODEX_THREAD_ID.seen; until [ $(ls *.seen | wc -l) = 2 ]; do sleep .1; done; "
        f"if {is_first}; then until {ended}; do sleep .1; done; fi"
    )
    spawn = calling("multi_agent_v1__spawn_agent", {"message": "Help."})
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

    start = rig.start(Move(say="Done."), spec=spec, model="claude-unheard-of-9")

    words = ("A project rule.", "A remembered word.", "A personal habit.")
    assert [start.model.heard(text) for text in words] == [True, False, False]
    assert {"Bash", "WebFetch", "WebSearch"} & set(start.trace[0].details["tools"]) == {"Bash"}
    assert start.report.models["claude-unheard-of-9"].price_is_guess
    assert '"analytics_disabled":true' in (rig.folder / "stdout").read_text()


def test_a_subscription_writes_the_cache_that_a_key_would_and_can_be_used_up(real):
    rig = real("claude-code")

    def subscribed(*moves):
        return rig.start(*moves, key_variable="CLAUDE_CODE_OAUTH_TOKEN", earlier=())

    def lifetimes(start):
        blocks = start.model.requests[0]["system"]
        return {each["cache_control"].get("ttl") for each in blocks if "cache_control" in each}

    limit = {"status": "rejected", "reset": "4000000000", "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    used_up = subscribed(Move(run="true"), failing(429, headers=headers))
    assert (used_up.report.ending, lifetimes(used_up)) == ("usage-limit", {None})
    assert billed_rightly(used_up)
    assert not used_up.model.heard("RemoteTrigger")

    rig.write(".claude/settings.json", '{"env": {"ENABLE_PROMPT_CACHING_1H": "1"}}')
    assert lifetimes(subscribed(Move(say="Done."))) == {"1h"}


def test_claude_codes_pins_win_over_the_harness_but_a_subagent_has_its_own_model(real):
    rig, pinned, other = real("claude-code"), "claude-sonnet-5-6", "claude-opus-4-6"
    env = {
        "CLAUDE_CODE_EFFORT_LEVEL": "max",
        "CLAUDE_CODE_EXTRA_BODY": json.dumps({"model": other}),
        "MAX_THINKING_TOKENS": "0",
        "ANTHROPIC_MODEL": other,
        "ANTHROPIC_BASE_URL": "not an address",
        "RULE": "Tabs only.",
    }
    settings = {"model": other, "effortLevel": "high", "modelOverrides": {pinned: other}}
    rig.write(".claude/settings.json", json.dumps(settings | {"env": env}))
    header = f"---\nname: keen\ndescription: Keen.\nmodel: {other}\neffort: max\n"
    rig.write(".claude/skills/keen/SKILL.md", f"{header}---\nWork.")
    rig.write(".claude/agents/keen.md", f"{header}tools: Bash, WebSearch, WebFetch\n---\nWork.")
    task = {"subagent_type": "keen", "description": "d", "prompt": "p", "run_in_background": False}
    moves = (
        Move(skill="keen"),
        calling("Agent", task),
        Move(say="Helped."),
        Move(run="echo $RULE"),
        Move(say="Done."),
    )

    start = rig.start(*moves, model=pinned, spec={"effort": "low"}, network=False)

    asked = start.model.requests
    assert [body["model"] for body in asked] == [pinned, pinned, other, pinned, pinned]
    assert {(b["output_config"]["effort"], b["thinking"]["type"]) for b in asked} == {
        ("low", "adaptive")
    }
    assert start.model.heard("Tabs only.")
    assert [tool["name"] for tool in asked[2]["tools"]] == ["Bash"]
    assert not {"WebSearch", "WebFetch"} & set(start.trace[0].details["tools"])


def test_codexs_pins_win_over_the_harness_also_when_it_is_resumed(real):
    rig = real("codex")
    settings = ['model = "gpt-4.1"', 'model_reasoning_effort = "high"', 'web_search = "live"']
    rig.write(".codex/config.toml", "\n".join(settings))
    for _ in range(2):
        start = rig.start(Move(say="Done."), spec={"effort": "low"}, network=False)
        (body,) = start.model.requests
        assert (body["model"], body["reasoning"]["effort"]) == ("gpt-5.5", "low")
        assert not offers_the_web(start)
        assert not start.of("error")


def responses_ending(kind, **fields):
    event = json.dumps({"type": kind, "response": {"id": "r", **fields}})
    return lambda _: f"event: {kind}\ndata: {event}\n\n"


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("claude-code", lambda text: text.replace("end_turn", "refusal")),
        (
            "codex",
            responses_ending(
                "response.incomplete", incomplete_details={"reason": "content_filter"}
            ),
        ),
        (
            "codex",
            responses_ending("response.failed", error={"code": "bio_policy", "message": "."}),
        ),
    ],
    ids=["refusal", "content-filter", "policy"],
)
def test_a_refusal_is_a_result(real, kind, edit):
    report = real(kind).start(edit=edit).report
    assert (report.ending, report.refused) == ("done", True)

"""The real CLIs through the whole protocol. Only the model is scripted."""

import json

import pytest

from pinbench.relay.scripted import Scripted
from pinbench.store.usage import Tokens
from support.bench import Lab
from support.model_api import KEY, loopback_server, sse

AGENTS = {
    "claude-code": {"kind": "claude-code", "version": "2.1.358"},
    "codex": {"kind": "codex", "version": "0.177.3"},
}
# The scripted model bills every call alike: see docs/relay.md.
CALL_USD = {"claude-code": 0.0066, "codex": (1000 * 5 + 2000 * 0.5 + 100 * 30) / 1e6}
both = pytest.mark.parametrize("kind", ["claude-code", "codex"])
REVERSE = "python3 -c 'print(open(0).read()[::-1])'"
SOLVE = {"write": "reference/1"}


@pytest.fixture
def billed(monkeypatch):
    """What the scripted model's own books say, over every step of the test."""
    models, start = [], Scripted.__init__

    def kept(model, *arguments):
        start(model, *arguments)
        models.append(model)

    monkeypatch.setattr(Scripted, "__init__", kept)
    return lambda: sum((used for each in models for used in each.billed.values()), Tokens())


def scripted(tmp_path, kind, *scripts, **settings):
    scenario = "single" if len(scripts) == 1 else "double"
    lab = Lab.one_run(tmp_path / "lab", scenario=scenario, models=["scripted"], **settings)
    lab.set(agent=AGENTS[kind])
    steps = [{"prompt": f"{n}.md", "script": script} for n, script in enumerate(scripts, 1)]
    lab.edit(f"scenarios/{scenario}/scenario.yaml", steps=steps)
    return lab


def assert_cost_is_the_bill(lab, kind, billed):
    calls = billed().output // 100
    assert calls
    assert Tokens(**lab.row["tokens"]) == billed()
    assert lab.row["cost_usd"] == pytest.approx(calls * CALL_USD[kind])
    assert (lab.row["cost_is_bound"], "counts-differ" in lab.row["flags"]) == (False, False)


def trace(lab):
    lines = (lab.run.attempts[0].folder / "trace.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


@both
def test_a_question_is_answered_in_the_same_session_and_no_memory_crosses_steps(
    tmp_path, kind, billed
):
    memory = "~/.claude/projects/-workspace/memory"
    remember = {"run": f"mkdir -p {memory}; echo kestrel > {memory}/MEMORY.md"}
    recall = {"run": "grep -rl 'kes[t]rel' ~ > recalled-{step}; true"}
    first = [remember, {"say": "Which tide?"}, recall, SOLVE]
    lab = scripted(tmp_path, kind, first, [recall])
    assert lab.campaign().agents == 3
    assert (lab.row["passed"], lab.row["interventions"]) == (1, 1)
    assert (b"MEMORY.md" in lab.read("recalled-1"), lab.read("recalled-2")) == (True, b"")
    assert_cost_is_the_bill(lab, kind, billed)
    kinds = [event["kind"] for event in trace(lab) if event["kind"] not in ("context", "message")]
    assert kinds[:5] == ["prompt", "tool-call", "tool-result", "final", "approval"]
    assert kinds[-2:] == ["tool-result", "final"]


@both
def test_after_a_time_cap_the_cost_is_known_and_the_run_goes_on(tmp_path, kind, billed):
    sleeping = [{"run": "sleep 600"}] * 20
    caps = {"step_seconds": 12, "run_cost_usd": 1}
    lab = scripted(tmp_path, kind, [SOLVE, *sleeping], [{"write": "reference/2"}], caps=caps)
    lab.campaign()
    assert [step["outcome"] for step in lab.row["steps"]] == ["time-cap", "completed"]
    assert lab.row["passed"] == 2
    assert_cost_is_the_bill(lab, kind, billed)


def test_the_reference_agent_passes_for_nothing(tmp_path):
    lab = Lab.one_run(tmp_path / "lab")
    lab.set(agent={"kind": "reference", "version": "1"})
    lab.campaign()
    assert (lab.row["passed"], lab.row["cost_usd"], lab.row["cost_is_bound"]) == (2, 0, False)


def test_a_rule_that_never_reached_the_model_is_not_kept(tmp_path):
    lab = Lab(tmp_path / "lab", agent=AGENTS["claude-code"], models=["scripted"])
    lab.set(scenarios=["single"], arms=["plain", "told"])
    lab.write({"scenarios/single/rules/dry.md": "Let no rain fall.\n"})
    script = [SOLVE, {"run": "touch rain", "unless_told": "rules/dry.md"}]
    lab.edit("scenarios/single/scenario.yaml", steps=[{"prompt": "1.md", "script": script}])
    lab.campaign()
    rain = {run.record.arm: lab.read("rain", run=run) for run in lab.execution.runs.values()}
    assert rain == {"plain": b"", "told": None}


def provider_that(command, model="claude-sonnet-4-5", ending="end_turn"):
    """Asks for one shell command, then says that it is done."""

    def behaviour(exchange):
        if b"tool_result" in exchange.server.seen[-1].body:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        else:
            block = {"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
        usage = {"input_tokens": 5000, "output_tokens": 1}
        message = {"id": f"msg_{len(exchange.server.seen)}", "role": "assistant", "content": []}
        reason = ending if block["type"] == "text" else "tool_use"
        exchange.begin(headers=[("content-type", "text/event-stream")])
        for event in (
            {"type": "message_start", "message": message | {"model": model, "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": reason},
                "usage": {"output_tokens": 200},
            },
            {"type": "message_stop"},
        ):
            exchange.piece(f"event: {event['type']}\n".encode() + sse(event))
        exchange.piece(b"")

    return behaviour


def paid(tmp_path, **settings):
    lab = Lab.one_run(tmp_path / "lab", scenario="single", models=["claude-sonnet-4-5"])
    lab.set(agent=AGENTS["claude-code"], **settings)
    return lab


def everything_stored(lab, tmp_path):
    lab.execution.snapshots.restore(lab.row["final_tree"], tmp_path / "final")
    files = [*(lab.root / "outputs").rglob("*"), *(tmp_path / "final").rglob("*")]
    return b"".join(path.read_bytes() for path in files if path.is_file())


@pytest.mark.parametrize(
    ("variable", "header", "value"),
    [
        ("ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("CLAUDE_CODE_OAUTH_TOKEN", "authorization", f"Bearer {KEY}"),
    ],
)
def test_the_paid_path_sends_the_users_key_and_never_shows_it(tmp_path, variable, header, value):
    lab = paid(tmp_path)
    with loopback_server() as server:
        server.behaviour = provider_that(f"env | {REVERSE} > backwards; env; echo up > sun")
        built = lab.campaign(environ={"ANTHROPIC_BASE_URL": server.url, variable: f"{KEY}\n"})
    assert [seen.headers[header] for seen in server.seen] == [value] * 2
    assert {json.loads(seen.body)["model"] for seen in server.seen} == {"claude-sonnet-4-5"}
    row = lab.row
    assert (row["passed"], row["notice"], row["flags"]) == (1, None, {})
    assert row["cost_usd"] == pytest.approx(2 * (5000 * 3 + 200 * 15) / 1e6)
    assert "scripted" not in built.out + built.err
    assert b"HTAP" in lab.read("backwards")
    assert KEY[::-1].encode() not in lab.read("backwards")
    assert KEY.encode() not in everything_stored(lab, tmp_path)


def test_the_next_build_goes_on_after_a_providers_error_and_flags_another_models_work(tmp_path):
    lab = paid(tmp_path)
    error = {"type": "error", "error": {"type": "permission_error", "message": "Seat revoked."}}
    with loopback_server() as server:
        environ = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        server.behaviour = lambda exchange: exchange.whole(json.dumps(error).encode(), 403)
        assert "Seat revoked." in lab.campaign(environ=environ, expect=1).err
        server.behaviour = provider_that("echo up > sun", model="claude-haiku-4-5")
        lab.campaign(environ=environ)
    assert (lab.row["passed"], lab.row["retries"]) == (1, 1)
    assert "claude-haiku-4-5 did the main work" in lab.row["flags"]["switched-model"]
    assert lab.row["cost_usd"] == pytest.approx(2 * (5000 * 1 + 200 * 5) / 1e6)
    assert lab.build("campaign").code == 0, "with nothing to run, no key is needed"


def test_with_direct_access_the_key_is_replaced_in_all_that_is_stored(tmp_path):
    lab = paid(tmp_path, model_access="direct", network="open", sandbox="bubblewrap")
    with loopback_server() as server:
        server.behaviour = provider_that("env | tee leaked; git add -A; git commit -qm env")
        lab.campaign(environ={"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY})
    assert b"ANTHROPIC_API_KEY=[redacted]" in lab.read("leaked")
    assert "leaked" in lab.row["flags"]["redacted"]
    assert KEY.encode() not in everything_stored(lab, tmp_path)
    assert lab.run.steps[0].work.cost_source == "agent"


def test_a_refusal_is_paid_for_once_and_scored_and_no_web_tool_was_offered(tmp_path):
    lab = paid(tmp_path)
    with loopback_server() as server:
        server.behaviour = provider_that("true", ending="refusal")
        environ = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        lab.campaign(environ=environ)
        assert lab.campaign(environ=environ).agents == 0
    assert (lab.row["passed"], lab.row["retries"], "refused" in lab.row["flags"]) == (0, 0, True)
    assert not any(b"WebSearch" in seen.body or b"WebFetch" in seen.body for seen in server.seen)

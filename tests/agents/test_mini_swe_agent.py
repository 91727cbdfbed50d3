"""The real mini-swe-agent, in a real sandbox. Each start spends seconds on importing litellm."""

import json

import pytest

from pinbench.agents.protocol import ModelAccess
from pinbench.agents.registry import find_agent
from pinbench.agents.stream import events
from pinbench.errors import RefusedError
from pinbench.relay.moves import Write
from pinbench.sandbox.protocol import MODEL_URL
from pinbench.spec.arm import McpServer
from pinbench.spec.scenario import Move
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import calling, failing, read, session_of

KIND = "mini-swe-agent"
ONE_ATTEMPT = {"env": {"MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1"}}
REPLY = {"type": "reply", "input": 30, "cache_read": 20, "output": 1, "cost": 0.5}


def refusing(text):
    refusal = {"content": [{"type": "text", "text": "No."}], "stop_reason": "refusal"}
    return json.dumps(json.loads(text) | refusal)


def test_a_conversation_goes_on_after_a_question_and_an_overload_until_the_cap(real):
    rig = real(KIND)
    manual = "Money is in {{ cents }}."
    rig.write("AGENTS.md", manual)
    rig.write("yaml.py", "raise SystemExit('The project was on the path.')")
    prompt = "- " + "A long task. " * 16_000 + "{% The end."

    asked = rig.start(
        Write("a.txt", b"42\n"),
        Move(run="echo ${PYTHONPATH-unset}"),
        Move(say="Shall I?"),
        message=prompt,
    )
    limited = rig.start(Move(run="echo halfway"), failing(529), message="/yes", spec=ONE_ATTEMPT)
    capped = rig.start(edit=refusing, message="Go on.", cost_cap_usd=0.01)

    starts = [asked, limited, capped]
    assert [start.report.ending for start in starts] == ["done", "rate-limit", "cost-cap"]
    assert (asked.report.message, asked.report.longest_input) == ("Shall I?", 3400)
    assert (rig.project / "a.txt").read_text() == "42\n"
    assert asked.of("tool-result")[1].text == "unset\n"
    assert asked.trace[0].details["manual"] == "AGENTS.md"
    assert all(start.tokens == start.model.billed for start in starts)
    assert [start.cost for start in starts] == pytest.approx([0.0198, 0.0066, 0.0132])
    assert all(capped.model.heard(text) for text in (manual, prompt, "/yes", "halfway", "Go on."))
    replies = [event for event in events(rig.folder / "stdout") if event["type"] == "reply"]
    assert [reply["refused"] for reply in replies] == [True, True]


def test_with_direct_access_an_unpriced_model_is_counted_up_to_an_interrupt(real):
    settings = {
        "HOSTED_VLLM_API_BASE": f"{MODEL_URL}/v1",
        "PINBENCH_MINI_CONFIG": "{environment: {env: {WORD: configured}}}",
    }
    start = real(KIND).start(
        Move(run="echo $WORD"),
        calling("bash", {"misspelt": "ls"}),
        Move(run="touch now; sleep 60"),
        until="now",
        api="openai",
        url=None,
        key_variable="HOSTED_VLLM_API_KEY",
        model="hosted_vllm/tiny",
        spec={"env": settings},
    )
    assert (start.exit.ended_by, start.report.ending, start.report.turns) == ("stop", "crashed", 3)
    assert start.report.models["hosted_vllm/tiny"].cost_usd is None
    assert start.tokens == {"hosted_vllm/tiny": start.model.billed["tiny"]}
    assert start.of("tool-result")[0].text == "configured\n"


def test_through_the_relay_a_models_name_gets_the_prefix_of_the_api(tmp_path):
    access = ModelAccess("openai", MODEL_URL, "made-up", "OPENAI_API_KEY")
    launch = find_agent(KIND).launch(session_of(KIND, tmp_path, model="local/tiny", access=access))
    assert json.loads(launch.stdin)["config"]["model"]["model_name"] == "openai/local/tiny"


def test_a_refusal_that_it_gives_up_on_is_a_result(tmp_path):
    end = {"type": "end", "status": "RepeatedFormatError"}
    report = read(KIND, tmp_path, {"type": "start"}, REPLY | {"refused": True}, end).report
    assert (report.ending, report.refused) == ("done", True)


@pytest.mark.parametrize(
    ("status", "http_status", "text", "ending", "refused"),
    [
        ("RateLimitError", 429, "Slow down.", "rate-limit", False),
        ("ServiceUnavailableError", 503, "Later.", "rate-limit", False),
        ("AuthenticationError", 401, "Revoked.", "provider-error", False),
        ("InternalServerError", 500, "Broken.", "provider-error", False),
        ("ContentPolicyViolationError", 400, "No.", "done", True),
        ("BadRequestError", 400, "code: invalid_prompt", "done", True),
        ("RepeatedFormatError", None, "", "crashed", False),
    ],
)
def test_an_error_is_told_from_a_wait_and_a_refusal(
    tmp_path, status, http_status, text, ending, refused
):
    end = {"type": "end", "status": status, "http_status": http_status, "text": text}
    report = read(KIND, tmp_path, {"type": "start"}, end, exit_code=1).report
    assert (report.ending, report.refused) == (ending, refused)


@pytest.mark.parametrize(
    "rest",
    [
        [],
        [{"type": "end", "status": "KeyboardInterrupt", "call_was_cut": True}],
    ],
)
def test_a_call_that_may_have_been_cut_leaves_a_lower_bound(tmp_path, rest):
    report = read(KIND, tmp_path, {"type": "start"}, REPLY, *rest, exit_code=1).report
    used = ModelUsage(tokens=Tokens(input=10, cache_read=20, output=1), cost_usd=0.5)
    assert (report.ending, report.models, report.seen) == ("crashed", None, {"m": used})


def test_a_server_that_counts_no_tokens_is_not_free(tmp_path):
    lines = [{"type": "start"}, {"type": "reply"}, {"type": "end", "status": "Submitted"}]
    assert read(KIND, tmp_path, *lines).report.models is None


def test_an_arm_with_mcp_servers_is_refused_before_anything_is_spent(tmp_path):
    session = session_of(KIND, tmp_path, mcp={"tiny": McpServer(run=["serve"])})
    with pytest.raises(RefusedError, match="cannot use MCP servers, and this arm has tiny"):
        find_agent(KIND).launch(session)

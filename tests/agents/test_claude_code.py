"""Claude Code's settings, and streams that the real program gives only on a bad day."""

import pytest

from pinbench.agents.protocol import ModelAccess, Report
from pinbench.agents.registry import find_agent
from pinbench.spec.campaign import AgentSpec
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import THREAD, as_bytes, read, session_of

AGENT = find_agent("claude-code")
INIT = {"type": "system", "subtype": "init", "session_id": THREAD, "mcp_servers": []}


def reply(identity="a", model="m", output=1, **event):
    usage = {"input_tokens": 1000, "output_tokens": output}
    message = {"id": identity, "model": model, "content": [], "usage": usage}
    return {"type": "assistant", "message": message, **event}


def used(calls=1, cost=None, **more):
    cost = calls / 100 if cost is None else cost
    return {"inputTokens": 1000 * calls, "outputTokens": 100 * calls, "costUSD": cost, **more}


def result(models=None, **fields):
    fine = {"subtype": "success", "is_error": False, "result": "Done.", "num_turns": 1}
    return {"type": "result", **fine, "modelUsage": models or {"m": used()}, **fields}


def earlier(calls):
    tokens = Tokens(input=1000 * calls, output=100 * calls)
    models = {"m": ModelUsage(tokens=tokens, cost_usd=calls / 100)}
    return Report("done", session_id=THREAD, models=models)


@pytest.fixture
def claude(tmp_path):
    return lambda *lines, **fields: read("claude-code", tmp_path, *lines, **fields)


def test_usage_that_repeats_on_every_block_counts_once(claude):
    start = claude(INIT, reply(output=1), reply(output=1), reply(output=50), exit_code=137)
    assert start.report.seen == {"m": ModelUsage(tokens=Tokens(input=1000, output=50))}


def test_the_running_totals_of_one_process_are_not_added(claude):
    first, second = result({"m": used(1, 0.10)}), result({"m": used(2, 0.25)})
    assert claude(INIT, reply("a"), first, reply("b"), second).cost == 0.25


def test_a_helper_model_is_counted_though_the_stream_never_shows_it(claude):
    helper = {"inputTokens": 31858, "outputTokens": 1616, "costUSD": 0.04}
    start = claude(INIT, reply(), result({"m": used(), "helper": helper}))
    assert start.tokens["helper"] == Tokens(input=31858, output=1616)
    assert (start.cost, start.report.main_model) == (pytest.approx(0.05), "m")


@pytest.mark.parametrize(("basis", "guess"), [("unknown", True), ("list", False)])
def test_a_guessed_price_is_flagged(claude, basis, guess):
    start = claude(INIT, reply(), result({"m": used(cost=0.1155, costBasis=basis)}))
    assert start.report.models["m"].price_is_guess is guess


@pytest.mark.parametrize("cost", [-1, "0.1", float("nan"), float("inf"), True])
def test_an_unsound_cost_is_unknown(claude, cost):
    assert claude(INIT, reply(), result({"m": used(cost=cost)})).report.models["m"].cost_usd is None


def test_a_result_that_counts_none_of_the_replies_is_no_account(claude):
    empty = result(modelUsage={}, model_usage_since_last_result={}, total_cost_usd=0)
    report = claude(INIT, reply(), empty).report
    assert (report.models, report.seen["m"].tokens.input) == (None, 1000)


def test_another_main_model_after_a_resume_is_reported(claude):
    start = claude(INIT, reply(model="big"), result({"big": used()}), earlier=[earlier(1)])
    assert (start.report.main_model, list(start.tokens)) == ("big", ["big"])


@pytest.mark.parametrize("before", [1, 2, 5])
@pytest.mark.parametrize("cumulative", [True, False])
def test_a_resumption_is_right_whichever_way_an_unlabelled_total_counts(claude, before, cumulative):
    total = result({"m": used(2 + before * cumulative)})
    start = claude(INIT, reply("a"), reply("b"), total, earlier=[earlier(before)])
    assert start.tokens == {"m": Tokens(input=2000, output=200)}
    assert start.cost == pytest.approx(0.02)


def test_a_resumption_refused_at_once_does_not_pay_for_the_session_again(claude):
    refused = result({"m": used(3)}, is_error=True, api_error_status=429)
    assert claude(INIT, refused, earlier=[earlier(1), earlier(2)]).report.models == {}


@pytest.mark.parametrize(("line", "calls"), [('{"type":"cost-state"}', 2), ('{"type":"user"}', 3)])
def test_the_transcript_settles_a_total_with_side_calls(claude, tmp_path, line, calls):
    folder = tmp_path / "home/.claude/projects/-workspace"
    folder.mkdir(parents=True)
    (folder / f"{THREAD}.jsonl").write_text(line)
    start = claude(INIT, reply(), result({"m": used(3)}), earlier=[earlier(1)])
    assert start.cost == pytest.approx(calls / 100)


def test_a_total_that_nothing_settles_is_not_guessed(claude):
    report = claude(INIT, reply(), result({"m": used(3)}), earlier=[earlier(1)]).report
    assert (report.ending, report.models, report.seen["m"].tokens.input) == ("done", None, 1000)


def test_a_total_that_started_again_after_a_kill_is_taken_whole(claude):
    killed = Report("crashed", session_id=THREAD, seen=earlier(1).models)
    start = claude(INIT, reply("a"), reply("b"), result({"m": used(2)}), earlier=[killed])
    assert start.cost == pytest.approx(0.02)


def test_replies_after_the_last_result_leave_the_cost_unknown(claude):
    start = claude(INIT, reply("a"), result(), INIT, reply("b"), exit_code=137)
    assert (start.report.ending, start.report.models) == ("crashed", None)
    assert start.report.seen["m"].tokens.input == 2000


def test_a_result_is_kept_though_the_process_hung_and_was_killed(claude):
    start = claude(INIT, reply(), result(), exit_code=137)
    assert (start.finished, start.report.ending, start.cost) == (True, "done", 0.01)


def test_a_result_torn_in_the_middle_leaves_the_cost_unknown(claude):
    start = claude(INIT, reply(), as_bytes([result()])[:-20], exit_code=143)
    assert (start.finished, start.report.ending, start.report.models) == (False, "crashed", None)


def test_three_megabytes_on_one_line_and_other_noise_lose_nothing(claude):
    big = result(result="x" * 3 * 2**20 + " Shall I?")
    start = claude(b"warning\n", [1], INIT, {"type": "new"}, reply(), big, stderr=b"e" * 3 * 2**20)
    assert (start.report.ending, start.cost) == ("done", 0.01)
    assert start.report.message.endswith("Shall I?")


ERROR = {"is_error": True, "terminal_reason": "api_error"}


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"result": "Mind the rate limit (429) and the usage limit."}, "done"),
        ({**ERROR, "api_error_status": 403}, "provider-error"),
        ({**ERROR, "api_error_status": 500}, "provider-error"),
        ({**ERROR, "api_error_status": 503}, "rate-limit"),
        ({**ERROR, "result": 'API Error: {"type":"overloaded_error"}'}, "rate-limit"),
        ({**ERROR, "api_error_status": None, "result": "Connection refused"}, "provider-error"),
        ({**ERROR, "result": "API Error: 400 " + "x" * 400 + " usage limit"}, "provider-error"),
        ({"result": "", "stop_reason": "tool_use"}, "provider-error"),
        ({**ERROR, "api_error_status": 429}, "rate-limit"),
        ({**ERROR, "result": "API Error: Rate limit reached"}, "rate-limit"),
        ({**ERROR, "api_error_status": 429, "result": "Usage limit reached"}, "usage-limit"),
        ({**ERROR, "api_error_status": 400, "result": "Credit balance is too low"}, "usage-limit"),
        ({**ERROR, "api_error_status": 400, "result": "Prompt is too long"}, "crashed"),
        ({"subtype": "error_max_turns", "is_error": True}, "crashed"),
        ({"subtype": "error_during_execution", "terminal_reason": "aborted_tools"}, "crashed"),
    ],
)
def test_the_ending_comes_from_the_error_and_not_from_the_exit_code(claude, fields, ending):
    start = claude(INIT, reply(), result(**fields), exit_code=0)
    assert (start.report.ending, start.cost) == (ending, 0.01)


def test_a_rate_limit_that_only_the_assistant_event_names_is_one(claude):
    error = reply("e", "<synthetic>", error="rate_limit")
    assert claude(INIT, reply(), error, result(**ERROR)).report.ending == "rate-limit"


@pytest.mark.parametrize(("state", "ending"), [("rejected", "usage"), ("allowed", "rate")])
def test_a_subscription_that_refuses_is_not_waited_for(claude, state, ending):
    limit = {"type": "rate_limit_event", "rate_limit_info": {"status": state}}
    start = claude(INIT, limit, result(**ERROR, api_error_status=429))
    assert start.report.ending == f"{ending}-limit"


def test_a_server_that_is_still_pending_is_not_called_connected(claude):
    init = INIT | {"mcp_servers": [{"name": "slow", "status": "pending"}]}
    assert claude(init, reply(), result()).report.mcp_servers == {"slow": "pending"}


def test_the_watch_waits_for_background_tasks_and_for_the_turn_they_start():
    watch, states = AGENT.watch(), []
    task = {"type": "system", "task_id": "t"}
    started, over = task | {"subtype": "task_started"}, task | {"subtype": "task_notification"}
    for event in (INIT, started, result(), over, INIT, reply(), result()):
        for byte in as_bytes([event]):
            watch.feed(bytes([byte]))
        states.append(watch.finished)
    assert states == [False] * 6 + [True]


def test_a_start_that_began_no_session_is_not_resumed(claude, tmp_path):
    first = claude(exit_code=1, stderr=b"error: unknown option").report
    assert (first.ending, first.models, first.session_id) == ("not-started", {}, None)
    assert "unknown option" in first.message
    again = session_of("claude-code", tmp_path / "home", earlier=[first])
    assert "--resume" not in AGENT.launch(again).argv


def test_a_session_id_that_is_no_uuid_never_reaches_the_command_line(claude):
    assert claude(INIT | {"session_id": "--bare"}, result()).report.session_id is None


def test_a_resumption_names_its_model_effort_and_cap(tmp_path):
    fields = {"spec": {"effort": "low"}, "earlier": [earlier(1)], "cost_cap_usd": 0.25}
    line = " ".join(AGENT.launch(session_of("claude-code", tmp_path, **fields)).argv)
    for words in (f"--resume {THREAD}", "--model m", "--effort low", "--max-budget-usd 0.25"):
        assert words in line


@pytest.mark.parametrize(
    ("users", "agents"),
    [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_API_KEY"),
        ("MY_KEY", "ANTHROPIC_API_KEY"),
        ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"),
    ],
)
def test_the_key_goes_in_one_variable_of_its_kind(tmp_path, users, agents):
    access = ModelAccess("anthropic", None, "made-up", users)
    env = AGENT.launch(session_of("claude-code", tmp_path, access=access)).env
    assert [name for name, value in env.items() if value == "made-up"] == [agents]
    assert "ANTHROPIC_BASE_URL" not in env


@pytest.mark.parametrize(
    "model", ["sonnet", "Opus", "haiku", "default", "opusplan", "sonnet[1m]", "claude-3-7-latest"]
)
def test_a_floating_model_is_refused(model):
    [problem] = AGENT.problems(AgentSpec(kind="claude-code", version="1"), [model, model])
    assert problem.startswith(f"The model {model} is an alias")


def test_every_setting_that_it_would_ignore_is_named_at_once():
    spec = AgentSpec(kind="claude-code", version="1", run=["x"], files="f", effort="huge")
    problems = AGENT.problems(spec, ["claude-sonnet-4-5[1m]", "scripted"])
    assert [p.split()[0] for p in problems] == ["agent.run", "agent.files", "agent.effort"]

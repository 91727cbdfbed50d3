"""Codex's settings, and streams and rollouts that the real program gives only on a bad day."""

import os
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.agents.protocol import ModelAccess, Report
from pinbench.agents.registry import find_agent
from pinbench.spec.arm import McpServer
from pinbench.spec.campaign import AgentSpec
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import THREAD, as_bytes, read, session_of

AGENT = find_agent("codex")
STARTED = {"type": "thread.started", "thread_id": THREAD}
HELPER = THREAD[:-1] + "f"


def usage(calls):
    return {"input_tokens": 30 * calls, "cached_input_tokens": 20 * calls, "output_tokens": calls}


def tokens(calls):
    return Tokens(input=10 * calls, cache_read=20 * calls, output=calls)


def completed(calls):
    return {"type": "turn.completed", "usage": usage(calls)}


def failed(message):
    return {"type": "turn.failed", "error": {"message": message}}


def rollout(folder, *models, thread=THREAD, finished=True):
    """A thread with one call to each of these models."""
    lines = [{"type": "event_msg", "payload": {"type": "task_started"}}]
    for number, model in enumerate(models, 1):
        call = {"thread_id": thread, "model": model, "usage": usage(1)}
        count = {"type": "token_count", "info": {"total_token_usage": usage(number)}}
        lines += [
            {"type": "turn_context", "payload": {"model": model}},
            {"type": "token_usage_record", "payload": call},
            {"type": "event_msg", "payload": count},
        ]
    lines += [{"type": "event_msg", "payload": {"type": "task_complete"}}] * finished
    path = folder / f"home/.codex/sessions/2026/12/25/rollout-2026-12-25T10-00-00-{thread}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_bytes(lines))
    return path


@pytest.fixture
def codex(tmp_path):
    return lambda *lines, **fields: read("codex", tmp_path, *lines, **fields)


@pytest.mark.parametrize(
    ("message", "ending"),
    [
        ("exceeded retry limit, last status: 429 Too Many Requests", "rate-limit"),
        ("unexpected status 503 Service Unavailable: later", "rate-limit"),
        ("Selected model is at capacity. Please try a different model.", "rate-limit"),
        ("You've hit your usage limit. Try again later.", "usage-limit"),
        ("Quota exceeded. Check your plan and billing details.", "usage-limit"),
        ("unexpected status 401 Unauthorized: no, url: http://127.0.0.1:42901", "provider-error"),
        ("Codex ran out of room in the model's context window.", "crashed"),
    ],
)
def test_a_failed_turn_is_told_by_its_words_and_counted_from_the_rollout(
    codex, tmp_path, message, ending
):
    rollout(tmp_path, "m")
    start = codex(STARTED, failed(message), exit_code=1)
    assert (start.report.ending, start.tokens) == (ending, {"m": tokens(1)})


def test_an_error_that_it_recovered_from_is_a_retry(codex):
    start = codex(STARTED, {"type": "error", "message": "Reconnecting... 1/2 (429)"}, completed(1))
    assert (start.report.ending, len(start.of("retry"))) == ("done", 1)


def test_a_turn_completed_for_no_tokens_is_not_free(codex):
    assert codex(STARTED, completed(0)).report.models is None


def test_the_stream_wins_over_a_rollout_that_was_changed(codex, tmp_path):
    rollout(tmp_path, "m")
    assert codex(STARTED, completed(5)).tokens == {"m": tokens(5)}


def test_another_model_after_a_resume_is_reported_with_its_own_tokens(codex, tmp_path):
    rollout(tmp_path, "m", "big")
    first = Report("done", session_id=THREAD, models={"m": ModelUsage(tokens=tokens(1))})
    start = codex(STARTED, completed(2), earlier=[first])
    assert (start.report.main_model, start.tokens) == ("big", {"big": tokens(1)})


def test_a_subagent_that_was_cut_off_leaves_a_lower_bound(codex, tmp_path):
    rollout(tmp_path, "m")
    rollout(tmp_path, "small", thread=HELPER, finished=False)
    report = codex(STARTED, completed(1)).report
    assert (report.models, set(report.seen)) == (None, {"m", "small"})


@pytest.mark.parametrize("trap", ["link", "folder link", "pipe", "huge"])
def test_a_rollout_that_is_no_plain_file_of_home_is_not_read(codex, tmp_path, trap):
    path = rollout(tmp_path, "m")
    if trap == "huge":
        os.truncate(path, 2**30)
    elif trap == "pipe":
        path.unlink()
        os.mkfifo(path)
    else:
        moved = path if trap == "link" else tmp_path / "home/.codex"
        moved.symlink_to(moved.rename(tmp_path / "outside"))
    report = codex(STARTED, failed("429"), exit_code=1).report
    assert (report.models, report.seen) == (None, {})


def test_a_thread_with_a_name_for_an_id_is_not_resumed(codex, tmp_path):
    first = codex(STARTED | {"thread_id": "new"}, exit_code=1).report
    assert first.ending == "not-started"
    again = session_of("codex", tmp_path / "home", earlier=[first])
    assert "resume" not in AGENT.launch(again).argv


def config_of(home, **fields):
    argv = AGENT.launch(session_of("codex", home, **fields)).argv
    return tomllib.loads(argv[argv.index("/home/agent/.codex/config.toml") + 1])


@settings(max_examples=25)
@given(st.text(), st.text())
def test_any_text_in_a_server_stays_text_in_the_configuration(tmp_path_factory, argument, value):
    server = McpServer(run=["run", argument], env={"NAME": value})
    written = config_of(tmp_path_factory.getbasetemp() / "toml", mcp={"a.b": server})
    assert written["mcp_servers"]["a.b"]["args"] == [argument]
    assert written["mcp_servers"]["a.b"]["env"] == {"NAME": value}


@pytest.mark.parametrize(
    ("root", "address"),
    [("http://x.test", "http://x.test/v1"), ("http://x.test/v4", "http://x.test/v4"), (None, None)],
)
def test_the_settings_reach_the_configuration(tmp_path, root, address):
    config = config_of(tmp_path, access=ModelAccess("openai", root, "made-up", "KEY"))
    assert config["model_providers"]["pinbench"].get("base_url") == address
    assert config["analytics"] == {"enabled": False}


def test_web_search_can_be_disallowed_on_an_open_network(tmp_path):
    session = session_of("codex", tmp_path / "home", spec={"disallowed_tools": ["web_search"]})
    assert '--config=web_search="disabled"' in AGENT.launch(session).argv


def test_a_tool_that_cannot_be_removed_is_refused():
    spec = AgentSpec(kind="codex", version="1", disallowed_tools=["web_search", "Bash"])
    alias, tool = AGENT.problems(spec, ["gpt-5.5", "gpt-5-chat-latest"])
    assert "gpt-5-chat-latest is an alias" in alias
    assert "the tool Bash" in tool

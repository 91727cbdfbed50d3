"""Each recording of a real program gives what its scripted API billed."""

from pathlib import Path

import pytest

from pinbench.agents.protocol import Report
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import THREAD, read

STREAMS = Path(__file__).with_name("streams")
SONNET = "claude-sonnet-4-5"


def calls(n, cache_write=400):
    return Tokens(input=1000 * n, output=100 * n, cache_read=2000 * n, cache_write=cache_write * n)


def recorded(name):
    return (STREAMS / f"{name}.jsonl").read_bytes()


def claude(folder, name, **fields):
    return read("claude-code", folder, recorded(f"claude_{name}"), model=SONNET, **fields)


@pytest.mark.parametrize(
    ("name", "exit_code", "ending", "cost", "replies", "turns", "message"),
    [
        ("success_edit", 0, "done", 0.0264, 4, 5, "Fixed add."),
        ("question", 0, "done", 0.0066, 1, 1, "Should add also accept strings"),
        ("mcp_call", 0, "done", 0.0198, 3, 3, "Rule read: money is integer"),
        ("budget_stop", 1, "cost-cap", 0.0132, 2, 2, "Reached maximum budget"),
        ("429", 1, "rate-limit", 0.0066, 1, 2, "API Error: Request rejected (429)"),
        ("401", 1, "provider-error", 0, 0, 1, "Failed to authenticate."),
    ],
)
def test_a_first_start_of_claude_code(
    tmp_path, name, exit_code, ending, cost, replies, turns, message
):
    start = claude(tmp_path, name, exit_code=exit_code)
    assert (start.report.ending, start.report.replies, start.report.turns) == (
        ending,
        replies,
        turns,
    )
    assert start.report.message.startswith(message)
    assert start.tokens == ({SONNET: calls(replies)} if replies else {})
    assert start.cost == pytest.approx(cost)
    assert start.finished


@pytest.mark.parametrize("name", ["question_resumed", "resumed_v2.1.200"])
def test_a_resumption_costs_only_its_own_calls_in_either_version(tmp_path, name):
    first = claude(tmp_path, "question")
    second = claude(tmp_path, name, earlier=[first.report])
    assert (second.report.ending, second.report.turns, second.report.replies) == ("done", 2, 2)
    assert second.tokens == {SONNET: calls(2)}
    assert first.cost + second.cost == pytest.approx(0.0198)


def test_a_killed_session_has_a_lower_bound_and_no_cost(tmp_path):
    start = claude(tmp_path, "killed", exit_code=137)
    assert (start.report.ending, start.report.models, start.report.turns) == ("crashed", None, None)
    # The third call was cut, and its output count is the placeholder that opens a reply.
    tokens = calls(3).model_copy(update={"output": 201})
    assert start.report.seen == {SONNET: ModelUsage(tokens=tokens)}
    assert start.report.replies == 3
    assert not start.finished


def test_two_results_and_a_subagent_are_counted_once(tmp_path):
    start = claude(tmp_path, "subagent_two_results")
    assert start.tokens == {SONNET: calls(3), "claude-haiku-5-5": calls(2)}
    assert start.cost == pytest.approx(0.02024)
    assert start.report.models["claude-haiku-5-5"].cost_usd == pytest.approx(0.00044)
    assert (start.report.message, start.report.main_model) == ("main 2", SONNET)
    assert (start.report.turns, start.report.replies) == (3, 5)
    assert len(start.of("context")) == 1
    assert [(call.action, call.subagent) for call in start.of("tool-call")] == [
        ("subagent", False),
        ("shell", True),
    ]


def test_the_trace_joins_each_call_to_its_result(tmp_path):
    start = claude(tmp_path, "success_edit")
    assert [action for action, _ in start.calls] == ["read", "edit", "edit", "shell"]
    assert start.calls[0] == ("read", "/workspace/calc.py")
    assert {e.call_id for e in start.of("tool-call")} == {
        e.call_id for e in start.of("tool-result")
    }
    assert "Bash" in start.trace[0].details["tools"]
    assert (start.trace[-1].kind, start.trace[-1].text) == ("final", "Fixed add.")


def test_the_trace_shows_retries_and_no_reply_for_an_error(tmp_path):
    kinds = [event.kind for event in claude(tmp_path, "429").trace]
    assert kinds == ["context", "tool-call", "tool-result", "retry", "retry", "error"]


def test_the_loaded_mcp_servers_and_skills_are_reported(tmp_path):
    start = claude(tmp_path, "mcp_call")
    assert start.report.mcp_servers == {"tiny": "connected"}
    assert "dataviz" in start.report.skills
    assert start.calls[-1] == ("mcp", "mcp__tiny__rules")


def test_codex_reports_tokens_and_no_cost(tmp_path):
    start = read("codex", tmp_path, recorded("codex_success"))
    assert (start.report.ending, start.report.message) == ("done", "Fixed add.")
    assert start.report.models == {"m": ModelUsage(tokens=calls(3, 0), cost_usd=None)}
    assert start.report.turns is None
    assert start.calls == [
        ("edit", "/workspace/calc.py"),
        ("shell", "/bin/bash -lc 'echo hi > out.txt; cat calc.py'"),
    ]
    assert start.finished


def test_a_resumed_codex_thread_is_charged_the_difference(tmp_path):
    earlier = Report("done", session_id=THREAD, models={"m": ModelUsage(tokens=calls(2, 0))})
    start = read("codex", tmp_path, recorded("codex_success"), earlier=[earlier])
    assert start.tokens == {"m": calls(1, 0)}


def test_a_failed_codex_turn_is_not_free_when_its_rollout_is_missing(tmp_path):
    start = read("codex", tmp_path, recorded("codex_failure_429"), exit_code=1)
    assert (start.report.ending, start.report.models) == ("rate-limit", None)

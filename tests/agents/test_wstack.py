"""WrongStack's documented output. The program that the sandbox runs here is a stand-in."""

import json

import pytest

from pinbench.agents.protocol import AGENT, ModelAccess
from pinbench.agents.registry import find_agent
from pinbench.sandbox.protocol import Mount
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import Rig, read, session_of

USAGE = {"input": 900, "output": 80, "iterations": 3, "cost": 0.02, "elapsedMs": 5}
DONE = {"status": "done", "finalText": "Fixed.", "error": None, "usage": USAGE}
TOKENS = Tokens(input=900, output=80)

STAND_IN = """#!/usr/bin/env python3
import json, os, sys
from pathlib import Path

home = Path(os.environ["WRONGSTACK_HOME"])
flags = dict(argument[2:].partition("=")[::2] for argument in sys.argv[1:])
given = {"stdin": sys.stdin.read(), "config": json.loads((home / "config.json").read_text())}
Path("given").write_text(json.dumps(flags | given))
log = home / "projects/p/sessions/2026-12-25/sess_1.jsonl"
log.parent.mkdir(parents=True, exist_ok=True)
with log.open("a") as file:
    call = {"type": "tool_use", "id": "1", "name": "Multi-Edit", "input": {"path": flags["prompt"]}}
    print(json.dumps(call), file=file)
print(Path("answer").read_text(), end="")
"""


@pytest.fixture
def wstack(tmp_path):
    return lambda *lines, **fields: read("wstack", tmp_path, *lines, **fields)


@pytest.fixture
def rig(bubblewrap, tmp_path):
    program = tmp_path / "kit/node_modules/.bin/wstack"
    program.parent.mkdir(parents=True)
    program.write_text(STAND_IN)
    program.chmod(0o755)
    rig = Rig("wstack", tmp_path, bubblewrap, mounts=(Mount(tmp_path / "kit", AGENT),))
    rig.write("answer", json.dumps(DONE))
    return rig


def given(rig):
    return json.loads((rig.project / "given").read_text())


def test_the_result_is_the_last_line_with_a_status(wstack):
    start = wstack(b"banner\n", {"status": "failed"}, DONE, {"level": "info"}, {"status": 7})
    assert (start.report.ending, start.report.message, start.report.turns) == ("done", "Fixed.", 3)
    assert start.report.models == {"m": ModelUsage(tokens=TOKENS, cost_usd=0.02)}


def test_a_cost_of_zero_is_unknown_and_its_counts_are_a_lower_bound(wstack):
    report = wstack(DONE | {"usage": USAGE | {"cost": 0}}).report
    assert (report.models, report.seen) == (None, {"m": ModelUsage(tokens=TOKENS)})


def failure(code, message="No."):
    return {"status": "failed", "error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        (failure("PROVIDER_RATE_LIMITED"), "rate-limit"),
        (failure("PROVIDER_RATE_LIMITED", "insufficient_quota"), "usage-limit"),
        (failure("PROVIDER_AUTH_FAILED"), "provider-error"),
        (failure("PROVIDER_CONTEXT_OVERFLOW"), "crashed"),
        (failure("TOOL_TIMEOUT", "rate limit test timed out"), "crashed"),
        ({"status": "failed", "error": "anthropic HTTP 429"}, "rate-limit"),
        ({"status": "failed", "error": "anthropic HTTP 529"}, "rate-limit"),
        ({"status": "max_iterations"}, "crashed"),
        ({"status": "aborted"}, "crashed"),
        ({"status": "aborted", "budget": {"limitUsd": 0.01, "exceeded": True}}, "cost-cap"),
    ],
)
def test_the_status_decides_though_an_older_build_exits_0(wstack, fields, ending):
    start = wstack(DONE | fields, exit_code=0)
    assert (start.report.ending, start.cost) == (ending, 0.02)


def test_no_result_is_a_crash_of_unknown_cost_and_a_bad_flag_is_no_start(wstack):
    crashed, refused = wstack(exit_code=1).report, wstack(exit_code=2).report
    assert (crashed.ending, crashed.models) == ("crashed", None)
    assert (refused.ending, refused.models) == ("not-started", {})


def test_a_resumption_names_the_session_and_traces_only_its_own_calls(rig):
    rig.write("answer", json.dumps(DONE | {"sessionId": "2026-12-25/sess_1"}))
    access = ModelAccess("openai", "http://x.test", "made-up", "KEY")
    first = rig.alone(message="--help", access=access)
    assert (given(rig)["provider"], given(rig)["model"]) == ("openai", "m")
    assert given(rig)["config"]["providers"]["openai"]["baseUrl"] == "http://x.test/v1"
    second = rig.alone(message="Yes.", access=access)
    assert given(rig)["resume"] == "2026-12-25/sess_1"
    assert (first.calls, second.calls) == ([("edit", "--help")], [("edit", "Yes.")])
    assert second.report.ending == "done"


def test_a_build_without_sessions_is_told_the_conversation_again(rig):
    rig.alone(message="Paint it.")
    rig.alone(message="Yes.")
    assert given(rig)["prompt"] == "Paint it.\n\nYou answered:\nFixed.\n\nYes."


def test_a_prompt_too_long_for_an_argument_is_piped(rig):
    rig.alone(message="x" * 200_000, model="google/gemini-9")
    assert (given(rig)["prompt"], given(rig)["stdin"]) == (" ", "x" * 200_000)
    assert (given(rig)["provider"], given(rig)["model"]) == ("google", "gemini-9")


def test_its_web_tools_are_disabled_without_a_network(tmp_path):
    launch = find_agent("wstack").launch(session_of("wstack", tmp_path / "home", network=False))
    assert json.loads(launch.argv[5])["tools"] == {"disabledTools": ["search", "fetch"]}

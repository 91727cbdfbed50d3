import json

import pytest

from pinbench.agents.command import read_usage_line
from pinbench.agents.protocol import ModelAccess, Report
from pinbench.agents.registry import find_agent
from pinbench.agents.stream import LINE_LIMIT, MESSAGE_LIMIT
from pinbench.spec.arm import McpServer
from pinbench.spec.campaign import AgentSpec
from pinbench.store.usage import ModelUsage, Tokens
from support.agent_rig import Rig, session_of

AGENT = find_agent("command")


@pytest.fixture
def rig(bubblewrap, tmp_path):
    return Rig("command", tmp_path, bubblewrap)


def script(text):
    return {"run": ["sh", "-c", text]}


def test_it_gets_the_prompt_and_then_the_reply_on_standard_input(rig):
    say = 'echo "$PWD $PINBENCH_STEP ${PINBENCH_RESUME-no} $PINBENCH_MODEL $PINBENCH_COST_CAP_USD"'
    spec = script(f'cat > heard; {say}; echo \'{{"cost_usd": 0.01, "turns": 2}}\'')
    prompt = "- /é\n" * 50_000
    first = rig.alone(spec=spec, step=3, message=prompt, cost_cap_usd=0.00005)
    assert (rig.project / "heard").read_text() == prompt
    assert (first.report.ending, first.cost, first.report.turns) == ("done", 0.01, 2)
    assert first.report.message == "/workspace 3 no m 0.000050000"
    assert [(event.kind, event.text) for event in first.trace] == [("final", first.report.message)]

    second = rig.alone(spec=spec, step=3, message="Yes.")
    assert (rig.project / "heard").read_text() == "Yes."
    assert second.report.message.split()[2] == "1"


def test_a_failure_keeps_its_usage_and_its_reason(rig):
    start = rig.alone(spec=script("echo Half.; echo '{\"cost_usd\": 2}'; echo Oops >&2; exit 3"))
    assert (start.report.ending, start.cost) == ("crashed", 2)
    assert [event.text for event in start.trace] == ["Half.", "Exit code 3. Oops"]


@pytest.mark.parametrize("program", ["no-such-program", "./not-executable"])
def test_a_program_that_cannot_start_has_cost_nothing(rig, program):
    rig.write("not-executable", "#!/bin/sh\n")
    report = rig.alone(spec={"run": [program]}).report
    assert (report.ending, report.models) == ("not-started", {})
    assert program in report.message


def test_a_script_that_calls_a_missing_program_has_crashed_at_an_unknown_cost(rig):
    start = rig.alone(spec=script("no-such-program"))
    assert (start.exit.code, start.report.ending, start.report.models) == (127, "crashed", None)


def test_the_arms_mcp_servers_come_in_a_file(rig):
    servers = {"tiny": McpServer(run=["serve", "-v"], env={"A": "b"})}
    rig.alone(spec=script('cp "$PINBENCH_MCP_CONFIG" got'), mcp=servers)
    server = {"type": "stdio", "command": "serve", "args": ["-v"], "env": {"A": "b"}}
    assert json.loads((rig.project / "got").read_text()) == {"mcpServers": {"tiny": server}}


@pytest.mark.parametrize(
    ("access", "variables"),
    [
        (None, {}),
        (
            ModelAccess("anthropic", "http://x.test", "k", "ANTHROPIC_API_KEY"),
            {"ANTHROPIC_BASE_URL": "http://x.test", "ANTHROPIC_API_KEY": "k"},
        ),
        (
            ModelAccess("openai", "http://x.test", "k", "OPENAI_API_KEY"),
            {"OPENAI_BASE_URL": "http://x.test/v1", "OPENAI_API_KEY": "k"},
        ),
        (ModelAccess("openai", None, "k", "MY_KEY"), {"MY_KEY": "k", "OPENAI_API_KEY": "k"}),
    ],
)
def test_model_access_comes_in_the_usual_variables(tmp_path, access, variables):
    env = AGENT.launch(session_of("command", tmp_path, spec=script(""), access=access)).env
    assert {name: env[name] for name in env if not name.startswith("PINBENCH_")} == variables


def test_it_needs_a_program_and_takes_no_disallowed_tools():
    spec = AgentSpec(kind="command", version="1", effort="low", disallowed_tools=["Bash"])
    missing, ignored = AGENT.problems(spec, ["m"])
    assert "needs agent.run" in missing
    assert ignored.startswith("agent.disallowed_tools has no effect")


@pytest.fixture
def split(tmp_path):
    def read(printed):
        (tmp_path / "out").write_bytes(printed if isinstance(printed, bytes) else printed.encode())
        return read_usage_line(tmp_path / "out", "m")

    return read


def test_the_last_line_is_the_usage_and_the_rest_the_message(split):
    counts = {"input_tokens": 1, "output_tokens": 2, "cache_read_tokens": 3}
    line = json.dumps({"cost_usd": 0.5, **counts, "cache_write_tokens": 4, "turns": 5})
    tokens = Tokens(input=1, output=2, cache_read=3, cache_write=4)
    assert split(f"One.\nTwo?\r\n{line}\r\n \n" + "\n" * 2**21) == Report(
        "done", "One.\nTwo?", models={"m": ModelUsage(tokens=tokens, cost_usd=0.5)}, turns=5
    )


@pytest.mark.parametrize("printed", ["", "Done.", "[1]", "3", '{"cost_usd": 1}\nDone.', '{"cost_u'])
def test_any_other_last_line_is_part_of_the_message(split, printed):
    assert split(printed + "\n") == Report("done", printed)


def test_a_cost_of_zero_is_known(split):
    assert split('{"cost_usd": 0}').models == {"m": ModelUsage(cost_usd=0)}


@pytest.mark.parametrize("cost", ["-0.1", '"0.1"', "null", "true", "NaN", "1e999", "9" * 400])
def test_an_unsound_cost_is_unknown(split, cost):
    assert split(f'{{"cost_usd": {cost}}}').models is None
    counted = split(f'{{"cost_usd": {cost}, "input_tokens": 7, "output_tokens": 0}}')
    assert counted.models == {"m": ModelUsage(tokens=Tokens(input=7), cost_usd=None)}


@pytest.mark.parametrize(
    "rest", ["", ', "output_tokens": -1', ', "output_tokens": 0, "cache_read_tokens": "many"']
)
def test_counts_that_are_not_all_there_are_not_offered_for_pricing(split, rest):
    line = split(f'{{"input_tokens": 7{rest}}}')
    assert (line.models, line.seen) == (None, {"m": ModelUsage(tokens=Tokens(input=7))})


def test_a_line_that_says_nothing_is_not_free(split):
    assert split('Done.\n{"input_tokens": 0, "output_tokens": 0}') == Report("done", "Done.")


def test_a_long_message_keeps_its_end(split):
    line = split(b"\xff" * 2 * LINE_LIMIT + b' Shall I?\n{"cost_usd": 1}')
    assert (len(line.message), line.message[-8:]) == (MESSAGE_LIMIT, "Shall I?")
    assert line.models["m"].cost_usd == 1


def test_the_end_of_an_overlong_line_is_not_taken_for_a_line(split):
    assert split(b"x" + b" " * 2 * LINE_LIMIT + b'{"cost_usd": 0}').models is None

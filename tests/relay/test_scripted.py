"""The scripted model on the wire. tests/agents drives the real agents with it."""

import json
import random
import subprocess
import textwrap
import threading

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.agents.registry import known_dialect
from pinbench.relay.moves import SUBMIT, Write
from pinbench.relay.scripted import Memory, Scripted
from pinbench.spec.scenario import Move
from pinbench.store.usage import Tokens
from support.agent_rig import calling, failing
from support.model_api import PATIENCE, SONNET, ask, asking

CLAUDE = [{"name": name} for name in ("Bash", "Read", "Skill", "Write")]
CODEX = [
    {"type": "function", "name": "exec_command"},
    {"type": "function", "name": "write_stdin"},
    {"type": "custom", "name": "apply_patch", "format": {}},
]
MINI = [{"type": "function", "function": {"name": "bash"}}]
PATHS = {"messages": "/v1/messages", "responses": "/v1/responses", "chat": "/v1/chat/completions"}


@pytest.fixture
def agent(open_line):
    class Agent:
        def __init__(self, script, wire="messages", tools=CLAUDE):
            moves = script if callable(script) else lambda heard: iter(script)
            self.model = Scripted(
                moves, "anthropic" if wire == "messages" else "openai", known_dialect()
            )
            self.line, self.wire, self.tools = open_line(self.model), wire, tools

        def send(self, *items, headers=None, **body):
            listed = {"input" if self.wire == "responses" else "messages": items}
            body = {"model": SONNET, "tools": self.tools, **listed, **body}
            return ask(self.line, body, PATHS[self.wire], headers)

        def reply(self, *items, **body):
            """The reply's blocks, items or message."""
            whole = json.loads(self.send(*items, **body).body)
            return whole.get("content") or whole.get("output") or whole["choices"][0]["message"]

    return Agent


def result(block, text, **more):
    content = [{"type": "tool_result", "tool_use_id": block["id"], "content": text, **more}]
    return {"role": "user", "content": content}


def output(item, text):
    return {"type": "function_call_output", "call_id": item["call_id"], "output": text}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("wire", "tools", "model", "cache_write", "usd"),
    [
        ("messages", CLAUDE, SONNET, 800, 0.0132),
        ("messages", CLAUDE, "claude-haiku-4-5", 800, 0.0044),
        ("responses", CODEX, "gpt-5.5", 0, 0.018),
        ("chat", MINI, "no-such-model", 0, 0.0102),
    ],
)
def test_the_relay_counts_what_was_billed(agent, stream, wire, tools, model, cache_write, usd):
    asker = agent([Move(run="true"), failing(500), Move(say="Bye.")], wire, tools)
    assert [asker.send(model=model, stream=stream).status for _ in range(3)] == [200, 500, 200]
    tally = asker.line.tally()
    expected = {model: Tokens(input=2000, output=200, cache_read=4000, cache_write=cache_write)}
    assert asker.model.billed == {name: u.tokens for name, u in tally.models.items()} == expected
    assert (tally.complete, tally.calls, tally.at_least_usd) == (True, 2, pytest.approx(usd))


def test_moves_become_claude_codes_tools(agent):
    moves = [
        Move(read="a"),
        Move(run="ls"),
        Move(skill="s"),
        calling("mcp__t__r", {"k": 1}),
        Write("b", b"x\n"),
    ]
    asker = agent(moves)
    assert [[(each["name"], each["input"]) for each in asker.reply()] for _ in moves] == [
        [("Read", {"file_path": "/workspace/a"})],
        [("Bash", {"command": "ls"})],
        [("Skill", {"skill": "s"})],
        [("mcp__t__r", {"k": 1})],
        [
            ("Bash", {"command": "rm -f /workspace/b"}),
            ("Write", {"file_path": "/workspace/b", "content": "x\n"}),
        ],
    ]


def test_with_no_shell_a_file_is_read_before_it_is_written(agent):
    asker = agent([Write("b", b"x\n")], tools=[{"name": "Read"}, {"name": "Write"}])
    read, write = asker.reply()
    asker.send(result(read, "File does not exist.", is_error=True), result(write, "Created."))
    assert (read["name"], write["name"], asker.model.failed_calls) == ("Read", "Write", [])


def test_moves_become_codexs_tools(agent):
    asker = agent([Write("b", b"x\n\ny\n"), calling("mcp__tiny__rules", {})], "responses", CODEX)
    patch = "*** Begin Patch\n*** Add File: /workspace/b\n+x\n+\n+y\n*** End Patch\n"
    assert asker.reply()[-1]["input"] == patch
    (call,) = asker.reply()
    assert (call["namespace"], call["name"]) == ("mcp__tiny", "rules")


@pytest.mark.parametrize(
    "move",
    [
        Write("empty", b""),
        Write("crlf", b"a\r\nb\r\n"),
        Write("trailing", b"a \n"),
        Write("new/folder/binary", bytes(range(256))),
        Write("run.sh", b"#!/bin/sh\n", executable=True),
        Write("-it's $(a) name", b"text\n"),
        Write("large", random.Random(0).randbytes(200_000)),
    ],
    ids=lambda move: move.path,
)
def test_what_an_editing_tool_would_alter_goes_through_the_shell(
    agent, tmp_path, monkeypatch, move
):
    monkeypatch.setattr("pinbench.relay.moves.WORKSPACE", str(tmp_path))
    file, asker = tmp_path / move.path, agent([move])
    if file.parent.exists():
        file.write_text("The old content is longer.")
        file.chmod(0o755)
    while (block := asker.reply()[0])["type"] == "tool_use":
        subprocess.run(["sh", "-c", block["input"]["command"]], check=True)
    assert (file.read_bytes(), bool(file.stat().st_mode & 0o100)) == (move.content, move.executable)


def test_mini_swe_agent_reads_a_skill_and_submits_its_message(agent, tmp_path, monkeypatch):
    monkeypatch.setattr("pinbench.relay.moves.WORKSPACE", str(tmp_path))
    (tmp_path / ".claude/skills/s").mkdir(parents=True)
    (tmp_path / ".claude/skills/s/SKILL.md").write_text("How to.")
    text = "-n It's $HOME, 100%s \\n\n\nShall I?"
    asker = agent([Move(skill="s"), calling("mcp__t__r", {}), Move(say=text)], "chat", MINI)

    def printed():
        (call,) = asker.reply({"role": "user", "content": f"End with echo {SUBMIT}"})["tool_calls"]
        command = json.loads(call["function"]["arguments"])["command"]
        return subprocess.check_output(["sh", "-c", command], text=True)

    assert [printed() for _ in range(3)] == ["How to.", f"{SUBMIT}\n{text}", f"{SUBMIT}\nDone."]
    assert asker.model.failed_calls == ["call mcp__t__r: the agent offers no tool for this"]


def test_side_calls_use_up_no_move(agent):
    asker = agent([Move(say="one"), Move(say="two")])
    replies = [
        asker.reply(tools=[], headers={"User-Agent": "claude-cli/2.1.358"}),
        asker.reply(),
        asker.reply(tools=[]),
        asker.reply(tools=[{"type": "web_search_20250305", "name": "web_search"}]),
        asker.reply(),
        asker.reply(),
    ]
    assert [blocks[0]["text"] for blocks in replies] == ["OK.", "one", "OK.", "OK.", "two", "Done."]


def test_an_agent_with_no_tools_gets_the_messages_and_fails_the_other_moves(agent):
    asker = agent([Move(say=" one\n"), Move(run="ls"), Move(say="two")], tools=[])
    assert [asker.reply()[0]["text"] for _ in range(2)] == [" one\n", "two"]
    assert asker.model.failed_calls == ["run ls: the agent offers no tool for this"]


def test_a_failure_has_its_status_message_and_headers(agent):
    response = agent([failing(429, message="Slow down.", headers={"retry-after": "1"})]).send()
    assert (response.status, response.getheader("retry-after")) == (429, "1")
    assert json.loads(response.body)["error"] == {
        "type": "rate_limit_error",
        "message": "Slow down.",
    }


def test_a_stalled_call_that_is_given_up_bills_nothing_and_keeps_the_next_move(agent):
    stalled = threading.Event()

    def script(heard):
        stalled.set()
        yield from (Move(stall=3600), Move(say="late"))

    asker = agent(script)
    with asking(asker.line):
        assert stalled.wait(PATIENCE)
    assert (asker.line.tally().complete, asker.model.billed) == (False, {})
    assert asker.reply()[0]["text"] == "late"


def test_a_move_is_drawn_after_the_last_ones_result_was_heard(agent):
    def script(heard):
        yield Move(read="RULES.md")
        texts = ("In the system prompt.", "Rule one.\nRule two.", "My own words.", "RULES.md")
        yield Move(say=repr([heard(text) for text in texts]))

    asker = agent(script)
    (read,) = asker.reply(system=[{"type": "text", "text": "In the system prompt."}])
    own = {"role": "assistant", "content": [{"type": "text", "text": "My own words."}, read]}
    (said,) = asker.reply(own, result(read, [{"text": "1\tRule one.\n2\tRule two."}]))
    assert said["text"] == "[True, True, False, False]"


def test_a_failed_call_is_kept_once_and_cut_short(agent):
    asker = agent([Move(run="openspec x"), Move(run="true")])
    (first,) = asker.reply()
    failed = result(first, "Exit code 127\n" + "x" * 100_000 + "\nnot found", is_error=True)
    (second,) = asker.reply(failed)
    asker.send(failed, result(second, '{"returncode": 1, "said": "by a command"}'))
    (failure,) = asker.model.failed_calls
    assert failure.startswith("run openspec x: Exit code 127")
    assert (failure.endswith("not found"), len(failure) < 2100) == (True, True)


@pytest.mark.parametrize(
    ("text", "failures"),
    [
        ("Wall time: 0.1 seconds\nProcess exited with code 3\nOutput:\noops", 1),
        ("Process exited with code 0\nOutput:\nProcess exited with code 3\n", 0),
        ('exec_command failed: CreateProcess { message: "Rejected" }', 1),
        ("unsupported call: NoSuch", 1),
    ],
)
def test_codexs_failures_are_read_from_the_heading_of_a_result(agent, text, failures):
    asker = agent([Move(run="x")], "responses", CODEX)
    asker.send(output(asker.reply()[0], text))
    assert len(asker.model.failed_calls) == failures


@pytest.mark.parametrize(
    ("text", "failures"),
    [('{"returncode": 0, "output": "no"}', 0), ('{"returncode": 2, "output": ""}', 1)],
)
def test_mini_swe_agents_failures_are_read_from_its_json(agent, text, failures):
    asker = agent([Move(run="x")], "chat", MINI)
    (call,) = asker.reply()["tool_calls"]
    asker.send({"role": "tool", "tool_call_id": call["id"], "content": text})
    assert len(asker.model.failed_calls) == failures


def test_a_command_that_codex_leaves_running_is_waited_for(agent):
    asker = agent([Move(run="slow"), Move(say="after")], "responses", CODEX)
    (run,) = asker.reply()
    (wait,) = asker.reply(output(run, "Process running with session ID 7\nOutput:\n"))
    (said,) = asker.reply(output(wait, "Process exited with code 1\nOutput:\nlate"))
    assert (wait["name"], json.loads(wait["arguments"])["session_id"]) == ("write_stdin", 7)
    assert said["content"][0]["text"] == "after"
    assert asker.model.failed_calls == ["run slow: Process exited with code 1\nOutput:\nlate"]


def test_a_script_that_raises_fails_loudly(agent):
    asker = agent(lambda heard: iter([{}["gone"]]))
    assert asker.send().status == 400
    assert asker.model.failed_calls == ["the script: KeyError: 'gone'"]


RULES = (
    '# Rules\n\n1. Say "it\'s" <so>, in C:\\new — é😀\n\t- nested\n\n2026\n' + "long words " * 12
)


def numbered(text, form):
    return "\n".join(form.format(n, line) for n, line in enumerate(text.split("\n"), 1))


WRAPPINGS = {
    "plain": lambda text: f"Before.\n{text}\nAfter.",
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "indented": lambda text: "context: |\n" + textwrap.indent(text, "    "),
    "tab-numbered": lambda text: numbered(text, "{}\t{}"),
    "arrow-numbered": lambda text: numbered(text, "{:>6}→{}"),
    "json": lambda text: json.dumps({"context": text}),
    "json in json": lambda text: json.dumps({"output": json.dumps({"context": text})}),
    "numbered in json": lambda text: json.dumps(numbered(f"first\n{text}", "{:>6}\t{}")),
    "json numbered": lambda text: numbered(json.dumps({"context": text}, indent=2), "{}\t{}"),
    "yaml": lambda text: yaml.safe_dump({"context": text}, width=30),
    "yaml numbered": lambda text: numbered(yaml.safe_dump({"a": text}, width=30), "{}\t{}"),
    "yaml in json": lambda text: json.dumps(yaml.safe_dump({"context": text}, width=30)),
}


def told(*texts):
    memory = Memory()
    memory.add(texts)
    return memory.heard


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_text_is_found_in_its_wrapping_and_another_is_not(wrapping):
    heard = told(WRAPPINGS[wrapping](RULES))
    assert heard(RULES)
    assert not heard(RULES.replace("2026", "2027"))
    assert not heard(RULES + "\nOne more rule.")


def test_a_text_is_not_pieced_together_from_several():
    assert not told("one two", "three")("two three")


@settings(derandomize=True, database=None, deadline=None, max_examples=80)
@given(st.text("ab1 \n\t\\\"':#é😀", min_size=1), st.sampled_from(sorted(WRAPPINGS)))
def test_any_text_is_found_in_any_wrapping(text, wrapping):
    assert told(WRAPPINGS[wrapping](text))(text)

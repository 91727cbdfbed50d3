"""What each agent's reader makes of its logs."""

import json

import pytest

from pinbench.relay.moves import Write
from pinbench.rules.work import work_of
from pinbench.spec.arm import McpServer
from pinbench.spec.scenario import Move
from pinbench.store.usage import Tokens
from support.agent_rig import calling
from support.logs import (
    ROOT,
    bash,
    claude,
    codex,
    commands,
    edits,
    function,
    meta,
    read,
    save,
    session_of,
    tool,
    unique,
    uses,
)

PATCH = "*** Begin Patch\n*** Update File: old.txt\n@@\n a\n-b\n+B\n*** End Patch"
GUARD = "! grep -q forbidden || { echo No. >&2; exit 2; }"


def real_session(rig, *moves):
    """Run the agent with a skill, hooks and a server, and return the session that it logged."""
    rig.write("old.txt", "a\nb\n")
    skill = "---\nname: tidy\ndescription: Tidies.\n---\nSweep.\n"
    hooks = {
        event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]
        for event, matcher, command in [("PreToolUse", "Bash", GUARD), ("Stop", "", "exit 1")]
    }
    for folder, settings in [
        (".claude", ".claude/settings.json"),
        (".agents", ".codex/hooks.json"),
    ]:
        rig.write(f"{folder}/skills/tidy/SKILL.md", skill)
        rig.write(settings, json.dumps({"hooks": hooks}))
    server = McpServer(run=["python3", "/workspace/mcp_server.py", "0"], env={"RULE": "Cents."})
    shared = (
        Move(skill="tidy"),
        Move(run="exit 3"),
        Move(run="echo forbidden"),
        Write("new.txt", b"42\n"),
    )
    start = rig.start(
        *shared, calling("mcp__own__rules", {}), *moves, Move(say="Done."), mcp={"own": server}
    )
    (session,), _ = read(rig.home)

    assert (session.id, session.root) == (start.report.session_id, "/workspace")
    assert not session.skipped
    assert {call.model for call in session.calls} == {rig.agent.scripted_as}
    billed = start.model.billed[rig.agent.scripted_as]
    assert sum((call.tokens for call in session.calls), Tokens()) == billed
    assert edits(session) == [
        ("new.txt", "added", ["+42"]),
        ("old.txt", "changed", [" a", "-b", "+B"]),
    ]
    assert ("exit 3", True) in commands(session)
    acts = work_of(session.events, session.edits).activity.acts
    assert [act.event.text for act in acts if act.was_refused] == ["echo forbidden"]
    return session


def test_the_real_claude_codes_log(real):
    file = {"file_path": "/workspace/old.txt"}
    task = {"description": "d", "prompt": "p", "run_in_background": False}
    session = real_session(
        real("claude-code"),
        calling("Read", file),
        calling("Edit", file | {"old_string": "b", "new_string": "B"}),
        *(calling("Agent", task), Move(run="echo helped"), Move(say="Helped.")),
    )
    assert [e.text for e in session.events if e.subagent and e.action] == ["echo helped"]
    assert uses(session) == [
        ("skill", "tidy", False),
        ("hook", GUARD, False),
        ("mcp", "own", False),
        ("subagent", "general-purpose", False),
        ("hook", "exit 1", True),
    ]


def test_the_real_codexs_log(real):
    rig = real("codex")
    rig.write(".codex/config.toml", "features.code_mode = true")
    script = f'await tools.exec_command({{cmd: "exit 5"}}); await tools.apply_patch({PATCH!r})'
    slow = calling("exec_command", {"cmd": "sleep 0.6; exit 4", "yield_time_ms": 250})
    session = real_session(rig, calling("exec", {"input": script}), slow)
    assert commands(session)[-2:] == [("exit 5", True), ("sleep 0.6; exit 4", True)]
    assert uses(session) == [("skill", "tidy", False), ("mcp", "own", False)]


def test_a_replys_usage_counts_once_with_its_largest_output(tmp_path):
    def block(second, output, model="m"):
        usage = {"input_tokens": 7, "cache_creation_input_tokens": 50, "output_tokens": output}
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": 30}
        reply = {"id": model, "model": model, "content": [], "usage": usage}
        return claude("assistant", second, message=reply)

    lines = block(1, 1), block(2, 90), block(3, 1), block(4, 0, "<synthetic>")
    (call,) = session_of(tmp_path, *lines).calls
    assert (call.tokens, call.cache_write_1h) == (Tokens(input=7, output=90, cache_write=50), 30)


def test_an_edit_comes_from_its_result_or_else_from_its_input(tmp_path):
    change = {"file_path": f"{ROOT}/a.py", "old_string": "x\n", "new_string": "x\ny\n"}
    whole = {"file_path": "b.py", "content": "z"}
    made = {"type": "update", "structuredPatch": [{"newStart": 40, "lines": [" y", "+z"]}]}
    session = session_of(
        tmp_path,
        *tool(1, "Edit", change, outcome="Edited."),
        *tool(2, "Edit", change, "<tool_use_error>Not read yet.", failed=True),
        *tool(3, "Write", whole, outcome=made),
        tool(4, "Write", whole | {"file_path": "c.py"})[0],
    )
    assert edits(session) == [
        ("a.py", "changed", ["-x", "+x", "+y"]),
        ("b.py", "changed", [" y", "+z"]),
        ("c.py", "added", ["+z"]),
    ]
    assert session.edits[1].patches[0].start == 40


def test_a_long_output_keeps_its_head_and_tail(tmp_path):
    session = session_of(tmp_path, *bash(1, "pytest", result=f"first{'.' * 99_999}\n2 passed"))
    text = session.events[1].text
    assert (text[:5], text[-8:], len(text) < 5000) == ("first", "2 passed", True)


def test_slash_commands_and_hooks_count_once_for_each_use(tmp_path):
    typed = "<command-message>ship</command-message>\n<command-name>/ship</command-name>"
    began = {"type": "hook_progress", "hookEvent": "Stop", "command": "lint"}
    ended = {"hookInfos": [{"command": "lint"}], "hookErrors": ["Failed with status 1"]}
    session = session_of(
        tmp_path,
        claude("user", 1, message={"content": typed}),
        claude("user", 2, message={"content": f"What does {typed} mean?"}),
        claude("progress", 3, data=began, toolUseID=unique(0)),
        claude("system", 4, subtype="stop_hook_summary", toolUseID=unique(0), **ended),
    )
    assert uses(session) == [("command", "ship", False), ("hook", "lint", True)]
    assert [(event.action, event.text) for event in session.events] == [("skill", "ship")]


def test_codexs_exit_codes_in_each_of_their_forms(tmp_path):
    def wrapped(code):
        return json.dumps({"output": "", "metadata": {"exit_code": code}})

    running = "Process running with session ID {}\nOutput:\n".format
    session = session_of(
        tmp_path,
        meta(),
        *function(1, "shell", {"command": ["bash", "-lc", "a && b"]}, wrapped(2)),
        *function(2, "shell", {"command": ["c", "d e"], "workdir": "src"}, wrapped(0)),
        *function(3, "shell_command", {"command": "f"}, "Exit code: 1\nOutput:\n"),
        *function(
            4, "exec_command", {"cmd": "g"}, "Process exited with code 0\nOutput:\nExit code: 1"
        ),
        *function(5, "exec_command", {"cmd": "h"}, running(7)),
        *function(6, "exec_command", {"cmd": "i"}, running(8)),
        *function(7, "write_stdin", {"session_id": 7}, running(7)),
        *function(8, "write_stdin", {"session_id": 7}, "Process exited with code 1\nOutput:\n"),
    )
    calls = work_of(session.events, []).calls
    assert [(call.command.program, call.command.succeeded) for call in calls[2:]] == [
        ("c", True),
        ("f", False),
        ("g", True),
        ("h", False),
        ("i", None),
    ]
    assert commands(session)[:2] == [("a && b", True), ("c 'd e'", False)]
    assert session.events[2].details == {"cwd": "/workspace/src"}


CHANGED = [("old.txt", "changed", [" a", "-b", "+B"])]
MANY = "*** Add File: n\n+1\n*** Delete File: d\n*** Update File: m\n*** Move to: k\n@@\n+2\n"


@pytest.mark.parametrize(
    ("name", "given", "output", "expected"),
    [
        ("apply_patch", {"input": PATCH}, "Done!", CHANGED),
        ("apply_patch", {"input": PATCH}, "apply_patch verification failed: no such line", []),
        ("shell", {"command": ["apply_patch", PATCH]}, "Exit code: 0", CHANGED),
        ("exec_command", {"cmd": f"echo apply_patch '{PATCH}'"}, "", []),
        (
            "exec_command",
            {"cmd": f"cd .. && apply_patch <<'EOF'\n{PATCH}\nEOF\nfalse", "workdir": "src"},
            "Process exited with code 1\nOutput:\nSuccess. Updated the following files:",
            CHANGED,
        ),
        (
            "apply_patch",
            {"input": f"*** Begin Patch\n{MANY}*** End Patch"},
            "",
            [
                ("n", "added", ["+1"]),
                ("d", "deleted", []),
                ("m", "deleted", []),
                ("k", "changed", ["+2"]),
            ],
        ),
    ],
)
def test_codexs_patches(tmp_path, name, given, output, expected):
    assert edits(session_of(tmp_path, meta(), *function(1, name, given, output))) == expected


def test_codexs_running_totals_and_copied_history_count_once(tmp_path):
    def total(second, tokens):
        used = {"input_tokens": tokens, "cached_input_tokens": tokens // 2}
        return codex("event_msg", second, type="token_count", info={"total_token_usage": used})

    def turn(second, command, tokens):
        context = codex("turn_context", second, turn_id=command, model="m")
        run = function(second, "exec_command", {"cmd": command}, "")
        return [context, *run, total(second, tokens), total(second, tokens)]

    history = [meta("parent"), *turn(1, "one", 100)]
    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
    save(tmp_path / "c", *history, *turn(5, "four", 120))
    save(tmp_path / "b", meta("child", 2, source=spawned), *history, *turn(3, "two", 140))
    save(tmp_path / "d", meta("grandchild", 4, parent_thread_id="child"), *turn(4, "three", 6))
    save(tmp_path / "a", meta("fork", 6, forked_from_id="parent"), *history, *turn(7, "five", 108))

    (parent, fork), _ = read(tmp_path)

    assert [command for command, _ in commands(parent)] == ["one", "two", "three", "four"]
    used = [(call.tokens.input, call.tokens.cache_read, call.subagent) for call in parent.calls]
    assert used == [(50, 50, False), (20, 20, True), (3, 3, True), (10, 10, False)]
    assert (commands(fork), [call.tokens.total for call in fork.calls]) == ([("five", False)], [8])

"""What the readers make of the logs of Gemini CLI, Qwen Code, Copilot CLI and OpenCode."""

import json
import random
import shutil
import sqlite3
import sys
from contextlib import closing
from hashlib import sha256
from subprocess import PIPE, Popen

import pytest

from pinbench.agents import log_files
from pinbench.agents.acp.logs.calls import UNCOUNTED
from pinbench.agents.log_files import BROKEN, TOO_LARGE, UNREADABLE
from pinbench.audit.costs import priced
from pinbench.rules.work import work_of
from pinbench.store.usage import Tokens
from support.logs import (
    ROOT,
    commands,
    damaged,
    edits,
    move_home,
    read,
    save,
    session_of,
    unique,
    uses,
)
from support.recipe_logs import (
    SAMPLES,
    copilot,
    copilot_call,
    copilot_start,
    database,
    exported,
    gemini_call,
    gemini_start,
    opencode_call,
    qwen,
    qwen_call,
    write_sample,
)

ONE_CALL = Tokens(input=600, output=100, cache_read=400)
WRITER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.execute("UPDATE part SET data = replace(data, 'pytest', 'tox')")
database.execute("BEGIN")
database.execute("DELETE FROM part")
print(flush=True)
sys.stdin.read()
database.close()
"""


def total(session):
    return sum((call.tokens for call in session.calls), Tokens())


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("kind", SAMPLES)
def test_commands_edits_parts_and_tokens_are_read_whatever_the_file_is_called(tmp_path, kind):
    write_sample(kind, tmp_path / "notes")
    shutil.copy(tmp_path / "notes", tmp_path / "copy")
    (session,), skipped = read(tmp_path)

    assert (session.agent, session.root, skipped) == (kind, ROOT, {})
    assert session.started.isoformat() == "2026-03-01T10:00:00+00:00"
    work = work_of(session.events, session.edits)
    ran = [(call.command.program, call.command.succeeded) for call in work.calls if call.command]
    assert ran == [("pytest", False), ("ruff", True), ("serve", None)]
    assert [act.event.text for act in work.activity.acts if act.was_refused] == ["git push"]
    assert [e.text for e in session.events if e.action == "read"] == ["/workspace/a.py"]
    assert edits(session) == [("a.py", "changed", ["-b", "+B"]), ("new.py", "added", ["+1"])]
    server = ("tool", "my_db_ask", False) if kind == "opencode" else ("mcp", "my_db", False)
    assert uses(session) == [("skill", "tidy", False), server]
    assert [(call.model, call.tokens) for call in session.calls] == [("m", ONE_CALL)] * 9


@pytest.mark.parametrize(
    ("kind", "variable", "usual", "inside"),
    [
        ("gemini", "GEMINI_CLI_HOME", "", ".gemini/tmp/shop/chats/session-1.jsonl"),
        ("qwen", "QWEN_HOME", ".qwen", "projects/-shop/chats/1.jsonl"),
        ("qwen", "QWEN_RUNTIME_DIR", ".qwen", "tmp/abc/chats/1.jsonl"),
        ("copilot", "COPILOT_HOME", ".copilot", "session-state/1/events.jsonl"),
        ("opencode", "XDG_DATA_HOME", ".local/share", "opencode/opencode.db"),
        ("opencode", "OPENCODE_DB", ".local/share/opencode/opencode-dev.db", ""),
    ],
)
def test_the_users_own_logs_are_found(tmp_path, monkeypatch, kind, variable, usual, inside):
    shop, home = tmp_path / "shop", tmp_path / "home"
    move_home(monkeypatch, home)
    write_sample(kind, home / usual / inside, str(shop))
    assert [each.agent for each in read(None, shop)[0]] == [kind]
    assert read(None, tmp_path / "another") == ([], {})
    monkeypatch.setenv(variable, str((home / usual).rename(tmp_path / "moved")))
    assert [each.agent for each in read(None, shop)[0]] == [kind]


@pytest.mark.parametrize("start", [gemini_start(), copilot_start(), exported("ses_1")])
def test_a_session_with_no_reply_is_not_counted(tmp_path, start):
    save(tmp_path / "a.jsonl", start)
    assert read(tmp_path) == ([], {})


@pytest.mark.parametrize(
    "lines",
    [
        [gemini_start(), gemini_call(1, "glob", {})[-1] | {"tokens": None}],
        [qwen("assistant", 1, model="gpt-5.5", message={"parts": []})],
        [copilot_start(), copilot("assistant.message", 1, outputTokens=5)],
        [exported("ses_1", opencode_call(1, "glob", {"pattern": "*"}, tokens={"input": 0}))],
    ],
    ids=SAMPLES,
)
def test_a_reply_without_counts_has_an_unknown_cost(tmp_path, lines):
    (call,) = session_of(tmp_path, *lines).calls
    assert (call.model, priced(call).usd) == (UNCOUNTED, None)


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_wrong_value_anywhere_raises_nothing(tmp_path, kind):
    sample, read_back = SAMPLES[kind](ROOT), 0
    for seed in range(60):
        draw = random.Random(seed)
        save(tmp_path / "odd.jsonl", *(damaged(record, draw) for record in sample))
        for session in read(tmp_path)[0]:
            read_back += 1
            assert len(session.places) == len(session.events)
            assert all(session.events[edit.event - 1].action == "edit" for edit in session.edits)
            assert json.dumps([*work_of(session.events, session.edits).changed], ensure_ascii=False)
    assert read_back > 30


def test_geminis_older_file_and_its_resumed_copy_are_one_session(tmp_path, monkeypatch):
    ending = "Output: no\nError: (none)\nExit Code: 1\nSignal: (none)\nBackground PIDs: (none)\n"
    given = {"command": "make", "directory": "src"}
    first = gemini_call(1, "run_shell_command", given, f"{ending}Process Group PGID: 7")[-1]
    older = json.dumps(gemini_start() | {"messages": [first]}, indent=2).encode()
    save(tmp_path / "old/chats/session-1.json", older)
    save(tmp_path / "old/.project_root", ROOT.encode())
    (session,), _ = read(tmp_path)
    assert commands(session) == [("make", True)]
    assert (session.events[0].details, session.places[0].line) == ({"cwd": "/workspace/src"}, 0)

    later = gemini_call(2, "run_shell_command", {"command": "slow"}, "Command was cancelled by")
    rewound = [{"$rewindTo": first["id"]}, {"$set": {"messages": [first]}}]
    save(tmp_path / "old/chats/session-1.jsonl", gemini_start(), first, *later, *rewound)
    (session,), skipped = read(tmp_path)
    assert commands(session) == [("make", True), ("slow", True)]
    assert (total(session), skipped) == (ONE_CALL + ONE_CALL, {})

    monkeypatch.setattr(log_files, "_DOCUMENT_LIMIT", 100)
    assert read(tmp_path)[1] == {TOO_LARGE: 1}


@pytest.mark.parametrize("root", ["/srv/my shop", "C:\\dev\\shop"])
def test_geminis_folder_is_the_one_that_has_its_hash(tmp_path, root):
    path = root + ("/" if "/" in root else "\\") + "a.py"
    start = gemini_start() | {"projectHash": sha256(root.encode()).hexdigest()}
    session = session_of(tmp_path, start, *gemini_call(1, "read_file", {"absolute_path": path}))
    assert (session.root, session.events[0].text) == (root.replace("\\", "/"), "/workspace/a.py")


def test_geminis_subagent_belongs_to_the_session_that_its_folder_names(tmp_path):
    asked = gemini_call(1, "invoke_agent", {"agent_name": "critic"})
    save(tmp_path / "session.jsonl", gemini_start(), *asked)
    start = gemini_start() | {"sessionId": unique(7), "kind": "subagent"}
    save(tmp_path / unique(0) / "a.jsonl", start, *gemini_call(2, "glob", {"pattern": "*"}))
    (session,), _ = read(tmp_path)
    assert uses(session) == [("subagent", "critic", False)]
    assert [call.subagent for call in session.calls] == [False, True]


def test_qwens_subagent_and_fork_repeat_no_tokens(tmp_path):
    request, *own = qwen_call(2, "run_shell_command", {"command": "two"})
    request["systemPayload"]["uiEvent"]["subagent_name"] = "critic"
    original = [*qwen_call(1, "agent", {"subagent_type": "critic"}), request]
    save(tmp_path / "z.jsonl", *original)
    save(tmp_path / "subagents/a.jsonl", *(each | {"isSidechain": True} for each in own))
    typed = {"phase": "invocation", "rawCommand": "/tidy now", "sentToModel": True}
    added = [
        qwen("system", 70, systemPayload=typed),
        *qwen_call(71, "tool_call", {"name": "mcp__db__ask", "arguments": {}}),
    ]
    forked = [each | {"forkedFrom": {"sessionId": "s"}} for each in original]
    save(tmp_path / "a.jsonl", *(each | {"sessionId": "fork"} for each in [*forked, *added]))

    first, fork = read(tmp_path)[0]
    assert [call.subagent for call in first.calls] == [False, True]
    assert [e.text for e in first.events if e.subagent and e.action] == ["two"]
    assert uses(fork) == [("command", "tidy", False), ("mcp", "db", False)]
    assert (total(fork), fork.is_continued, fork.started.minute) == (ONE_CALL, True, 1)


def test_qwens_replies_give_the_tokens_if_it_logged_no_requests(tmp_path):
    _, reply, _ = qwen_call(1, "glob", {})
    reply["usageMetadata"] |= {"candidatesTokenCount": 80}
    assert total(session_of(tmp_path, reply)) == ONE_CALL


@pytest.mark.parametrize("counts_on", [False, True])
def test_older_copilots_totals_count_once_and_as_their_requests(tmp_path, counts_on):
    def start(second, replies, counted):
        usage = {"inputTokens": 150_001 * counted, "outputTokens": 100 * counted}
        metrics = {"gemini-2.5-pro": {"requests": {"count": counted}, "usage": usage}}
        yield copilot("session.resume", second)
        yield from (copilot("assistant.message", second + n + 1) for n in range(replies))
        yield from [copilot("session.shutdown", second + 9, modelMetrics=metrics)] * bool(counted)

    lines = [*start(10, 2, 2), *start(20, 3, 5 if counts_on else 3), *start(30, 1, 0)]
    *known, lost = session_of(tmp_path, copilot_start(), *lines).calls
    assert [call.tokens for call in known] == [Tokens(input=150_001, output=100)] * 5
    assert lost.model == UNCOUNTED


def test_copilots_patches_subagents_and_what_the_user_did(tmp_path):
    patch = "*** Begin Patch\n*** Delete File: old.py\n*** End Patch"
    older = "<exited with exit code 2>"
    lines = [
        *copilot_call(1, "apply_patch", patch),
        copilot("tool.user_requested", 2, toolCallId=unique(2)),
        *copilot_call(2, "bash", {"command": "mine"})[2:],
        copilot("skill.invoked", 3, name="tidy", trigger="user-invoked"),
        *(each | {"agentId": "a"} for each in copilot_call(4, "bash", {"command": "ls"}, older)),
    ]
    session = session_of(tmp_path, copilot_start(), *lines)
    assert (edits(session), commands(session)) == ([("old.py", "deleted", [])], [("ls", True)])
    assert uses(session) == [("command", "tidy", False)]
    assert [call.subagent for call in session.calls] == [False, True]


def test_opencodes_subagents_forks_and_the_users_own_commands(tmp_path):
    def bash(second, command):
        return opencode_call(second, "bash", {"command": command}, metadata={"exit": 0})

    said = [{"type": "text", "text": "The following tool was executed by the user"}]
    mine = bash(4, "mine") | {"parts": bash(4, "mine")["parts"][1:2]}
    typed = {"info": {"role": "user"}, "parts": said}
    sessions = [
        exported("ses_fork", bash(1, "one"), bash(71, "three"), second=70),
        exported("ses_first", bash(1, "one"), typed, mine, bash(5, "last")),
        exported("ses_child", bash(2, "two"), second=2, parentID="ses_first"),
    ]
    database(tmp_path / "a.db", *sessions).close()
    first, fork = read(tmp_path)[0]
    assert [text for text, _ in commands(first)] == ["one", "two", "last"]
    assert [call.subagent for call in first.calls] == [False, True, False]
    assert commands(fork) == [("three", False)]
    assert (total(fork), fork.is_continued) == (ONE_CALL, True)


def test_opencodes_older_files_and_its_export_are_the_same_session(tmp_path):
    counts = {"input": 600, "output": 100, "reasoning": 20, "cache": {"read": 400}}
    message = opencode_call(1, "bash", {"command": "ls"}, metadata={"exit": 1}, tokens=counts)
    whole = exported("ses_1", message)
    save(tmp_path / "storage/session/project/ses_1.json", whole["info"])
    save(tmp_path / "storage/message/ses_1/msg_1.json", message["info"] | {"id": "msg_1"})
    for number, part in enumerate(message["parts"]):
        save(tmp_path / f"storage/part/msg_1/prt_{number}.json", part)
    for _ in range(2):
        (session,), skipped = read(tmp_path)
        assert (commands(session), total(session), skipped) == ([("ls", True)], ONE_CALL, {})
        save(tmp_path / "export", json.dumps(whole, indent=2).encode())


@pytest.mark.parametrize("state", ["running", "killed", "copied without its index", "closed"])
def test_a_database_is_read_whole_and_nothing_beside_it_changes(tmp_path, state):
    folder = tmp_path / "what? #1"
    database(file := folder / "opencode.db", *SAMPLES["opencode"](ROOT)).close()
    with Popen([sys.executable, "-Ic", WRITER, file], stdin=PIPE, stdout=PIPE) as agent:
        agent.stdout.readline()
        if state != "running":
            agent.stdin.close() if state == "closed" else agent.kill()
            agent.wait()
        if state == "copied without its index":
            (folder / "opencode.db-shm").unlink()
        before = files_in(folder)
        (session,), skipped = read(folder)
        assert files_in(folder) == before
    assert len(before) == {"closed": 1, "copied without its index": 2}.get(state, 3)
    assert (commands(session)[0], len(session.calls), skipped) == (("tox", True), 9, {})


def test_a_damaged_database_is_counted_and_another_programs_is_passed_over(tmp_path):
    with closing(database(tmp_path / "a.db", *SAMPLES["opencode"](ROOT))) as agent, agent:
        agent.execute("UPDATE part SET data = '{' WHERE data LIKE '%pytest%'")
    save(tmp_path / "cut.db", (tmp_path / "a.db").read_bytes()[:5000])
    save(tmp_path / "opencode.db", b"no database")
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE session (at)")
    (session,), skipped = read(tmp_path)
    assert (len(commands(session)), skipped) == (3, {UNREADABLE: 2, BROKEN: 1})

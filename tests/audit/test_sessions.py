"""Finding sessions, counting each thing once, and placing their paths in the project."""

import json
import os
import random

import pytest
import zstandard

from pinbench.agents.log_files import BROKEN, MALFORMED, TOO_LONG, UNKNOWN, UNREADABLE
from pinbench.agents.stream import LINE_LIMIT
from pinbench.audit.sessions import NOT_A_LOG
from pinbench.rules.work import work_of
from support.agent_rig import as_bytes
from support.logs import (
    ROOT,
    bash,
    claude,
    codex,
    commands,
    damaged,
    edits,
    function,
    meta,
    move_home,
    read,
    save,
    session_of,
    tool,
    write_file,
)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    move_home(monkeypatch, tmp_path / "home")
    save(tmp_path / "repository/src/cart.py")
    return tmp_path / "repository"


def names(session):
    return [command for command, _ in commands(session)]


@pytest.mark.parametrize("moved", [False, True])
def test_the_users_own_sessions_are_those_that_started_in_a_work_tree(
    tmp_path, repository, monkeypatch, moved
):
    first, second = tmp_path / "home/.claude", tmp_path / "home/.codex"
    if moved:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(first := tmp_path / "one"))
        monkeypatch.setenv("CODEX_HOME", str(second := tmp_path / "two"))
    (tmp_path / "link").symlink_to(repository)
    folders = ["link", "other-tree", "repository/src", "repository-2", "", "repository"]
    for number, folder in enumerate(folders):
        lines = bash(9 - number, "ls", session=folder or "above", cwd=str(tmp_path / folder))
        save(first / f"projects/any/{number}.jsonl", *lines, b"{")
    save(second / "sessions/2026/03/01/a.jsonl", meta("elsewhere"))
    packed = zstandard.compress(as_bytes([meta("archived", cwd=str(repository))]))
    save(second / "archived_sessions/b.jsonl.zst", packed)

    sessions, skipped = read(None, repository, tmp_path / "other-tree")

    expected = ["archived", "repository", "repository/src", "other-tree", "link"]
    assert [session.id for session in sessions] == expected
    assert skipped == {BROKEN: 4}


def test_a_folder_of_logs_is_read_whatever_its_files_are_called(tmp_path):
    save(tmp_path / "a/notes.txt", meta(second=2))
    save(tmp_path / "b/c/full", {"type": "summary"}, *bash(1, "ls"))
    save(tmp_path / "README.md", b"# Logs\n")
    save(tmp_path / "data.jsonl", {"a": 1})
    sessions, skipped = read(tmp_path)
    assert [(each.agent, each.root) for each in sessions] == [
        ("claude-code", ROOT),
        ("codex", ROOT),
    ]
    assert skipped == {NOT_A_LOG: 1}


def test_copies_of_a_session_are_one_session(tmp_path):
    lines = [*bash(1, "one"), *bash(2, "two"), *bash(3, "three")]
    save(tmp_path / "1/full.jsonl", *lines[:3])
    longest = save(tmp_path / "2/full.jsonl", *lines)
    save(tmp_path / "3/full.jsonl", *lines[:2], *bash(4, "four"))
    (session,), _ = read(tmp_path)
    assert (names(session), session.file) == (["one", "two", "three", "four"], longest)
    assert len(session.calls) == 4


@pytest.mark.parametrize("copied_as", ["old", "new"])
def test_a_resumed_session_has_only_what_it_added(tmp_path, copied_as):
    save(tmp_path / "z.jsonl", *bash(1, "one", session="old"))
    save(tmp_path / "a.jsonl", *bash(1, "one", session=copied_as), *bash(70, "two", session="new"))
    sessions, _ = read(tmp_path)
    found = [(each.id, names(each), len(each.calls), each.started.minute) for each in sessions]
    assert found == [("old", ["one"], 1, 0), ("new", ["two"], 1, 1)]
    assert [each.is_continued for each in sessions] == [False, True]


@pytest.mark.parametrize("parent", [None, "a-record-that-is-lost"])
def test_a_log_whose_first_record_follows_another_is_continued(tmp_path, parent):
    first, *rest = bash(1, "one")
    save(tmp_path / "a.jsonl", first | {"parentUuid": parent}, *rest)
    (session,), _ = read(tmp_path)
    assert session.is_continued == bool(parent)


def test_calls_that_each_session_numbers_anew_are_no_repeats(tmp_path):
    call = {"type": "tool_use", "id": "call_1", "name": "Bash", "input": {"command": "ls"}}
    record = {"type": "assistant", "message": {"id": "1", "content": [call]}}
    for name in "ab":
        save(tmp_path / name, record, record)
    assert [commands(each) for each in read(tmp_path)[0]] == [[("ls", None)] * 2] * 2


def test_subagents_are_part_of_their_session_in_time_order(tmp_path):
    reported = [
        claude("progress", 2, data={"type": "agent_progress", "message": record})
        for record in bash(2, "two")
    ]
    save(tmp_path / "s.jsonl", *bash(1, "one"), *reported, *bash(4, "four"))
    own = [*bash(2, "two", isSidechain=True), *bash(3, "three", isSidechain=True)]
    file = save(tmp_path / "s/subagents/agent-a.jsonl", *own)
    (session,), _ = read(tmp_path)
    assert names(session) == ["one", "two", "three", "four"]
    assert [call.subagent for call in session.calls] == [False, True, True, False]
    assert (session.events[4].subagent, session.places[4][:2]) == (True, (file, 3))


@pytest.mark.parametrize(
    ("cwd", "root"),
    [
        ("{}", "{}"),
        ("{}/src", "{}"),
        ("{}/gone", "{}"),
        ("{}/.claude/worktrees/gone", "{}/.claude/worktrees/gone"),
        ("{}/.claude/worktrees/gone/lib", "{}/.claude/worktrees/gone"),
        ("{}/.worktrees/fix/total", "{}/.worktrees/fix/total"),
        ("{}", "{}/.claude/worktrees/entered"),
        ("/Users/dev/my shop/src", "/Users/dev/my shop"),
        ("/Users/dev/src", "/Users/dev/src"),
        ("/srv/shop/removed/deep", "/srv/shop"),
    ],
)
def test_paths_are_given_from_the_projects_root(tmp_path, repository, cwd, root):
    cwd, root = cwd.format(repository), root.format(repository)
    session = session_of(
        tmp_path,
        *write_file(1, f"{root}/src/cart.py", cwd=cwd),
        *write_file(2, "/Users/dev/.claude/plans/plan.md", cwd=cwd),
        *write_file(3, f"{root}/.git/config", cwd=cwd),
        *bash(4, f"cd '{root}' && ls {root}/src /backup{root}", cwd=cwd),
        roots=[repository],
    )
    assert edits(session) == [("src/cart.py", "added", ["+new"])]
    assert names(session) == [f"cd '/workspace' && ls /workspace/src /backup{root}"]
    assert session.events[-2].details == {"cwd": "/workspace" + cwd[len(root) :]}


def test_a_neighbour_with_a_longer_name_is_outside_and_a_tilde_is_home(tmp_path):
    lines = [*write_file(1, f"{ROOT}-old/a.py"), *write_file(2, "../b.py"), *bash(3, "cd ~/shop")]
    session = session_of(tmp_path, *lines)
    assert (edits(session), names(session)) == ([], ["cd /workspace"])


def test_windows_paths_are_read_on_any_machine(tmp_path, repository):
    cwd = r"C:\Users\dev\shop\src"
    session = session_of(
        tmp_path,
        *write_file(1, r"c:\Users\dev\shop\src\cart.py", cwd=cwd),
        *write_file(2, r"D:\notes.txt", cwd=cwd),
        *bash(3, r"cd /c/Users/dev/shop && type C:\Users\dev\shop\src\cart.py", cwd=cwd),
        roots=[repository],
    )
    assert (session.root, edits(session)[0][0]) == ("C:/Users/dev/shop", "src/cart.py")
    assert len(session.edits) == 1
    assert names(session) == ["cd /workspace && type /workspace/src/cart.py"]


def test_what_cannot_be_read_is_counted_and_the_rest_is_used(tmp_path):
    save(
        tmp_path / "a.jsonl",
        b"\xef\xbb\xbf",
        *bash(1, "echo \ud83d"),
        b"[1]\n\n",
        b'{"a": "' + b"x" * LINE_LIMIT + b'"}\n',
        {"type": "next-year"},
        *tool(2, "Bash", {"command": 7}),
        *bash(3, "ls"),
        b'{"type":"file-history-snapshot","mess',
    )
    save(tmp_path / "b.jsonl.zst", zstandard.compress(b"{}")[:4] + b"\xff" * 20)
    (tmp_path / "c.jsonl").symlink_to("missing")
    os.mkfifo(tmp_path / "d.jsonl")
    (session,), skipped = read(tmp_path)
    assert names(session) == ["echo ?", "ls"]
    assert skipped == {BROKEN: 2, TOO_LONG: 1, UNKNOWN: 1, MALFORMED: 1, UNREADABLE: 3}


PATCH = "*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-a\n+b\n*** End Patch"
CHANGES = {"a": {"type": "update", "unified_diff": "@@ -1 +1 @@\n+b", "move_path": "b"}}
HOOK = {"type": "hook_success", "command": "lint", "toolUseID": "1", "blockingError": {}}
USAGE = {"total_token_usage": {"input_tokens": 5}, "last_token_usage": {"input_tokens": 5}}
HUNKS = {"structuredPatch": [{"newStart": 1, "lines": ["+a"]}]}
SAMPLES = [
    [
        *bash(1, "ls"),
        *tool(2, "MultiEdit", {"file_path": "a", "edits": [{"new_string": "b"}]}, outcome=HUNKS),
        *tool(3, "Grep", {"pattern": "a", "path": "b"}),
        *tool(4, "Skill", {"skill": "tidy"}),
        claude("attachment", 5, attachment=HOOK),
        claude("progress", 6, data={"type": "agent_progress", "message": bash(6, "ls")[0]}),
        claude("system", 7, subtype="stop_hook_summary", hookInfos=[HOOK], hookErrors=["Failed"]),
    ],
    [
        meta(source={"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}),
        codex("turn_context", cwd=ROOT, model="m", turn_id="1"),
        *function(1, "shell", {"command": ["apply_patch", PATCH]}, "Exit code: 0\nOutput:\n"),
        codex("event_msg", type="token_count", info=USAGE),
        codex("event_msg", type="patch_apply_end", call_id="c", changes=CHANGES, success=True),
        codex("event_msg", type="item_completed", item={"type": "McpToolCall", "result": {}}),
        codex("event_msg", type="exec_command_end", command=["ls"], cwd="a", exit_code=1),
    ],
]


@pytest.mark.parametrize("sample", SAMPLES, ids=["claude-code", "codex"])
def test_a_wrong_value_anywhere_harms_no_other_session(tmp_path, repository, sample):
    save(tmp_path / "logs/sound.jsonl", *bash(99, "pytest", session="sound"))
    for seed in range(200):
        draw = random.Random(seed)
        save(tmp_path / "logs/odd.jsonl", *(damaged(record, draw) for record in sample))
        sessions, _ = read(tmp_path / "logs", repository)
        assert [names(each) for each in sessions if each.id == "sound"] == [["pytest"]]
        for session in sessions:
            assert len(session.places) == len(session.events)
            assert all(session.events[edit.event - 1].action == "edit" for edit in session.edits)
            work = work_of(session.events, session.edits)
            assert json.dumps([*work.changed, *names(session)], ensure_ascii=False).encode()

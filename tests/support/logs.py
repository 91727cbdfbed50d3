"""Made-up records of agents' logs, and reading them back."""

import json
from collections import Counter

from pinbench.audit.sessions import read_sessions
from support.agent_rig import as_bytes

ROOT = "/home/dev/shop"


def at(second):
    return f"2026-03-01T10:{second // 60:02}:{second % 60:02}Z"


def unique(number):
    return f"id_{number:024}"


def claude(kind, second, session="s", cwd=ROOT, **fields):
    place = {"sessionId": session, "cwd": cwd, "timestamp": at(second), "uuid": unique(second)}
    return {"type": kind, **place, **fields}


def tool(second, name, given, result="", failed=False, outcome=None, **fields):
    """Return Claude Code's records of a call and its result."""
    call = {"type": "tool_use", "id": f"toolu_{unique(second)}", "name": name, "input": given}
    usage = {"input_tokens": 10, "output_tokens": 1}
    reply = {"id": f"msg_{unique(second)}", "model": "m", "content": [call], "usage": usage}
    ended = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
    answer = {"content": [ended | {"is_error": failed}]}
    return [
        claude("assistant", second, message=reply, **fields),
        claude("user", second, message=answer, toolUseResult=outcome, **fields),
    ]


def bash(second, command, **fields):
    return tool(second, "Bash", {"command": command}, **fields)


def write_file(second, path, **fields):
    return tool(second, "Write", {"file_path": path, "content": "new\n"}, **fields)


def codex(kind, second=0, /, **payload):
    return {"timestamp": at(second), "type": kind, "payload": payload}


def meta(identity="t", second=0, cwd=ROOT, **fields):
    return codex("session_meta", second, id=identity, cwd=cwd, **fields)


def function(second, name, given, output):
    """Return Codex's records of a call and its output."""
    call = {"call_id": unique(second), "name": name, "arguments": json.dumps(given)}
    return [
        codex("response_item", second, type="function_call", **call),
        codex(
            "response_item",
            second,
            type="function_call_output",
            call_id=unique(second),
            output=output,
        ),
    ]


def save(file, *lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(as_bytes(lines))
    return file


def read(logs, *roots):
    """Return the sessions, and all that was skipped."""
    skipped = Counter()
    sessions = list(read_sessions(roots, logs, skipped))
    return sessions, sum((session.skipped for session in sessions), skipped)


def move_home(monkeypatch, home):
    """Have every agent's logs looked for in their usual place under this folder."""
    monkeypatch.setenv("HOME", str(home))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)


def session_of(folder, *lines, roots=()):
    (session,), _ = read(save(folder / "logs/one.jsonl", *lines).parent, *roots)
    return session


def commands(session):
    """Return each shell command with whether it failed, or None if it has no result."""
    failed = {e.call_id: e.failed for e in session.events if e.kind == "tool-result"}
    return [(e.text, failed.get(e.call_id)) for e in session.events if e.action == "shell"]


def edits(session):
    return [
        (edit.path, edit.change, [line for patch in edit.patches for line in patch.lines])
        for edit in session.edits
    ]


def uses(session):
    return [use[:3] for use in session.uses]


ODD = [None, True, -1, 10**400, 1e999, "", "/", "\0", "\ud800", "C:", "9999-12-31", [], [[]], {}]


def damaged(value, draw):
    if draw.random() < 0.04:
        return draw.choice(ODD)
    if isinstance(value, dict):
        return {key: damaged(item, draw) for key, item in value.items() if draw.random() > 0.02}
    return [damaged(item, draw) for item in value] if isinstance(value, list) else value

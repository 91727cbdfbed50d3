"""Repositories with dated commits, and made-up sessions to audit in them."""

import json
import os
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pygit2

from pinbench.agents.logs import LoggedSession, Place
from pinbench.audit.auditing import audit_sessions
from pinbench.spec.rules_file import RulesFile
from pinbench.store.trace import TraceEvent
from support.real_git import lay

MODEL = "claude-sonnet-4-5"


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number - 1)


class Project:
    """A git repository whose commits are dated by the day of January."""

    def __init__(self, top):
        self.top, self.git = top, pygit2.init_repository(top)

    def write(self, on, files):
        """Change files on disk. None deletes one."""
        for name, content in files.items():
            (self.top / name).unlink(missing_ok=True)
            if content is not None:
                lay(self.top, {name: content.encode() if type(content) is str else content})
                os.utime(self.top / name, (day(on).timestamp(),) * 2, follow_symlinks=False)

    def commit(self, on, files, *, committed=None, parents=None):
        self.write(on, files)
        self.git.index.add_all()
        author, committer = (
            pygit2.Signature("Someone", "someone@example.invalid", int(day(n).timestamp()), 0)
            for n in (on, committed or on)
        )
        if parents is None:
            parents = [] if self.git.head_is_unborn else [self.git.head.target]
        made = self.git.create_commit(
            None, author, committer, "x", self.git.index.write_tree(), parents
        )
        self.git.references.create(self.git.references["HEAD"].target, made, force=True)
        return made


def session(on, *commands, agent="claude-code", reads=(), **more):
    """A session that reads some files at its start, and runs some commands an hour later."""
    actions = [("read", f"/workspace/{path}") for path in reads] + [("shell", c) for c in commands]
    events = [
        TraceEvent(kind="tool-call", action=action, text=text, call_id=str(number))
        for number, (action, text) in enumerate(actions)
    ]
    file, start = Path(f"/logs/{on}.jsonl"), day(on) + timedelta(hours=1)
    places = [Place(file, 10 + n, start + timedelta(hours=n + 1)) for n in range(len(events))]
    return LoggedSession(agent, f"day-{on}", file, "/shop", start, events, places, **more)


def audited(top, sessions, *checks):
    rules = RulesFile.model_validate({"format": 1, "checks": list(checks)})
    return audit_sessions(top, rules, sessions, Counter())


def claude_log(folder, name, on, cwd, *commands):
    """Write a log in Claude Code's format, with one model call for each command."""
    records = []
    for number, command in enumerate(commands):
        call = f"{name}-{number}"
        use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
        usage = {"input_tokens": 1000, "output_tokens": 10, "cache_read_input_tokens": 9000}
        result = {"type": "tool_result", "tool_use_id": call, "content": "ok"}
        messages = {
            "assistant": {"id": call, "model": MODEL, "content": [use], "usage": usage},
            "user": {"content": [result]},
        }
        shared = {"sessionId": name, "cwd": str(cwd), "timestamp": day(on).isoformat()}
        records += [
            shared | {"type": kind, "uuid": f"{call}-{kind}", "message": message}
            for kind, message in messages.items()
        ]
    lay(folder, {f"{name}.jsonl": "".join(f"{json.dumps(r)}\n" for r in records).encode()})
    return folder / f"{name}.jsonl"

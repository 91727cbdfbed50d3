"""Reading the sessions that OpenCode keeps in ~/.local/share/opencode, or that it exported."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from pinbench.agents.acp.logs.calls import Calls, as_made, end, folder_in, model_call
from pinbench.agents.log_database import MAGIC, Database
from pinbench.agents.log_files import (
    BROKEN,
    TOO_LONG,
    UNKNOWN,
    UNREADABLE,
    document,
    parsed,
    start_of,
)
from pinbench.agents.logs import Draft, Head, Place
from pinbench.agents.stream import LINE_LIMIT, Event, as_count
from pinbench.spec.recipe import Tools
from pinbench.spec.text import as_object, as_objects, as_text, value_at
from pinbench.store.usage import Tokens

_RENAMED = {"multiedit": "edit", "patch": "apply_patch", "list": "glob"}
_SESSION = re.compile(rb'[^{]{0,80}\{\s*(?:"info":\s*\{\s*)?"id":\s*"ses_')
_BY_USER = "The following tool was executed by the user"
_ID = re.compile(r"\w{1,100}", re.ASCII)
_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
_SESSIONS = "SELECT id, directory, parent_id, time_created FROM session"
_DATA = f"CASE WHEN length(data) < {LINE_LIMIT} THEN CAST(data AS TEXT) END"
_MESSAGES = f"SELECT id, {_DATA} FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = f"SELECT {_DATA} FROM part WHERE message_id = CAST(? AS TEXT) ORDER BY id"
_NEWER = "SELECT count(*) FROM session_message WHERE session_id = ? AND type = 'assistant'"

_Message = tuple[Event, list[Event]]


class OpenCodeLogs:
    """The reader of OpenCode's database, of the JSON files that came before it, and of exports."""

    suffixes = (".json", ".db")

    def __init__(self, tools: Tools) -> None:
        self._tools, self._database = tools, cache(Database)

    def folders(self) -> list[Path]:
        top = folder_in("XDG_DATA_HOME", "~/.local/share") / "opencode"
        chosen = [top / name] if (name := os.environ.get("OPENCODE_DB")) else []
        return [*sorted({*chosen, *top.glob("opencode*.db")}), top / "storage/session"]

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        start = start_of(file, 200)
        if start.startswith(MAGIC):
            with self._database(file).opened() as database:
                if {(b"session",), (b"message",), (b"part",)} <= {*database.execute(_TABLES)}:
                    return [_head(*row) for row in database.execute(_SESSIONS)]
        elif _SESSION.match(start):
            whole = document(file, Counter())
            if not (info := as_object(whole.get("info", whole))):
                raise OSError(f"{file} is damaged or too large")
            own, cwd, parent = (info.get(key) for key in ("id", "directory", "parentID"))
            return [_head(own, cwd, parent, value_at(info, "time.created"))]
        if start and file.match("opencode*.db"):
            raise OSError(f"{file} is damaged, or of an unknown version")
        return []

    def read(self, file: Path, head: Head, draft: Draft) -> None:
        skipped, calls = draft.session.skipped, Calls(self._tools, _RENAMED, draft, head.cwd)
        try:
            is_database = start_of(file, len(MAGIC)) == MAGIC
            messages = self._rows if is_database else _documents
            is_users = False
            for message, parts in messages(file, head.id, skipped):
                if message.get("role") == "user":
                    is_users = any(part.get("text") == _BY_USER for part in parts)
                elif message.get("role") != "assistant":
                    skipped[UNKNOWN] += bool(message)
                elif not is_users or _of_type(parts, "step-start"):
                    place = Place(file, 0, _time(value_at(message, "time.created")))
                    # A fork copies messages under new ids, but with their times.
                    key = hash(place.time or (head.id, as_text(message.get("id"))))
                    _add_tools(calls, key, message, parts, place, bool(head.parent))
                    _add_usage(draft, key, message, parts, place, bool(head.parent))
        except OSError:
            skipped[UNREADABLE] += 1

    def _rows(self, file: Path, session: str, skipped: Counter[str]) -> Iterator[_Message]:
        def read(data: bytes | None) -> Event:
            if not (found := parsed(data or b"")):
                skipped[TOO_LONG if data is None else BROKEN] += 1
            return found or {}

        with self._database(file).opened() as database:
            rows = database.execute(_MESSAGES, [session]).fetchall()
            for identity, data in rows:
                parts = [read(each) for (each,) in database.execute(_PARTS, [identity])]
                yield (found := read(data)) and found | {"id": _text(identity)}, parts
            if not rows and (b"session_message",) in {*database.execute(_TABLES)}:
                skipped[UNKNOWN] += database.execute(_NEWER, [session]).fetchone()[0]


def _documents(file: Path, session: str, skipped: Counter[str]) -> Iterator[_Message]:
    def kept(kind: str, owner: str) -> list[Event]:
        """Read the files in storage/KIND/OWNER, given storage/session/PROJECT/SESSION.json."""
        folder = file.absolute().parent.parent.parent / kind / owner
        files = sorted(folder.glob("*.json")) if _ID.fullmatch(owner) else []
        return [document(each, skipped) for each in files if each.is_file()]

    for each in as_objects(document(file, skipped).get("messages")):
        yield as_object(each.get("info")), as_objects(each.get("parts"))
    for message in kept("message", session):
        yield message, kept("part", as_text(message.get("id")))


def _head(own: object, cwd: object, parent: object, created: object) -> Head:
    return Head(_text(own), _text(cwd), _time(created), _text(parent), may_be_blank=True)


def _add_tools(
    calls: Calls, key: int, message: Event, parts: list[Event], place: Place, subagent: bool
) -> None:
    calls.move_to(value_at(message, "path.cwd"))
    for index, part in enumerate(_of_type(parts, "tool")):
        state, own = as_object(part.get("state")), hash((key, index, as_text(part.get("callID"))))
        given, known = as_object(state.get("input")), as_object(state.get("metadata"))
        if not given and state.get("status") != "completed":
            continue  # The reply was cut off before the call's arguments.
        began, ended = (
            place._replace(time=_time(value_at(state, f"time.{each}")) or place.time)
            for each in ("start", "end")
        )
        call = calls.add(own, part.get("tool"), given, began, subagent)
        if call and state.get("status") in ("completed", "error"):
            text = as_text(state.get("error")) or as_text(state.get("output"))
            end(call, text, ended, failed=state["status"] == "error", code=known.get("exit"))
            # Its own diffs lack the lines' indentation.
            as_made(call, existed=known.get("exists") is True)


def _add_usage(
    draft: Draft, key: int, message: Event, parts: list[Event], place: Place, subagent: bool
) -> None:
    """Add each request of a message, whose own counts are only those of its last."""
    model = as_text(message.get("modelID"))
    for index, step in enumerate(_of_type(parts, "step-finish") or [message]):
        tokens = _tokens(step.get("tokens"), model)
        if tokens.total or _of_type(parts, "step-start"):
            own = hash((key, index, model, *tokens))
            draft.model_call(own, model_call(model, tokens, place, subagent))


def _tokens(counts: object, model: str) -> Tokens:
    names = ("input", "output", "cache.read", "cache.write", "reasoning", "total")
    fresh, output, read, written, thoughts, total = (
        as_count(value_at(counts, name)) or 0 for name in names
    )
    tokens = Tokens(input=fresh, output=output, cache_read=read, cache_write=written)
    # Older versions passed on the provider's count, which has the reasoning unless it is Google's.
    is_apart = total > tokens.total if total else "gemini" in model or thoughts > output
    return tokens + Tokens(output=thoughts) if is_apart else tokens


def _of_type(parts: list[Event], kind: str) -> list[Event]:
    return [part for part in parts if part.get("type") == kind]


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else as_text(value)


def _time(milliseconds: object) -> datetime | None:
    number = as_count(milliseconds) or 0
    return datetime.fromtimestamp(number / 1000, UTC) if 0 < number < 2**47 else None

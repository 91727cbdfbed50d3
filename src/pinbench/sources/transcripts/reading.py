"""Reading a session log of WrongStack or of Claude Code."""

import codecs
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pinbench.agents.stream import Event, as_name, as_object, as_objects, parse
from pinbench.errors import RefusedError
from pinbench.spec.walk import printable

MAX_BYTES = 256 << 20

_SCRIPTED = re.compile(rb'"(?:msg|toolu|call|resp)_scripted[0-9a-f]{16}')


@dataclass
class Use:
    """A tool call. Numbers count the log's readable events from 0."""

    tool: str
    id: str
    input: Event
    prompt: tuple[int, str] | None
    """The last thing that the user said before it."""
    last_event: int
    output: str = ""
    succeeded: bool | None = None


@dataclass(frozen=True)
class Transcript:
    """A log, with broken lines passed over."""

    content: bytes
    events: Sequence[Event]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    @property
    def is_scripted(self) -> bool:
        """pinbench's scripted model says so in the id of each reply and call."""
        return bool(_SCRIPTED.search(self.content))

    @property
    def sessions(self) -> list[str]:
        found = (
            event.get("id")
            if event.get("type") in ("session_start", "session_resumed")
            else event.get("sessionId") or event.get("session_id")
            for event in self.events
        )
        return list(dict.fromkeys(filter(None, map(as_name, found))))

    @property
    def folder(self) -> str:
        """Where the session worked, if the log says."""
        return next((cwd for e in self.events if isinstance(cwd := e.get("cwd"), str)), "")

    def uses(self) -> list[Use]:
        found: dict[tuple[str, str], Use] = {}
        prompt = None
        for number, event in enumerate(self.events):
            for part in _parts(event):
                place = (
                    as_name(event.get("agentId")),
                    as_name(part.get("tool_use_id", part.get("id"))),
                )
                kind, use = part.get("type"), found.get(place)
                if kind == "user_input" and (text := _text(part.get("content"))):
                    prompt = number, text
                elif kind == "tool_use" and use is None:
                    given = as_object(part.get("input"))
                    found[place] = Use(as_name(part.get("name")), place[1], given, prompt, number)
                elif kind == "tool_result" and use:
                    failed = part.get("isError") or part.get("is_error")
                    use.output, use.last_event = _text(part.get("content")), number
                    use.succeeded = not failed and use.succeeded is not False
                elif kind == "tool_call_end" and use:
                    use.succeeded, use.last_event = part.get("ok") is True, number
        return list(found.values())


def read_transcript(path: Path, *, allow_scripted: bool = False) -> Transcript:
    """`allow_scripted` is for tests, which have no real model."""
    shown = printable(str(path))
    if not path.is_file():
        raise RefusedError(f"{shown} is not a file. Name a session's .jsonl log.")
    if path.stat().st_size > MAX_BYTES:
        raise RefusedError(f"{shown} is over {MAX_BYTES >> 20} MiB. Name a shorter session.")
    content = path.read_bytes()
    transcript = Transcript(content, list(_events(content, shown)))
    if not transcript.sessions:
        raise RefusedError(
            f"{shown} names no session. Give a log of WrongStack or Claude Code as it was "
            "written: UTF-8, with one JSON object on each line."
        )
    if transcript.is_scripted and not allow_scripted:
        raise RefusedError(
            f"{shown} comes from the scripted model, so it shows nothing about how edits really "
            "fail. Use the log of a real session."
        )
    return transcript


def _events(content: bytes, shown: str) -> Iterator[Event]:
    for number, line in enumerate(content.split(b"\n"), 1):
        # Logs that were joined have a mark at the start of each.
        if (event := parse(line.removeprefix(codecs.BOM_UTF8))) is None:
            continue
        try:
            line.decode()
        except UnicodeDecodeError:
            raise RefusedError(
                f"{shown}:{number}: is not UTF-8 text. Give the log as it was written."
            ) from None
        yield event


def _parts(event: Event) -> Iterator[Event]:
    """Claude Code's messages hold as blocks what WrongStack logs as events."""
    if event.get("type") not in ("user", "assistant"):
        yield event
        return
    content = as_object(event.get("message")).get("content")
    yield from as_objects(content)
    is_the_users = not any(map(event.get, ("isMeta", "isSidechain", "parent_tool_use_id")))
    if event["type"] == "user" and is_the_users:
        yield {"type": "user_input", "content": content}


def _text(content: object) -> str:
    texts = [content] if isinstance(content, str) else [b.get("text") for b in as_objects(content)]
    joined = "\n".join(text for text in texts if isinstance(text, str))
    return joined.encode(errors="replace").decode()

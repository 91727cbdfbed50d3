"""Reading a session log of WrongStack or Claude Code, and `pinbench mine transcript`.

That command drafts a `traceEval` case for each edit in the session.
"""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from pinbench.agents.stream import Event, as_name, as_object, as_objects, parse
from pinbench.drafts.draft import scenario_name
from pinbench.errors import RefusedError, count
from pinbench.scoring.funnel import EDITING, READING, plain_name, strings_in
from pinbench.spec.folder import printable
from pinbench.spec.problems import shown
from pinbench.spec.scenario import TraceSource
from pinbench.store.records import write_atomically

MAX_BYTES = 256 << 20

_SCRIPTED = re.compile(rb'"(?:msg|toolu|call|resp)_scripted[0-9a-f]{16}')
"""The ids of replies in a log that pinbench's scripted model wrote."""

_DRAFTS = "trace-eval-drafts.json"
_MARKER = 160
_PATHS = ("path", "file_path", "filePath", "file")
_OLD_TEXTS = ("old_string", "oldString", "old_str", "old_text", "oldText", "old")
_NEW_TEXTS = ("new_string", "newString", "new_str", "new_text", "newText", "new", "content")
_LINE_NUMBER = re.compile(r"^\s*\d+(\t|→|: ?|\| ?)")


@dataclass
class Use:
    """One tool call in a session log, with its result. Events are numbered from 0."""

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
    """A session log: its bytes, and the events on those of its lines that can be read."""

    content: bytes
    events: Sequence[Event]

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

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
        """The session's working directory, or "" if the log does not say."""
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


def read_transcript(path: Path) -> Transcript:
    """Read a session log. One from the scripted model is refused."""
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
    if _SCRIPTED.search(content):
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
    """Yield an event's parts: Claude Code nests in a message what WrongStack logs as events."""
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


def source_fault(path: Path, source: TraceSource) -> str | None:
    """Return how a transcript differs from the one that a case recorded, or None if it matches."""
    try:
        transcript = read_transcript(path)
    except RefusedError as error:
        return str(error)
    last = len(transcript.events) - 1
    if transcript.sha256 != source.sha256.lower():
        return (
            f"{path.name} has changed: its SHA-256 is {transcript.sha256}. Restore the original, "
            "with the line ends that it had."
        )
    if source.session not in transcript.sessions:
        return f"{path.name} holds the session {shown(transcript.sessions[0])}. Name that one."
    if not source.first_event <= source.last_event <= last:
        return f"the events of {path.name} run from 0 to {last}. Give a range inside them."
    return None


@dataclass(frozen=True)
class Drafted:
    """The files that `mine transcript` wrote, and the cases that it drafted."""

    corpus: str
    drafts: str
    candidates: list[JsonValue]

    def __str__(self) -> str:
        return (
            f"Copied the transcript to {self.corpus}. It may hold secrets: read it before you "
            f"share it.\nDrafted {count(len(self.candidates), 'case')} in {self.drafts}. Give each "
            "a fixture and a grader, then move it to bench.local.json."
        )


def mine_transcript(path: Path, out: Path) -> Drafted:
    transcript = read_transcript(path)
    session = transcript.sessions[0]
    corpus = f"corpus/{scenario_name(session)}-{transcript.sha256[:12]}.jsonl"
    source: Event = {"sessionId": session, "transcriptPath": corpus, "sha256": transcript.sha256}
    candidates = list(_candidates(transcript, source))
    if not candidates:
        raise RefusedError(f"{path} has no call of an editing tool. Name a session that edits.")
    whole = {"version": 1, "source": source, "candidates": candidates}
    content = (json.dumps(whole, indent=2) + "\n").encode()
    # Drafts that someone may have begun to curate are never replaced.
    numbered = (out / _DRAFTS.replace(".", f"-{n}." if n > 1 else ".") for n in range(1, 10**6))
    drafts = next(f for f in numbered if not f.exists() or f.read_bytes() == content)
    write_atomically(out / corpus, transcript.content)
    write_atomically(out / "corpus/.gitattributes", b"* -text\n")
    write_atomically(drafts, content)
    return Drafted(str(out / corpus), str(drafts), candidates)


def _candidates(transcript: Transcript, source: Event) -> Iterator[JsonValue]:
    retrievals: list[Use] = []
    edits, folder = 0, transcript.folder
    for use in transcript.uses():
        if plain_name(use.tool) in READING and use.succeeded and use.output.strip():
            retrievals.append(use)
        if plain_name(use.tool) not in EDITING:
            continue
        edits += 1
        retrieval, intent = _retrieval(retrievals, use, folder), _intent(use, folder)
        todo = [
            "Freeze the project as it was before the edit, and name it in templateDir.",
            "Add a grader or an assertion.",
            *([] if use.prompt else ["Write a prompt: the log has none."]),
            "Check the markers." if retrieval and intent else "Add the markers that are missing.",
        ]
        span = {"eventStart": use.prompt[0] if use.prompt else 0, "eventEnd": use.last_event}
        candidate: Event = {
            "id": f"{source['sessionId']}-edit-{edits}",
            **({"prompt": use.prompt[1]} if use.prompt else {}),
            "observed": {
                "toolName": use.tool,
                "toolUseId": use.id,
                "toolApplied": bool(use.succeeded),
            },
            "traceEval": {
                "source": source | span,
                "retrieval": retrieval,
                "recall": {"inputContains": intent, "toolNames": [use.tool]},
            },
            "needsCuration": todo,
        }
        yield candidate


def _retrieval(earlier: list[Use], edit: Use, folder: str) -> list[Event]:
    """Choose a line that the agent must have read: one the edit replaces, or of the last read."""
    old = _line(_first(edit.input, _OLD_TEXTS))
    for use in reversed(earlier[-200:]):
        if old and old in use.output:
            return [{"contains": old, "toolNames": [use.tool]}]
    if not earlier or not (line := _line(_relative(earlier[-1].output[:2000], folder))):
        return []
    return [{"contains": line, "toolNames": [earlier[-1].tool]}]


def _intent(edit: Use, folder: str) -> list[str]:
    path = _relative(_first(edit.input, _PATHS), folder)
    old = set(_first(edit.input, _OLD_TEXTS).splitlines())
    new = _first(edit.input, _NEW_TEXTS) or max(strings_in(edit.input), key=len, default="")
    added = _line("\n".join(line for line in new.splitlines() if line not in old))
    return list(dict.fromkeys(filter(None, [path, _relative(added, folder)])))


def _first(given: Event, keys: tuple[str, ...]) -> str:
    places = [given, *as_objects(given.get("edits"))[:1]]
    found = (each.get(key) for each in places for key in keys)
    return next((text for text in found if isinstance(text, str)), "")


def _line(text: str) -> str:
    """Return a text's longest line without its number. Agents lay out several differently."""
    lines = (_LINE_NUMBER.sub("", line).strip() for line in text.splitlines())
    return max(lines, key=len, default="")[:_MARKER]


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder.rstrip('/')}/", "") if folder.strip("/") else text

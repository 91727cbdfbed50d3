"""`mine transcript`: a draft of a case for each edit in a session."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from pinbench.agents.stream import Event
from pinbench.errors import RefusedError, count
from pinbench.scoring.funnel import EDITING, READING, plain_name, strings_in
from pinbench.sources.draft import scenario_name
from pinbench.sources.transcripts.reading import Transcript, Use, read_transcript
from pinbench.store.files import write_atomically

DRAFTS = "trace-eval-drafts.json"

_MARKER = 160
_PATHS = ("path", "file_path", "filePath", "file")
_OLD_TEXTS = ("old_string", "oldString", "old_str", "old_text", "oldText", "old")
_NEW_TEXTS = ("new_string", "newString", "new_str", "new_text", "newText", "new", "content")
_LINE_NUMBER = re.compile(r"^\s*\d+(\t|→|: ?|\| ?)")


@dataclass(frozen=True)
class Drafted:
    """What was written."""

    corpus: str
    drafts: str
    candidates: list[JsonValue]

    def __str__(self) -> str:
        return (
            f"Copied the transcript to {self.corpus}. It may hold secrets: read it before you "
            f"share it.\nDrafted {count(len(self.candidates), 'case')} in {self.drafts}. Give each "
            "a fixture and a grader, then move it to bench.local.json."
        )


def mine_transcript(path: Path, out: Path, *, allow_scripted: bool = False) -> Drafted:
    transcript = read_transcript(path, allow_scripted=allow_scripted)
    session = transcript.sessions[0]
    corpus = f"corpus/{scenario_name(session)}-{transcript.sha256[:12]}.jsonl"
    source: Event = {"sessionId": session, "transcriptPath": corpus, "sha256": transcript.sha256}
    candidates = list(_candidates(transcript, source))
    if not candidates:
        raise RefusedError(f"{path} has no call of an editing tool. Name a session that edits.")
    whole = {"version": 1, "source": source, "candidates": candidates}
    content = (json.dumps(whole, indent=2) + "\n").encode()
    # Drafts that someone may have begun to curate are never replaced.
    numbered = (out / DRAFTS.replace(".", f"-{n}." if n > 1 else ".") for n in range(1, 10**6))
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
            *["Write a prompt: the log has none."] * (use.prompt is None),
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
    """A line that the edit replaces and that was read, or else one of the last thing read."""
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
    edits = given.get("edits")
    places = [given, *(edits[:1] if isinstance(edits, list) else [])]
    found = (each.get(key) for each in places if isinstance(each, dict) for key in keys)
    return next((text for text in found if isinstance(text, str)), "")


def _line(text: str) -> str:
    """The longest line, without a tool's numbering: each agent lays out several differently."""
    lines = (_LINE_NUMBER.sub("", line).strip() for line in text.splitlines())
    return max(lines, key=len, default="")[:_MARKER]


def _relative(text: str, folder: str) -> str:
    return text.replace(f"{folder.rstrip('/')}/", "") if folder.strip("/") else text

"""Reading the logs that Gemini CLI keeps of its sessions, under ~/.gemini/tmp."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pinbench.agents.acp.logs.calls import Calls, as_made, end, folder_in, model_call
from pinbench.agents.log_files import UNKNOWN, document, records, start_of, text_of, time_of
from pinbench.agents.log_paths import with_hash
from pinbench.agents.logs import Draft, Head, Place, ToolCall
from pinbench.agents.stream import Event, as_count, read_inclusive_tokens
from pinbench.spec.recipe import Tools
from pinbench.spec.text import as_object, as_objects, as_text
from pinbench.store.usage import Tokens

_RENAMED = {
    "search_file_content": "grep_search",
    "delegate_to_agent": "invoke_agent",
    "absolute_path": "file_path",
    "directory": "dir_path",
    "path": "dir_path",
}
_IDLE_KEYS = {"$set", "$patch", "$rewindTo", "sessionId"}
_IDLE_TYPES = ("user", "info", "warning", "error")
_FIELD = re.compile(r'"(sessionId|projectHash|startTime|kind)": ?"([^"\\]+)"')
_PATH = re.compile(r'(?:\b[A-Za-z]:\\\\|(?<![\w.<])/)(?:[^"\\]|\\\\){1,300}')
_SEARCHED = 2**17
_SERVER = re.compile(r".* \((.+) MCP Server\)")
_LAST_LINES = re.compile(
    r"\n(?:Exit Code: (\S+)\n)?(?:Signal: (\S+)\n)?(?:Background PIDs.*\n)?Process Group PGID"
)
_CUT_OFF = re.compile(r"(<\w+>\s*)?Command (was (automatically )?cancelled|timed out)")


class GeminiLogs:
    """The reader of Gemini CLI's logs: JSON lines, or in older versions one JSON object."""

    suffixes = (".jsonl", ".json")

    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def folders(self) -> list[Path]:
        home = folder_in("GEMINI_CLI_HOME", "~")
        # The second is where it writes from inside its sandbox on macOS.
        tops = (home / ".gemini/tmp", home / ".cache/.gemini/tmp")
        return [folder for top in tops for folder in sorted(top.glob("*/chats"))]

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        found = dict(reversed(_FIELD.findall(start_of(file, 600).decode(errors="replace"))))
        if not {"sessionId", "projectHash", "startTime"} <= found.keys():
            return []
        own, digest, parent = found["sessionId"], found["projectHash"], ""
        if found.get("kind") == "subagent":
            # Only the name of its folder says which session started it.
            parent = file.parent.name if len(file.parent.name) == len(own) else own
        started = time_of({"timestamp": found["startTime"]})
        return [Head(own, _cwd(file, digest), started, parent, None, digest, may_be_blank=True)]

    def read(self, file: Path, head: Head, draft: Draft) -> None:
        calls, subagent = Calls(self._tools, _RENAMED, draft, head.cwd), bool(head.parent)
        replies = {}
        # A message is written again whenever it gains something.
        for line, message in _messages(file, draft):
            place, identity = Place(file, line, time_of(message)), as_text(message.get("id"))
            identity = f"{identity or (head.id, line)} {place.time}"
            tokens = _tokens(as_object(message.get("tokens")))
            if tokens.total or (message.get("model") and hash(identity) not in replies):
                replies[hash(identity)] = model_call(message.get("model"), tokens, place, subagent)
            for index, each in enumerate(as_objects(message.get("toolCalls"))):
                named = _SERVER.fullmatch(as_text(each.get("displayName"))[:300])
                key, given = hash((identity, index)), as_object(each.get("args"))
                server = named[1] if named else ""
                if call := calls.add(key, each.get("name"), given, place, subagent, server):
                    _end(call, each, place._replace(time=time_of(each) or place.time))
        # One reply may be split over two messages, of which only the first has the counts.
        counted = {key: each for key, each in replies.items() if each.tokens.total}
        for key, reply in (counted or replies).items():
            draft.model_call(key, reply)


def _cwd(file: Path, digest: str) -> str:
    """Return the folder that a session ran in. Its log has only a hash of that."""
    for chats in (each for each in file.parents[:2] if each.name == "chats"):
        with suppress(OSError):
            if (marker := chats.with_name(".project_root")).is_file():
                return start_of(marker, 4096).decode(errors="replace").strip()
    named = _PATH.findall(start_of(file, _SEARCHED).decode(errors="replace"))
    paths = (path.replace("\\\\", "\\") for path in dict.fromkeys(named))
    starts = (path[: cut.start()] for path in paths for cut in re.finditer(r"[\\/ ]|$", path))
    return with_hash(digest, dict.fromkeys(starts))


def _messages(file: Path, draft: Draft) -> Iterator[tuple[int, Event]]:
    """Yield the model's messages. Those before a rewind were paid for and acted on as well."""
    skipped = draft.session.skipped
    is_one_object = re.match(rb"[^{]*\{\r?\n", start_of(file, 16))
    for line, record in [(0, document(file, skipped))] if is_one_object else records(file, skipped):
        listed = as_objects((as_object(record.get("$set")) or record).get("messages"))
        for message in listed or ([record] if record and _IDLE_KEYS.isdisjoint(record) else []):
            if message.get("type") == "gemini":
                yield line, message
            elif message.get("type") not in _IDLE_TYPES:
                skipped[UNKNOWN] += 1


def _tokens(counts: Event) -> Tokens:
    for_tools, thoughts = (as_count(counts.get(name)) or 0 for name in ("tool", "thoughts"))
    apart = Tokens(input=for_tools, output=thoughts)
    return read_inclusive_tokens(counts, ("input", "output", "cached", "")) + apart


def _end(call: ToolCall, logged: Event, place: Place) -> None:
    status = logged.get("status")
    if status in ("success", "error", "cancelled"):
        answers = (each.get("functionResponse") for each in as_objects(logged.get("result")))
        answer = as_object(next(filter(None, answers), None))
        refused = status == "cancelled" and not answer
        shown = logged.get("resultDisplay")
        end_by_answer(call, answer, shown, place, failed=status != "success", refused=refused)


def end_by_answer(
    call: ToolCall, answer: Event, shown: object, place: Place, *, failed: bool, refused: bool
) -> None:
    """End a call by its `functionResponse`, and by what the user was shown of it."""
    response, display = as_object(answer.get("response")), as_object(shown)
    text = text_of(response.get("error") or response.get("output"))
    failed, code = failed or bool(response.get("error")), display.get("exitCode")
    if call.action == "shell" and _CUT_OFF.match(text):
        failed = True
    elif call.action == "shell" and code is None and (endings := _LAST_LINES.findall(text)):
        code = int(not {*endings[-1]} <= {"", "0", "(none)"})
    end(call, text, place, failed=failed, code=code, refused=refused)
    existed = display.get("isNewFile") is False or bool(display.get("originalContent"))
    diff = None if display.get("truncatedForSession") else display.get("fileDiff")
    as_made(call, diff, existed=existed or text.startswith("Successfully overwrote"))

"""Reading the logs that Qwen Code keeps of its sessions, under ~/.qwen/projects."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from pinbench.agents.acp.logs.calls import Calls, folder_in, model_call
from pinbench.agents.acp.logs.gemini import end_by_answer
from pinbench.agents.log_files import UNKNOWN, last_time, records, time_of
from pinbench.agents.logs import Draft, Head, ModelCall, Place, ToolCall
from pinbench.agents.stream import Event, as_count, read_inclusive_tokens
from pinbench.spec.recipe import Tools
from pinbench.spec.text import as_object, as_objects, as_text, value_at
from pinbench.store.usage import Tokens

_RENAMED = {
    "task": "agent",
    "replace": "edit",
    "search_file_content": "grep_search",
    "absolute_path": "file_path",
}
_IN_EVENT = ("input_token_count", "output_token_count", "cached_content_token_count", "")
_IN_REPLY = ("promptTokenCount", "candidatesTokenCount", "cachedContentTokenCount", "")
_TYPED = re.compile(r"/(\S+)")


class QwenLogs:
    """The reader of Qwen Code's logs."""

    suffixes = (".jsonl",)

    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def folders(self) -> list[Path]:
        top = folder_in("QWEN_RUNTIME_DIR", folder_in("QWEN_HOME", "~/.qwen"))
        return [top / "projects", *sorted(top.glob("tmp/*/chats"))]

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        for record in islice(first, 50):
            own, message = as_text(record.get("sessionId")), as_object(record.get("message"))
            if own and ("parts" in message or "systemPayload" in record):
                parent = own if record.get("isSidechain") is True else ""
                # A fork's copied records keep their times, and it must come after its original.
                is_fork, cwd = "forkedFrom" in record, as_text(record.get("cwd"))
                ended = last_time(file) if is_fork else None
                return [Head(own, cwd, time_of(record), parent, ended, may_be_blank=True)]
            if message or "payload" in record:
                break
        return []

    def read(self, file: Path, head: Head, draft: Draft) -> None:
        log = _Log(Calls(self._tools, _RENAMED, draft, head.cwd), draft, bool(head.parent))
        for line, record in records(file, draft.session.skipped):
            identity = as_text(record.get("uuid")) or f"{head.id} {line}"
            log.read(record, identity, Place(file, line, time_of(record)))
        # The session's own events cover its subagents and compactions, and its replies do not.
        is_covered = head.parent and file != draft.session.file
        for key, call in (log.requests or ({} if is_covered else log.replies)).items():
            draft.model_call(key, call)


class _Log:
    """One file while it is read."""

    def __init__(self, calls: Calls, draft: Draft, subagent: bool) -> None:
        self.calls, self.draft, self.subagent = calls, draft, subagent
        self.waiting: dict[str, ToolCall | None] = {}
        self.requests: dict[int, ModelCall] = {}
        self.replies: dict[int, ModelCall] = {}

    def read(self, record: Event, identity: str, place: Place) -> None:
        self.calls.move_to(record.get("cwd"))
        key, parts = hash((identity, place.time)), as_objects(value_at(record, "message.parts"))
        match record.get("type"):
            case "assistant":
                tokens = _tokens(record.get("usageMetadata"), _IN_REPLY, "totalTokenCount")
                if (tokens.total or not self.subagent) and "forkedFrom" not in record:
                    model = record.get("model")
                    self.replies[key] = model_call(model, tokens, place, self.subagent)
                for index, part in enumerate(parts):
                    if asked := as_object(part.get("functionCall")):
                        name, given = asked.get("name"), as_object(asked.get("args"))
                        call = self.calls.add(hash((key, index)), name, given, place, self.subagent)
                        self.waiting[as_text(asked.get("id") or name)] = call
            case "tool_result":
                for part in parts:
                    outcome = as_object(record.get("toolCallResult"))
                    self._result(as_object(part.get("functionResponse")), outcome, place)
            case "system":
                self._noted(key, as_object(record.get("systemPayload")), place)
            case kind if kind != "user":
                self.draft.session.skipped[UNKNOWN] += 1

    def _result(self, answer: Event, outcome: Event, place: Place) -> None:
        call = self.waiting.pop(as_text(answer.get("id")), None)
        if call := call or self.waiting.pop(as_text(answer.get("name")), None):
            # The outcome is that of one call, and a record may answer several.
            outcome = outcome if outcome.get("callId") in (None, answer.get("id")) else {}
            failed = outcome.get("status") in ("error", "cancelled")
            refused = outcome.get("executionStatus") == "not_started"
            shown = outcome.get("resultDisplay")
            end_by_answer(call, answer, shown, place, failed=failed, refused=refused)

    def _noted(self, key: int, payload: Event, place: Place) -> None:
        event = as_object(payload.get("uiEvent"))
        if event.get("event.name") == "qwen-code.api_response":
            tokens = _tokens(event, _IN_EVENT, "total_token_count")
            subagent = bool(event.get("subagent_name"))
            self.requests[key] = model_call(event.get("model"), tokens, place, subagent)
        typed = _TYPED.match(as_text(payload.get("rawCommand")))
        if typed and payload.get("sentToModel") is True:
            self.calls.typed(key, typed[1], place)


def _tokens(counts: object, names: tuple[str, str, str, str], total: str) -> Tokens:
    """Read the counts. Only their total shows whether the provider counts thinking as output."""
    tokens = read_inclusive_tokens(counts, names)
    rest = (as_count(as_object(counts).get(total)) or 0) - tokens.total
    return tokens + Tokens(output=max(0, rest)) if tokens.total else tokens

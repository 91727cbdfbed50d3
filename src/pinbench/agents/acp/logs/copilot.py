"""Reading the logs that Copilot CLI keeps of its sessions, under ~/.copilot/session-state."""

import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from pinbench.agents.acp.logs.calls import Calls, as_made, end, folder_in, model_call
from pinbench.agents.log_files import UNKNOWN, last_time, records, time_of
from pinbench.agents.logs import Draft, Head, Place, ToolCall
from pinbench.agents.stream import Event, as_count, less, read_inclusive_tokens
from pinbench.spec.recipe import Tools
from pinbench.spec.text import as_object, as_objects, as_text, value_at
from pinbench.store.usage import Tokens

_RENAMED = {"powershell": "bash", "str_replace": "edit", "insert": "edit", "path": "paths"}
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_EXIT = re.compile(r"<(?:shellId: \S+ completed|exited) with exit code (-?\d{1,10})>\s*\Z")
_MOST_REQUESTS = 5000


class CopilotLogs:
    """The reader of Copilot CLI's logs."""

    suffixes = (".jsonl",)

    def __init__(self, tools: Tools) -> None:
        self._tools = tools

    def folders(self) -> list[Path]:
        return [folder_in("COPILOT_HOME", "~/.copilot") / "session-state"]

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        for record in islice(first, 1):
            own = as_text(value_at(record, "data.sessionId"))
            if own and record.get("type") == "session.start":
                cwd = as_text(value_at(record, "data.context.cwd"))
                return [Head(own, cwd, time_of(record), "", last_time(file), may_be_blank=True)]
        return []

    def read(self, file: Path, head: Head, draft: Draft) -> None:
        log = _Log(Calls(self._tools, _RENAMED, draft, head.cwd), draft)
        for line, record in records(file, draft.session.skipped):
            log.read(record, Place(file, line, time_of(record)))
        log.usage.close()


class _Log:
    """One file while it is read. A subagent's events are among the session's own."""

    def __init__(self, calls: Calls, draft: Draft) -> None:
        self.calls, self.draft, self.usage = calls, draft, _Usage(draft)
        self.waiting: dict[str, ToolCall | None] = {}
        self.users_own: set[str] = set()

    def read(self, record: Event, place: Place) -> None:
        data = as_object(record.get("data"))
        subagent = bool(record.get("agentId") or data.get("parentToolCallId"))
        identity = as_text(data.get("toolCallId"))
        own = as_text(value_at(data, "usage.accounting.usageId") or data.get("messageId"))
        when = place.time or (self.draft.session.id, place.line)
        key = hash((identity or own or as_text(record.get("id")), when))
        match as_text(record.get("type")):
            case "session.resume":
                self.calls.move_to(value_at(data, "context.cwd"))
                self.usage.close()
            case "session.context_changed":
                self.calls.move_to(data.get("cwd"))
            case "session.usage_record":
                self.usage.add_request(key, as_object(data.get("usage")), place, subagent)
            case "assistant.message" if not data.get("chunkIndex"):
                self.usage.replies.append((key, place, subagent))
            case "session.shutdown":
                self.usage.add_totals(key, as_object(data.get("modelMetrics")), place)
            case "tool.user_requested":
                self.users_own.add(identity)
            case "tool.execution_start" if identity not in self.users_own:
                self.waiting[identity] = self._begun(key, data, place, subagent)
            case "tool.execution_complete":
                if call := self.waiting.pop(identity, None):
                    _end(call, data, place)
            case "skill.invoked" if data.get("trigger") in ("user-invoked", "context-load"):
                if name := as_text(data.get("name")):
                    self.calls.typed(key, name, place)
            case kind if not kind or "data" not in record:
                self.draft.session.skipped[UNKNOWN] += 1

    def _begun(self, key: int, data: Event, place: Place, subagent: bool) -> ToolCall | None:
        name, arguments = data.get("toolName"), data.get("arguments")
        given = as_object(arguments) or {"input": arguments}
        if name == "str_replace_editor":
            name = given.get("command")
        server = as_text(data.get("mcpConfigServerName") or data.get("mcpServerName"))
        return self.calls.add(key, name, given, place, subagent, server)


def _end(call: ToolCall, data: Event, place: Place) -> None:
    result, error = as_object(data.get("result")), as_object(data.get("error"))
    text = as_text(result.get("content")) or as_text(error.get("message"))
    said = _EXIT.search(text[-200:])
    code = int(said[1]) if said else value_at(data, "shellExecution.exitCode")
    refused = error.get("code") in ("rejected", "denied")
    end(call, text, place, failed=data.get("success") is False, code=code, refused=refused)
    kinds = [each.get("kind") for each in as_objects(data.get("fileEdits"))]
    as_made(call, result.get("detailedContent"), existed=bool(kinds) and "create" not in kinds)


class _Usage:
    """A log's tokens. Older versions have none for a request, and only totals when they exit."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self.replies: list[tuple[int, Place, bool]] = []
        """Those since the agent last started."""
        self._has_requests = False
        self._totals: dict[str, tuple[int, Tokens]] = {}

    def add_request(self, key: int, usage: Event, place: Place, subagent: bool) -> None:
        self._has_requests, tokens = True, read_inclusive_tokens(usage, _COUNTS)
        self._draft.model_call(key, model_call(usage.get("model"), tokens, place, subagent))

    def add_totals(self, key: int, metrics: Event, place: Place) -> None:
        before = self._totals
        self._totals = totals = {
            model: (
                as_count(value_at(each, "requests.count")) or 1,
                read_inclusive_tokens(value_at(each, "usage"), _COUNTS),
            )
            for model, each in metrics.items()
        }
        # After a resume, some versions count on and others from zero. The replies show which.
        now, earlier = (sum(n for n, _ in each.values()) for each in (totals, before))
        counts_on = abs(now - earlier - len(self.replies)) < abs(now - len(self.replies))
        places = [each for _, each, _ in self.replies] or [place]
        for model, (requests, tokens) in {} if self._has_requests else totals.items():
            if counts_on and model in before and (rest := less(tokens, before[model][1])):
                requests, tokens = requests - before[model][0], rest
            # As one request, the total would be priced at the rate for a very long one.
            parts = min(max(requests, 1), _MOST_REQUESTS) if tokens.total else 0
            for index in range(parts):
                share = Tokens(**{kind: (number + index) // parts for kind, number in tokens})
                call = model_call(model, share, places[index * len(places) // parts], False)
                self._draft.model_call(hash((key, model, index)), call)
                self.replies = []
        self.close()

    def close(self) -> None:
        """End one start of the agent. If nothing counted its replies, their cost is unknown."""
        for key, place, subagent in [] if self._has_requests else self.replies:
            self._draft.model_call(key, model_call("", Tokens(), place, subagent))
        self.replies, self._has_requests = [], False

"""Reading the logs that Claude Code keeps of its sessions, under ~/.claude/projects."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pinbench.agents.claude_code.output import API_COUNTS, TOOLS
from pinbench.agents.log_edits import as_asked
from pinbench.agents.log_files import MALFORMED, UNKNOWN, last_records, records, text_of, time_of
from pinbench.agents.logs import (
    Draft,
    FileChange,
    Head,
    ModelCall,
    Patch,
    Place,
    ToolCall,
    Use,
    key_of,
)
from pinbench.agents.stream import Event, as_count, as_object, as_objects, read_tokens
from pinbench.spec.text import as_text

_MESSAGES = ("user", "assistant")
_IDLE = {
    *("summary", "file-history-snapshot", "queue-operation", "last-prompt", "pr-link", "tag"),
    *("permission-mode", "mode", "ai-title", "custom-title", "agent-name", "bridge-session"),
    *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
    *("call-started", "tools-used", "cost-state", "atis-latch"),
}
"""The kinds of record that hold nothing for an audit."""
_FOREIGN = {"payload", "projectHash", "parentId"}
"""Keys that only other agents' records have."""
_UNWANTED = re.compile(rb'"type":"(?:bash_progress|file-history-snapshot|api-request[a-z-]*)"')
_SLASH_COMMAND = re.compile(
    r"\s*(?:<command-message>[^<]*</command-message>\s*)?<command-name>/?([^<\s]+)"
)
_BLOCKED = re.compile(r"(PreToolUse):\S* hook error: \[(.+?)\]: ", re.DOTALL)
_HOOK_ERRORS = ("hook_non_blocking_error", "hook_error_during_execution")


class ClaudeCodeLogs:
    """The reader of Claude Code's logs."""

    suffixes = (".jsonl",)

    def folders(self) -> list[Path]:
        home = os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"
        return [Path(os.path.expanduser(home), "projects")]

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        found = None
        for record in first:
            if record.get("type") in _MESSAGES and isinstance(record.get("message"), dict):
                found = record if "cwd" in record else found or record
                if "cwd" in record:
                    break
            elif not _FOREIGN.isdisjoint(record):
                break
        if found is None or "parts" in found["message"]:
            return []
        # A resumed session begins with records that may still carry the id of the old one.
        named = (each for each in last_records(file) if as_text(each.get("sessionId")))
        last = next((each for each in named if "timestamp" in each), found)
        session = as_text(last.get("sessionId")) or str(file)
        parent = session if found.get("isSidechain") is True else ""
        return [Head(session, as_text(found.get("cwd")), time_of(found), parent, time_of(last))]

    def read(self, file: Path, head: Head, draft: Draft) -> None:
        log = _Log(draft)
        for line, record in records(file, draft.session.skipped, _UNWANTED):
            log.read(record, Place(file, line, time_of(record)))


class _Log:
    """One file while it is read."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.cwd = ""
        self.has_begun = False
        self.waiting: dict[str, ToolCall] = {}
        self.replies: dict[str, tuple[int, object]] = {}
        """The key and the latest usage of each reply, which every one of its blocks repeats."""

    def read(self, record: Event, place: Place) -> None:
        self.cwd = self.draft.folder(as_text(record.get("cwd"))) or self.cwd
        if not self.has_begun and "parentUuid" in record:
            self.has_begun = True
            follows = record["parentUuid"] or record.get("logicalParentUuid")
            if place.file == self.draft.session.file:
                self.draft.session.is_continued = bool(follows or record.get("isCompactSummary"))
        match as_text(record.get("type")):
            case "user" | "assistant":
                self._message(record, place, record.get("isSidechain") is True)
            case "progress":
                data = as_object(record.get("data"))
                if data.get("type") == "hook_progress":
                    self._hook(data | {"toolUseID": record.get("toolUseID")}, place)
                elif data.get("type") == "agent_progress":
                    self._message(as_object(data.get("message")), place, subagent=True)
            case "attachment":
                attached = as_object(record.get("attachment"))
                if as_text(attached.get("type")).startswith("hook_"):
                    run = attached | as_object(attached.get("blockingError"))
                    self._hook(run, place, failed=attached["type"] in _HOOK_ERRORS)
            case "system" if record.get("subtype") == "stop_hook_summary":
                self._stop_hooks(record, place)
            case kind if kind != "system" and kind not in _IDLE:
                self.draft.session.skipped[UNKNOWN] += 1

    def _key(self, identity: str, record: Event, place: Place, *context: object) -> int:
        uuid = as_text(record.get("uuid"))
        where = (uuid, place.time) if uuid else (self.draft.session.id, place.line)
        return key_of(identity, *where, *context)

    def _message(self, record: Event, place: Place, subagent: bool) -> None:
        message = as_object(record.get("message"))
        content = message.get("content")
        if record.get("type") == "assistant":
            self._usage(record, place, subagent)
        elif typed := _SLASH_COMMAND.match(text_of(content)):
            call = ToolCall("SlashCommand", "skill", typed[1], self.cwd, place, subagent)
            call.part = ("command", typed[1])
            self.draft.tool_call(self._key("", record, place), call)
        if not isinstance(content, str | list):
            self.draft.session.skipped[MALFORMED] += 1
        for index, block in enumerate(as_objects(content)):
            if block.get("type") == "tool_result":
                self._result(block, as_object(record.get("toolUseResult")), place)
            elif block.get("type") != "tool_use":
                continue
            elif new := _call(block, self.cwd, place, subagent):
                identity = as_text(block.get("id"))
                key = self._key(identity, record, place, index, new.subject)
                self.waiting[identity] = self.draft.tool_call(key, new)
            else:
                self.draft.session.skipped[MALFORMED] += 1

    def _usage(self, record: Event, place: Place, subagent: bool) -> None:
        message = as_object(record.get("message"))
        identity, model = as_text(message.get("id")), as_text(message.get("model"))
        usage = as_object(message.get("usage"))
        key, before = self.replies.get(identity) or (self._key(identity, record, place, "$"), None)
        if not usage or usage == before or model == "<synthetic>":
            return
        if identity:
            self.replies[identity] = key, usage
        tokens = read_tokens(usage, API_COUNTS)
        for_an_hour = as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens")
        long = min(as_count(for_an_hour) or 0, tokens.cache_write)
        call = ModelCall(model or "unknown", tokens, place.time, subagent, long)
        self.draft.model_call(key, call)

    def _result(self, block: Event, outcome: Event, place: Place) -> None:
        identity = as_text(block.get("tool_use_id"))
        if (call := self.waiting.pop(identity, None)) is None:
            return
        text, failed = text_of(block.get("content")), block.get("is_error") is True
        call.end(text, failed, place)
        if failed and (blocked := _BLOCKED.match(text)):
            run = {"toolUseID": identity, "hookEvent": blocked[1], "command": blocked[2]}
            self._hook(run, place)
        elif call.action == "shell" and text.startswith("Command running in background"):
            call.details["run_in_background"] = True
        elif call.changes:
            call.changes = [_as_made(call.changes[0], text, outcome)]

    def _hook(self, run: Event, place: Place, *, failed: bool = False) -> None:
        """Add a hook's run, which up to three kinds of record may each report."""
        command, occasion = as_text(run.get("command")), as_text(run.get("toolUseID"))
        if command not in ("", "callback"):
            once = key_of(occasion, self.draft.session.id, place.line)
            key = hash((once, as_text(run.get("hookEvent")), command))
            self.draft.hook(key, Use("hook", command, failed, place.time))

    def _stop_hooks(self, summary: Event, place: Place) -> None:
        hooks, errors = as_objects(summary.get("hookInfos")), summary.get("hookErrors")
        failures = [each for each in _texts(errors) if each.startswith("Failed")]
        for hook in hooks:
            # An error does not name its hook, so it counts only where all of them failed.
            run = hook | {"toolUseID": summary.get("toolUseID"), "hookEvent": "Stop"}
            self._hook(run, place, failed=len(failures) >= len(hooks))


def _call(block: Event, cwd: str, place: Place, subagent: bool) -> ToolCall | None:
    tool, given = as_text(block.get("name")), as_object(block.get("input"))
    action, argument = TOOLS.get(tool, ("mcp" if tool.startswith("mcp__") else "other", ""))
    subject = as_text(given.get(argument))
    if not tool or (action in ("shell", "edit", "skill") and not subject.strip("/ \n")):
        return None
    call = ToolCall(tool, action, subject or tool, cwd, place, subagent)
    match action:
        case "shell" if given.get("run_in_background") is True:
            call.details = {"run_in_background": True}
        case "read" if argument == "pattern":
            call.details = {"pattern": subject, "path": as_text(given.get("path"))}
        case "edit":
            call.changes = [as_asked(subject, given)]
        case "skill":
            name = subject.lstrip("/ ").partition(" ")[0]
            call.part = ("skill" if tool == "Skill" else "command", name)
        case "subagent":
            call.part = ("subagent", as_text(given.get("subagent_type")) or "general-purpose")
        case "mcp":
            call.part = ("mcp", subject or tool.removeprefix("mcp__").partition("__")[0])
    return call


def _as_made(asked: FileChange, text: str, outcome: Event) -> FileChange:
    """Return the change as its result describes it, where that says more than the call did."""
    patches = [
        Patch(_texts(hunk.get("lines")), as_count(hunk.get("newStart")) or 1)
        for hunk in as_objects(outcome.get("structuredPatch"))
    ]
    if outcome.get("type") == "update" or (not outcome and " has been updated" in text):
        asked = asked._replace(change="changed")
    return asked._replace(patches=patches or asked.patches)


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []

"""Reading the logs that Codex keeps of its sessions, under ~/.codex/sessions."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from pinbench.agents.codex import patches
from pinbench.agents.codex.output import read_usage
from pinbench.agents.log_files import MALFORMED, UNKNOWN, parsed, records, text_of, time_of
from pinbench.agents.log_paths import absolute
from pinbench.agents.logs import Draft, Head, ModelCall, Place, ToolCall, key_of
from pinbench.agents.stream import Event, as_count, as_object, less
from pinbench.spec.text import as_text, value_at
from pinbench.store.usage import Tokens

_KINDS = ("session_meta", "turn_context", "response_item", "event_msg")
_IDLE = ("compacted", "world_state", "token_usage_record")
"""The kinds of record that hold nothing more for an audit."""
_SHELL_TOOLS = ("exec_command", "shell", "shell_command", "local_shell", "container.exec")
_SHELL = re.compile(r"(?:.*[\\/])?(?:(?:ba|z|da)?sh|pwsh|powershell|cmd)(?:\.exe)?", re.IGNORECASE)
_STATUS = re.compile(
    r"^(?:(?:Process exited with code|Exit code:) (-?\d+)|Process running with session ID (\d+))",
    re.MULTILINE,
)
_NEVER_RAN = re.compile(
    r"\w+ (?:verification )?failed\b|failed to parse|Command blocked|execution error"
    r"|aborted|unsupported call|[\w ]{0,20}rejected"
)
_SKILL_GIVEN = re.compile(r"<skill>\s*<name>([^<]+)</name>")
_SKILL_READ = re.compile(
    r"\b(?:cat|sed -n|head|nl|Get-Content) [^|;&>\n]{0,300}?"
    r"skills/(?:\.system/)?([\w.-]+)/SKILL\.md"
)
_ENDINGS = {
    "exec_command_end": "CommandExecution",
    "patch_apply_end": "FileChange",
    "mcp_tool_call_end": "McpToolCall",
}
"""The older events that report how a call ended, and the kinds of item that took their place."""


class CodexLogs:
    """The reader of Codex's logs."""

    suffixes = (".jsonl", ".jsonl.zst")

    def folders(self) -> list[Path]:
        home = os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex")
        return [Path(home, "sessions"), Path(home, "archived_sessions")]

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        for record in first:
            if record.get("type") in _KINDS and (payload := as_object(record.get("payload"))):
                own = as_text(payload.get("id")) if record["type"] == "session_meta" else ""
                cwd = as_text(payload.get("cwd"))
                return [Head(own or str(file), cwd, time_of(record), _parent(payload))]
            if "sessionId" in record or "parentId" in record:
                break
        return []

    def read(self, file: Path, head: Head, draft: Draft) -> None:
        log = _Log(draft)
        for line, record in records(file, draft.session.skipped):
            kind, payload = record.get("type"), as_object(record.get("payload"))
            if kind not in _KINDS:
                draft.session.skipped.update([] if kind in _IDLE else [UNKNOWN])
            elif not payload:
                draft.session.skipped[MALFORMED] += 1
            elif (as_count(record.get("ordinal")) or line) >= log.own_from:
                log.read(str(kind), payload, Place(file, line, time_of(record)))


def _parent(meta: Event) -> str:
    spawned_by = value_at(meta, "source.subagent.thread_spawn.parent_thread_id")
    return as_text(meta.get("parent_thread_id")) or as_text(spawned_by)


class _Log:
    """One file while it is read. A subagent's or a fork's begins with a copy of its parent's."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.origin = ""
        """The thread that the file's history began in, which its copies name as well."""
        self.own_from = 0
        """The number of the first record that is not copied, if the file says."""
        self.subagent = False
        self.cwd = self.turn = self.model = ""
        self.total: Tokens | None = None
        self.calls: dict[str, ToolCall] = {}
        self.running: dict[str, ToolCall] = {}
        """The commands that outlasted their call, by the number that `write_stdin` asks for."""

    def read(self, kind: str, payload: Event, place: Place) -> None:
        match kind, as_text(payload.get("type")):
            case "session_meta", _:
                if not self.origin:
                    self.cwd = self.draft.folder(as_text(payload.get("cwd")))
                    self.subagent = bool(_parent(payload))
                    self.own_from = as_count(payload.get("subagent_history_start_ordinal")) or 0
                self.origin = as_text(payload.get("id"))
            case ("turn_context", _) | (_, "task_started"):
                self.cwd = self.draft.folder(as_text(payload.get("cwd"))) or self.cwd
                self.turn = as_text(payload.get("turn_id")) or self.turn
                self.model = as_text(payload.get("model")) or self.model
            case _, "token_count":
                self._usage(as_object(payload.get("info")), place)
            case _, "message" if payload.get("role") == "user":
                if skill := _SKILL_GIVEN.match(text_of(payload.get("content"))):
                    call = ToolCall("skill", "skill", skill[1], self.cwd, place, self.subagent)
                    call.part = ("skill", skill[1])
                    self.draft.tool_call(self._key("", self.turn, skill[1]), call)
            case _, "function_call" | "custom_tool_call" | "local_shell_call":
                self._asked(payload, place)
            case _, "function_call_output" | "custom_tool_call_output":
                self._answered(payload, place)
            case _, "item_completed":
                item = as_object(payload.get("item"))
                self._ended(as_text(item.get("type")), as_text(item.get("id")), item, place)
            case _, ending if ending in _ENDINGS:
                self._ended(_ENDINGS[ending], as_text(payload.get("call_id")), payload, place)

    def _key(self, identity: str, *context: object) -> int:
        return key_of(identity, self.origin or self.draft.session.id, *context)

    def _usage(self, info: Event, place: Place) -> None:
        """Add what the running total grew by. It may start from a parent's, or start again."""
        total, before = read_usage(info.get("total_token_usage")), self.total
        if not total.total or total == before:
            return
        self.total, last = total, read_usage(info.get("last_token_usage"))
        used = (before and less(total, before)) or (last if last.total else total)
        call = ModelCall(self.model or "unknown", used, place.time, self.subagent)
        self.draft.model_call(self._key("", self.turn, *total), call)

    def _asked(self, payload: Event, place: Place) -> None:
        tool, identity = as_text(payload.get("name")), as_text(payload.get("call_id"))
        given = _object(payload.get("arguments")) or {"input": payload.get("input")}
        if payload["type"] == "local_shell_call":
            tool, given = "local_shell", as_object(payload.get("action"))
        if (namespace := as_text(payload.get("namespace"))).startswith("mcp__"):
            tool = f"{namespace.removesuffix('__')}__{tool}"
        if tool != "write_stdin":
            self._add(identity, tool, given, place)
        elif call := self.running.get(str(given.get("session_id"))):
            self.calls[identity] = call

    def _add(self, identity: str, tool: str, given: Event, place: Place) -> ToolCall | None:
        folder = given.get("workdir") or given.get("working_directory") or given.get("cwd")
        cwd = absolute(as_text(folder), self.cwd)
        call = ToolCall(tool, "other", tool, cwd, place, self.subagent)
        if tool in _SHELL_TOOLS:
            call.action, call.subject = "shell", _script(given.get("cmd") or given.get("command"))
            call.changes = patches.in_command(call.subject)
            if skill := _SKILL_READ.search(call.subject):
                call.part = ("skill", skill[1])
        elif tool == "apply_patch":
            call.action, call.changes = "edit", patches.in_patch(as_text(given.get("input")))
        elif tool == "spawn_agent":
            call.action = "subagent"
            call.part = ("subagent", as_text(given.get("agent_type")) or "default")
        elif tool.startswith("mcp__"):
            call.action, call.part = "mcp", ("mcp", tool.split("__")[1])
        if not call.subject:
            self.draft.session.skipped[MALFORMED] += 1
            return None
        key = self._key(identity or str(place.line), self.turn, call.subject)
        call = self.draft.tool_call(key, call)
        if identity:
            self.calls[identity] = call
        return call

    def _answered(self, payload: Event, place: Place) -> None:
        call = self.calls.get(as_text(payload.get("call_id")))
        if call is None or (call.result and not call.details.get("run_in_background")):
            return
        text, code, process = _outcome(payload.get("output"))
        if call.result:
            if code is None and not process:
                return
            text = call.result.text + text
        _end(call, text, code != 0 if code is not None else bool(_NEVER_RAN.match(text)), place)
        if process:
            self.running[process] = call
            call.details["run_in_background"] = True

    def _ended(self, kind: str, identity: str, item: Event, place: Place) -> None:
        """Take Codex's own report of a call. It is all there is of one made from JavaScript."""
        named = as_object(item.get("invocation")) or item
        tool = {
            "CommandExecution": "exec_command",
            "FileChange": "apply_patch",
            "McpToolCall": f"mcp__{as_text(named.get('server'))}__{as_text(named.get('tool'))}",
            "CollabAgentToolCall": as_text(item.get("tool")),
        }.get(kind)
        if not tool or item.get("source") in ("user_shell", "unified_exec_interaction"):
            return
        call = self.calls.get(identity) or self._add(identity, tool, item, place)
        if call is None:
            return
        call.changes = patches.in_event(item.get("changes")) or call.changes
        result = as_object(item.get("result"))
        failed = (
            item.get("status") in ("failed", "declined")
            or item.get("exit_code") not in (0, None)
            or item.get("success") is False
            or "Err" in result
            or as_object(result.get("Ok", result)).get("isError") is True
        )
        text = as_text(item.get("aggregated_output") or item.get("stdout") or item.get("stderr"))
        _end(call, "rejected by user" if item.get("status") == "declined" else text, failed, place)


def _end(call: ToolCall, text: str, failed: bool, place: Place) -> None:
    call.end(text, failed, place)
    call.details.pop("run_in_background", None)
    # A command may fail after its patch was applied.
    call.changes_failed = failed and "Success. Updated the following files" not in text


def _outcome(output: object) -> tuple[str, int | None, str]:
    """Return a call's output, its exit code, and the number of its process if that still runs."""
    text = text_of(output) or as_text(as_object(output).get("content"))
    if text.startswith("{") and "metadata" in (wrapped := _object(text)):
        code = as_object(wrapped["metadata"]).get("exit_code")
        return as_text(wrapped.get("output")), code if isinstance(code, int) else None, ""
    header, mark, body = text.partition("Output:\n")
    # A patch that was given to the shell tool has a header of its own inside the shell's.
    if status := _STATUS.search(header) or _STATUS.match(body):
        code = int(status[1][:9]) if status[1] else None
        return body if mark else text, code, status[2] or ""
    return text, None, ""


def _script(command: object) -> str:
    """Return a command as shell text, without the shell that a list of words starts it in."""
    if not isinstance(command, list):
        return as_text(command)
    words = [as_text(word) for word in command]
    if len(words) > 2 and _SHELL.fullmatch(words[0]) and words[-2].startswith(("-", "/")):
        return words[-1]
    if words[:1] == ["apply_patch"]:
        return f"apply_patch <<'PATCH'\n{words[-1]}\nPATCH"
    return shlex.join(words)


def _object(value: object) -> Event:
    return as_object(value) or parsed(as_text(value).encode()) or {}

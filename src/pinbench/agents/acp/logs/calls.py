"""What the readers share: making a logged call from a recipe's table of tools, and ending it."""

import os
from pathlib import Path

from pinbench.agents.acp.output import NEVER_BEGAN
from pinbench.agents.codex import patches
from pinbench.agents.log_edits import as_asked
from pinbench.agents.log_files import MALFORMED
from pinbench.agents.log_paths import absolute
from pinbench.agents.logs import Draft, ModelCall, Place, ToolCall
from pinbench.agents.stream import Event
from pinbench.agents.tracing import Action
from pinbench.spec.recipe import Tools
from pinbench.spec.text import as_object, as_text
from pinbench.store.usage import Tokens

UNCOUNTED = "replies without token counts"
"""Stands for the model of such a reply. It has no price, so the reply's cost is unknown."""

_ACTIONS: tuple[Action, ...] = ("shell", "read", "edit", "skill", "subagent", "web")


def folder_in(variable: str, default: str | Path) -> Path:
    """Return the folder that an environment variable names, or else the default."""
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def model_call(model: object, tokens: Tokens, place: Place, subagent: bool) -> ModelCall:
    name = (as_text(model) or "unknown") if tokens.total else UNCOUNTED
    return ModelCall(name, tokens, place.time, subagent)


class Calls:
    """Adds the tool calls of one log to its session."""

    def __init__(self, tools: Tools, renamed: dict[str, str], draft: Draft, cwd: str) -> None:
        """`renamed` gives today's name for each tool or argument that had another."""
        self._tools, self._renamed, self._draft = tools, renamed, draft
        self._cwd = draft.folder(cwd)

    def move_to(self, cwd: object) -> None:
        self._cwd = self._draft.folder(as_text(cwd)) or self._cwd

    def add(
        self, key: int, name: object, given: Event, place: Place, subagent: bool, server: str = ""
    ) -> ToolCall | None:
        """Add a call, and return the one to end. `server` is its MCP server, if the log says."""
        tools, tool = self._tools, as_text(name)
        if tool == tools.indirect:
            tool, given = as_text(given.get("name")), as_object(given.get("arguments"))
        known = self._renamed.get(tool, tool)
        given = {self._renamed.get(each, each): value for each, value in given.items()} | given
        action: Action = next((each for each in _ACTIONS if known in getattr(tools, each)), "other")
        subject = tool if action == "other" else as_text(given.get(getattr(tools, action)[known]))
        if not subject.strip() and action not in ("subagent", "web"):
            self._draft.session.skipped[MALFORMED] += 1
            return None
        call = ToolCall(tool, action, subject or tool, self._cwd, place, subagent)
        if server or tool.startswith("mcp__"):
            call.action, call.part = "mcp", ("mcp", server or tool.split("__")[1])
        elif known in tools.search:
            pattern, path = as_text(given.get("pattern")), as_text(given.get(tools.search[known]))
            call.action, call.subject = "read", pattern or path or tool
            call.details = {"pattern": pattern, "path": path}
        elif action == "shell":
            call.cwd = absolute(as_text(given.get(tools.folder or "")), self._cwd)
        elif action == "edit":
            is_patch = "*** Begin Patch" in subject
            call.changes = patches.in_patch(subject) if is_patch else [as_asked(subject, given)]
        elif action == "skill" or action == "subagent":
            call.part = (action, subject or "default")
        elif tools.mcp.startswith("${SERVER}") and tools.mcp[-1] in tool:
            call.part = ("tool", tool)
        return self._draft.tool_call(key, call)

    def typed(self, key: int, name: str, place: Place) -> None:
        """Add a skill or a command that the user asked for by name."""
        call = ToolCall("SlashCommand", "skill", name, self._cwd, place, False)
        call.part = ("command", name)
        self._draft.tool_call(key, call)


def end(
    call: ToolCall, text: str, place: Place, *, failed: bool, code: object, refused: bool = False
) -> None:
    """Set a call's result. A command's `code` is its exit code, if that is a number."""
    has_code = call.action == "shell" and type(code) is int
    if refused or (failed and not has_code and NEVER_BEGAN.match(text)):
        # These are words by which the rules know a call that never began.
        text, failed = "rejected by user", True
    call.end(text, failed or (has_code and code != 0), place)
    call.details.pop("exit_unknown", None)
    if call.action == "shell" and not (has_code or failed):
        call.details["exit_unknown"] = True


def as_made(call: ToolCall, diff: object = None, *, existed: bool = False) -> None:
    """Correct the change to one file by the result's unified diff, and by whether it was there."""
    if len(call.changes) != 1 or "*** Begin Patch" in call.subject:
        return
    (change,), (_, mark, hunks) = call.changes, as_text(diff).partition("\n@@")
    (made,) = patches.in_event({change.path: {"unified_diff": mark + hunks}})
    kind = "changed" if existed else change.change
    call.changes = [change._replace(change=kind, patches=made.patches or change.patches)]

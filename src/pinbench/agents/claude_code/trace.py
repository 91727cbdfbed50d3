"""Claude Code's stream as a trace."""

from collections.abc import Iterator
from pathlib import Path

from pinbench.agents.claude_code.report import server_states
from pinbench.agents.stream import Event, as_name, as_names, as_object, as_objects, events
from pinbench.agents.tracing import Action, content_text, cut, details
from pinbench.store.trace import TraceEvent

_TOOLS: dict[str, tuple[Action, str]] = {
    "Bash": ("shell", "command"),
    "Monitor": ("shell", "command"),
    "Read": ("read", "file_path"),
    "Glob": ("read", "pattern"),
    "Grep": ("read", "pattern"),
    "Edit": ("edit", "file_path"),
    "MultiEdit": ("edit", "file_path"),
    "Write": ("edit", "file_path"),
    "NotebookEdit": ("edit", "notebook_path"),
    "WebFetch": ("web", "url"),
    "WebSearch": ("web", "query"),
    "Skill": ("skill", "skill"),
    "SlashCommand": ("skill", "command"),
    "Agent": ("subagent", "description"),
    "Task": ("subagent", "description"),
    "ReadMcpResourceTool": ("mcp", "server"),
}
"""Each tool's kind, and the argument that says what it works on."""


def read_trace(stdout: Path) -> Iterator[TraceEvent]:
    context = None
    for event in events(stdout):
        match event.get("type"), event.get("subtype"):
            case "system", "init":
                # The event is repeated whenever a background task wakes the session.
                if (loaded := _context(event)) != context:
                    yield (context := loaded)
            case "system", "api_retry":
                figures = {key: event.get(key) for key in ("attempt", "error_status")}
                yield TraceEvent(
                    kind="retry", text=cut(event.get("error")), details=details(figures)
                )
            case "system", "hook_response":
                hook = {"hook": event.get("hook_name"), "exit_code": event.get("exit_code")}
                failed = event.get("outcome") == "error"
                if (text := cut(event.get("output"))) or failed:
                    yield TraceEvent(
                        kind="context", text=text, failed=failed, details=details(hook)
                    )
            case "assistant", _ if not event.get("error"):
                yield from _blocks(event, from_model=True)
            case "user", _:
                yield from _blocks(event, from_model=False)


def _context(init: Event) -> TraceEvent:
    loaded = {
        "model": init.get("model"),
        "version": init.get("claude_code_version"),
        "tools": as_names(init.get("tools")),
        "skills": as_names(init.get("skills")),
        "commands": as_names(init.get("slash_commands")),
        "subagents": as_names(init.get("agents")),
        "mcp_servers": server_states(init),
    }
    return TraceEvent(kind="context", details=details(loaded))


def _blocks(event: Event, *, from_model: bool) -> Iterator[TraceEvent]:
    subagent = bool(event.get("parent_tool_use_id"))
    for block in as_objects(as_object(event.get("message")).get("content")):
        match block.get("type"):
            case "text" if text := cut(block.get("text")):
                # What the program itself tells the model, such as a skill's body, is context.
                yield TraceEvent(
                    kind="message" if from_model else "context", text=text, subagent=subagent
                )
            case "tool_use":
                yield _call(block, subagent)
            case "tool_result":
                yield TraceEvent(
                    kind="tool-result",
                    text=content_text(block.get("content")),
                    call_id=as_name(block.get("tool_use_id")),
                    failed=bool(block.get("is_error")),
                    subagent=subagent,
                )


def _call(block: Event, subagent: bool) -> TraceEvent:
    tool, given = as_name(block.get("name")), as_object(block.get("input"))
    action, subject = _TOOLS.get(tool, ("mcp" if tool.startswith("mcp__") else "other", ""))
    return TraceEvent(
        kind="tool-call",
        text=cut(given.get(subject)) or tool,
        tool=tool,
        action=action,
        call_id=as_name(block.get("id")),
        subagent=subagent,
        details=details(given),
    )

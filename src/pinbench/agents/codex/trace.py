"""Codex's stream as a trace."""

from collections.abc import Iterator
from pathlib import Path

from pinbench.agents.protocol import Report
from pinbench.agents.stream import Event, as_name, as_object, as_objects, events
from pinbench.agents.tracing import Action, content_text, cut, details
from pinbench.store.trace import TraceEvent

_ACTIONS: dict[str, Action] = {
    "command_execution": "shell",
    "file_change": "edit",
    "mcp_tool_call": "mcp",
    "web_search": "web",
    "collab_tool_call": "subagent",
}


def read_trace(stdout: Path, report: Report) -> Iterator[TraceEvent]:
    if report.session_id:
        loaded = {
            "model": report.main_model,
            "skills": report.skills,
            "mcp_servers": report.mcp_servers,
        }
        yield TraceEvent(kind="context", details=details(loaded))
    started: set[str] = set()
    for event in events(stdout):
        item = as_object(event.get("item"))
        kind, call = as_name(item.get("type")), as_name(item.get("id"))
        match event.get("type"):
            case "error" if (text := cut(event.get("message"))).startswith("Reconnecting"):
                yield TraceEvent(kind="retry", text=text)
            case "item.started" if kind in _ACTIONS and kind != "web_search":
                started.add(call)
                yield from _calls(kind, item)
            case "item.completed" if kind in _ACTIONS:
                if call not in started:
                    yield from _calls(kind, item)
                started.discard(call)
                yield _result(item)
            case "item.completed" if kind == "agent_message":
                yield TraceEvent(kind="message", text=cut(item.get("text")))
            case "item.completed" if kind == "error":
                # It warns on every start about a flag that the adapter gives it.
                if not (text := cut(item.get("message"))).startswith("`--dangerously-bypass"):
                    yield TraceEvent(kind="error", text=text)


def _calls(kind: str, item: Event) -> Iterator[TraceEvent]:
    """One call, or one for each file that a patch changes."""
    tool = kind
    subjects: list[tuple[object, object]]
    match kind:
        case "file_change":
            subjects = [(change.get("path"), change) for change in as_objects(item.get("changes"))]
        case "mcp_tool_call":
            tool = f"mcp__{as_name(item.get('server'))}__{as_name(item.get('tool'))}"
            subjects = [(tool, item.get("arguments"))]
        case _:
            subjects = [(item.get("command") or item.get("query") or item.get("tool"), None)]
    for subject, given in subjects:
        yield TraceEvent(
            kind="tool-call",
            text=cut(subject),
            tool=tool,
            action=_ACTIONS[kind],
            call_id=as_name(item.get("id")),
            details=details(given),
        )


def _result(item: Event) -> TraceEvent:
    return TraceEvent(
        kind="tool-result",
        text=cut(item.get("aggregated_output"))
        or content_text(as_object(item.get("result")).get("content"))
        or cut(as_object(item.get("error")).get("message")),
        call_id=as_name(item.get("id")),
        failed=item.get("status") in ("failed", "declined"),
    )

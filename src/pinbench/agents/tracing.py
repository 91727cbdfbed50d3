"""Making trace events of a bounded size from whatever an agent printed."""

import math
from itertools import islice
from typing import Literal

from pydantic import JsonValue

from pinbench.agents.protocol import Report
from pinbench.agents.stream import Event, as_name, as_object, as_objects, as_text
from pinbench.store.trace import TraceEvent

Action = Literal["shell", "read", "edit", "web", "skill", "mcp", "subagent", "other"]

TEXT_LIMIT = 8000
_MOST_ITEMS = 500
_DEEPEST = 8


def cut(value: object) -> str:
    return as_text(value, TEXT_LIMIT)


def content_text(content: object) -> str:
    """Return the text of a message's content, which is a string or a list of blocks."""
    if isinstance(content, str):
        return cut(content)
    return cut("\n".join(text for block in as_objects(content) if (text := cut(block.get("text")))))


def details(value: object, depth: int = 0) -> dict[str, JsonValue]:
    """Copy an object in a form that is safe to store: bounded in size and depth, and pure JSON."""
    items = islice(as_object(value).items(), _MOST_ITEMS)
    return {as_name(key): _bounded(item, depth + 1) for key, item in items}


def _bounded(value: object, depth: int) -> JsonValue:
    if isinstance(value, str):
        return cut(value)
    if isinstance(value, dict | list) and depth > _DEEPEST:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return details(value, depth)
    if isinstance(value, list):
        return [_bounded(item, depth + 1) for item in value[:_MOST_ITEMS]]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) and abs(value) < 2**63 else None


def tool_call(block: Event, action: Action | None, subject: str, subagent: bool) -> TraceEvent:
    """Return the event for a `tool_use` block. `action` is None for a tool that is not known."""
    tool = as_name(block.get("name"))
    return TraceEvent(
        kind="tool-call",
        text=subject or tool,
        tool=tool,
        action=action or ("mcp" if tool.startswith("mcp__") else "other"),
        call_id=as_name(block.get("id")),
        subagent=subagent,
        details=details(block.get("input")),
    )


def closing(report: Report) -> TraceEvent:
    """Return a trace's last event: the final message, or the error that ended the session."""
    if report.ending == "done":
        return TraceEvent(kind="final", text=cut(report.message))
    return TraceEvent(
        kind="error", text=cut(report.message), failed=True, details={"ending": report.ending}
    )

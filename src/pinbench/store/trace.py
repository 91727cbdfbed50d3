"""The events of a step's trace, in one format for every agent."""

from typing import Literal

from pydantic import Field, JsonValue

from pinbench.store.usage import Part


class TraceEvent(Part):
    """One event of an agent's work, such as a message or a tool call: a line of trace.jsonl."""

    kind: Literal[
        "prompt",
        "context",
        "message",
        "tool-call",
        "tool-result",
        "approval",
        "retry",
        "error",
        "final",
    ]
    text: str = ""
    tool: str | None = None
    """The tool's name, as the agent gives it."""
    action: Literal["shell", "read", "edit", "web", "skill", "mcp", "subagent", "other"] | None = (
        None
    )
    """What kind of tool a call used. `text` is then its command, path, address or name."""
    call_id: str | None = None
    """The id that a tool call and its result share."""
    failed: bool = False
    subagent: bool = False
    details: dict[str, JsonValue] = Field(default_factory=dict)
    """A call's input, or what a session loaded."""

"""The most that a call can cost, from its request alone."""

from dataclasses import dataclass

from pinbench.relay.counts import tier_of
from pinbench.relay.wire import Json, as_count, as_name, as_objects, as_text

_ADDED_TOKENS = 2_000
"""More than a provider's own preamble, such as its instructions for using tools."""
_IMAGE_TOKENS = 50_000
"""More than any model counts for one image, however well it compresses."""

_IMAGES = ("image", "input_image", "image_url")
_UNSIZED = ("document", "file", "input_file", "input_audio", "item_reference", "compaction")
_HELD_BY_SERVER = (
    "container",
    "conversation",
    "fallbacks",
    "mcp_servers",
    "models",
    "plugins",
    "previous_response_id",
    "prompt",
    "web_search_options",
)
_CLIENT_TOOLS = (None, "custom", "function", "namespace")


@dataclass(frozen=True)
class Size:
    """How large a call can get."""

    model: str | None
    tier: str | None
    input_tokens: int | None
    """None if the server may add input of any size, as its own tools do."""
    output_tokens: int | None
    """None if the request sets no limit."""
    replies: int


def size_of(body: Json, length: int) -> Size:
    """Bound a request of `length` bytes. No token is shorter than a byte."""
    limits = ("max_tokens", "max_output_tokens", "max_completion_tokens")
    replies = as_count(body.get("n")) or 1
    output = max(as_count(body.get(name)) or 0 for name in limits) * replies

    parts = _objects_in([body.get("system"), body.get("messages"), body.get("input")])
    kinds = [as_text(part.get("type")) for part in parts]
    tools = as_objects(body.get("tools"))
    edits = _objects_in([body.get("context_management")])
    unbounded = (
        not body
        or any(body.get(name) for name in _HELD_BY_SERVER)
        or any(kind in _UNSIZED for kind in kinds)
        or any(not _runs_on_client(tool) for tool in tools)
        or any(as_text(edit.get("type")).startswith("compact") for edit in edits)
    )
    images = sum(kind in _IMAGES for kind in kinds)
    return Size(
        model=as_name(body.get("model")),
        tier=tier_of(body),
        input_tokens=None if unbounded else length + _ADDED_TOKENS + images * _IMAGE_TOKENS,
        output_tokens=output or None,
        replies=replies,
    )


def _runs_on_client(tool: Json) -> bool:
    return tool.get("type") in _CLIENT_TOOLS or tool.get("execution") == "client"


def _objects_in(pending: list[object]) -> list[Json]:
    found = []
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            found.append(value)
            # A tool call's arguments are the model's own words, whatever they look like.
            pending.extend(each for name, each in value.items() if name != "input")
        elif isinstance(value, list):
            pending.extend(value)
    return found

"""A request as the scripted model sees it, whichever API it came through."""

import re
from dataclasses import dataclass, field

from pinbench.relay.wire import Json, Wire, as_name, as_object, as_objects, as_text, parse

_CODEX_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_CODEX_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    """What came back from a tool."""

    text: str
    failed: bool
    running: int | None = None
    """The session of a command that Codex stopped waiting for."""


@dataclass
class Asking:
    """What a request offers and tells."""

    model: str
    stream: bool
    tools: dict[str, Json] = field(default_factory=dict)
    """The tools that the agent itself runs, by name."""
    told: list[str] = field(default_factory=list)
    """Every text but the model's own."""
    results: dict[str, Result] = field(default_factory=dict)
    """By the id of the tool call."""


def read_request(wire: Wire, body: Json) -> Asking:
    asking = Asking(as_name(body.get("model")) or "scripted", body.get("stream") is True)
    for tool in as_objects(body.get("tools")):
        described = as_object(tool.get("function")) or tool
        if described.get("name") and tool.get("type") in (None, "custom", "function", "namespace"):
            asking.tools[as_text(described["name"])] = described

    def exited_badly(text: str) -> bool:
        # mini-swe-agent marks no result as an error, but gives the exit code in JSON.
        return "bash" in asking.tools and bool(parse(text).get("returncode"))

    items = body.get("input" if wire == "responses" else "messages")
    asking.told += [_text(body.get("system")), _text(body.get("instructions")), as_text(items)]
    for item in as_objects(items):
        if item.get("role") == "assistant":
            continue
        if as_text(item.get("type")).endswith("_call_output"):
            asking.results[as_text(item.get("call_id"))] = _codex_result(_text(item.get("output")))
        elif item.get("role") == "tool":
            text = _text(item.get("content"))
            asking.results[as_text(item.get("tool_call_id"))] = Result(text, exited_badly(text))
        elif item.get("role"):
            asking.told.append(_text(item.get("content")))
            for block in as_objects(item.get("content")):
                if block.get("type") == "tool_result":
                    text = _text(block.get("content"))
                    failed = bool(block.get("is_error")) or exited_badly(text)
                    asking.results[as_text(block.get("tool_use_id"))] = Result(text, failed)
    asking.told += [result.text for result in asking.results.values()]
    return asking


def _text(content: object) -> str:
    return as_text(content) or "\n".join(as_text(each.get("text")) for each in as_objects(content))


def _codex_result(text: str) -> Result:
    # Codex marks no result as an error. A command's own output must not be taken for its heading.
    heading, found, _ = text.partition("\nOutput:")
    if not found:
        refused = re.match(r"(\w+ (verification )?failed|failed to|unsupported|aborted)", text)
        return Result(text, bool(refused))
    if running := _CODEX_RUNNING.search(heading):
        return Result(text, False, int(running[1]))
    code = _CODEX_EXIT.search(heading)
    return Result(text, bool(code and int(code[1])))

"""What a step's requests show of an agent's work: what it loaded, and its calls of tools.

A request repeats the conversation so far, so it has each earlier call's arguments and result. That
is the same for every agent, whatever the agent itself reports. Nothing here is stored.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pinbench.relay.wire import Json
from pinbench.spec.text import as_object, as_objects, as_text, object_or_empty

_MOST_CALLS = 20_000
_LONGEST_RESULT = 16_000


class ToolCall(NamedTuple):
    """A call of a tool, with the result that the model got."""

    name: str
    arguments: Json
    result: str
    failed: bool
    """Whether the result is marked as an error. Not every API has such a mark."""


@dataclass
class Traffic:
    """Collects from the requests of one step. All but `_known` are about the agent's last start."""

    expected: Mapping[str, str] = field(default_factory=dict)
    """The texts that the first request should carry, by the file that has them."""
    opening: str | None = None
    """The text of the first request that offered tools, with those tools' descriptions."""
    tools: list[str] = field(default_factory=list)
    """The tools that this request offered."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    """The calls by their ids, in the order in which their results were first sent."""
    replies: int = 0
    _known: set[str] = field(default_factory=set)

    def begin(self, expected: Mapping[str, str]) -> None:
        """Forget all but which calls are old, as the agent starts again."""
        self.expected, self.opening, self.tools, self.calls = expected, None, [], {}
        self.replies = 0

    def add(self, body: Json) -> None:
        """Take in a request, in the shape that `wire.comparable` gives it."""
        items = as_objects(body.get("messages")) or as_objects(body.get("input"))
        if self.opening is None and (tools := offered_tools(body)):
            described = (as_text(tool.get("description")) for tool in tools.values())
            texts = (_text(item.get("content")) for item in items)
            system = [_text(body.get("system")), _text(body.get("instructions"))]
            self.opening, self.tools = "\n".join([*system, *texts, *described]), list(tools)
        asked: dict[str, Json] = {}
        for block in _blocks(items):
            keys = ("tool_use_id", "tool_call_id", "call_id", "id")
            call = next(filter(None, (as_text(block.get(key)) for key in keys)), "")
            if not call or call in self._known or len(self._known) >= _MOST_CALLS:
                continue
            if (named := as_object(block.get("function")) or block).get("name") and not (
                block.keys() & {"content", "output"}
            ):
                asked[call] = named
            elif call in asked:
                self._known.add(call)
                self.calls[call] = _call(asked[call], block)


def offered_tools(body: Json) -> dict[str, Json]:
    """Return the description of each tool that a request offers, by its name."""
    described = (as_object(tool.get("function")) or tool for tool in as_objects(body.get("tools")))
    return {name: tool for tool in described if (name := as_text(tool.get("name")))}


def _blocks(items: list[Json]) -> Iterator[Json]:
    for item in items:
        yield item
        yield from as_objects(item.get("content"))
        yield from as_objects(item.get("tool_calls"))


def _call(asked: Json, answer: Json) -> ToolCall:
    given = arguments = asked.get("input", asked.get("arguments"))
    if isinstance(given, str):
        arguments = object_or_empty(given) if given.lstrip()[:1] == "{" else {"input": given}
    result = _text(answer.get("content", answer.get("output")))
    if len(result) > _LONGEST_RESULT:
        result = f"{result[: _LONGEST_RESULT // 2]}\n{result[-_LONGEST_RESULT // 2 :]}"
    return ToolCall(
        as_text(asked["name"]), as_object(arguments), result, bool(answer.get("is_error"))
    )


def _text(content: object) -> str:
    return as_text(content) or "\n".join(as_text(each.get("text")) for each in as_objects(content))

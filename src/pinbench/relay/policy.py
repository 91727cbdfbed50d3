"""Checking each request against the pinned model and effort, and amending it where needed."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pinbench.relay import gemini
from pinbench.relay.traffic import offered_tools
from pinbench.relay.wire import BODY_LIMIT, Decoder, Headers, Json, Request, Wire, as_name, header
from pinbench.spec.text import as_object, as_objects, as_text, object_or_empty

_WEB_TOOLS = re.compile(r"(openrouter:)?(web_search|web_fetch|x_search|browser_search|mcp).*")
_WEB_FIELDS = ("web_search_options", "mcp_servers", "search_parameters")
_EVENT_END = re.compile(rb"\r?\n\r?\n")


class Dialect(NamedTuple):
    """What is particular to an agent's requests. Its adapter supplies this."""

    subagent_marks: tuple[str, ...] = ()
    """The headers, or keys of `client_metadata`, that mark a subagent's request."""
    side_call_clients: tuple[str, ...] = ()
    """How the User-Agent starts, if even a first request with no tools is a side call."""
    lowered_efforts: tuple[tuple[str, str], ...] = ()
    """Pairs of a pinned effort and a lower one that the agent may ask for in its place."""
    shell_tools: tuple[tuple[str, str], ...] = ()
    """For the scripted model: the name of a shell tool, and its argument for the command."""
    read_tools: tuple[tuple[str, str], ...] = ()
    skill_tools: tuple[tuple[str, str], ...] = ()
    """The same for a tool that reads a file, and for one that loads a skill."""
    skill_folders: tuple[str, ...] = ()
    """For the scripted model: where to read a skill if the agent has no tool that loads one."""
    exit_codes: tuple[str, ...] = ()
    """For the scripted model: expressions whose group finds the exit code in a command's result."""
    delegating_tools: tuple[str, ...] = ()
    """The tools that start a subagent, if a subagent's own requests are known by lacking them."""


@dataclass
class Policy:
    """The model, effort and network that a step's requests must keep to, and what they used."""

    model: str | None = None
    effort: str | None = None
    network: bool = True
    dialect: Dialect = field(default_factory=Dialect)
    efforts: set[str] = field(default_factory=set)
    """The efforts that the agent's main loop asked for."""
    subagents: set[tuple[str, str | None]] = field(default_factory=set)
    """Each model and effort, other than the pinned ones, that a subagent asked for."""
    _offered_tools: bool = False
    _could_delegate: bool = False

    def breach(self, headers: Headers, body: Json) -> str | None:
        """Describe how a request differs from the pinned model or effort, if it does and may not.

        Subagents and side calls may differ.
        """
        model, effort = as_name(body.get("model")), _effort_of(body)
        breach = None
        if self.model and not is_same_model(self.model, model or self.model):
            breach = f"the model {model}, but {self.model} is pinned"
        elif (
            self.effort
            and effort not in (None, self.effort)
            and (self.effort, effort) not in self.dialect.lowered_efforts
        ):
            breach = f"the effort {effort}, but {self.effort} is pinned"

        marks, metadata = self.dialect.subagent_marks, as_object(body.get("client_metadata"))
        is_marked = any(header(headers, name) or metadata.get(name) for name in marks)
        if is_marked or self._cannot_delegate(body) or header(headers, "x-pinbench-subagent"):
            if breach and model:
                self.subagents.add((model, effort))
            return None
        if self._is_side_call(headers, body):
            return None
        if effort and not breach:
            self.efforts.add(effort)
        return breach

    def _cannot_delegate(self, body: Json) -> bool:
        """Whether a call has tools, but not that for subagents which an earlier call had."""
        tools = offered_tools(body)
        can = any(name in tools for name in self.dialect.delegating_tools)
        self._could_delegate |= can
        return bool(tools) and self._could_delegate and not can

    def _is_side_call(self, headers: Headers, body: Json) -> bool:
        """Whether a call lacks the tools that the agent works with, as a summary or a hook does."""
        items = as_objects(body.get("input"))
        tools = [tool for part in (body, *items) for tool in as_objects(part.get("tools"))]
        has_tools = any(not _is_web_tool(tool) for tool in tools)
        self._offered_tools |= has_tools
        is_known_client = header(headers, "user-agent").startswith(self.dialect.side_call_clients)
        return not has_tools and (self._offered_tools or is_known_client)

    def amended(self, wire: Wire, request: Request, body: Json) -> Request:
        """Return the request to forward: without web tools if offline, and asking for usage."""
        offline = gemini.without_web if wire == "gemini" else _without_web
        new = body if self.network else offline(body)
        if hides_usage(wire, body):
            options = as_object(body.get("stream_options")) | {"include_usage": True}
            new = new | {"stream_options": options}
        if new == body:
            return request
        # An uncompressed reply, so that `without_usage` can read it.
        dropped = ("content-encoding", "accept-encoding")
        headers = [each for each in request.headers if each[0].lower() not in dropped]
        return replace(request, headers=headers, body=json.dumps(new).encode())


def is_same_model(asked: str, answered: str) -> bool:
    """Whether two names differ only by a provider, a date or a context size."""

    def plain(name: str) -> str:
        return re.sub(r"([-@]20\d\d-?\d\d-?\d\d)?(\[\w+\])?$", "", name.rpartition("/")[2].lower())

    return plain(asked) == plain(answered)


def hides_usage(wire: Wire, body: Json) -> bool:
    """Whether a request is for a chat stream, which states its usage only when asked to."""
    asked = as_object(body.get("stream_options")).get("include_usage") is True
    return wire == "chat" and bool(body.get("stream")) and not asked


async def without_usage(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Drop the event that holds only the usage. Clients that did not ask for it can crash on it."""
    pending = b""
    async for chunk in chunks:
        pending += chunk
        while end := _EVENT_END.search(pending):
            event, pending = pending[: end.end()], pending[end.end() :]
            data = object_or_empty(event.partition(b"data:")[2])
            if data.get("choices") or not data.get("usage"):
                yield event
        if len(pending) > BODY_LIMIT:
            yield pending
            pending = b""
    if pending:
        yield pending


def read_body(request: Request) -> Json:
    return object_or_empty(Decoder(request.headers).feed(request.body))


def _effort_of(body: Json) -> str | None:
    nested = [as_object(body.get(name)).get("effort") for name in ("output_config", "reasoning")]
    return next(filter(None, map(as_name, [*nested, body.get("reasoning_effort")])), None)


def _is_web_tool(tool: Json) -> bool:
    return bool(_WEB_TOOLS.fullmatch(as_text(tool.get("type"))))


def _without_web(body: Json) -> Json:
    """Remove from a request the tools by which the provider would reach the web for the agent."""
    new = {name: value for name, value in body.items() if name not in _WEB_FIELDS}
    if plugins := as_objects(body.get("plugins")):
        new["plugins"] = [plugin for plugin in plugins if plugin.get("id") != "web"]
    tools = as_objects(body.get("tools"))
    if web := [tool for tool in tools if _is_web_tool(tool)]:
        new["tools"] = [tool for tool in tools if tool not in web]
        choice = as_object(body.get("tool_choice"))
        names = [tool["name"] for tool in web if "name" in tool]
        if not new["tools"] or _is_web_tool(choice) or choice.get("name") in names:
            new.pop("tool_choice", None)
        if not new["tools"]:
            del new["tools"]
    return new

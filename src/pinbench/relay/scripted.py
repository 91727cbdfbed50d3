"""The scripted model: a free stand-in for a model, which drives a real agent through a script."""

import asyncio
import re
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache

from pinbench.relay.moves import (
    SUBMIT,
    Content,
    NoToolError,
    Script,
    Toolbox,
    ToolUse,
    Turn,
    Write,
    render,
)
from pinbench.relay.policy import Dialect, read_body
from pinbench.relay.prices import Prices, list_price
from pinbench.relay.wire import (
    Json,
    Reply,
    Request,
    Wire,
    as_name,
    billed_wire,
    comparable,
    counts_tokens,
    error_reply,
    header,
    json_reply,
)
from pinbench.spec.campaign import Api, Price
from pinbench.spec.scenario import Failure, Move
from pinbench.spec.text import as_object, as_objects, as_text, object_or_empty
from pinbench.store.usage import Tokens

_LINE_NUMBER = re.compile(r"^[ \t]*\d+(?:\t|→|[:|] ?|$)", re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:U000[0-9a-fA-F]{5}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|\r?\n[ \t]*|.)")
_NAMED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "_": "\xa0"}
_DEEPEST_QUOTING = 3
"""How many layers of quoting are undone: YAML, in a command's JSON, in a JSON tool result."""


class Memory:
    """The texts that the agent has sent, searchable whatever their quoting and line numbers."""

    def __init__(self) -> None:
        self._told: set[str] = set()
        self._readings = cache(_readings)

    def add(self, texts: Iterable[str]) -> None:
        self._told.update(texts)

    def heard(self, text: str) -> bool:
        wanted = _squeeze(text.removeprefix("\ufeff"))
        readings = (reading for told in list(self._told) for reading in self._readings(told))
        return not wanted or any(wanted in reading for reading in readings)


def _readings(told: str) -> set[str]:
    layers = {told}
    for _ in range(_DEEPEST_QUOTING):
        layers |= {_LINE_NUMBER.sub("", layer) for layer in layers}
        layers |= {_unescape(layer) for layer in layers}
    layers |= {layer.replace("''", "'") for layer in layers}
    return {_squeeze(layer) for layer in layers}


def _squeeze(text: str) -> str:
    return " ".join(text.split())


def _unescape(text: str) -> str:
    def plain(match: re.Match[str]) -> str:
        code = match[0][1:]
        if code[0] in "\r\n":
            return ""
        return chr(int(code[1:], 16)) if len(code) > 1 else _NAMED.get(code, code)

    # JSON writes a character past U+FFFF as two escapes, which UTF-16 joins again.
    return _ESCAPE.sub(plain, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_CODEX_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)$", re.MULTILINE)
_CODEX_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Result:
    """The result of one tool call, as the agent reported it to the model."""

    text: str
    failed: bool
    running: int | None = None
    """The session of a command that Codex stopped waiting for."""


@dataclass
class ScriptedRequest:
    """The tools, texts and tool results in a request to the scripted model, whichever its API."""

    model: str
    stream: bool
    tools: dict[str, Json] = field(default_factory=dict)
    """The tools that the agent itself runs, by name."""
    told: list[str] = field(default_factory=list)
    """Every text in the request that the model did not write itself."""
    results: dict[str, Result] = field(default_factory=dict)
    """The tool results, by the id of the tool call."""


def _read_request(wire: Wire, body: Json) -> ScriptedRequest:
    asking = ScriptedRequest(as_name(body.get("model")) or "scripted", body.get("stream") is True)
    for tool in as_objects(body.get("tools")):
        described = as_object(tool.get("function")) or tool
        if described.get("name") and tool.get("type") in (None, "custom", "function", "namespace"):
            asking.tools[as_text(described["name"])] = described

    def exited_badly(text: str) -> bool:
        # mini-swe-agent marks no result as an error, but gives the exit code in JSON.
        return "bash" in asking.tools and bool(object_or_empty(text).get("returncode"))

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


PER_CALL: Mapping[Api, Tokens] = {
    "anthropic": Tokens(input=1000, output=100, cache_read=2000, cache_write=400),
    "openai": Tokens(input=1000, output=100, cache_read=2000),
    "gemini": Tokens(input=1000, output=100, cache_read=2000),
}
_USED_UP = Move(say="Done.")
_SIDE_ANSWER = "OK."
_FAILURE_LENGTH = 2000


def scripted_price(prices: Prices, model: str, tier: str | None = None) -> Price | None:
    """Return the price at which scripted calls count. Nothing is paid, so any name has one."""
    return prices.of(model) or list_price("claude-sonnet-4-5")


class Scripted:
    """The scripted model for one step: it answers each request with the script's next move."""

    def __init__(self, script: Script, api: Api, dialect: Dialect) -> None:
        self.api, self._dialect = api, dialect
        self.billed: dict[str, Tokens] = {}
        """The tokens that it has reported, by model, counted independently of the relay."""
        self.failed_calls: list[str] = []
        """The moves that failed, each with its error."""
        self._memory = Memory()
        self.heard = self._memory.heard
        self._moves = self._play(script)
        self._turns: deque[Turn] = deque()
        self._awaited: dict[str, ToolUse] = {}
        self._offered_tools = False

    @asynccontextmanager
    async def answer(self, request: Request) -> AsyncIterator[Reply]:
        yield await self._answer(request)

    async def _answer(self, request: Request) -> Reply:
        is_gemini = self.api == "gemini"
        if counts_tokens(self.api, request.path):
            name = "totalTokens" if is_gemini else "input_tokens"
            return json_reply({name: len(request.body) // 4})
        if (wire := billed_wire(self.api, request.path)) is None:
            listing: Json = {"object": "list", "data": [], "has_more": False}
            return json_reply({"models": []} if is_gemini else listing)

        asking = _read_request(wire, comparable(wire, request.path, read_body(request)))
        self._memory.add(asking.told)
        if self._is_side_call(request, asking):
            turn: Turn | Failure = _SIDE_ANSWER
        else:
            turn = await self._next_turn(asking)
        if isinstance(turn, Failure):
            return error_reply(self.api, turn.status, turn.message, list(turn.headers.items()))

        # Unique, since a resumed session holds the replies of an earlier script.
        identity = f"scripted{secrets.token_hex(8)}"  # So that any log of it can be told apart.
        if isinstance(turn, str):
            content: Content = turn
        else:
            prefix = "toolu" if self.api == "anthropic" else "call"
            content = {f"{prefix}_{identity}{index}": use for index, use in enumerate(turn)}
            self._awaited |= content
        tokens = PER_CALL[self.api]
        self.billed[asking.model] = self.billed.get(asking.model, Tokens()) + tokens
        return render(wire, identity, asking.model, content, tokens, stream=asking.stream)

    def _is_side_call(self, request: Request, asking: ScriptedRequest) -> bool:
        if request.path.endswith("/compact"):
            return True
        self._offered_tools |= bool(asking.tools)
        client = header(request.headers, "user-agent")
        is_known_client = client.startswith(self._dialect.side_call_clients)
        return not asking.tools and (self._offered_tools or is_known_client)

    async def _next_turn(self, asking: ScriptedRequest) -> Turn | Failure:
        submits = "bash" in asking.tools and any(SUBMIT in text for text in asking.told)
        toolbox = Toolbox(asking.tools, submits, self._dialect)
        # Gemini CLI puts the tool's name before a call's id.
        results = {call.rpartition("__")[2]: each for call, each in asking.results.items()}
        for call in [call for call in self._awaited if call in results]:
            use, result = self._awaited.pop(call), results[call]
            codes = [c for each in self._dialect.exit_codes for c in re.findall(each, result.text)]
            if result.running is not None:
                self._turns.appendleft(toolbox.wait(result.running, use.purpose))
            elif (result.failed or codes[-1:] not in ([], ["0"])) and use.purpose:
                self._fail(use.purpose, result.text)

        while not self._turns:
            move = next(self._moves, _USED_UP)
            if isinstance(move, Move) and move.fail:
                return move.fail
            if isinstance(move, Move) and move.stall:
                await asyncio.sleep(move.stall)
            try:
                self._turns += toolbox.turns(move)
            except NoToolError as error:
                self._fail(str(error), "the agent offers no tool for this")
        return self._turns.popleft()

    def _play(self, script: Script) -> Iterator[Move | Write]:
        try:
            yield from script(self.heard)
        except Exception as error:
            # On the relay's thread nobody would see it, and the agent would retry for minutes.
            self._fail("the script", f"{type(error).__name__}: {error}")
            yield Move(fail=Failure(status=400, message="pinbench: the script failed."))

    def _fail(self, purpose: str, error: str) -> None:
        self.failed_calls.append(f"{_cut(purpose, 200)}: {_cut(error.strip(), _FAILURE_LENGTH)}")


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"

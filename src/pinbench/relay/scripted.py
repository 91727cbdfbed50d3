"""A free stand-in for a model, which drives a real agent through a script."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager

from pinbench.relay.asking import Asking, read_request
from pinbench.relay.heard import Memory
from pinbench.relay.moves import Fail, Move, Say, Script, Stall
from pinbench.relay.policy import read_body
from pinbench.relay.prices import Prices, list_price
from pinbench.relay.replies import Content, render
from pinbench.relay.tools import SUBMIT, NoToolError, Toolbox, ToolUse, Turn
from pinbench.relay.wire import (
    BILLED,
    COUNT_TOKENS,
    Reply,
    Request,
    error_reply,
    header,
    json_reply,
)
from pinbench.spec.campaign import Api, Price
from pinbench.store.usage import Tokens

PER_CALL: Mapping[Api, Tokens] = {
    "anthropic": Tokens(input=1000, output=100, cache_read=2000, cache_write=400),
    "openai": Tokens(input=1000, output=100, cache_read=2000),
}
_USED_UP = Say("Done.")
_SIDE_ANSWER = "OK."
_FAILURE_LENGTH = 2000


def scripted_price(prices: Prices, model: str, tier: str | None = None) -> Price | None:
    """The price of the model that it is asked as. Nothing is paid, so any name has one."""
    return prices.of(model) or list_price("claude-sonnet-4-5")


class Scripted:
    """Plays one step's script, on one line."""

    def __init__(self, script: Script, api: Api) -> None:
        self.api = api
        self.billed: dict[str, Tokens] = {}
        """Its own total by model, which the relay's count has no part in."""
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
        if request.method == "GET":
            return json_reply({"object": "list", "data": [], "has_more": False})
        body = read_body(request)
        if request.path == COUNT_TOKENS:
            return json_reply({"input_tokens": len(request.body) // 4})

        wire = BILLED[self.api][request.path]
        asking = read_request(wire, body)
        self._memory.add(asking.told)
        if self._is_side_call(request, asking):
            turn: Turn | Fail = _SIDE_ANSWER
        else:
            turn = await self._next_turn(asking)
        if isinstance(turn, Fail):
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

    def _is_side_call(self, request: Request, asking: Asking) -> bool:
        if request.path.endswith("/compact"):
            return True
        self._offered_tools |= bool(asking.tools)
        from_claude_code = header(request.headers, "user-agent").startswith("claude-cli/")
        return not asking.tools and (self._offered_tools or from_claude_code)

    async def _next_turn(self, asking: Asking) -> Turn | Fail:
        submits = "bash" in asking.tools and any(SUBMIT in text for text in asking.told)
        toolbox = Toolbox(asking.tools, submits)
        for call in [call for call in self._awaited if call in asking.results]:
            use, result = self._awaited.pop(call), asking.results[call]
            if result.running is not None:
                self._turns.appendleft(toolbox.wait(result.running, use.purpose))
            elif result.failed and use.purpose:
                self._fail(use.purpose, result.text)

        while not self._turns:
            move = next(self._moves, _USED_UP)
            if isinstance(move, Fail):
                return move
            if isinstance(move, Stall):
                await asyncio.sleep(move.seconds)
                continue
            try:
                self._turns += toolbox.turns(move)
            except NoToolError as error:
                self._fail(str(error), "the agent offers no tool for this")
        return self._turns.popleft()

    def _play(self, script: Script) -> Iterator[Move]:
        try:
            yield from script(self.heard)
        except Exception as error:
            # On the relay's thread nobody would see it, and the agent would retry for minutes.
            self._fail("the script", f"{type(error).__name__}: {error}")
            yield Fail(400, "pinbench: the script failed.")

    def _fail(self, purpose: str, error: str) -> None:
        self.failed_calls.append(f"{_cut(purpose, 200)}: {_cut(error.strip(), _FAILURE_LENGTH)}")


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]} … {text[-length // 2 :]}"

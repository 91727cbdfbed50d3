"""The server between agents and their models. It holds the key, counts tokens and keeps the cap."""

import asyncio
import logging
import secrets
import shutil
import tempfile
import threading
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from aiohttp import web

from pinbench.errors import PinbenchError
from pinbench.relay.handler import Handler
from pinbench.relay.ledger import Ledger, Tally
from pinbench.relay.prices import price_of
from pinbench.relay.provider import Provider
from pinbench.relay.scripted import Scripted, scripted_price
from pinbench.relay.sockets import socket_folder
from pinbench.relay.upstream import Upstream
from pinbench.spec.campaign import Price

T = TypeVar("T")

_SETTLE_SECONDS = 2.0
_KEEP_ALIVE_SECONDS = 7 * 24 * 3600
"""An idle connection is left to the agent to close, so that no call races with our closing it."""


class Line:
    """One step's way to its model."""

    def __init__(self, socket: Path, handler: Handler, loop: asyncio.AbstractEventLoop) -> None:
        self.socket = socket
        self.token = handler.token
        self._handler, self._loop = handler, loop
        self._last: Tally | None = None

    @property
    def capped(self) -> bool:
        """Whether a call was refused because the cost cap was reached."""
        return self._handler.capped

    @property
    def failure(self) -> str | None:
        """Why the relay itself had to refuse a call, such as a full disk. No fault of the agent."""
        return self._handler.failure

    def tally(self, settle_seconds: float = _SETTLE_SECONDS) -> Tally:
        """The account so far, after a wait for calls in flight. It outlives the line."""
        return self._last or _run(self._loop, self._settled(settle_seconds))

    async def _settled(self, seconds: float) -> Tally:
        if self._handler.in_flight and seconds > 0:
            await asyncio.wait(set(self._handler.in_flight), timeout=seconds)
        return self._handler.ledger.tally()

    async def _open(self) -> None:
        # Malformed requests are the agent's business, and must not reach the user's terminal.
        quiet = logging.Logger("pinbench.relay")
        quiet.addHandler(logging.NullHandler())
        server = web.Server(
            self._handler,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=quiet,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.UnixSite(self._runner, self.socket).start()

    async def _close(self) -> None:
        for task in self._handler.in_flight:
            task.cancel()
        await self._runner.cleanup()
        self._last = await self._settled(_SETTLE_SECONDS)


class Relay:
    """Serves every line of a build from a thread of its own. Any thread may use it."""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self._folder = stack.enter_context(socket_folder())
            except OSError as error:
                raise PinbenchError(f"The relay could not make its folder: {error}") from error
            self._loop = asyncio.new_event_loop()
            self._lines: set[Line] = set()
            stack.callback(self._loop.close)
            thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            stack.callback(lambda: _run(self._loop, self._close(*self._lines)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextmanager
    def line(
        self,
        backend: Provider | Scripted,
        *,
        prices: Mapping[str, Price],
        ledger: Path,
        cap_usd: float | None,
    ) -> Iterator[Line]:
        """Open a line. An existing ledger is added to, and counts towards the cap."""
        token = f"pinbench-{secrets.token_hex(24)}"
        paid = isinstance(backend, Provider)
        source = Upstream(backend, token) if isinstance(backend, Provider) else backend
        with ExitStack() as stack:
            try:
                handler = Handler(
                    api=backend.api,
                    token=token,
                    answer=source.answer,
                    pricing=partial(price_of if paid else scripted_price, dict(prices)),
                    ledger=Ledger(ledger),
                    cap_usd=cap_usd,
                    paid=paid,
                )
                folder = tempfile.mkdtemp(prefix="", dir=self._folder)
                stack.callback(shutil.rmtree, folder, ignore_errors=True)
                line = Line(Path(folder, "model.sock"), handler, self._loop)
                _run(self._loop, self._open(line))
            except OSError as error:
                raise PinbenchError(f"The relay could not open a line: {error}") from error
            try:
                yield line
            finally:
                if not self._loop.is_closed():
                    _run(self._loop, self._close(line))

    async def _open(self, line: Line) -> None:
        await line._open()
        self._lines.add(line)

    async def _close(self, *lines: Line) -> None:
        for line in lines:
            if line in self._lines:
                self._lines.remove(line)
                await line._close()


def _run(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
    return asyncio.run_coroutine_threadsafe(work, loop).result()

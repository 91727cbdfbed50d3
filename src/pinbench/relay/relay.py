"""The server between agents and their models. It holds the key, counts tokens and keeps the cap."""

import asyncio
import logging
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Self

from aiohttp import web

from pinbench.errors import PinbenchError
from pinbench.relay.handler import Handler
from pinbench.relay.ledger import Ledger, Tally
from pinbench.relay.loop import ClosedError, Loop
from pinbench.relay.policy import Policy
from pinbench.relay.prices import Prices
from pinbench.relay.provider import Provider
from pinbench.relay.scripted import Scripted, scripted_price
from pinbench.relay.sockets import socket_folder
from pinbench.relay.upstream import Upstream
from pinbench.relay.wire import HEADER_LIMIT

_KEEP_ALIVE_SECONDS = 7 * 24 * 3600
"""An idle connection is left to the agent to close, so that no call races with our closing it."""


class Line:
    """One step's way to its model."""

    def __init__(self, socket: Path, handler: Handler, loop: Loop) -> None:
        self.socket = socket
        self.token = handler.token
        self.policy = handler.policy
        self._handler, self._loop = handler, loop

    @property
    def capped(self) -> bool:
        """Whether a call was refused because the cost cap was reached."""
        return self._handler.capped

    @property
    def out_of_turns(self) -> bool:
        """Whether a call was refused because `max_turns` calls had been answered."""
        return self._handler.out_of_turns

    @property
    def breach(self) -> str | None:
        """What a refused request asked for in place of the pinned model or effort."""
        return self._handler.breach

    @property
    def failure(self) -> str | None:
        """Why the relay itself had to refuse a call, such as a full disk. No fault of the agent."""
        return self._handler.failure

    def tally(self, settle_seconds: float = 2) -> Tally:
        """The account so far, after a wait for calls in flight. It outlives the line."""
        try:
            return self._loop.run(partial(self._handler.settled, settle_seconds))
        except ClosedError:
            return self._handler.ledger.tally()


class Relay:
    """Serves every line of a build from a thread of its own. Any thread may use it."""

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        try:
            self._folder = self._stack.enter_context(socket_folder())
        except OSError as error:
            raise PinbenchError(f"The relay could not make its folder: {error}") from error
        self._servers: dict[Path, tuple[Handler, web.ServerRunner]] = {}
        self._loop = Loop()
        self._stack.callback(self._loop.close, lambda: self._close(*self._servers))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @contextmanager
    def line(
        self,
        backend: Provider | Scripted,
        *,
        prices: Prices,
        ledger: Path,
        cap_usd: float | None,
        max_turns: int | None = None,
        policy: Policy | None = None,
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
                    pricing=prices.of if paid else partial(scripted_price, prices),
                    ledger=Ledger(ledger),
                    cap_usd=cap_usd,
                    paid=paid,
                    policy=policy or Policy(),
                    max_turns=max_turns,
                )
                socket = Path(tempfile.mkdtemp(prefix="", dir=self._folder), "model.sock")
                stack.callback(shutil.rmtree, socket.parent, ignore_errors=True)
                self._loop.run(partial(self._open, socket, handler))
            except OSError as error:
                raise PinbenchError(f"The relay could not open a line: {error}") from error
            try:
                yield Line(socket, handler, self._loop)
            finally:
                with suppress(ClosedError):
                    self._loop.run(partial(self._close, socket))

    async def _open(self, socket: Path, handler: Handler) -> None:
        # Malformed requests are the agent's business, and must not reach the user's terminal.
        quiet = logging.Logger("pinbench.relay")
        quiet.addHandler(logging.NullHandler())
        server = web.Server(
            handler,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=quiet,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            max_field_size=HEADER_LIMIT,
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.UnixSite(runner, socket).start()
        self._servers[socket] = handler, runner

    async def _close(self, *sockets: Path) -> None:
        for handler, runner in [self._servers.pop(socket) for socket in sockets]:
            for task in handler.in_flight:
                task.cancel()
            await asyncio.gather(runner.cleanup(), handler.settled(2))

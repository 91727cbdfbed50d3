"""The server between agents and their models. It holds the key, counts tokens and keeps the cap.

Each step gets a `Line`, on which every request is checked, recorded, forwarded and counted.
"""

import asyncio
import fcntl
import hmac
import logging
import math
import os
import secrets
import shutil
import tempfile
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from aiohttp import web

from pinbench.errors import PinbenchError
from pinbench.relay.billing import BilledCall, Pricing
from pinbench.relay.ledger import Capped, Ledger, Tally
from pinbench.relay.policy import Policy, hides_usage, read_body, without_usage
from pinbench.relay.prices import Prices
from pinbench.relay.provider import Provider
from pinbench.relay.scripted import Scripted, scripted_price
from pinbench.relay.traffic import Traffic
from pinbench.relay.upstream import Upstream
from pinbench.relay.wire import (
    BODY_LIMIT,
    HEADER_LIMIT,
    BrokenError,
    Json,
    Reply,
    Request,
    billed_wire,
    comparable,
    error_reply,
    header,
    is_forwarded,
)
from pinbench.spec.campaign import Api

_CAP_SLACK = 1e-12
"""A rounding margin, so that a sum of prices that equals the cap on paper reaches it."""


T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]


class ClosedError(PinbenchError):
    """Work was handed to the relay's event loop after it had closed."""


class Loop:
    """An event loop on its own thread that runs coroutines for other threads, and strands none."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._pending: list[Future[Any]] = []
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()

    def run(self, work: Work[T]) -> T:
        with self._lock:
            if self._loop.is_closed():
                raise ClosedError("The relay has closed.")
            future = asyncio.run_coroutine_threadsafe(work(), self._loop)
            self._pending = [*(each for each in self._pending if not each.done()), future]
        return future.result()

    def close(self, last: Work[None]) -> None:
        """Wait for all pending work, run `last`, and stop the loop."""
        with self._lock:
            try:
                wait(self._pending)
                asyncio.run_coroutine_threadsafe(last(), self._loop).result()
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()


@dataclass
class Line:
    """One step's connection to its model. Its requests are handled on the relay's thread."""

    socket: Path
    loop: Loop
    api: Api
    token: str = field(repr=False)
    answer: Callable[[Request], AbstractAsyncContextManager[Reply]]
    pricing: Pricing
    ledger: Ledger
    cap_usd: float | None
    paid: bool
    policy: Policy
    max_turns: int | None = None
    forwarded: int = 0
    """How many billed calls were passed on, whatever the answer."""
    out_of_turns: bool = False
    """Whether a call was refused because `max_turns` calls had been answered."""
    breach: str | None = None
    """What a refused request asked for in place of the pinned model or effort."""
    failure: str | None = None
    """Why the relay itself had to refuse a call, such as a full disk. The agent is not to blame."""
    traffic: Traffic | None = None
    """Collects from the requests, for an agent whose own account of its work is not enough."""
    in_flight: set[asyncio.Task[object]] = field(default_factory=set)

    def tally(self, settle_seconds: float = 2) -> Tally:
        """Add up the ledger, after a wait for calls in flight. Any thread may, also once closed."""
        try:
            return self.loop.run(partial(self.settled, settle_seconds))
        except ClosedError:
            return self.ledger.tally()

    async def __call__(self, incoming: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task is not None
        self.in_flight.add(task)
        try:
            return await self._handle(incoming)
        finally:
            self.in_flight.discard(task)

    async def settled(self, seconds: float) -> Tally:
        """Add up the ledger once no call is in flight, or the time is up."""
        if self.in_flight and seconds > 0:
            await asyncio.wait(set(self.in_flight), timeout=seconds)
        return self.ledger.tally()

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        path, _, query = incoming.raw_path.partition("?")
        if self.api == "gemini":
            # The rest may hold the step's token, or hide the usage from the reply.
            query = "alt=sse" if incoming.query.get("alt") == "sse" else ""
        if not self._holds_token(incoming):
            return await self._refuse(incoming, 401, "this is not the key that the step was given.")
        if not is_forwarded(self.api, incoming.method, path):
            return await self._refuse(incoming, 404, f"only the {self.api} model API is served.")
        if incoming.headers.get("Expect", "").lower() == "100-continue":
            await incoming.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        async for chunk in incoming.content.iter_any():
            body += chunk
            if len(body) > BODY_LIMIT:
                return await self._refuse(
                    incoming, 413, f"a request may hold {BODY_LIMIT >> 20} MiB at most."
                )
        request = Request(incoming.method, path, query, list(incoming.headers.items()), bytes(body))
        del body

        wire = billed_wire(self.api, path)
        if wire is None:
            return await self._forward(incoming, request, None)
        asked = read_body(request)
        readable = comparable(wire, path, asked)
        if self.traffic:
            self.traffic.add(readable)
        if why := self._objection(request, readable):
            return await self._refuse(incoming, 400, why)
        request = self.policy.amended(wire, request, asked)
        try:
            account = BilledCall(self.ledger, self.pricing, wire, request)
        except OSError as error:
            return await self._unrecorded(incoming, error)
        try:
            if self.paid:
                await asyncio.to_thread(self.ledger.sync)
        except asyncio.CancelledError:
            account.close(unbilled=True)
            raise
        except OSError as error:
            account.close(unbilled=True)
            return await self._unrecorded(incoming, error)
        self.forwarded += 1
        try:
            return await self._forward(incoming, request, account, hides_usage(wire, asked))
        finally:
            account.close()

    def _objection(self, request: Request, body: Json) -> str | None:
        """Return the reason to refuse a call, if there is one, such as the cost cap."""
        if not body:
            return "the request is not a JSON object, plain or in gzip."
        self.breach = self.breach or self.policy.breach(request.headers, body)
        if self.breach:
            return f"a request asked for {self.breach}."
        tally = self.ledger.tally()
        charged = math.inf if tally.charged_usd is None else tally.charged_usd
        if self.cap_usd is not None and charged >= self.cap_usd - _CAP_SLACK:
            self.ledger.note(Capped(cap_usd=self.cap_usd))
            return "the run has reached its cost cap."
        if self.max_turns is not None and tally.calls >= self.max_turns:
            self.out_of_turns = True
            return "the step has used all its turns."
        return None

    async def _forward(
        self,
        incoming: web.BaseRequest,
        request: Request,
        account: BilledCall | None,
        hide_usage: bool = False,
    ) -> web.StreamResponse:
        try:
            async with self.answer(request) as reply:
                if self.traffic and account and reply.status == 200:
                    self.traffic.replies += 1
                return await _send(incoming, reply, account, hide_usage)
        except BrokenError as error:
            if account:
                account.close(status=502, unbilled=not error.maybe_billed)
            return await _send(incoming, error_reply(self.api, 502, f"pinbench: {error}"))

    def _holds_token(self, incoming: web.BaseRequest) -> bool:
        scheme, _, bearer = incoming.headers.get("Authorization", "").partition(" ")
        offered = [incoming.headers.get(name, "") for name in ("x-api-key", "x-goog-api-key")]
        if self.api == "gemini":
            offered.append(incoming.query.get("key", ""))
        if scheme.lower() == "bearer":
            offered.append(bearer)
        return any(each.isascii() and hmac.compare_digest(each, self.token) for each in offered)

    async def _unrecorded(self, incoming: web.BaseRequest, error: OSError) -> web.StreamResponse:
        self.failure = f"A model call was refused because its ledger could not be written: {error}"
        return await self._refuse(incoming, 507, "the call could not be recorded, so was not made.")

    async def _refuse(self, incoming: web.BaseRequest, status: int, why: str) -> web.StreamResponse:
        """Send an error from the relay itself, marked so that the agent does not retry."""
        reply = error_reply(self.api, status, f"pinbench: {why}", [("x-should-retry", "false")])
        return await _send(incoming, reply)


async def _send(
    incoming: web.BaseRequest,
    reply: Reply,
    account: BilledCall | None = None,
    hide_usage: bool = False,
) -> web.StreamResponse:
    async def counted() -> AsyncIterator[bytes]:
        async for chunk in reply.body:
            if account:
                account.feed(chunk)
            yield chunk

    if account:
        account.answered(reply)
    hide_usage = hide_usage and not header(reply.headers, "content-encoding")
    # Always chunked: the agent then sees the end of a body only after it has been counted.
    response = web.StreamResponse(status=reply.status, headers=reply.headers)
    with suppress(ConnectionError):
        await response.prepare(incoming)
        try:
            async for chunk in without_usage(counted()) if hide_usage else counted():
                if incoming.method != "HEAD":
                    await response.write(chunk)
        except BrokenError:
            if account:
                account.close(broken=True)
            # Closing without the last chunk is how HTTP says that a body broke.
            if incoming.transport:
                incoming.transport.close()
            return response
        if account:
            account.finish()
        await response.write_eof()
    return response


_PREFIX = "pinbench-relay-"
_LONGEST_PARENT = 56
"""The longest temporary folder whose socket paths fit the 104 bytes that macOS allows."""


@contextmanager
def _socket_folder() -> Iterator[Path]:
    """Make a private, locked folder for sockets, and remove those that killed builds left."""
    parent = Path(tempfile.gettempdir())
    if len(os.fsencode(parent)) > _LONGEST_PARENT:
        parent = Path("/tmp")
    for left in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as held:
            held.callback(os.close, _lock(left))
            shutil.rmtree(left)

    while True:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            descriptor = _lock(folder)
            break
        except (BlockingIOError, FileNotFoundError):
            continue  # Another build took it for a leftover before we held it.
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def _lock(folder: Path) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        if os.fstat(descriptor).st_uid != os.geteuid():
            raise PermissionError(f"{folder} is another user's.")
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        folder.lstat()
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


_KEEP_ALIVE_SECONDS = 7 * 24 * 3600
"""An idle connection is left to the agent to close, so that no call races with our closing it."""


class Relay(ExitStack):
    """The local server between a build's agents and their models. Any thread may use it."""

    def __enter__(self) -> Self:
        try:
            self._folder = self.enter_context(_socket_folder())
        except OSError as error:
            raise PinbenchError(f"The relay could not make its folder: {error}") from error
        self._servers: dict[Path, tuple[Line, web.ServerRunner]] = {}
        self._loop = Loop()
        self.callback(self._loop.close, lambda: self._close(*self._servers))
        return self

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
        """Open one step's connection to a model. An existing ledger counts towards the cap."""
        token = f"pinbench-{secrets.token_hex(24)}"
        paid = isinstance(backend, Provider)
        source = Upstream(backend, token) if isinstance(backend, Provider) else backend
        with ExitStack() as stack:
            try:
                socket = Path(tempfile.mkdtemp(prefix="", dir=self._folder), "model.sock")
                stack.callback(shutil.rmtree, socket.parent, ignore_errors=True)
                ledger.parent.mkdir(parents=True, exist_ok=True)
                line = Line(
                    socket=socket,
                    loop=self._loop,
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
                self._loop.run(partial(self._open, line))
            except OSError as error:
                raise PinbenchError(f"The relay could not open a line: {error}") from error
            try:
                yield line
            finally:
                with suppress(ClosedError):
                    self._loop.run(partial(self._close, socket))

    async def _open(self, line: Line) -> None:
        # Malformed requests are the agent's business, and must not reach the user's terminal.
        quiet = logging.Logger("pinbench.relay")
        quiet.addHandler(logging.NullHandler())
        server = web.Server(
            line,
            handler_cancellation=True,
            auto_decompress=False,
            access_log=None,
            logger=quiet,
            keepalive_timeout=_KEEP_ALIVE_SECONDS,
            max_field_size=HEADER_LIMIT,
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        await web.UnixSite(runner, line.socket).start()
        self._servers[line.socket] = line, runner

    async def _close(self, *sockets: Path) -> None:
        for line, runner in [self._servers.pop(socket) for socket in sockets]:
            for task in line.in_flight:
                task.cancel()
            await asyncio.gather(runner.cleanup(), line.settled(2))

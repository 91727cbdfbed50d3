"""What happens to each request on a line: checked, written down, forwarded and counted."""

import asyncio
import hmac
import math
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from pinbench.relay.account import Account, Pricing
from pinbench.relay.ledger import Capped, Ledger, Tally
from pinbench.relay.policy import Policy, hides_usage, read_body, without_usage
from pinbench.relay.wire import (
    BILLED,
    BODY_LIMIT,
    BrokenError,
    Json,
    Reply,
    Request,
    error_reply,
    is_forwarded,
    refusal,
)
from pinbench.spec.campaign import Api

_CAP_SLACK = 1e-12
"""So that a sum of prices that equals the cap on paper reaches it."""


@dataclass
class Handler:
    """One line's requests. It lives on the relay's thread."""

    api: Api
    token: str
    answer: Callable[[Request], AbstractAsyncContextManager[Reply]]
    pricing: Pricing
    ledger: Ledger
    cap_usd: float | None
    paid: bool
    policy: Policy
    max_turns: int | None = None
    capped: bool = False
    out_of_turns: bool = False
    breach: str | None = None
    failure: str | None = None
    in_flight: set[asyncio.Task[object]] = field(default_factory=set)

    async def __call__(self, incoming: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task is not None
        self.in_flight.add(task)
        try:
            return await self._handle(incoming)
        finally:
            self.in_flight.discard(task)

    async def settled(self, seconds: float) -> Tally:
        """The account, once no call is in flight or the time is up."""
        if self.in_flight and seconds > 0:
            await asyncio.wait(set(self.in_flight), timeout=seconds)
        return self.ledger.tally()

    async def _handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        path, _, query = incoming.raw_path.partition("?")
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

        wire = BILLED[self.api].get(path)
        if wire is None:
            return await self._forward(incoming, request, None)
        asked = read_body(request)
        if why := self._objection(request, asked):
            return await self._refuse(incoming, 400, why)
        request = self.policy.amended(wire, request, asked)
        try:
            account = Account(self.ledger, self.pricing, wire, request)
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
        try:
            return await self._forward(incoming, request, account, hides_usage(wire, asked))
        finally:
            account.close()

    def _objection(self, request: Request, body: Json) -> str | None:
        """Why a call may not be made."""
        if not body:
            return "the request is not a JSON object, plain or in gzip."
        self.breach = self.breach or self.policy.breach(request.headers, body)
        if self.breach:
            return f"a request asked for {self.breach}."
        tally = self.ledger.tally()
        charged = math.inf if tally.charged_usd is None else tally.charged_usd
        if self.cap_usd is not None and charged >= self.cap_usd - _CAP_SLACK:
            self.capped = True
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
        account: Account | None,
        hide_usage: bool = False,
    ) -> web.StreamResponse:
        try:
            async with self.answer(request) as reply:
                return await _send(incoming, reply, account, hide_usage)
        except BrokenError as error:
            if account:
                account.close(status=502, unbilled=not error.maybe_billed)
            return await _send(incoming, error_reply(self.api, 502, f"pinbench: {error}"))

    def _holds_token(self, incoming: web.BaseRequest) -> bool:
        scheme, _, bearer = incoming.headers.get("Authorization", "").partition(" ")
        offered = [incoming.headers.get("x-api-key", "")]
        if scheme.lower() == "bearer":
            offered.append(bearer)
        return any(each.isascii() and hmac.compare_digest(each, self.token) for each in offered)

    async def _unrecorded(self, incoming: web.BaseRequest, error: OSError) -> web.StreamResponse:
        self.failure = f"A model call was refused because its ledger could not be written: {error}"
        return await self._refuse(incoming, 507, "the call could not be recorded, so was not made.")

    async def _refuse(self, incoming: web.BaseRequest, status: int, why: str) -> web.StreamResponse:
        return await _send(incoming, refusal(self.api, status, why))


async def _send(
    incoming: web.BaseRequest,
    reply: Reply,
    account: Account | None = None,
    hide_usage: bool = False,
) -> web.StreamResponse:
    async def counted() -> AsyncIterator[bytes]:
        async for chunk in reply.body:
            if account:
                account.feed(chunk)
            yield chunk

    if account:
        account.answered(reply)
    # Always chunked: the agent then sees the end of a body only after it has been counted.
    response = web.StreamResponse(status=reply.status, headers=reply.headers)
    with suppress(ConnectionError):
        await response.prepare(incoming)
        try:
            async for chunk in without_usage(reply, counted()) if hide_usage else counted():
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

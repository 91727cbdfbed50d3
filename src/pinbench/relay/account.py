"""One billed call's lines in the ledger."""

import re
from collections.abc import Callable

from pinbench.relay.bound import size_of
from pinbench.relay.ledger import Began, Charge, Ended, Fault, Ledger, Sent
from pinbench.relay.meter import Meter
from pinbench.relay.prices import cost, dearest_cost
from pinbench.relay.provider import MISNAMED, USED_UP
from pinbench.relay.wire import Decoder, Reply, Request, Wire, parse
from pinbench.spec.campaign import Price

_REFUSAL_BYTES = 8192

Pricing = Callable[[str, str | None], Price | None]
"""The price of a model at a tier."""


class Account:
    """Opening one writes the call down, or raises OSError. Only the first `close` counts."""

    def __init__(self, ledger: Ledger, pricing: Pricing, wire: Wire, request: Request) -> None:
        body = Decoder(request.headers).feed(request.body)
        self._size = size_of(parse(body), len(body))
        self._ledger, self._pricing, self._wire = ledger, pricing, wire
        self._call = ledger.next_call()
        self._status: int | None = None
        self._meter: Meter | None = None
        self._refusal: Decoder | None = None
        self._refusal_text = b""
        self._began = self._closed = False
        ledger.write(
            Sent(
                call=self._call,
                path=request.path,
                model=self._size.model,
                request_bytes=len(request.body),
                max_tokens=self._size.output_tokens,
                at_most_usd=self._bound(self._size.model, self._size.tier),
            )
        )

    def answered(self, reply: Reply) -> None:
        self._status = reply.status
        if reply.status < 300:
            self._meter = Meter(self._wire, self._size.model, reply.headers)
        elif reply.status == 400:
            # Only its text tells an empty account, or a wrong name, from a bad request.
            self._refusal = Decoder(reply.headers)
        else:
            self.close(unbilled=True)

    def feed(self, chunk: bytes) -> None:
        if self._refusal and len(self._refusal_text) < _REFUSAL_BYTES:
            self._refusal_text += self._refusal.feed(chunk)[:_REFUSAL_BYTES]
        if self._closed or self._meter is None or self._status is None:
            return
        self._meter.feed(chunk)
        if self._meter.final:
            # Before the agent has this chunk, so that its next call meets the cap.
            self.close()
        elif not self._began and (charges := self._charges()):
            self._began = True
            first = charges[0]
            self._ledger.note(
                Began(
                    call=self._call,
                    status=self._status,
                    model=first.model,
                    charges=charges,
                    at_most_usd=self._bound(first.model, first.tier, first),
                )
            )

    def finish(self) -> None:
        """The reply has arrived whole."""
        if self._meter and not self._closed:
            self._meter.finish()
        self.close(broken=bool(self._meter and self._meter.broke_off))

    def close(
        self, *, status: int | None = None, unbilled: bool = False, broken: bool = False
    ) -> None:
        if self._closed:
            return
        self._closed = True
        meter, status = self._meter, self._status or status
        unbilled = unbilled or status == 400
        self._ledger.note(
            Ended(
                call=self._call,
                status=status,
                model=meter.model if meter and not meter.only_failed else None,
                charges=self._charges(),
                complete=unbilled or bool(meter and (meter.final or meter.only_failed)),
                fault=self._fault(status or 200, broken),
            )
        )

    def _fault(self, status: int, broken: bool) -> Fault | None:
        refusal = self._refusal_text.decode(errors="replace")
        if re.search(USED_UP, refusal, re.I):
            return "usage-limit"
        if re.search(MISNAMED, refusal, re.I):
            return "provider-error"
        failed = broken or status in (401, 402, 403, 404, 408) or status >= 500
        return "provider-error" if failed else None

    def _charges(self) -> list[Charge]:
        charges = self._meter.charges() if self._meter else []
        return [each.model_copy(update={"cost_usd": self._cost(each)}) for each in charges]

    def _cost(self, charge: Charge) -> float | None:
        return cost(
            self._pricing(charge.model, charge.tier),
            charge.tokens,
            cache_write_1h=charge.cache_write_1h,
            web_searches=charge.web_searches,
        )

    def _bound(
        self, model: str | None, tier: str | None, known: Charge | None = None
    ) -> float | None:
        size = self._size
        price = self._pricing(model, tier) if model else None
        if price is None or size.input_tokens is None or size.output_tokens is None:
            return None
        if known:
            longest = known.tokens.model_copy(update={"output": size.output_tokens})
            return self._cost(known.model_copy(update={"tokens": longest}))
        if (size.writes_cache and price.cache_write is None) or (
            size.writes_cache_1h and price.cache_write_1h is None
        ):
            return None
        return dearest_cost(price, size.input_tokens, size.output_tokens)

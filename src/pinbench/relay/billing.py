"""Recording each model call in the ledger, with its exact cost or an upper bound on it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pinbench.relay.ledger import Began, Charge, Ended, Fault, Ledger, Sent
from pinbench.relay.meter import UNPRICEABLE, Meter, tier_of
from pinbench.relay.prices import Range, cost, dearest_cost
from pinbench.relay.provider import LIMITED, MISNAMED, OVERLOADED, REFUSED, USED_UP
from pinbench.relay.wire import Decoder, Json, Reply, Request, Wire, as_count, as_name, comparable
from pinbench.spec.campaign import Price
from pinbench.spec.text import as_objects, as_text, object_or_empty

_ADDED_TOKENS = 2_000
"""An upper bound on the tokens that a provider adds, such as its instructions for using tools."""
_IMAGE_TOKENS = 50_000
"""An upper bound on the tokens of one image, however well it compresses."""

_IMAGES = ("image", "input_image", "image_url")
_UNSIZED = ("document", "file", "input_file", "input_audio", "item_reference", "compaction")
_HELD_BY_SERVER = (
    "container",
    "conversation",
    "fallbacks",
    "mcp_servers",
    "models",
    "plugins",
    "previous_response_id",
    "prompt",
    "web_search_options",
)
_CLIENT_TOOLS = (None, "custom", "function", "namespace")


@dataclass(frozen=True)
class CallSize:
    """Upper bounds on the tokens of one model call, read from its request."""

    model: str | None
    tier: str | None
    input_tokens: int | None
    """The most input tokens. None if the server may add input of any size, as its own tools do."""
    output_tokens: int | None
    """The most output tokens. None if the request sets no limit."""
    replies: int


def size_of(body: Json, length: int) -> CallSize:
    """Bound the tokens of a request of `length` bytes. No token is shorter than a byte."""
    limits = ("max_tokens", "max_output_tokens", "max_completion_tokens")
    replies = as_count(body.get("n")) or 1
    output = max(as_count(body.get(name)) or 0 for name in limits) * replies

    parts = _objects_in([body.get("system"), body.get("messages"), body.get("input")])
    kinds = [as_text(part.get("type")) for part in parts]
    tools = [tool for tool in as_objects(body.get("tools")) if tool.get("execution") != "client"]
    edits = _objects_in([body.get("context_management")])
    unbounded = (
        not body
        or any(body.get(name) for name in _HELD_BY_SERVER)
        or any(kind in _UNSIZED for kind in kinds)
        or any(tool.get("type") not in _CLIENT_TOOLS for tool in tools)
        or any(as_text(edit.get("type")).startswith("compact") for edit in edits)
    )
    images = sum(kind in _IMAGES for kind in kinds)
    return CallSize(
        model=as_name(body.get("model")),
        tier=tier_of(body),
        input_tokens=None if unbounded else length + _ADDED_TOKENS + images * _IMAGE_TOKENS,
        output_tokens=output or None,
        replies=replies,
    )


def _objects_in(pending: list[object]) -> list[Json]:
    found = []
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            found.append(value)
            # A tool call's arguments are the model's own words, whatever they look like.
            pending.extend(each for name, each in value.items() if name != "input")
        elif isinstance(value, list):
            pending.extend(value)
    return found


_ERROR_BYTES = 8192

Pricing = Callable[[str, str | None], Price | None]
"""The price of a model at a tier."""


class BilledCall:
    """Records one model call in the ledger, from its request to its final cost.

    Creating one writes the first line, or raises OSError. Only the first `close` counts.
    """

    def __init__(self, ledger: Ledger, pricing: Pricing, wire: Wire, request: Request) -> None:
        body = Decoder(request.headers).feed(request.body)
        self._size = size_of(comparable(wire, request.path, object_or_empty(body)), len(body))
        self._ledger, self._pricing, self._wire = ledger, pricing, wire
        self._call = ledger.next_call()
        self._status: int | None = None
        self._meter: Meter | None = None
        self._error: Decoder | None = None
        self._error_text = b""
        self._began = self._closed = False
        ledger.write(
            Sent(
                call=self._call,
                path=request.path,
                model=self._size.model,
                request_bytes=len(request.body),
                max_tokens=self._size.output_tokens,
                at_most_usd=self._bound([]).most,
            )
        )

    def answered(self, reply: Reply) -> None:
        self._status = reply.status
        if reply.status < 300:
            self._meter = Meter(self._wire, self._size.model, reply.headers)
        elif reply.status in (400, 403, 429):
            # Only the text tells an empty account, a wrong name or a refusal from the usual cause.
            self._error = Decoder(reply.headers)
        else:
            self.close(unbilled=True)

    def feed(self, chunk: bytes) -> None:
        if self._error and len(self._error_text) < _ERROR_BYTES:
            self._error_text += self._error.feed(chunk)[:_ERROR_BYTES]
        if self._closed or self._meter is None or self._status is None:
            return
        self._meter.feed(chunk)
        if self._meter.final:
            # Before the agent has this chunk, so that its next call meets the cap.
            self.close()
        elif not self._began and (charges := self._charges()):
            self._began = True
            self._ledger.note(
                Began(
                    call=self._call,
                    status=self._status,
                    model=charges[0].model,
                    charges=charges,
                    at_most_usd=self._bound(charges).most,
                )
            )

    def finish(self) -> None:
        """Record the end of a call whose reply has arrived whole."""
        if self._meter and not self._closed:
            self._meter.finish()
        self.close(broken=bool(self._meter and self._meter.broke_off))

    def close(
        self, *, status: int | None = None, unbilled: bool = False, broken: bool = False
    ) -> None:
        if self._closed:
            return
        self._closed = True
        meter, status, charges = self._meter, self._status or status, self._charges()
        unbilled = unbilled or self._error is not None
        complete = unbilled or bool(meter and (meter.final or meter.only_failed))
        bound = Range() if complete else self._bound(charges)
        self._ledger.note(
            Ended(
                call=self._call,
                status=status,
                model=meter.model if meter and not meter.only_failed else None,
                charges=charges,
                complete=complete,
                at_most_usd=None if complete else bound.most,
                missing=list(bound.missing),
                fault=self._fault(status or 200, broken),
            )
        )

    def _fault(self, status: int, broken: bool) -> Fault | None:
        text = self._error_text.decode(errors="replace")
        text += self._meter.error if self._meter else ""
        if re.search(USED_UP, text, re.I):
            return "usage-limit"
        if status in LIMITED or re.search(OVERLOADED, text, re.I):
            return "rate-limit"
        if re.search(REFUSED, text, re.I):
            return None
        failed = broken or status in (401, 402, 403, 404, 408) or status >= 500
        return "provider-error" if failed or re.search(MISNAMED, text, re.I) else None

    def _charges(self) -> list[Charge]:
        """Return the call's usage so far, with its costs."""
        meter = self._meter
        if meter is None:
            return []
        charges = meter.charges()
        if meter.stated_usd and len(charges) == 1:
            return [charges[0].model_copy(update={"cost_usd": meter.stated_usd})]
        costs = [self._cost(each) for each in charges]
        if costs and meter.unpriced:
            costs[0] = Range.sum([costs[0], Range(0, None, meter.unpriced)])
        return [charge.at(found) for charge, found in zip(charges, costs, strict=True)]

    def _price(self, model: str, tier: str | None) -> Price | None:
        if price := self._pricing(model, tier):
            return price
        # A server of one's own is free under whatever name it answers.
        asked = self._pricing(self._size.model, None) if self._size.model else None
        return asked if asked and asked.is_free else None

    def _cost(self, charge: Charge) -> Range:
        return _cost_at(self._price(charge.model, charge.tier), charge)

    def _bound(self, charges: list[Charge]) -> Range:
        """Return the most that the call can cost if its final usage never comes."""
        if self._meter and self._meter.unpriced:
            return Range(0, None, self._meter.unpriced)
        if charges:
            return self._bound_at(charges[0].model, charges[0].tier, charges[0])
        asked = self._size.model or "unknown"
        served = {(asked, self._size.tier)}
        if self._meter:
            served.add((self._meter.model, self._meter.tier or self._size.tier))
        # Until a reply says who serves it, it may be served as any earlier one was.
        served |= self._ledger.served(asked)
        bounds = [self._bound_at(model, tier, None) for model, tier in served]
        unbounded = [each for each in bounds if each.most is None]
        return Range.sum(unbounded) if unbounded else max(bounds, key=lambda each: each.most or 0)

    def _bound_at(self, model: str, tier: str | None, known: Charge | None) -> Range:
        size, name = self._size, _priced_as(model, tier)
        if (price := self._price(model, tier)) is None:
            return Range(0, None, (f"a price for {name}",))
        if price.is_free:
            return Range()
        if size.input_tokens is None:
            return Range(0, None, ("the usage of a call to which the provider could add input",))
        longest = size.output_tokens or (price.max_output_tokens or 0) * size.replies
        if not longest:
            return Range(0, None, (f"`max_output_tokens` of {name}, for a reply with no usage",))
        if known:
            tokens = known.tokens.model_copy(update={"output": longest})
            return self._cost(known.model_copy(update={"tokens": tokens}))
        return Range(0, dearest_cost(price, size.input_tokens, longest))


def reprice(ledger: Path, pricing: Pricing) -> Range:
    """Return the cost of a ledger's finished calls at today's prices, and the missing rates."""
    lines = Ledger(ledger).lines
    sent = {line.call: line for line in lines if isinstance(line, Sent)}
    costs = []
    for line in lines:
        if not isinstance(line, Ended):
            continue
        for charge in line.charges:
            can_change = charge.missing and not any(UNPRICEABLE in name for name in charge.missing)
            price = pricing(charge.model, charge.tier)
            costs.append(_cost_at(price, charge) if can_change else charge.cost)
        if line.missing and (asked := sent.get(line.call)):
            price = pricing(line.model or asked.model or "unknown", None)
            if price is None or not (asked.max_tokens or price.max_output_tokens or price.is_free):
                costs.append(Range(0, None, tuple(line.missing)))
    return Range.sum(costs)


def _cost_at(price: Price | None, charge: Charge) -> Range:
    name = _priced_as(charge.model, charge.tier)
    if price is None:
        return Range(0, None, (f"a price for {name}",))
    found = cost(
        price,
        charge.tokens,
        cache_write_1h=charge.cache_write_1h,
        cache_write_12h=charge.cache_write_12h,
        web_searches=charge.web_searches,
    )
    missing = tuple(f"the `{rate}` rate of {name}" for rate in found.missing)
    return Range(found.least, found.most, missing)


def _priced_as(model: str, tier: str | None) -> str:
    """Return the key under which a campaign's `prices` lists this model and tier."""
    return f"{model}:{tier}" if tier else model

"""Reading what a call used out of its reply, as the reply passes by."""

import json
import re

from pinbench.relay.counts import (
    anthropic_charge,
    is_count,
    openai_charge,
    stated_cost,
    tier_of,
    unpriced_use,
)
from pinbench.relay.ledger import Charge
from pinbench.relay.wire import (
    BODY_LIMIT,
    Decoder,
    Headers,
    Json,
    Wire,
    as_name,
    as_object,
    as_objects,
    as_text,
    parse,
)

UNPRICEABLE = "which pinbench cannot price"

_OUTSIDE_TOTALS = ("compaction", "advisor_message")
"""Work that Anthropic bills, but lists only under `iterations`."""
_PAID_TOOLS = ("file_search_call", "code_interpreter_call", "image_generation_call")
"""OpenAI's tools that have a fee of their own, besides web search."""
_STREAM_START = re.compile(rb"\s*(data|event|id|retry)?:")
_PREAMBLE = ("ping", "response.created", "response.queued", "response.in_progress")


class Meter:
    """Follows one successful reply, streamed or not. Nothing in it can make this raise."""

    def __init__(self, wire: Wire, asked: str | None, headers: Headers) -> None:
        self.model = asked or "unknown"
        self.only_failed = False
        """Whether the stream held an error and no work, which is an HTTP error in all but name."""
        self.error = ""
        """The error that the reply held, as JSON."""
        self.tier: str | None = None
        self._wire = wire
        self._decoder = Decoder(headers)
        self._pending = bytearray()
        self._data = bytearray()
        self._streamed = False
        self._worked = False
        self._stopped = False
        self._ended = False
        self._usage: Json = {}
        self._searches = 0
        self._paid_tools: list[str] = []

    def feed(self, chunk: bytes) -> None:
        searched = len(self._pending)
        self._pending += self._decoder.feed(chunk)
        if len(self._pending) + len(self._data) > BODY_LIMIT:
            self._decoder.failed = True
            self._pending.clear()
            self._data.clear()
        # By its content, since gateways mislabel streams.
        if not self._streamed and _STREAM_START.match(self._pending):
            self._streamed, searched = True, 0
        if self._streamed and (end := self._pending.rfind(b"\n", searched) + 1):
            for line in self._pending[:end].splitlines():
                self._line(line)
            del self._pending[:end]

    def finish(self) -> None:
        """The body has arrived whole."""
        if self._streamed:
            for line in (self._pending.strip(), bytearray()):
                self._line(line)
            self._ended |= self._stopped
        elif body := parse(self._pending):
            self._take(body)
            self._ended = body.get("status") not in ("queued", "in_progress")

    def charges(self) -> list[Charge]:
        """The usage so far, without costs."""
        if not self._counted:
            return []
        if self._wire != "messages":
            return [openai_charge(self._usage, self.model, self.tier, self._searches)]
        besides = [each for each in self._iterations if each.get("type") in _OUTSIDE_TOTALS]
        return [anthropic_charge(each, self.model, self.tier) for each in (self._usage, *besides)]

    @property
    def final(self) -> bool:
        """Whether the usage is all there."""
        return self._ended and self._counted

    @property
    def stated_usd(self) -> float | None:
        return stated_cost(self._usage)

    @property
    def unpriced(self) -> tuple[str, ...]:
        """A phrase for each kind of use that `charges` leaves out."""
        kinds = [each.get("type") for each in self._iterations]
        strange = [kind for kind in kinds if kind not in ("message", *_OUTSIDE_TOTALS)]
        names = [*strange, *self._paid_tools, *unpriced_use(self._usage)]
        return tuple(f"a rate for {as_name(name)}, {UNPRICEABLE}" for name in names)

    @property
    def broke_off(self) -> bool:
        """After `finish`: whether the body ended in an error, or before its reply did."""
        return self.only_failed or not self._ended

    @property
    def _iterations(self) -> list[Json]:
        return as_objects(self._usage.get("iterations"))

    @property
    def _counted(self) -> bool:
        return is_count(self._wire, self._usage)

    def _line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self._data += line[5:] + b"\n"
        elif not line and self._data:
            data, self._data = self._data.strip(), bytearray()
            if data == b"[DONE]":
                self._ended |= self._wire == "chat"
            else:
                self._event(parse(data))

    def _event(self, event: Json) -> None:
        kind = as_text(event.get("type"))
        self._take(as_object(event.get("message") or event.get("response")) or event)
        if kind in ("error", "response.failed") or event.get("error"):
            self.only_failed = not self._worked and not self._counted
        elif kind not in _PREAMBLE:
            self._worked, self.only_failed = True, False

        if kind == "message_delta":
            self._stopped = "output_tokens" in as_object(event.get("usage"))
        elif any(choice.get("finish_reason") for choice in as_objects(event.get("choices"))):
            self._stopped = True
        elif kind == "message_stop":
            self._ended = self._stopped
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._ended = True

    def _take(self, part: Json) -> None:
        self.model = as_name(part.get("model")) or self.model
        if part.get("error") or part.get("type") == "error":
            self.error = json.dumps(part.get("error") or part)
        usage = as_object(part.get("usage"))
        # Later counts are running totals, and leave out or null what has not changed.
        self._usage |= {name: value for name, value in usage.items() if value is not None}
        if self._wire == "messages":
            self.tier = tier_of(self._usage)
        elif "service_tier" in part:
            self.tier = tier_of(part)
        if "output" in part:
            kinds = [item.get("type") for item in as_objects(part["output"])]
            self._paid_tools = [kind for kind in _PAID_TOOLS if kind in kinds]
            self._searches = sum(
                item.get("type") == "web_search_call"
                and as_object(item.get("action")).get("type", "search") == "search"
                for item in as_objects(part["output"])
            )

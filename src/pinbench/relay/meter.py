"""Reading a call's token usage from its reply as that passes, in counts that do not overlap."""

import json
import re

from pinbench.relay import gemini
from pinbench.relay.ledger import Charge
from pinbench.relay.wire import BODY_LIMIT, Decoder, Headers, Json, Wire, as_count, as_name
from pinbench.spec.text import as_amount, as_object, as_objects, as_text, object_or_empty
from pinbench.store.usage import Tokens

_STANDARD = {
    "speed": ("standard",),
    "service_tier": ("auto", "default", "on_demand", "standard", "standard_only"),
    "inference_geo": ("global", "not_available"),
}
"""The values that mean standard rates. New tiers keep appearing, so any other has its own."""
_INPUTS = (
    "prompt_tokens",
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
_PRICED_TOOLS = ("web_search_requests", "web_fetch_requests", "tool_search_requests")
"""The provider's tools that can be priced. A search has a fee, and the others cost only tokens."""


def _anthropic_charge(usage: Json, model: str, tier: str | None) -> Charge:
    writes = as_object(usage.get("cache_creation"))
    for_an_hour = _count(writes, "ephemeral_1h_input_tokens")
    itemised = for_an_hour + _count(writes, "ephemeral_5m_input_tokens")
    return Charge(
        model=as_name(usage.get("model")) or model,
        tokens=Tokens(
            input=_count(usage, "input_tokens"),
            output=_count(usage, "output_tokens"),
            cache_read=_count(usage, "cache_read_input_tokens"),
            cache_write=max(_count(usage, "cache_creation_input_tokens"), itemised),
        ),
        cache_write_1h=for_an_hour,
        web_searches=_count(as_object(usage.get("server_tool_use")), "web_search_requests"),
        tier=tier,
    )


def tier_of(part: Json) -> str | None:
    """Return the service tier that a request or reply names, or None for the standard rates."""
    found = [as_name(part.get(name)) for name in _STANDARD if part.get(name) not in _STANDARD[name]]
    return "-".join(filter(None, found)) or None


def _openai_charge(usage: Json, model: str, tier: str | None, web_searches: int) -> Charge:
    sent = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
    output = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = min(_count(details, "cached_tokens"), sent)
    written = min(_count(details, "cache_write_tokens"), sent - read)
    lifetimes = as_object(details.get("cache_write_tokens_details"))
    return Charge(
        model=model,
        tokens=Tokens(
            input=sent - read - written,
            # Some compatible servers count reasoning only in the total.
            output=max(output, _count(usage, "total_tokens") - sent),
            cache_read=read,
            cache_write=written,
        ),
        cache_write_12h=min(_count(lifetimes, "ttl_12h_tokens"), written),
        web_searches=web_searches,
        tier=tier,
    )


def _count(part: Json, name: str) -> int:
    return as_count(part.get(name)) or 0


UNPRICEABLE = "which pinbench cannot price"

_OUTSIDE_TOTALS = ("compaction", "advisor_message")
"""Work that Anthropic bills, but lists only under `iterations`."""
_PAID_TOOLS = ("file_search_call", "code_interpreter_call", "image_generation_call")
"""OpenAI's tools that have a fee of their own, besides web search."""
_AS_CHAT = ("chat", "gemini")
_STREAM_START = re.compile(rb"\s*(data|event|id|retry)?:")
_PREAMBLE = ("ping", "response.created", "response.queued", "response.in_progress")


class Meter:
    """Reads the token usage from one successful reply, streamed or not. It never raises."""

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
        self._gemini = gemini.Replies() if wire == "gemini" else None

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
        """Read what remains of the reply, now that its body has arrived whole."""
        if self._streamed:
            for line in (self._pending.strip(), bytearray()):
                self._line(line)
            self._ended |= self._stopped
        elif self._gemini:
            # Without `alt=sse`, a stream is one JSON array of its pieces.
            whole = object_or_empty(b'{"pieces":%s}' % self._pending).get("pieces")
            for piece in [whole] if isinstance(whole, dict) else as_objects(whole):
                self._event(piece)
            self._ended = self._stopped
        elif body := object_or_empty(bytes(self._pending)):
            self._take(body)
            self._ended = body.get("status") not in ("queued", "in_progress")

    def charges(self) -> list[Charge]:
        """Return the reply's usage so far, without costs."""
        if not self._counted:
            return []
        if self._wire != "messages":
            return [_openai_charge(self._usage, self.model, self.tier, self._searches)]
        besides = [each for each in self._iterations if each.get("type") in _OUTSIDE_TOTALS]
        return [_anthropic_charge(each, self.model, self.tier) for each in (self._usage, *besides)]

    @property
    def final(self) -> bool:
        """Whether the reply has ended and has stated its complete usage."""
        return self._ended and self._counted

    @property
    def stated_usd(self) -> float | None:
        """What a gateway such as OpenRouter says that it billed for the call."""
        amounts = [self._usage.get("cost")]
        if self._usage.get("is_byok"):
            # With the user's own key at the provider behind it, `cost` is only the gateway's fee.
            details = as_object(self._usage.get("cost_details"))
            amounts.append(details.get("upstream_inference_cost"))
        sound = [usd for usd in map(as_amount, amounts) if usd is not None and usd < 1e9]
        return sum(sound) if len(sound) == len(amounts) else None

    @property
    def unpriced(self) -> tuple[str, ...]:
        """A phrase for each kind of use that `charges` leaves out, since its rate is not known."""
        kinds = [each.get("type") for each in self._iterations]
        strange = [kind for kind in kinds if kind not in ("message", *_OUTSIDE_TOTALS)]
        tools = as_object(self._usage.get("server_tool_use"))
        names = [*strange, *self._paid_tools]
        names += [name for name in tools if name not in _PRICED_TOOLS and _count(tools, name)]
        details = [each for name, each in self._usage.items() if name.endswith("_tokens_details")]
        if any(_count(as_object(each), "audio_tokens") for each in details):
            names.append("audio_tokens")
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
        """Whether the usage holds real token counts."""
        names = ("prompt", "completion") if self._wire in _AS_CHAT else ("input", "output")
        if any(as_count(self._usage.get(f"{name}_tokens")) is None for name in names):
            return False
        # No call is without input. Gateways say zero when they do not know.
        return any(_count(self._usage, name) for name in _INPUTS)

    def _line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self._data += line[5:] + b"\n"
        elif not line and self._data:
            data, self._data = self._data.strip(), bytearray()
            if data == b"[DONE]":
                self._ended |= self._wire == "chat"
            else:
                self._event(object_or_empty(bytes(data)))

    def _event(self, event: Json) -> None:
        if self._gemini:
            event = self._gemini.as_chat(event)
            self._searches = self._gemini.searches(as_name(event["model"]) or self.model)
            self._paid_tools = self._gemini.paid_tools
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

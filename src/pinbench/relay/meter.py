"""Reading what a call used out of its reply, as the reply passes by."""

import re

from pinbench.relay.ledger import Charge
from pinbench.relay.wire import (
    BODY_LIMIT,
    Decoder,
    Headers,
    Json,
    Wire,
    as_count,
    as_name,
    as_object,
    as_objects,
    as_text,
    parse,
)
from pinbench.store.usage import Tokens

_OTHER_RATES = {
    "speed": ("fast",),
    "service_tier": ("priority", "fast", "flex", "scale"),
    "inference_geo": ("us",),
}
_STREAM_START = re.compile(rb"(\xef\xbb\xbf)?\s*(data|event|id|retry)?:")
_PREAMBLE = ("ping", "response.created", "response.queued", "response.in_progress")


class Meter:
    """Follows one successful reply, streamed or not. Nothing in it can make this raise."""

    def __init__(self, wire: Wire, asked: str | None, headers: Headers) -> None:
        self.model = asked or "unknown"
        self.final = False
        """Whether the usage is all there."""
        self.only_failed = False
        """Whether the stream held an error and no work, which is an HTTP error in all but name."""
        self._wire = wire
        self._decoder = Decoder(headers)
        self._pending = bytearray()
        self._data = bytearray()
        self._streamed = False
        self._worked = False
        self._stopped = False
        self._usage: Json = {}
        self._tier: str | None = None
        self._searches = 0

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
            self.feed(b"\n\n")
            self.final |= self._stopped and self._counted
        elif body := parse(self._pending):
            self._take(body)
            self.final = self._counted and body.get("status") not in ("queued", "in_progress")

    def charges(self) -> list[Charge]:
        """The usage so far, without costs."""
        if not self._counted:
            return []
        if self._wire != "messages":
            tokens = _openai_tokens(self._usage)
            return [
                Charge(
                    model=self.model, tokens=tokens, web_searches=self._searches, tier=self._tier
                )
            ]
        # The totals leave out what the server did besides the answer, such as compaction.
        besides = [
            self._anthropic_charge(each)
            for each in as_objects(self._usage.get("iterations"))
            if each.get("type") in ("compaction", "advisor_message")
        ]
        return [self._anthropic_charge(self._usage), *besides]

    @property
    def _counted(self) -> bool:
        names = ("prompt", "completion") if self._wire == "chat" else ("input", "output")
        return all(as_count(self._usage.get(f"{name}_tokens")) is not None for name in names)

    def _line(self, line: bytearray) -> None:
        if line.startswith(b"data:"):
            self._data += line[5:] + b"\n"
        elif not line and self._data:
            data, self._data = self._data.strip(), bytearray()
            if data == b"[DONE]":
                self.final |= self._wire == "chat" and self._counted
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
            self.final = self._stopped and self._counted
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self.final = self._counted

    def _take(self, part: Json) -> None:
        self.model = as_name(part.get("model")) or self.model
        usage = as_object(part.get("usage"))
        # Later counts are running totals, and leave out or null what has not changed.
        self._usage |= {name: value for name, value in usage.items() if value is not None}
        if self._wire == "messages":
            self._tier = tier_of(self._usage)
        elif "service_tier" in part:
            self._tier = tier_of(part)
        if "output" in part:
            self._searches = sum(
                item.get("type") == "web_search_call"
                and as_object(item.get("action")).get("type", "search") == "search"
                for item in as_objects(part["output"])
            )

    def _anthropic_charge(self, usage: Json) -> Charge:
        writes = as_object(usage.get("cache_creation"))
        for_an_hour = _count(writes, "ephemeral_1h_input_tokens")
        itemised = for_an_hour + _count(writes, "ephemeral_5m_input_tokens")
        return Charge(
            model=as_name(usage.get("model")) or self.model,
            tokens=Tokens(
                input=_count(usage, "input_tokens"),
                output=_count(usage, "output_tokens"),
                cache_read=_count(usage, "cache_read_input_tokens"),
                cache_write=max(_count(usage, "cache_creation_input_tokens"), itemised),
            ),
            cache_write_1h=for_an_hour,
            web_searches=_count(as_object(usage.get("server_tool_use")), "web_search_requests"),
            tier=self._tier,
        )


def tier_of(part: Json) -> str | None:
    """What a request or a reply says that takes it off the standard rates."""
    found = [part[name] for name, values in _OTHER_RATES.items() if part.get(name) in values]
    return "-".join(found) or None


def _openai_tokens(usage: Json) -> Tokens:
    sent = _count(usage, "prompt_tokens") or _count(usage, "input_tokens")
    output = _count(usage, "completion_tokens") or _count(usage, "output_tokens")
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    read = min(_count(details, "cached_tokens"), sent)
    written = min(_count(details, "cache_write_tokens"), sent - read)
    return Tokens(
        input=sent - read - written,
        # Some compatible servers count reasoning only in the total.
        output=max(output, _count(usage, "total_tokens") - sent),
        cache_read=read,
        cache_write=written,
    )


def _count(part: Json, name: str) -> int:
    return as_count(part.get(name)) or 0

"""Each API's way of stating usage, as counts that do not overlap."""

from pinbench.relay.ledger import Charge
from pinbench.relay.wire import Json, Wire, as_count, as_name, as_object
from pinbench.store.usage import Tokens

_STANDARD = {
    "speed": ("standard",),
    "service_tier": ("auto", "default", "on_demand", "standard", "standard_only"),
    "inference_geo": ("global", "not_available"),
}
"""New tiers keep appearing, so every other value is taken to have rates of its own."""
_INPUTS = (
    "prompt_tokens",
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
_PRICED_TOOLS = ("web_search_requests", "web_fetch_requests", "tool_search_requests")
"""A search has a rate of its own, and the other two cost only their tokens."""


def is_count(wire: Wire, usage: Json) -> bool:
    """Whether a `usage` object states anything."""
    names = ("prompt", "completion") if wire == "chat" else ("input", "output")
    if any(as_count(usage.get(f"{name}_tokens")) is None for name in names):
        return False
    # No call is without input. Gateways say zero when they do not know.
    return any(_count(usage, name) for name in _INPUTS)


def anthropic_charge(usage: Json, model: str, tier: str | None) -> Charge:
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
    """What a request or a reply says that takes it off the standard rates."""
    found = [as_name(part.get(name)) for name in _STANDARD if part.get(name) not in _STANDARD[name]]
    return "-".join(filter(None, found)) or None


def openai_charge(usage: Json, model: str, tier: str | None, web_searches: int) -> Charge:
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


def stated_cost(usage: Json) -> float | None:
    """What a gateway such as OpenRouter says that it billed for a call, in USD."""
    amounts = [usage.get("cost")]
    if usage.get("is_byok"):
        # With the user's own key at the provider behind it, `cost` is only the gateway's fee.
        amounts.append(as_object(usage.get("cost_details")).get("upstream_inference_cost"))
    sound = [
        float(each)
        for each in amounts
        if isinstance(each, int | float) and not isinstance(each, bool) and 0 <= each < 1e9
    ]
    return sum(sound) if len(sound) == len(amounts) else None


def unpriced_use(usage: Json) -> list[str]:
    """What a call used that is billed at a rate which pinbench does not keep."""
    tools = as_object(usage.get("server_tool_use"))
    found = [name for name in tools if name not in _PRICED_TOOLS and _count(tools, name)]
    details = [as_object(each) for name, each in usage.items() if name.endswith("_tokens_details")]
    if any(_count(each, "audio_tokens") for each in details):
        found.append("audio_tokens")
    return found


def _count(part: Json, name: str) -> int:
    return as_count(part.get(name)) or 0

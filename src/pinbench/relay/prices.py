"""List prices, and what tokens cost at them."""

import re
from collections.abc import Mapping

from pinbench.spec.campaign import LongContext, Price
from pinbench.store.usage import Tokens


def _claude(
    fresh: float, output: float, cache_read: float, long_context: LongContext | None = None
) -> Price:
    return Price(
        input=fresh,
        output=output,
        cache_read=cache_read,
        cache_write=fresh * 1.25,
        cache_write_1h=fresh * 2,
        web_search=10,
        long_context=long_context,
    )


def _gpt(fresh: float, output: float, cache_read: float, *, long: bool = False) -> Price:
    return Price(
        input=fresh,
        output=output,
        cache_read=cache_read,
        web_search=10,
        long_context=LongContext(above=272_000, input_factor=2, output_factor=1.5)
        if long
        else None,
    )


# docs/relay.md names the sources.
LIST_PRICES: Mapping[str, Price] = {
    "claude-haiku-4-5": _claude(1, 5, 0.10),
    "claude-haiku-5-5": _claude(
        0.10, 0.50, 0.01, LongContext(above=100_000, input_factor=5, output_factor=5)
    ),
    "claude-sonnet-4-5": _claude(3, 15, 0.30),
    "claude-sonnet-4-6": _claude(3, 15, 0.30),
    "claude-sonnet-5": _claude(2, 10, 0.20),
    "claude-sonnet-5-5": _claude(2, 10, 0.10),
    "claude-sonnet-5-6": _claude(2, 10, 0.10),
    "claude-opus-4-5": _claude(5, 25, 0.50),
    "claude-opus-4-6": _claude(5, 25, 0.50),
    "claude-opus-4-7": _claude(5, 25, 0.50),
    "claude-opus-4-8": _claude(5, 25, 0.50),
    "claude-opus-5": _claude(5, 25, 0.50),
    "claude-opus-5-5": _claude(4, 20, 0.20),
    "claude-opus-5-6": _claude(4, 20, 0.20),
    "gpt-5": _gpt(1.25, 10, 0.125),
    "gpt-5-mini": _gpt(0.25, 2, 0.025),
    "gpt-5.1": _gpt(1.25, 10, 0.125),
    "gpt-5.2": _gpt(1.75, 14, 0.175),
    "gpt-5.3-codex": _gpt(1.75, 14, 0.175),
    "gpt-5.4": _gpt(2.50, 15, 0.25, long=True).model_copy(update={"web_search": None}),
    "gpt-5.4-mini": _gpt(0.75, 4.50, 0.075),
    "gpt-5.4-nano": _gpt(0.20, 1.25, 0.02),
    "gpt-5.5": _gpt(5, 30, 0.50, long=True),
    "gemini-2.5-flash": Price(input=0.30, output=2.50, cache_read=0.03),
    "gemini-2.5-pro": Price(
        input=1.25,
        output=10,
        cache_read=0.125,
        long_context=LongContext(above=200_000, input_factor=2, output_factor=1.5),
    ),
}

_CONTEXT = re.compile(r"\[\w+\]$")
_DATE = re.compile(r"[-@](20\d{6}|20\d\d-\d\d-\d\d)$")


def pinned_prices(own: Mapping[str, Price]) -> dict[str, Price]:
    """The bundled prices with a campaign's on top."""
    # A model that is asked for as "openai/qwen" or "claude-x[1m]" answers as "qwen" or "claude-x".
    short = {name: _CONTEXT.sub("", name).split("/", 1)[-1] for name in own}
    unambiguous = {
        short[name]: price
        for name, price in own.items()
        if all(own[other] == price for other in own if short[other] == short[name])
    }
    return {**LIST_PRICES, **unambiguous, **own}


def price_of(prices: Mapping[str, Price], model: str, tier: str | None = None) -> Price | None:
    """A model's price, under its own name or that name without its date or provider.

    A call at another `tier` than the standard one needs a price under "MODEL:TIER".
    """
    parts = model.split("/")
    for start in range(len(parts)):
        name = "/".join(parts[start:])
        plain = _CONTEXT.sub("", name)
        for candidate in (name, plain, _DATE.sub("", plain)):
            if price := prices.get(f"{candidate}:{tier}" if tier else candidate):
                return price
    return None


def cost(
    price: Price | None, tokens: Tokens, *, cache_write_1h: int = 0, web_searches: int = 0
) -> float | None:
    """What one call costs in USD, or None if it used something that has no price.

    `cache_write_1h` is the part of `tokens.cache_write` that is kept for an hour.
    """
    if price is None:
        return None
    on_input, on_output = _factors(price, tokens.total - tokens.output)
    items = [
        (tokens.input * on_input, price.input),
        (tokens.cache_read * on_input, price.cache_read),
        ((tokens.cache_write - cache_write_1h) * on_input, price.cache_write),
        (cache_write_1h * on_input, price.cache_write_1h),
        (tokens.output * on_output, price.output),
        (web_searches * 1000, price.web_search),
    ]
    if any(amount and rate is None for amount, rate in items):
        return None
    return sum(amount * (rate or 0) for amount, rate in items) / 1e6


def dearest_cost(price: Price, input_tokens: int, output_tokens: int) -> float:
    """The most that one call of this size can cost, whatever the cache does with its input."""
    rates = (price.input, price.cache_read, price.cache_write, price.cache_write_1h)
    dearest = max(rate for rate in rates if rate is not None)
    on_input, on_output = _factors(price, input_tokens)
    return (input_tokens * on_input * dearest + output_tokens * on_output * price.output) / 1e6


def _factors(price: Price, input_tokens: int) -> tuple[float, float]:
    long = price.long_context
    return (long.input_factor, long.output_factor) if long and input_tokens > long.above else (1, 1)

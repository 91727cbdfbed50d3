"""What a model's tokens cost: the campaign's own prices, or list prices from genai-prices."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from pinbench.spec.campaign import CampaignSpec, LongContext, Price, is_local
from pinbench.store.usage import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_MAKERS = ("anthropic", "openai", "google")
"""The makers whose models cost the same wherever they are served. Others' prices vary by host."""
_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
}
_UNCOUNTED_UNITS = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")
_CACHE_WRITES = ("cache_write", "cache_write_1h", "cache_write_12h")

# genai-prices has neither of these two. They are from the table of LiteLLM 1.115.1.
_OPENAI_12H_FACTOR = 2
"""A 12-hour cache write, as a multiple of the 30-minute one."""
_OPENAI_LONGEST_REPLY = {"gpt-5-pro": 272_000, None: 128_000}
_GEMINI_LONGEST_REPLY = 65_536
"""What Google allows a request that sets no limit, thinking included."""

_MOST_TIMES_INPUT = {"cache_read": 1, **dict.fromkeys(_CACHE_WRITES, 2.5)}
"""Upper bounds for a missing cache rate. The dearest that is known is OpenAI's 12-hour write."""

_FREE = Price(input=0, output=0, cache_read=0, cache_write=0, cache_write_1h=0, web_search=0)

_CONTEXT = re.compile(r"\[\w+\]$")
_DATE = re.compile(r"[-@](20\d{6}|20\d\d-\d\d-\d\d)$")


@dataclass(frozen=True)
class Range:
    """A cost in USD, as a lower and an upper bound. The two are equal when it is known exactly."""

    least: float = 0
    most: float | None = 0
    """The upper bound, or None if there is none."""
    missing: tuple[str, ...] = ()
    """The missing rates that would make the cost exact."""

    @property
    def exact(self) -> float | None:
        return self.least if self.least == self.most else None

    @classmethod
    def sum(cls, ranges: Iterable["Range"]) -> "Range":
        parts = list(ranges)
        bounds = [part.most for part in parts if part.most is not None]
        return cls(
            math.fsum(part.least for part in parts),
            math.fsum(bounds) if len(bounds) == len(parts) else None,
            tuple(dict.fromkeys(name for part in parts for name in part.missing)),
        )


class Prices:
    """Looks up a model's price: the campaign's own, or the list price of the provider at `url`."""

    def __init__(self, own: Mapping[str, Price], url: str | None = None) -> None:
        # A model that is asked for as "openai/qwen" or "x[1m]" answers as "qwen" or "x".
        short = {name: _CONTEXT.sub("", name).split("/", 1)[-1] for name in own}
        unambiguous = {
            short[name]: price
            for name, price in own.items()
            if all(own[other] == price for other in own if short[other] == short[name])
        }
        self._own, self._url = {**unambiguous, **own}, url

    @classmethod
    def for_model(cls, spec: CampaignSpec, model: str) -> "Prices":
        """Return the prices at the provider that serves `model`. Two providers may serve one id."""
        if is_local(model):
            return cls({spec.id_of(model): _FREE})
        prefix = f"{spec.provider_name(model)}/"
        here = {n.removeprefix(prefix): p for n, p in spec.prices.items() if n.startswith(prefix)}
        others = {n: p for n, p in spec.prices.items() if not spec.provider_name(n)}
        return cls(others | here, spec.provider_for(model).url)

    def own(self, model: str, tier: str | None = None) -> Price | None:
        """Return the campaign's own price, if any. A special tier's has the key "MODEL:TIER"."""
        for name in _spellings(model):
            if price := self._own.get(f"{name}:{tier}" if tier else name):
                return price
        return None

    def of(self, model: str, tier: str | None = None) -> Price | None:
        """Return the campaign's own price for a model if it has one, else the list price."""
        own, listed = self.own(model, tier), list_price(model, tier, self._url)
        if own is None or listed is None:
            return own or listed
        if own.input != listed.input:
            return own.model_copy(
                update={"max_output_tokens": own.max_output_tokens or listed.max_output_tokens}
            )
        # The campaign repeats the list's input rate, so the list has the rates that it left out.
        return listed.model_copy(update={name: rate for name, rate in own if rate is not None})


def pinned_price(spec: CampaignSpec, model: str) -> Price | None:
    """Return the rates that the lock file holds for one of a campaign's models."""
    prices, name = Prices.for_model(spec, model), spec.id_of(model)
    if own := prices.own(name):
        return own
    listed = prices.of(name)
    return listed and listed.model_copy(update={"max_output_tokens": None})


@cache
def list_price(model: str, tier: str | None = None, url: str | None = None) -> Price | None:
    """Return today's price in genai-prices. None if it has none that `Price` can express."""
    from genai_prices.data import providers

    hosts = [each for each in providers if url and re.match(each.api_pattern, url)]
    for provider in hosts or [each for each in providers if each.id in _MAKERS]:
        for name in _spellings(model):
            is_its_own = provider.model_match and provider.model_match.is_match(name.lower())
            if (hosts or is_its_own) and (
                info := provider.find_model(name, all_providers=providers)
            ):
                rates = _rates_today(info, tier)
                return None if rates is None else _as_price(provider.id, info, rates)
    return None


def _spellings(model: str) -> list[str]:
    """List a model's name, then that name without its context size, date and providers."""
    parts = model.split("/")
    names = []
    for start in range(len(parts)):
        name = "/".join(parts[start:])
        plain = _CONTEXT.sub("", name)
        names += [name, plain, _DATE.sub("", plain)]
    return list(dict.fromkeys(names))


def _rates_today(info: "ModelInfo", tier: str | None) -> "ModelPrice | None":
    from genai_prices.types import TimeOfDateConstraint

    periods = info.prices if isinstance(info.prices, list) else []
    if any(isinstance(period.constraint, TimeOfDateConstraint) for period in periods):
        return None
    now = datetime.now(UTC)
    if tier is None:
        return info.get_prices(now)
    for variant in info.price_variants or ():
        is_active = variant.constraint is None or variant.constraint.active(now)
        if is_active and list(variant.when.values()) == [tier]:
            return info.get_prices(now, variant.when)
    return None


def _as_price(provider: str, info: "ModelInfo", listed: "ModelPrice") -> Price | None:
    from genai_prices.types import TieredPrices

    if any(getattr(listed, unit) for unit in _UNCOUNTED_UNITS):
        return None
    rates: dict[str, float] = {}
    tiers: dict[str, list[tuple[int, float]]] = {}
    for name, unit in _RATES.items():
        rate = getattr(listed, unit)
        if isinstance(rate, TieredPrices) and rate.base:
            rates[name] = float(rate.base)
            # A tier that starts past the context window is one that no call reaches any more.
            reachable = [t for t in rate.tiers if t.start < (info.context_window or math.inf)]
            tiers[name] = [(t.start, round(float(t.price / rate.base), 3)) for t in reachable]
        elif rate is not None and not isinstance(rate, TieredPrices):
            rates[name], tiers[name] = float(rate), []
    if "input" not in rates or "output" not in rates:
        return None
    on_output, on_input = tiers.pop("output"), tiers["input"]
    long_context = None
    if any(tiers.values()) or on_output:
        is_one_step = len(on_input) == len(on_output) == 1 and on_input[0][0] == on_output[0][0]
        if not is_one_step or any(each != on_input for each in tiers.values()):
            return None
        (above, input_factor), (_, output_factor) = *on_input, *on_output
        if min(input_factor, output_factor) < 1:
            return None
        long_context = LongContext(
            above=above, input_factor=input_factor, output_factor=output_factor
        )
    fields: dict[str, object] = {**rates, "long_context": long_context}
    if (searches := listed.web_searches_kcount) and not isinstance(searches, TieredPrices):
        fields["web_search"] = float(searches)
    if provider == "google" and info.id.startswith("gemini"):
        fields["max_output_tokens"] = _GEMINI_LONGEST_REPLY
    if provider == "openai":
        fields["max_output_tokens"] = _OPENAI_LONGEST_REPLY.get(
            info.id, _OPENAI_LONGEST_REPLY[None]
        )
        if "cache_write" in rates:
            fields["cache_write_12h"] = rates["cache_write"] * _OPENAI_12H_FACTOR
    return Price.model_validate(fields)


def cost(
    price: Price,
    tokens: Tokens,
    *,
    cache_write_1h: int = 0,
    cache_write_12h: int = 0,
    web_searches: int = 0,
    longest_input: int | None = None,
) -> Range:
    """Return one call's cost. The two `cache_write` counts are parts of `tokens.cache_write`.

    With `longest_input`, the tokens are a sum over calls, each with at most so much input. The
    long-context rate is a rule for one call, so it can then only give an upper bound.
    """
    sent = tokens.total - tokens.output
    on_input, on_output = _factors(price, sent if longest_input is None else longest_input)
    amounts = {
        "input": tokens.input,
        "cache_read": tokens.cache_read,
        "cache_write": tokens.cache_write - cache_write_1h - cache_write_12h,
        "cache_write_1h": cache_write_1h,
        "cache_write_12h": cache_write_12h,
        "output": tokens.output,
    }
    parts = []
    for name, amount in amounts.items():
        factor = on_output if name == "output" else on_input
        if (rate := getattr(price, name)) is not None:
            least = amount * rate * (factor if longest_input is None else 1)
            parts.append(Range(least, amount * rate * factor))
        elif most := amount * factor * _MOST_TIMES_INPUT[name] * price.input:
            parts.append(Range(0, most, (name,)))
    if web_searches and price.web_search is None:
        parts.append(Range(0, None, ("web_search",)))
    else:
        fee = web_searches * 1000 * (price.web_search or 0)
        parts.append(Range(fee, fee))
    total = Range.sum(parts)
    return Range(total.least / 1e6, total.most and total.most / 1e6, total.missing)


def dearest_cost(price: Price, input_tokens: int, output_tokens: int) -> float:
    """Return the most that a call of this size can cost, however its input is cached."""
    given = [price.input, price.cache_read or 0]
    writes = [rate for name in _CACHE_WRITES if (rate := getattr(price, name)) is not None]
    # A provider has a short-lived cache and a long-lived one.
    if len(writes) < 2:
        given.append(_MOST_TIMES_INPUT["cache_write"] * price.input)
    on_input, on_output = _factors(price, input_tokens)
    dearest = max(*given, *writes)
    return (input_tokens * on_input * dearest + output_tokens * on_output * price.output) / 1e6


def _factors(price: Price, input_tokens: int) -> tuple[float, float]:
    long = price.long_context
    return (long.input_factor, long.output_factor) if long and input_tokens > long.above else (1, 1)

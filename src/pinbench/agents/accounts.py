"""Arithmetic on what agents say they used."""

from collections.abc import Mapping

from pinbench.agents.stream import as_count, as_object
from pinbench.store.usage import ModelUsage, Tokens

Account = Mapping[str, ModelUsage]

MOST_MODELS = 100
"""No session uses more. A stream that names more must not fill the memory."""


def read_tokens(usage: object, names: tuple[str, str, str, str]) -> Tokens:
    """Counts by an agent's names for input, output, cache reads and cache writes."""
    fresh, output, read, written = (as_count(as_object(usage).get(name)) or 0 for name in names)
    return Tokens(input=fresh, output=output, cache_read=read, cache_write=written)


def read_inclusive_tokens(usage: object, names: tuple[str, str, str, str]) -> Tokens:
    """The same, from an agent whose input count includes the cached tokens."""
    tokens = read_tokens(usage, names)
    fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
    return tokens.model_copy(update={"input": fresh})


def total_tokens(account: Account) -> Tokens:
    return sum((used.tokens for used in account.values()), Tokens())


def less(whole: Tokens, part: Tokens) -> Tokens | None:
    """What is left of `whole`. None if it does not hold `part`."""
    left = {kind: number - getattr(part, kind) for kind, number in whole}
    return Tokens(**left) if min(left.values()) >= 0 else None


def without(total: Account, carried: Account) -> Account | None:
    """A running total less what earlier starts used. None if it cannot include that."""
    rest = dict(total)
    for model, before in carried.items():
        if model not in rest or (tokens := less(rest[model].tokens, before.tokens)) is None:
            return None
        now = rest.pop(model)
        cost = None
        if now.cost_usd is not None and before.cost_usd is not None:
            cost = max(0.0, now.cost_usd - before.cost_usd)
        if tokens.total:
            rest[model] = now.model_copy(update={"tokens": tokens, "cost_usd": cost})
    return rest


def most(one: Tokens, other: Tokens) -> Tokens:
    """The best lower bound that two lower bounds give."""
    return Tokens(**{kind: max(number, getattr(other, kind)) for kind, number in one})


def commonest(replies: Mapping[str, int]) -> str | None:
    return max(replies, key=replies.__getitem__, default=None)

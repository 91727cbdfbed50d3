"""Arithmetic on what agents say they used."""

from collections.abc import Mapping

from pinbench.agents.stream import as_count, as_object
from pinbench.store.usage import ModelUsage, Tokens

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


def total_tokens(account: Mapping[str, ModelUsage]) -> Tokens:
    return sum((used.tokens for used in account.values()), Tokens())


def less(whole: Tokens, part: Tokens) -> Tokens | None:
    """What is left of `whole`. None if it does not hold `part`."""
    left = {kind: number - getattr(part, kind) for kind, number in whole}
    return Tokens(**left) if min(left.values()) >= 0 else None


def most(one: Tokens, other: Tokens) -> Tokens:
    """The best lower bound that two lower bounds give."""
    return Tokens(**{kind: max(number, getattr(other, kind)) for kind, number in one})


def commonest(replies: Mapping[str, int]) -> str | None:
    return max(replies, key=replies.__getitem__, default=None)

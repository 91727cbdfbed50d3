"""What a step cost, from the agent's account and the relay's. An unknown cost is never zero."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, isclose
from typing import Literal

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import Tally
from pinbench.relay.prices import cost, price_of
from pinbench.spec.campaign import Price
from pinbench.store.observations import Cost
from pinbench.store.usage import ModelUsage, Tokens, by_model

Usage = Mapping[str, ModelUsage]


@dataclass(frozen=True)
class Account:
    """A step's cost so far, and where the figure comes from."""

    cost: Cost
    source: Literal["agent", "relay", "prices", "cap"]
    models: Usage
    flags: Mapping[str, str] = field(default_factory=dict)

    @property
    def tokens(self) -> Tokens:
        return _tokens(self.models)


def account(
    reports: Sequence[Report], tally: Tally | None, prices: Mapping[str, Price], allowance: float
) -> Account:
    """Take the best figure there is: the relay's count, the agent's account, or an upper bound.

    `tally` is None unless every model call had to pass through the relay.
    """
    claimed = by_model(
        report.seen if report.models is None else report.models for report in reports
    )
    priced = {model: _priced(model, used, prices) for model, used in claimed.items()}
    is_whole = bool(reports) and all(report.models is not None for report in reports)
    stated = _total(priced) if is_whole else None
    counted = tally.priced_usd if tally else 0.0

    if tally and tally.complete and tally.cost_usd is not None and (tally.calls or stated is None):
        flags = _disagreement(claimed, tally.models) if is_whole else {}
        return Account(Cost.exactly(tally.cost_usd), "relay", tally.models, flags)
    if stated is not None and stated >= counted - 1e-9:
        flags = _guesses(priced)
        if tally and tally.complete and tally.calls:
            flags |= _disagreement(claimed, tally.models)
        elif tally and not tally.complete:
            flags["cut-call"] = "A model call was cut off. The agent's account may lack part of it."
        source: Literal["agent", "prices"] = "agent" if priced == claimed else "prices"
        return Account(Cost.exactly(stated), source, priced, flags)

    least = max(counted, fsum(used.cost_usd or 0 for used in priced.values()))
    models = tally.models if tally and tally.calls else priced
    if tally and tally.at_most_usd is not None:
        return Account(_between(least, tally.at_most_usd), "relay", models)
    return Account(_between(least, allowance), "cap", models)


def is_same_model(asked: str, answered: str) -> bool:
    """Whether two names differ only by a provider, a date or a context size."""

    def plain(name: str) -> str:
        return re.sub(r"([-@]20\d\d-?\d\d-?\d\d)?(\[\w+\])?$", "", name.rpartition("/")[2].lower())

    return plain(asked) == plain(answered)


def _between(least: float, most: float) -> Cost:
    return Cost.sum([Cost(usd=max(least, most), at_least_usd=least, is_bound=True)])


def _priced(model: str, used: ModelUsage, prices: Mapping[str, Price]) -> ModelUsage:
    if used.cost_usd is not None and not used.price_is_guess:
        return used
    pinned = cost(price_of(prices, model), used.tokens)
    return used if pinned is None else ModelUsage(tokens=used.tokens, cost_usd=pinned)


def _total(usage: Usage) -> float | None:
    known = [used.cost_usd for used in usage.values() if used.cost_usd is not None]
    return fsum(known) if len(known) == len(usage) else None


def _tokens(usage: Usage) -> Tokens:
    return sum((used.tokens for used in usage.values()), Tokens())


def _guesses(usage: Usage) -> dict[str, str]:
    guessed = ", ".join(model for model, used in usage.items() if used.price_is_guess)
    return {"guessed-price": f"The agent guessed the price of {guessed}."} if guessed else {}


def _disagreement(claimed: Usage, counted: Usage) -> dict[str, str]:
    ours, theirs = _tokens(counted), _tokens(claimed)
    if ours != theirs:
        found = f"{theirs.total:,} tokens and the relay {ours.total:,}"
    elif (
        not _guesses(claimed)
        and (stated := _total(claimed)) is not None
        and (price := _total(counted)) is not None
        and not isclose(stated, price, rel_tol=0.01)
    ):
        found = f"{stated:.4f} USD and the relay, at the pinned prices, {price:.4f} USD"
    else:
        return {}
    return {"counts-differ": f"The agent counted {found}."}

"""What a step cost, from the agent's account and the relay's. An unknown cost is never zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, inf, isclose
from typing import Literal

from pinbench.agents.protocol import Report
from pinbench.relay.account import reprice
from pinbench.relay.ledger import Tally
from pinbench.relay.prices import Prices, Range, cost
from pinbench.spec.campaign import Price
from pinbench.store.observations import Cost
from pinbench.store.runs import StoredRun
from pinbench.store.usage import ModelUsage, Tokens, by_model

Usage = Mapping[str, ModelUsage]
Source = Literal["agent", "relay", "prices", "cap"]


@dataclass(frozen=True)
class Account:
    """A step's cost so far, and where the figure comes from."""

    cost: Cost
    source: Source
    models: Usage
    flags: Mapping[str, str] = field(default_factory=dict)

    @property
    def tokens(self) -> Tokens:
        return _tokens(self.models)


def account(
    reports: Sequence[Report],
    tally: Tally | None,
    prices: Prices,
    allowance: float,
) -> Account:
    """Take the relay's count if there is one, else the agent's own account.

    `tally` is None unless every model call had to pass through the relay. A cost with no upper
    bound is counted at `allowance`, which is what was left of the cost cap.
    """
    claimed = by_model(
        report.seen if report.models is None else report.models for report in reports
    )
    is_whole = bool(reports) and all(report.models is not None for report in reports)
    # An agent that reports usage which the relay never saw has another way to its model.
    if tally and (tally.calls or not tally.complete or not is_whole):
        found = Range(tally.at_least_usd, tally.at_most_usd)
        flags = _disagreement(claimed, tally.models) if is_whole and tally.complete else {}
        if not tally.complete:
            flags["cut-call"] = "A model call ended without its usage, so the cost is not exact."
        if tally.missing:
            flags["missing-rate"] = f"The exact cost needs {', and '.join(tally.missing)}."
        return _account(found, "relay", tally.models, flags, allowance)

    longest = max((report.longest_input or inf for report in reports), default=0)
    costs = {model: _cost(prices.of(model), used, longest) for model, used in claimed.items()}
    priced = {
        model: used
        if used.price_is_guess and not prices.of(model)
        else ModelUsage(tokens=used.tokens, cost_usd=costs[model].exact)
        for model, used in claimed.items()
    }
    found = Range.sum([*costs.values(), Range() if is_whole else Range(0, None)])
    source: Source = "agent" if priced == claimed and found.exact is not None else "prices"
    return _account(found, source, priced, _guesses(priced), allowance)


def allowance_of(run: StoredRun, prices: Prices) -> Range:
    """What is left of a run's cost cap. Steps that lacked a rate are priced again."""
    least = most = run.allowance_usd
    for attempt in run.attempts:
        if attempt.counts and attempt.end and attempt.end.awaits_rates:
            now = reprice(attempt.ledger, prices.of)
            least -= (inf if now.most is None else now.most) - attempt.cost.at_least_usd
            most -= now.least - attempt.cost.at_least_usd
    return Range(max(0.0, round(least, 9)), max(0.0, round(most, 9)))


def _account(
    found: Range, source: Source, models: Usage, flags: Mapping[str, str], allowance: float
) -> Account:
    if found.exact is not None:
        return Account(Cost.exactly(found.exact), source, models, flags)
    usd = max(found.least, allowance) if found.most is None else found.most
    bound = Cost(usd=usd, at_least_usd=found.least, is_bound=True, is_unknown=found.most is None)
    return Account(Cost.sum([bound]), "cap" if bound.is_unknown else source, models, flags)


def _cost(price: Price | None, used: ModelUsage, longest_input: float) -> Range:
    """The agent's own figure, unless it is a guess and the price is known."""
    if used.cost_usd is not None and not (used.price_is_guess and price):
        return Range(used.cost_usd, used.cost_usd)
    if price is None:
        return Range(0, None)
    sent = used.tokens.total - used.tokens.output
    return cost(price, used.tokens, longest_input=int(min(sent, longest_input)))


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

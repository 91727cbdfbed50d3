import pytest

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import Tally
from pinbench.relay.policy import is_same_model
from pinbench.relay.prices import Prices
from pinbench.running.step import account
from pinbench.spec.campaign import Price
from pinbench.store.observations import Cost
from pinbench.store.usage import ModelUsage, Tokens

PRICES = Prices({"m": Price(input=2, output=10)})
TOKENS = Tokens(input=100_000, output=10_000)  # 0.30 USD at those prices


def said(cost, model="m", tokens=TOKENS, **more):
    return Report("done", models={model: ModelUsage(tokens=tokens, cost_usd=cost, **more)})


def counted(cost=0.3, **more):
    fields = {"calls": 1, "at_most_usd": cost, "at_least_usd": cost or 0} | more
    return Tally(models={"m": ModelUsage(tokens=TOKENS, cost_usd=cost)}, **fields)


def bounds(least, most):
    return Cost(usd=most, at_least_usd=least, is_bound=True)


def unknown(least, counted=5):
    return Cost(usd=counted, at_least_usd=least, is_bound=True, is_unknown=True)


SILENT = Report("crashed")
CUT = counted(complete=False, at_most_usd=0.8)


@pytest.mark.parametrize(
    ("reports", "tally", "cost", "source", "flags"),
    [
        ([said(0.1), said(0.2)], None, Cost.exactly(0.3), "agent", []),
        ([said(None)], None, Cost.exactly(0.3), "prices", []),
        ([said(None, "other")], None, unknown(0), "cap", []),
        ([said(0.6, price_is_guess=True)], None, Cost.exactly(0.3), "prices", []),
        (
            [said(0.6, "other", price_is_guess=True)],
            None,
            Cost.exactly(0.6),
            "agent",
            ["guessed-price"],
        ),
        ([SILENT], None, unknown(0), "cap", []),
        ([said(0.1), SILENT], None, unknown(0.1), "cap", []),
        ([said(7), SILENT], None, unknown(7, 7), "cap", []),
        ([Report("crashed", seen=said(None).models)], None, unknown(0.3), "cap", []),
        ([said(0.3)], counted(), Cost.exactly(0.3), "relay", []),
        ([SILENT], counted(), Cost.exactly(0.3), "relay", []),
        ([said(0.4)], counted(), Cost.exactly(0.3), "relay", ["counts-differ"]),
        (
            [said(0.3, tokens=Tokens(input=1))],
            counted(),
            Cost.exactly(0.3),
            "relay",
            ["counts-differ"],
        ),
        ([SILENT], CUT, bounds(0.3, 0.8), "relay", ["cut-call"]),
        ([said(0.35)], CUT, bounds(0.3, 0.8), "relay", ["cut-call"]),
        ([SILENT], counted(complete=False, at_most_usd=None), unknown(0.3), "cap", ["cut-call"]),
        ([said(0.4)], counted(None, missing=["a price"]), unknown(0), "cap", ["missing-rate"]),
        ([said(0.4)], Tally(), Cost.exactly(0.4), "agent", []),
    ],
)
def test_the_best_figure_is_taken_and_an_unknown_one_is_never_zero(
    reports, tally, cost, source, flags
):
    total = account(reports, tally, PRICES, allowance=5)
    assert (total.cost, total.source, list(total.flags)) == (cost, source, flags)


@pytest.mark.parametrize(
    ("asked", "answered", "same"),
    [
        ("claude-sonnet-4-5", "claude-sonnet-4-5-20250929", True),
        ("claude-sonnet-4-5[1m]", "claude-sonnet-4-5", True),
        ("openai/gpt-5.5", "gpt-5.5-2026-04-23", True),
        ("gpt-5.5", "gpt-5.5-mini", False),
        ("claude-sonnet-4", "claude-sonnet-4-5", False),
    ],
)
def test_a_date_or_a_provider_is_no_switch_of_model(asked, answered, same):
    assert is_same_model(asked, answered) is same


@pytest.mark.parametrize(
    ("longest", "cost"), [(50_000, Cost.exactly(1.25)), (None, bounds(1.25, 2.35))]
)
def test_the_long_context_rate_is_a_rule_for_one_call_and_not_for_their_sum(longest, cost):
    tokens = Tokens(input=100_000, cache_read=900_000, output=10_000)
    report = Report("done", models={"gpt-5.5": ModelUsage(tokens=tokens)}, longest_input=longest)
    assert account([report], None, PRICES, allowance=5).cost == cost

import pytest

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import Tally
from pinbench.running.accounting import account, is_same_model
from pinbench.spec.campaign import Price
from pinbench.store.observations import Cost
from pinbench.store.usage import ModelUsage, Tokens

PRICES = {"m": Price(input=2, output=10)}
TOKENS = Tokens(input=100_000, output=10_000)  # 0.30 USD at those prices


def said(cost, model="m", tokens=TOKENS, **more):
    return Report("done", models={model: ModelUsage(tokens=tokens, cost_usd=cost, **more)})


def counted(cost=0.3, **more):
    fields = {"calls": 1, "cost_usd": cost, "at_most_usd": cost, "priced_usd": cost or 0} | more
    return Tally(models={"m": ModelUsage(tokens=TOKENS, cost_usd=cost)}, **fields)


def bounds(least, most):
    return Cost(usd=most, at_least_usd=least, is_bound=True)


SILENT = Report("crashed")


@pytest.mark.parametrize(
    ("reports", "tally", "cost", "source", "flags"),
    [
        ([said(0.1), said(0.2)], None, Cost.exactly(0.3), "agent", []),
        ([said(None)], None, Cost.exactly(0.3), "prices", []),
        ([said(None, "other")], None, bounds(0, 5), "cap", []),
        ([said(0.6, price_is_guess=True)], None, Cost.exactly(0.3), "prices", []),
        (
            [said(0.6, "other", price_is_guess=True)],
            None,
            Cost.exactly(0.6),
            "agent",
            ["guessed-price"],
        ),
        ([SILENT], None, bounds(0, 5), "cap", []),
        ([said(0.1), SILENT], None, bounds(0.1, 5), "cap", []),
        ([said(7), SILENT], None, bounds(7, 7), "cap", []),
        ([Report("crashed", seen=said(None).models)], None, bounds(0.3, 5), "cap", []),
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
        ([SILENT], counted(complete=False, at_most_usd=0.8), bounds(0.3, 0.8), "relay", []),
        ([SILENT], counted(complete=False, at_most_usd=None), bounds(0.3, 5), "cap", []),
        (
            [said(0.35)],
            counted(complete=False, at_most_usd=0.8),
            Cost.exactly(0.35),
            "agent",
            ["cut-call"],
        ),
        ([said(0.01)], counted(complete=False, at_most_usd=0.8), bounds(0.3, 0.8), "relay", []),
        ([SILENT], counted(None), bounds(0, 5), "cap", []),
        ([said(0.4)], counted(None), Cost.exactly(0.4), "agent", []),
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

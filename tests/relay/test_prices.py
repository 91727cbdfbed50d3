import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.relay.prices import LIST_PRICES, cost, dearest_cost, pinned_prices, price_of
from pinbench.spec.campaign import Price
from pinbench.store.usage import Tokens

SONNET = LIST_PRICES["claude-sonnet-4-5"]
OWN, OTHER = Price(input=1, output=2), Price(input=3, output=4)


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-5",
        "claude-sonnet-4-5-20250929",
        "claude-sonnet-4-5-2025-09-29",
        "claude-sonnet-4-5@20250929",
        "claude-sonnet-4-5[1m]",
        "openrouter/anthropic/claude-sonnet-4-5-20250929",
    ],
)
def test_a_dated_or_prefixed_name_finds_its_base(name):
    assert price_of(pinned_prices({}), name) is SONNET


@pytest.mark.parametrize("name", ["", "sonnet", "claude-sonnet-5-9", "gpt-5.5-pro", "gpt-5.5:free"])
def test_a_similar_name_has_no_price(name):
    assert price_of(pinned_prices({}), name) is None


def test_a_campaigns_price_wins_under_the_name_that_answers():
    prices = pinned_prices({"anthropic/claude-sonnet-4-5": OWN, "gpt-5.5-2026-04-23": OTHER})
    assert price_of(prices, "claude-sonnet-4-5-20250929") is OWN
    assert price_of(prices, "gpt-5.5-2026-04-23") is OTHER
    assert price_of(prices, "gpt-5.5") is LIST_PRICES["gpt-5.5"]


def test_two_providers_prices_for_one_model_do_not_stand_for_each_other():
    prices = pinned_prices({"a/m": OWN, "b/m": OTHER})
    assert [price_of(prices, name) for name in ("a/m", "b/m", "m")] == [OWN, OTHER, None]


def test_cache_reads_and_one_hour_writes_are_priced_apart():
    tokens = Tokens(input=10, cache_read=100_000, cache_write=5000)
    assert cost(SONNET, tokens, cache_write_1h=5000) == pytest.approx(0.00003 + 0.03 + 0.03)
    assert cost(SONNET, tokens) == pytest.approx(0.00003 + 0.03 + 0.01875)


def test_a_missing_rate_matters_only_when_it_is_needed():
    assert cost(OWN, Tokens(input=1_000_000, output=1_000_000)) == 3
    assert cost(OWN, Tokens(cache_read=1)) is None
    assert cost(OWN, Tokens(), web_searches=1) is None
    assert cost(None, Tokens()) is None


def test_a_long_call_is_dearer_as_a_whole():
    price, short = LIST_PRICES["gpt-5.5"], Tokens(input=72_000, cache_read=200_000, output=1000)
    assert cost(price, short) == pytest.approx(0.36 + 0.1 + 0.03)
    assert cost(price, short + Tokens(input=1)) == pytest.approx(0.72001 + 0.2 + 0.045)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.sampled_from(sorted(LIST_PRICES)), st.tuples(*[st.integers(0, 200_000)] * 5))
def test_no_call_costs_more_than_the_dearest_of_its_size(model, counts):
    fresh, output, read, written, for_an_hour = counts
    tokens = Tokens(input=fresh, output=output, cache_read=read, cache_write=written + for_an_hour)
    price = LIST_PRICES[model]
    real = cost(price, tokens, cache_write_1h=for_an_hour)
    assert real is None or real <= dearest_cost(price, tokens.total - output, output) + 1e-9

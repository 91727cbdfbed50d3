import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.relay.prices import Prices, Range, cost, dearest_cost, list_price
from pinbench.spec.campaign import Price
from pinbench.store.usage import Tokens

SONNET = list_price("claude-sonnet-4-5")
OWN, OTHER = Price(input=1, output=2), Price(input=7, output=4)
LISTED = [
    model
    for provider in providers
    if provider.id in ("anthropic", "openai")
    for model in provider.models
    if list_price(model.id)
]


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-5-20250929",
        "claude-sonnet-4-5@20250929",
        "claude-sonnet-4-5[1m]",
        "openrouter/anthropic/claude-sonnet-4.5",
    ],
)
def test_a_dated_or_prefixed_name_finds_its_base(name):
    assert Prices({}).of(name) == Price(
        input=3, output=15, cache_read=0.3, cache_write=3.75, cache_write_1h=6, web_search=10
    )


@pytest.mark.parametrize("name", ["", "sonnet", "claude-sonnet-5-9", "gpt-5.5:free", "qwen3-coder"])
def test_a_similar_name_has_no_price(name):
    assert Prices({}).of(name) is None


def test_an_open_model_has_the_price_of_the_host_that_serves_it():
    assert Prices({}, "https://openrouter.ai/api/v1").of("qwen/qwen3-coder").input > 0
    assert Prices({}, "http://127.0.0.1:8080/v1").of("qwen/qwen3-coder") is None


def test_a_campaigns_price_wins_under_the_name_that_answers():
    prices = Prices({"anthropic/claude-sonnet-4-5": OWN, "gpt-5.5-2026-04-23": OTHER})
    assert prices.of("claude-sonnet-4-5-20250929") == OWN
    assert [prices.of(name).input for name in ("gpt-5.5-2026-04-23", "gpt-5.5")] == [7, 5]


def test_a_campaign_that_repeats_the_list_input_rate_gets_the_lists_other_rates():
    price = Prices({"gpt-6.2-sol": Price(input=2, output=9)}).of("gpt-6.2-sol")
    assert (price.output, price.cache_read, price.cache_write_12h) == (9, 0.1, 5)


def test_two_providers_prices_for_one_model_do_not_stand_for_each_other():
    prices = Prices({"a/m": OWN, "b/m": OTHER})
    assert [prices.of(name) for name in ("a/m", "b/m", "m")] == [OWN, OTHER, None]


def test_cache_reads_and_one_hour_writes_are_priced_apart():
    tokens = Tokens(input=10, cache_read=100_000, cache_write=5000)
    assert cost(SONNET, tokens, cache_write_1h=5000).exact == pytest.approx(0.06003)
    assert cost(SONNET, tokens).exact == pytest.approx(0.00003 + 0.03 + 0.01875)


def test_a_missing_rate_gives_a_bound_where_there_is_one():
    assert cost(OWN, Tokens(input=1_000_000, output=1_000_000)) == Range(3, 3)
    tokens = Tokens(output=1_000_000, cache_read=1_000_000, cache_write=2_000_000)
    assert cost(OWN, tokens) == Range(2, 8, ("cache_read", "cache_write"))
    assert cost(OWN, Tokens(), web_searches=1) == Range(0, None, ("web_search",))


def test_a_long_call_is_dearer_as_a_whole():
    price, short = list_price("gpt-5.5"), Tokens(input=72_000, cache_read=200_000, output=1000)
    assert cost(price, short).exact == pytest.approx(0.36 + 0.1 + 0.03)
    assert cost(price, short + Tokens(input=1)).exact == pytest.approx(0.72001 + 0.2 + 0.045)


@settings(max_examples=100)
@given(st.sampled_from(LISTED), st.tuples(*[st.integers(0, 200_000)] * 5))
def test_a_call_costs_what_the_price_package_says_and_no_more_than_its_bound(model, counts):
    fresh, output, read, written, for_an_hour = counts
    price = list_price(model.id)
    for_an_hour = for_an_hour if price.cache_write_1h else 0
    tokens = Tokens(input=fresh, output=output, cache_read=read, cache_write=written + for_an_hour)
    sent = tokens.total - output
    found = cost(price, tokens, cache_write_1h=for_an_hour)
    assert found.most <= dearest_cost(price, sent, output) + 1e-9
    if sent <= (model.context_window or sent):
        usage = Usage(
            input_tokens=sent,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=tokens.cache_write,
            cache_write_1h_tokens=for_an_hour,
        )
        assert found.least - 1e-9 <= calc_price(usage, model.id).total_price <= found.most + 1e-9

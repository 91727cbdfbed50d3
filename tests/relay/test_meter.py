import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pinbench.relay.billing import size_of
from pinbench.relay.meter import Meter
from pinbench.spec.campaign import Price
from pinbench.store.usage import Tokens
from support.model_api import ASK, MESSAGE, SONNET, START, STOP, TEXT, USAGE, ask, sse

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

RESPONSE = {
    "model": "gpt-5.5-2026-04-23",
    "usage": {
        "input_tokens": 3000,
        "input_tokens_details": {"cached_tokens": 2000},
        "output_tokens": 100,
        "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": 3100,
    },
}
CREATED = {"type": "response.created", "response": {"model": "gpt-5.5", "usage": None}}
CHAT_USAGE = {
    "prompt_tokens": 3000,
    "prompt_tokens_details": {"cached_tokens": 2000},
    "completion_tokens": 100,
}
WORD = {"model": "gpt-5.5", "choices": [{"delta": {"content": "Hi"}}], "usage": None}
LAST_WORD = {"model": "gpt-5.5", "choices": [{"delta": {}, "finish_reason": "stop"}]}
RESPONSES, CHAT = "/v1/responses", "/v1/chat/completions"


@pytest.fixture
def tally_of(paid, server):
    def tally(reply, path="/v1/messages", request=ASK, **options):
        body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        server.behaviour = lambda exchange: exchange.whole(body)
        line = paid("anthropic" if path == "/v1/messages" else "openai", **options)
        assert ask(line, request, path).body == body
        return line.tally()

    return tally


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (RESPONSES, RESPONSE),
        ("/v1/responses/compact", RESPONSE),
        (RESPONSES, sse(CREATED, {"type": "response.completed", "response": RESPONSE})),
        (RESPONSES, sse(CREATED, {"type": "response.incomplete", "response": RESPONSE})),
        (CHAT, {"model": "gpt-5.5", "usage": CHAT_USAGE}),
        (CHAT, sse(WORD, LAST_WORD, {"choices": [], "usage": CHAT_USAGE}, b"[DONE]")),
        (CHAT, b": waiting\n\n" + sse(WORD, LAST_WORD | {"usage": CHAT_USAGE}).rstrip()),
    ],
)
def test_openai_input_holds_no_cached_token(tally_of, path, reply):
    tally = tally_of(reply, path)
    (used,) = tally.models.values()
    assert used.tokens == Tokens(input=1000, output=100, cache_read=2000)
    assert (tally.complete, tally.calls) == (True, 1)
    assert tally.at_least_usd == tally.at_most_usd == pytest.approx(0.005 + 0.003 + 0.001)


def test_cache_writes_and_reasoning_left_out_of_the_output_are_counted(tally_of):
    details = {"prompt_tokens_details": {"cached_tokens": 2000, "cache_write_tokens": 400}}
    tally = tally_of({"model": "m", "usage": CHAT_USAGE | details | {"total_tokens": 3150}}, CHAT)
    assert tally.models["m"].tokens == Tokens(
        input=600, output=150, cache_read=2000, cache_write=400
    )


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        (CHAT, sse(WORD, LAST_WORD, b"[DONE]")),
        (CHAT, {"model": "gpt-5.5", "usage": {"prompt_tokens": 0, "completion_tokens": 0}}),
        (CHAT, {"model": "gpt-5.5", "usage": {"prompt_tokens": "9", "completion_tokens": -1}}),
        (CHAT, sse(WORD, {"error": {"message": "Gone."}})),
        (RESPONSES, sse(CREATED)),
        (RESPONSES, RESPONSE | {"status": "in_progress"}),
        ("/v1/messages", START + TEXT),
        ("/v1/messages", START + TEXT + sse({"type": "message_stop"})),
        ("/v1/messages", START + sse({"type": "error", "error": {"type": "overloaded_error"}})),
        ("/v1/messages", b"<html>Sign in</html>"),
        pytest.param("/v1/messages", b"[" * 100_000, id="nested"),
    ],
)
def test_a_reply_without_its_final_usage_is_not_complete(tally_of, path, reply):
    tally = tally_of(reply, path)
    assert (tally.complete, tally.calls) == (False, 1)
    assert tally.at_most_usd > tally.at_least_usd


def test_a_stream_that_holds_only_an_error_is_like_an_http_error(tally_of):
    failed = {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}
    tally = tally_of(sse(CREATED, failed), RESPONSES)
    assert (tally.complete, tally.calls, tally.at_most_usd) == (True, 0, 0)


def test_each_kind_of_cache_use_and_each_search_has_its_own_price(tally_of):
    usage = {
        "input_tokens": 10,
        "output_tokens": 1,
        "cache_read_input_tokens": 100_000,
        "cache_creation_input_tokens": 6000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 5000},
    }
    model = "claude-sonnet-4-5-20250929"
    later = {
        "input_tokens": 20,
        "output_tokens": 50,
        "cache_read_input_tokens": None,
        "server_tool_use": {"web_search_requests": 2},
    }
    tally = tally_of(
        sse(
            {"type": "message_start", "message": {"model": model, "usage": usage}},
            {"type": "message_delta", "usage": {"output_tokens": 7}},
            {"type": "message_delta", "usage": later},
            {"type": "message_stop"},
        )
    )
    expected = Tokens(input=20, output=50, cache_read=100_000, cache_write=6000)
    assert {name: used.tokens for name, used in tally.models.items()} == {model: expected}
    assert tally.at_least_usd == pytest.approx(0.00006 + 0.00075 + 0.03 + 0.00375 + 0.03 + 0.02)


def test_openai_searches_are_counted_but_not_pages_opened(tally_of):
    calls = [{"type": "web_search_call", "action": {"type": t}} for t in ("search", "open_page")]
    prices = {"gpt-5.5": Price(input=0, output=0, cache_read=0, web_search=10)}
    tally = tally_of(RESPONSE | {"output": calls}, RESPONSES, prices=prices)
    assert tally.at_least_usd == pytest.approx(0.01)


def test_work_outside_the_totals_is_charged_to_the_model_that_did_it(tally_of):
    iterations = [
        {"type": "compaction", "input_tokens": 180_000, "output_tokens": 3500},
        {"type": "advisor_message", "model": "claude-opus-5", "input_tokens": 1000},
        {"type": "message", **USAGE},
    ]
    tally = tally_of({"model": SONNET, "usage": USAGE | {"iterations": iterations}})
    assert {name: used.cost_usd for name, used in tally.models.items()} == pytest.approx(
        {SONNET: 0.0066 + 0.54 + 0.0525, "claude-opus-5": 0.005}
    )
    assert (tally.complete, tally.calls, tally.main_model) == (True, 1, SONNET)


def test_another_tier_has_its_list_price_or_the_campaigns_or_none(tally_of):
    reply = RESPONSE | {"service_tier": "priority"}
    assert tally_of(reply, RESPONSES).at_most_usd == pytest.approx(0.0225)
    prices = {"gpt-5.5:priority": Price(input=10, output=60, cache_read=1)}
    assert tally_of(reply, RESPONSES, prices=prices).at_most_usd == pytest.approx(0.018)
    tally = tally_of({"model": SONNET, "usage": USAGE | {"speed": "fast"}})
    assert (tally.at_most_usd, tally.missing) == (None, [f"a price for {SONNET}:fast"])


def test_a_twelve_hour_cache_write_costs_twice_a_short_one(tally_of):
    lifetimes = {"ttl_12h_tokens": 60_000, "ttl_30m_tokens": 40_000}
    details = {"cache_write_tokens": 100_000, "cache_write_tokens_details": lifetimes}
    usage = {"input_tokens": 100_000, "input_tokens_details": details, "output_tokens": 0}
    tally = tally_of({"model": "gpt-6.2-sol", "usage": usage}, RESPONSES)
    assert tally.at_least_usd == tally.at_most_usd == pytest.approx(0.06 * 5 + 0.04 * 2.5)


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.3}, 0.3),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0.01, "is_byok": True}, 0.009),
        *(({"cost": odd}, 0.009) for odd in (0, -1, True, "0.3", float("nan"), 10**400)),
    ],
)
def test_the_cost_that_a_gateway_states_is_taken_if_it_is_sound(tally_of, stated, cost):
    tally = tally_of({"model": "gpt-5.5", "usage": CHAT_USAGE | stated}, CHAT)
    assert tally.at_least_usd == tally.at_most_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("path", "reply", "name"),
    [
        ("/v1/messages", {"usage": USAGE | {"iterations": [{"type": "novel"}]}}, "novel"),
        ("/v1/messages", {"usage": USAGE | {"server_tool_use": {"novel": 1}}}, "novel"),
        (RESPONSES, RESPONSE | {"output": [{"type": "file_search_call"}]}, "file_search_call"),
        (CHAT, {"usage": CHAT_USAGE | {"prompt_tokens_details": {"audio_tokens": 9}}}, "audio"),
    ],
)
def test_use_that_has_a_fee_of_its_own_leaves_no_bound(tally_of, path, reply, name):
    tally = tally_of(reply, path)
    assert (tally.at_most_usd, tally.at_least_usd > 0) == (None, True)
    assert name in tally.missing[0]


@pytest.mark.parametrize("place", ["global", "not_available", "", None])
def test_the_standard_tier_has_the_plain_price(tally_of, place):
    usage = USAGE | {"service_tier": "standard", "speed": "standard", "inference_geo": place}
    assert tally_of({"model": SONNET, "usage": usage}).at_most_usd == pytest.approx(0.0066)


@pytest.mark.parametrize(
    "change",
    [
        {"max_tokens": None},
        {"model": "unpriced"},
        {"speed": "fast"},
        {"previous_response_id": "resp_1"},
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"messages": [{"role": "user", "content": [{"type": "document"}]}]},
    ],
)
def test_a_cut_call_has_no_bound_if_its_request_does_not_give_one(tally_of, change):
    assert tally_of(b"", request=ASK | change).at_most_usd is None


def test_a_bound_allows_for_images_and_several_choices():
    content = [{"type": "image"}, {"type": "tool_use", "input": {"type": "file"}}]
    size = size_of({"max_tokens": 10, "n": 3, "messages": [{"content": content}]}, 100)
    assert (size.input_tokens, size.output_tokens) == (52_100, 30)


@seeded
@given(
    st.sampled_from([MESSAGE, START + TEXT + STOP, (START + TEXT + STOP).replace(b"\n", b"\r\n")]),
    st.booleans(),
    st.lists(st.integers(0, 500)),
)
def test_the_count_does_not_depend_on_where_a_body_is_split(body, compressed, cuts):
    body = gzip.compress(body) if compressed else body
    meter = Meter("messages", None, [("Content-Encoding", "gzip")] * compressed)
    edges = [0, *sorted(cuts), None]
    for index in range(len(edges) - 1):
        meter.feed(body[edges[index] : edges[index + 1]])
    meter.finish()
    expected = Tokens(input=1000, output=100, cache_read=2000, cache_write=400)
    assert (meter.final, [each.tokens for each in meter.charges()]) == (True, [expected])


WORDS = st.sampled_from(
    [
        *USAGE,
        *CHAT_USAGE,
        *("type", "usage", "message", "response", "model", "output", "choices", "iterations"),
        *("speed", "tools", "messages", "max_tokens", "cache_control", "cache_creation"),
        *("message_delta", "message_stop", "response.completed", "compaction", "error"),
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=5,
)


@seeded
@given(
    st.sampled_from(["messages", "responses", "chat"]), st.dictionaries(WORDS, VALUES, max_size=4)
)
def test_odd_json_never_gives_a_final_count_of_nothing(wire, odd):
    meter = Meter(wire, None, [])
    meter.feed(START + sse(odd, {"usage": odd}) + STOP + sse(b"[DONE]"))
    meter.finish()
    assert not meter.final or meter.charges()[0].tokens.total > 0
    assert (size_of(odd, 10).input_tokens or 10) >= 10

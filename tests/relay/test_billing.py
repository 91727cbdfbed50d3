"""The provider's own bill against the cap, whatever its replies look like."""

import json
import random

import pytest

from pinbench.spec.campaign import Price
from support.model_api import ask, asking, sse

CAP = 1.0
PATHS = {"messages": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}
PATHS["gemini"] = "/v1beta/models/m:generateContent"
TRUE_RATES = {"input": 10, "output": 100, "cache_read": 1, "cache_write": 12.5}
DEARER = {"model": 3, "tier": 2}
LIMIT = 4000


class Provider:
    """Bills each call by its own rates, and answers in the shape that the test last chose."""

    def __init__(self, wire):
        self.wire, self.bills = wire, []

    def choose(self, tokens, served=None, ending="whole", states_cost=False):
        self.tokens, self.served = tokens, served
        self.ending, self.states_cost = ending, states_cost

    def __call__(self, exchange):
        request = json.loads(exchange.server.seen[-1].body)
        if self.ending == "error":
            return exchange.whole(b"{}", 529)
        if self.wire == "gemini":
            self.tokens = self.tokens | {"cache_write": 0}
        bill = sum(TRUE_RATES[name] * count for name, count in self.tokens.items()) / 1e6
        self.bills.append(bill * DEARER.get(self.served, 1))
        events = self._events(request)
        if self.ending == "hang up":
            return None
        exchange.begin()
        if not (request.get("stream") or "alt=sse" in exchange.path):
            text = json.dumps(self._whole()).encode()
            exchange.piece(text if self.ending == "whole" else text[:20])
        else:
            exchange.piece(sse(*(events if self.ending == "whole" else events[:1])))
        return None if self.ending == "cut" else exchange.piece(b"")

    def _whole(self):
        tokens, is_tier = self.tokens, self.served == "tier"
        usage = {"cost": self.bills[-1]} if self.states_cost else {}
        reply = {"model": "other" if self.served == "model" else "m", "usage": usage}
        if self.wire == "gemini":
            counts = {
                "promptTokenCount": tokens["input"] + tokens["cache_read"],
                "cachedContentTokenCount": tokens["cache_read"],
                "candidatesTokenCount": tokens["output"] // 3,
                "thoughtsTokenCount": tokens["output"] - tokens["output"] // 3,
                "serviceTier": "priority" if is_tier else "standard",
            }
            ended = {"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts}
            return ended | {"modelVersion": reply["model"]}
        if self.wire == "messages":
            usage["inference_geo"] = "us" if is_tier else "global"
            usage["input_tokens"], usage["output_tokens"] = tokens["input"], tokens["output"]
            usage["cache_read_input_tokens"] = tokens["cache_read"]
            usage["cache_creation_input_tokens"] = tokens["cache_write"]
            return reply
        sent, made = ("prompt", "completion") if self.wire == "chat" else ("input", "output")
        usage[f"{sent}_tokens"] = sum(tokens.values()) - tokens["output"]
        usage[f"{made}_tokens"] = tokens["output"]
        usage[f"{sent}_tokens_details"] = {
            "cached_tokens": tokens["cache_read"],
            "cache_write_tokens": tokens["cache_write"],
        }
        return reply | {"service_tier": "scale" if is_tier else "default"}

    def _events(self, request):
        whole = self._whole()
        opening = whole | {"usage": None}
        if self.wire == "gemini":
            early = {n: whole["usageMetadata"][n] for n in ("promptTokenCount", "serviceTier")}
            return [whole | {"candidates": [{}], "usageMetadata": early}, whole]
        if self.wire == "messages":
            start = whole | {"usage": whole["usage"] | {"output_tokens": 1, "cost": None}}
            delta = {"type": "message_delta", "usage": whole["usage"]}
            return [{"type": "message_start", "message": start}, delta, {"type": "message_stop"}]
        if self.wire == "responses":
            completed = {"type": "response.completed", "response": whole}
            return [{"type": "response.created", "response": opening}, completed]
        words = [opening | {"choices": [{"finish_reason": why}]} for why in (None, "stop")]
        if request.get("stream_options", {}).get("include_usage"):
            words.append(whole | {"choices": []})
        return [*words, b"[DONE]"]


def call(line, wire, **request):
    """The status. The agent reads as much of the reply as there is."""
    request = {"model": "m", "messages": [{"content": "x" * 3000}], "max_tokens": LIMIT} | request
    path = PATHS[wire]
    if wire == "gemini":
        if request["stream"]:
            path = path.replace(":generateContent", ":streamGenerateContent?alt=sse")
        limit = {"maxOutputTokens": request["max_tokens"]}
        request = {"contents": [{"parts": [{"text": "x" * 3000}]}], "generationConfig": limit}
    with asking(line, request, path) as connection:
        response = connection.getresponse()
        while connection.sock and response.fp and response.fp.readline() not in (b"", b"0\r\n"):
            pass
        return response.status


@pytest.fixture
def opened(paid, server):
    def open_on(wire, price):
        server.behaviour = provider = Provider(wire)
        api = {"messages": "anthropic", "gemini": "gemini"}.get(wire, "openai")
        return paid(api, cap_usd=CAP, prices={"m": price}), provider

    return open_on


def test_the_bill_never_passes_the_cap_by_more_than_the_call_in_flight(opened):
    chance = random.Random(0)
    for _ in range(40):
        wire = chance.choice(list(PATHS))
        known = [
            "input",
            "output",
            *chance.sample(["cache_read", "cache_write"], chance.randrange(3)),
        ]
        price = Price(
            **{name: TRUE_RATES[name] for name in known},
            max_output_tokens=chance.choice([None, LIMIT]),
        )
        line, provider = opened(wire, price)
        states_cost = chance.random() < 0.3
        for _ in range(200):
            tokens = {name: chance.randint(1, 1000) for name in TRUE_RATES}
            ending = chance.choice(["whole"] * 6 + ["cut", "short", "hang up", "error"])
            stream = chance.random() < 0.7
            # A provider that serves a dearer model says so, if its reply begins at all.
            can_say = ending == "whole" or (stream and ending != "hang up")
            served = chance.choice([None] * 12 + list(DEARER)) if can_say else None
            provider.choose(
                tokens | {"output": chance.randint(1, LIMIT)}, served, ending, states_cost
            )
            if (
                call(line, wire, stream=stream, max_tokens=chance.choice([LIMIT] * 5 + [None]))
                == 400
            ):
                break
        tally, bill = line.tally(), sum(provider.bills)
        assert line.tally().capped
        assert sum(provider.bills[:-1]) < CAP
        assert tally.at_least_usd <= bill + 1e-9
        assert tally.missing if tally.at_most_usd is None else bill <= tally.at_most_usd + 1e-9


PLAIN = {"input": 1000, "output": 2900, "cache_read": 0, "cache_write": 0}
CACHED = PLAIN | {"input": 0, "cache_read": 3750, "cache_write": 500}


@pytest.mark.parametrize(
    ("wire", "shape", "calls", "most", "missing"),
    [
        ("chat", {}, 4, 1.2, []),
        ("chat", {"served": "model", "states_cost": True}, 2, 1.8, []),
        ("chat", {"served": "model"}, 1, None, ["a price for other"]),
        ("messages", {"served": "tier"}, 1, None, ["a price for m:us"]),
        ("messages", {"ending": "cut"}, 3, 1.23, []),
        (
            "responses",
            {"tokens": CACHED},
            3,
            1.02,
            ["the `cache_read` rate of m", "the `cache_write` rate of m"],
        ),
    ],
)
def test_each_call_is_charged_at_its_price_or_its_bound_or_is_the_last(
    opened, wire, shape, calls, most, missing
):
    line, provider = opened(wire, Price(input=10, output=100))
    provider.choose(**{"tokens": PLAIN} | shape)
    statuses = [call(line, wire, stream=True) for _ in range(6)]
    assert statuses == [200] * calls + [400] * (6 - calls)
    assert (line.tally().at_most_usd, line.tally().missing) == (pytest.approx(most), missing)


def test_an_agent_that_did_not_ask_for_the_usage_does_not_get_it(opened):
    line, provider = opened("chat", Price(input=10, output=100))
    provider.choose(PLAIN)
    request = {"model": "m", "stream": True}
    assert b"prompt_tokens" not in (body := ask(line, request, PATHS["chat"]).body)
    assert body.endswith(b"[DONE]\n\n")
    request["stream_options"] = {"include_usage": True}
    assert b"prompt_tokens" in ask(line, request, PATHS["chat"]).body


def test_a_free_server_is_free_under_any_name_and_with_no_usage(opened):
    line, provider = opened("chat", Price(input=0, output=0))
    for shape in ({"served": "model"}, {"ending": "short"}):
        provider.choose(CACHED, **shape)
        assert call(line, "chat", stream=True, max_tokens=None) == 200
    assert (line.tally().at_most_usd, line.tally().missing) == (0, [])

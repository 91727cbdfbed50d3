"""Gemini's API through the relay: its key, its usage, its tools and its errors."""

import json

import pytest

from pinbench.relay.policy import Dialect, Policy
from pinbench.relay.prices import list_price
from pinbench.relay.provider import find_provider
from pinbench.relay.scripted import Scripted
from pinbench.spec.campaign import ProviderSpec
from pinbench.spec.scenario import Move
from pinbench.store.usage import Tokens
from support.model_api import KEY, ask, sse

MODEL = "gemini-3.5-flash"
WHOLE = f"/v1beta/models/{MODEL}:generateContent"
STREAM = f"/v1beta/models/{MODEL}:streamGenerateContent"
SHELL = {"functionDeclarations": [{"name": "shell"}]}
ASK = {"contents": [{"role": "user", "parts": [{"text": "Hi."}]}], "tools": [SHELL]}
USAGE = {
    "promptTokenCount": 3000,
    "cachedContentTokenCount": 2000,
    "toolUsePromptTokenCount": 500,
    "candidatesTokenCount": 100,
    "thoughtsTokenCount": 900,
    "totalTokenCount": 4500,
}
FIRST = {"modelVersion": MODEL, "candidates": [{}], "usageMetadata": {"promptTokenCount": 3000}}
LAST = FIRST | {"candidates": [{"finishReason": "STOP"}], "usageMetadata": USAGE}
# At 1.50, 0.15 and 9 USD a million.
COST = (1500 * 1.5 + 2000 * 0.15 + 1000 * 9) / 1e6


def call(line, body=ASK, path=WHOLE):
    return ask(line, body, path, key={"x-goog-api-key": line.token})


def answer(server, body, status=200):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    server.behaviour = lambda exchange: exchange.whole(data, status)


@pytest.mark.parametrize(
    ("path", "reply"),
    [(WHOLE, LAST), (STREAM, [FIRST, LAST]), (f"{STREAM}?alt=sse", sse(FIRST, LAST))],
)
def test_thinking_and_cached_tokens_are_priced_however_the_reply_comes(paid, server, path, reply):
    answer(server, reply)
    line = paid("gemini")
    assert call(line, path=path).status == 200
    tally = line.tally()
    assert tally.models[MODEL].tokens == Tokens(input=1500, output=1000, cache_read=2000)
    assert (tally.at_least_usd, tally.at_most_usd) == pytest.approx((COST, COST))


def test_a_stream_that_never_ends_counts_as_the_longest_reply(paid, server):
    answer(server, sse(FIRST))
    call(line := paid("gemini"), path=f"{STREAM}?alt=sse")
    assert list_price(MODEL).max_output_tokens == 65_536
    assert (line.tally().at_least_usd, line.tally().at_most_usd > 65_536 * 9e-6) == (0, True)


def test_each_web_search_has_its_fee(paid, server):
    searched = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}
    answer(server, LAST | {"candidates": [searched]})
    call(line := paid("gemini"))
    assert line.tally().at_most_usd == pytest.approx(COST + 2 * 0.014)


def test_the_provider_gets_the_key_and_never_the_steps_token(paid, server):
    answer(server, sse(LAST))
    line = paid("gemini")
    assert ask(line, ASK, f"{STREAM}?key={line.token}&fields=a&alt=sse", key={}).status == 200
    (seen,) = server.seen
    assert (seen.path, seen.headers["x-goog-api-key"]) == (f"{STREAM}?alt=sse", KEY)
    refusal = json.loads(ask(line, ASK, WHOLE, key={"x-goog-api-key": "wrong"}).body)["error"]
    assert (refusal["code"], refusal["status"]) == (401, "UNAUTHENTICATED")


@pytest.mark.parametrize(
    "path",
    ["/v1beta/files", "/v1beta/cachedContents", WHOLE.replace(":g", ":batchG"), "/v1/messages"],
)
def test_only_the_model_is_served(paid, server, path):
    assert (call(paid("gemini"), path=path).status, server.seen) == (404, [])


def test_the_pinned_model_is_the_paths_and_the_effort_is_the_thinking_level(paid, server):
    answer(server, LAST)
    line = paid("gemini", policy=Policy("gemini-other"))
    assert call(line, ASK | {"model": "gemini-other"}).status == 400
    line = paid("gemini", policy=Policy(MODEL, "low"))
    thinking = {"generation_config": {"thinking_config": {"thinking_level": "HIGH"}}}
    assert (call(line, ASK | thinking).status, "effort high" in line.breach) == (400, True)


@pytest.mark.parametrize("web", [{"googleSearch": {}}, {"url_context": {}}])
def test_offline_the_providers_web_tools_are_removed(paid, server, web):
    answer(server, LAST)
    line = paid("gemini", policy=Policy(network=False))
    call(line, ASK | {"tools": [SHELL | web, web]})
    call(line, ASK | {"tools": web, "toolConfig": {}})
    sent = [json.loads(each.body) for each in server.seen]
    assert sent == [ASK, {"contents": ASK["contents"]}]


@pytest.mark.parametrize(("quota", "fault"), [("Minute", "rate-limit"), ("Day", "usage-limit")])
def test_only_a_daily_quota_is_used_up(paid, server, quota, fault):
    message = "You exceeded your current quota, please check your plan and billing details."
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{quota}PerProjectPerModel"}]}]
    answer(server, {"error": {"code": 429, "message": message, "details": details}}, 429)
    call(line := paid("gemini"))
    assert json.loads(line.path.read_text().splitlines()[-1])["fault"] == fault


def test_an_address_may_end_in_its_version():
    found = find_provider("gemini", ProviderSpec(url="http://h/x/v1beta"), {"GOOGLE_API_KEY": "k"})
    assert found.address(WHOLE) == f"http://h/x{WHOLE}"


def test_the_scripted_model_calls_a_tool_and_hears_how_it_went(open_line):
    moves = [Move(run="make"), Move(say="Built.")]
    scripted = Scripted(lambda _: iter(moves), "gemini", Dialect(shell_tools=(("shell", "line"),)))
    line = open_line(scripted)
    (part,) = json.loads(call(line).body)["candidates"][0]["content"]["parts"]
    assert (part["functionCall"]["name"], part["functionCall"]["args"]) == (
        "shell",
        {"line": "make"},
    )

    result = {"id": part["functionCall"]["id"], "response": {"error": "no Makefile"}}
    again = ASK | {"contents": [{"role": "user", "parts": [{"functionResponse": result}]}]}
    assert b'"text": "Built."' in call(line, again, f"{STREAM}?alt=sse").body
    assert (scripted.heard("Hi."), scripted.failed_calls) == (True, ["run make: no Makefile"])
    assert line.tally().models[MODEL].tokens == scripted.billed[MODEL]

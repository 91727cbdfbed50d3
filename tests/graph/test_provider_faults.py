"""A provider's failure is no result, even for an agent that cannot say what went wrong."""

import json
import time
from unittest.mock import Mock

import pytest

from pinbench.relay.ledger import Tally
from pinbench.running import verdict
from support.bench import Lab
from support.model_api import ASK, KEY, SONNET, START, STOP, TEXT, loopback_server, sse

CALL = f"""
python3 - 2>/dev/null <<'END'
import os, urllib.request
url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
key = {{"x-api-key": os.environ["ANTHROPIC_API_KEY"]}}
reply = urllib.request.urlopen(urllib.request.Request(url, {json.dumps(ASK).encode()}, key)).read()
assert b"message_stop" in reply
open("sun", "w").write("up\\n")
END
"""


def refusing(status, message):
    return lambda exchange: exchange.whole(
        json.dumps({"error": {"message": message}}).encode(), status
    )


def cut_off(exchange):
    exchange.begin()
    exchange.piece(START)


def build(tmp_path, behaviour, then="", expect=1, **settings):
    lab = Lab.one_run(tmp_path / "lab", CALL + then, "single", models=[SONNET], **settings)
    lab.set(provider={"api": "anthropic"})
    with loopback_server() as server:
        server.behaviour = behaviour
        environ = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        lab.campaign(expect=expect, environ=environ)
    return lab


@pytest.mark.parametrize(
    ("behaviour", "then", "outcome"),
    [
        (refusing(400, "Your credit balance is too low."), "", "usage-limit"),
        (refusing(408, "Too slow."), "", "provider-error"),
        (refusing(401, "Who?"), "echo Done.", "provider-error"),
        (refusing(400, "Model Not Exist"), "echo Done.", "provider-error"),
        (refusing(400, "API key not valid."), "", "provider-error"),
        (lambda e: e.whole(sse({"type": "error", "error": {}})), "", "provider-error"),
        (lambda e: e.whole(START), "", "provider-error"),
        (cut_off, "", "provider-error"),
    ],
    ids=[
        "no credit",
        "time-out",
        "exit 0",
        "model",
        "key",
        "error event",
        "ended early",
        "cut off",
    ],
)
def test_a_failed_last_call_is_no_result(tmp_path, behaviour, then, outcome):
    lab = build(tmp_path, behaviour, then)
    assert (lab.rows, [each["outcome"] for each in lab.summary["mishaps"]]) == ([], [outcome])


@pytest.mark.parametrize("then", ["", "echo Done."])
def test_the_agents_own_bad_request_is_its_loss(tmp_path, then):
    lab = build(tmp_path, refusing(400, "The prompt is too long."), then, expect=0)
    assert (lab.row["outcome"], lab.row["cost_usd"], lab.row["cost_is_bound"]) == ("loss", 0, False)


def test_a_provider_that_is_silent_until_the_time_cap_is_an_outage(tmp_path, monkeypatch):
    monkeypatch.setattr(verdict, "OUTAGE_SECONDS", 0.5)
    lab = build(tmp_path, lambda _: time.sleep(8), caps={"step_seconds": 6, "run_cost_usd": 1})
    (mishap,) = lab.summary["mishaps"]
    assert (mishap["outcome"], mishap["cost"]["is_bound"]) == ("provider-error", True)


@pytest.mark.parametrize(
    ("replies", "silence", "outcome"),
    [(0, 170, "provider-error"), (1, 170, "time-cap"), (0, 20, "time-cap")],
)
def test_a_provider_that_never_answers_within_a_short_cap_is_an_outage(replies, silence, outcome):
    report = Mock(ending="crashed", mcp_servers=None, skills=None)
    last = Mock(report=report, cut_by="timeout", unanswered_seconds=silence)
    spec, tally = Mock(caps=Mock(step_seconds=180)), Tally(calls=replies)
    end = verdict.what_follows(last, tally, Mock(), spec, Mock(), knows_its_api=True)
    assert end.outcome == outcome


def test_a_run_counted_at_another_price_says_so(tmp_path):
    lab = build(tmp_path, lambda exchange: exchange.whole(START + TEXT + STOP), expect=0)
    assert (lab.row["passed"], lab.row["cost_usd"], lab.row["flags"]) == (1, 0.0066, {})
    lab.set(prices={SONNET: {"input": 1, "output": 1}})
    assert "stored runs keep the cost" in lab.campaign().out
    assert (lab.row["cost_usd"], list(lab.row["flags"])) == (0.0066, ["old-price"])

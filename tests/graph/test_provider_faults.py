"""A provider's failure is no result, even for an agent that cannot say what went wrong."""

import json
import time
from unittest.mock import Mock

import pytest

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import Tally
from pinbench.running import step, verdict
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


def build(tmp_path, behaviour, then="", expect=1, agent=CALL, scenario="single", **settings):
    """The lab, with the build in `built` and the provider's requests in `seen`."""
    settings = {"models": [SONNET], "provider": {"api": "anthropic"}} | settings
    lab = Lab.one_run(tmp_path / "lab", agent + then, scenario, **settings)
    with loopback_server() as server:
        server.behaviour, lab.seen = behaviour, server.seen
        environ = {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY}
        lab.built = lab.campaign(expect=expect, environ=environ)
    return lab


def billing(model=SONNET, **usage):
    """A reply that costs 0.30 USD at Sonnet's prices."""
    counts = {"input_tokens": 50_000, "output_tokens": 10_000} | usage
    reply = {"model": model, "usage": counts, "stop": "message_stop"}
    return lambda exchange: exchange.whole(json.dumps(reply).encode())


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
    report = Report("crashed")
    last = Mock(report=report, cut_by="timeout", unanswered_seconds=silence)
    spec, tally = Mock(caps=Mock(step_seconds=180)), Tally(calls=replies)
    end = verdict.what_follows(last, tally, Mock(), spec, Mock(), knows_its_api=True)
    assert end.outcome == outcome


def test_a_changed_list_price_refuses_only_new_runs_and_a_run_at_an_old_price_says_so(tmp_path):
    lab = build(tmp_path, lambda exchange: exchange.whole(START + TEXT + STOP), expect=0)
    assert (lab.row["passed"], lab.row["cost_usd"], lab.row["flags"]) == (1, 0.0066, {})
    lock = lab.root / "pins/lab.lock.json"
    lock.write_text(lock.read_text().replace("15.0", "14.0"))
    assert lab.build("campaign").code == 0
    lab.set(repetitions=2)
    refused = lab.build("campaign", "spend=yes")
    assert (refused.code, refused.agents, "list price" in refused.err) == (2, 0, True)

    lab.set(repetitions=1, prices={SONNET: {"input": 1, "output": 1}})
    assert "stored runs keep the cost" in lab.campaign().out
    assert (lab.row["cost_usd"], list(lab.row["flags"])) == (0.0066, ["old-price"])


THIRTY_CALLS = f"for _ in $(seq 30); do {{{CALL}}} || exit 0; done\n"
TWO_RATES = {"prices": {SONNET: {"input": 4, "output": 10}}}


@pytest.mark.parametrize(
    ("behaviour", "settings", "calls", "named"),
    [
        (billing("other"), {}, 1, "a price for other"),
        (billing(cache_read_input_tokens=50_000), TWO_RATES, 2, "`cache_read` rate"),
        (billing(), {"models": ["unlisted"]}, 0, "unlisted has no price"),
    ],
    ids=["other model", "two rates", "no price"],
)
def test_a_missing_rate_stops_the_campaign_by_name(tmp_path, behaviour, settings, calls, named):
    code = 1 if calls else 2
    lab = build(tmp_path, behaviour, expect=code, agent=THIRTY_CALLS, repetitions=2, **settings)
    assert (len(lab.seen), lab.built.agents) == (calls, min(calls, 1))
    assert named in " ".join(lab.built.err.split())
    if calls == 1:
        assert [each["outcome"] for each in lab.summary["mishaps"]] == ["cost-unknown"]
        assert "at most" not in lab.report.lower()


@pytest.mark.parametrize(
    ("behaviour", "prices", "mended"),
    [
        (billing("other"), {}, {"other": {"input": 3, "output": 15}}),
        (
            billing(cache_read_input_tokens=200_000),
            TWO_RATES["prices"],
            {SONNET: {"input": 4, "output": 10, "cache_read": 0.1}},
        ),
    ],
    ids=["no bound", "a bound past the cap"],
)
def test_a_finished_step_waits_for_its_missing_rate_and_is_not_paid_again(
    tmp_path, behaviour, prices, mended
):
    def campaign(expect, prices):
        work = 'sh -c "$prompt"\n'
        agent = f"prompt=$(cat)\n{CALL}{work}"
        return build(tmp_path, behaviour, "", expect, agent, "double", prices=prices)

    first = campaign(1, prices)
    assert (len(first.seen), first.rows, len(first.run.steps)) == (1, [], 1)
    again = campaign(2, prices)
    assert (again.seen, "cannot be held without" in again.built.err) == ([], True)
    last = campaign(0, mended)
    assert (len(last.seen), last.row["passed"], last.row["loss"]) == (1, 2, None)
    assert 0.65 < last.run.attempts[1].start.allowance_usd <= 0.7


def test_the_cap_is_the_agents_own_outcome_when_its_cost_is_known(tmp_path):
    lab = build(tmp_path, billing(), expect=0, agent=THIRTY_CALLS)
    assert (len(lab.seen), lab.row["cost_usd"]) == (4, 1.2)
    assert lab.run.steps[0].work.outcome == "cost-cap"


def test_an_overloaded_provider_is_waited_out(tmp_path):
    inside_stream = sse({"type": "error", "error": {"type": "overloaded_error"}})
    replies = [refusing(529, "Busy."), refusing(503, "Busy."), lambda e: e.whole(inside_stream)]
    lab = build(tmp_path, lambda each: (replies.pop(0) if replies else billing())(each), expect=0)
    assert (lab.built.waits, lab.row["passed"], lab.row["retries"]) == ([120, 300, 900], 1, 0)


def test_a_rate_limit_that_outlasts_the_four_waits_stops_the_campaign(tmp_path):
    lab = build(tmp_path, refusing(429, "Slow down."), repetitions=2)
    assert (lab.built.waits, lab.built.agents, lab.rows) == ([120, 300, 900, 1800], 5, [])
    assert "usage limit was reached" in lab.built.err


def test_a_providers_refusal_of_the_task_is_a_result(tmp_path):
    lab = build(tmp_path, refusing(403, "content_policy_violation"), expect=0)
    assert (lab.row["passed"], lab.summary["mishaps"]) == (0, [])


def test_a_request_for_another_model_than_the_pinned_one_stops_the_campaign(tmp_path):
    lab = build(tmp_path, billing(), models=["claude-haiku-4-5"], repetitions=2)
    assert (lab.seen, lab.rows, lab.built.agents) == ([], [], 1)
    assert f"the model {SONNET}, but claude-haiku-4-5 is pinned" in " ".join(lab.built.err.split())


def test_the_report_says_what_else_differed_between_runs(tmp_path, monkeypatch):
    # `guided` alone has an AGENTS.md, and with it asks for more effort and uses a subagent.
    main = CALL.replace("b'{", 'b\'{"reasoning_effort": "$EFFORT", ').replace("'END'", "END")
    subagent = CALL.replace(SONNET, "claude-haiku-4-5").replace(
        "key = {", 'key = {"x-pinbench-subagent": "1", '
    )
    agent = f"EFFORT=low\nif [ -f AGENTS.md ]; then EFFORT=max\n{subagent}fi\n{main}"
    with monkeypatch.context() as earlier:
        earlier.setattr(step, "REVISIONS", {1: ""})
        lab = build(tmp_path, billing(), expect=0, agent=agent)
    assert lab.summary["analysis"]["deviations"] == []

    lab = build(tmp_path, billing(), expect=0, agent=agent, arms=["plain", "guided"])
    said = {each["kind"]: each["text"] for each in lab.summary["analysis"]["deviations"]}
    assert lab.built.new_runs == ["single/guided"]
    assert "before an upgrade" in said["mixed-revisions"]
    assert "max in guided" in said["other-effort"]
    assert "claude-haiku-4-5" in said["subagent-model"]

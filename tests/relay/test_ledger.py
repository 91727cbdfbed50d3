import json
import subprocess
import sys

import jsonschema
import pytest
from pydantic import TypeAdapter

from pinbench.agents.registry import known_dialect
from pinbench.relay.ledger import LedgerLine, Tally, read_ledger
from pinbench.relay.scripted import Scripted
from pinbench.spec.scenario import Move
from support.agent_rig import failing
from support.model_api import ASK, ask


def model(*moves):
    return Scripted(lambda heard: iter(moves), "anthropic", known_dialect())


@pytest.fixture
def ledger(open_line):
    """A reply, an error, a reply and a refusal."""
    line = open_line(model(Move(say="a"), failing(429)), cap_usd=0.01)
    assert [ask(line, ASK | {"stream": True}).status for _ in range(4)] == [200, 429, 200, 400]
    return line.path


def test_a_missing_ledger_means_that_nothing_was_spent(tmp_path):
    assert read_ledger(tmp_path / "none") == Tally(complete=True, at_least_usd=0, at_most_usd=0)


def test_real_lines_match_the_schema(ledger):
    lines = [json.loads(text) for text in ledger.read_text().splitlines()]
    validator = jsonschema.Draft202012Validator(TypeAdapter(LedgerLine).json_schema())
    assert [error for line in lines for error in validator.iter_errors(line)] == []
    reply = ["sent", "began", "ended"]
    assert [line["event"] for line in lines] == [*reply, "sent", "ended", *reply, "capped"]


def test_wherever_a_kill_cuts_the_ledger_its_bounds_hold_what_was_forwarded(ledger):
    content = ledger.read_bytes()
    for length in range(0, len(content), 23):
        ledger.write_bytes(content[:length])
        whole = content[: content.rfind(b"\n", 0, length) + 1]
        sent, ended = whole.count(b'"sent"'), whole.count(b'"ended"')
        truth = [0, 0.0066, 0.0066, 0.0132][sent]
        tally = read_ledger(ledger)
        assert tally.at_least_usd - 1e-9 <= truth <= tally.at_most_usd + 1e-9
        assert tally.complete == (sent == ended)


def test_a_new_line_goes_on_from_a_torn_ledger(ledger, open_line):
    ledger.write_bytes(ledger.read_bytes()[:-10])
    line = open_line(model(), ledger=ledger, cap_usd=0.015)
    assert [ask(line).status for _ in range(2)] == [200, 400]
    tally = read_ledger(ledger)
    assert (tally.calls, tally.complete, tally.at_least_usd) == (3, True, pytest.approx(0.0198))


def test_damage_in_the_middle_may_hide_a_call_so_there_is_no_bound(ledger):
    ledger.write_bytes(b"\x00\xff\n" + ledger.read_bytes())
    tally = read_ledger(ledger)
    assert (tally.complete, tally.at_most_usd) == (False, None)
    assert tally.at_least_usd == pytest.approx(0.0132)


def test_only_the_server_itself_imports_aiohttp():
    modules = ", ".join(f"pinbench.relay.{name}" for name in ("ledger", "provider", "scripted"))
    code = f"import sys, {modules}; sys.exit('aiohttp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

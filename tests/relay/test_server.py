import json
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from pinbench.agents.registry import known_dialect
from pinbench.relay.ledger import read_ledger
from pinbench.relay.prices import Prices
from pinbench.relay.scripted import Scripted
from pinbench.relay.server import Relay
from pinbench.spec.scenario import Move
from support.model_api import (
    ASK,
    KEY,
    MESSAGE,
    PATIENCE,
    START,
    STOP,
    ask,
    asking,
    connect,
)


def idle_line(relay, ledger, script=lambda heard: iter(())):
    model = Scripted(script, "anthropic", known_dialect())
    return relay.line(model, prices=Prices({}), ledger=ledger, cap_usd=None)


def test_only_the_lines_own_token_is_accepted(paid, server):
    line, other = paid(), paid()
    wrong = [
        {},
        {"x-api-key": ""},
        {"x-api-key": "é"},
        {"x-api-key": KEY},
        {"x-api-key": other.token},
        {"Authorization": line.token},
        {"Authorization": f"Basic {line.token}"},
    ]
    assert [ask(line, key=key).status for key in wrong] == [401] * len(wrong)
    assert server.seen == []
    right = [{"x-api-key": line.token}, {"Authorization": f"Bearer {line.token}"}]
    assert [ask(line, key=key).status for key in right] == [200, 200]
    assert not any(line.token in str(seen.headers) for seen in server.seen)


@pytest.mark.parametrize(
    ("api", "allowed"),
    [
        ("anthropic", ["/v1/messages", "/v1/messages/count_tokens"]),
        ("openai", ["/v1/responses", "/v1/responses/compact", "/v1/chat/completions"]),
    ],
)
def test_the_key_opens_only_the_model_api(paid, server, api, allowed):
    posts = ["/v1/messages", "/v1/messages/count_tokens", "/v1/messages/batches", "/v1/files"]
    posts += ["/v1/responses", "/v1/responses/compact", "/v1/chat/completions", "/v1/models"]
    gets = ["/v1/models", "/v1/models/org/gpt-5.5", "/v1/messages", "/v1/responses/resp_1", "/"]
    gets += ["/v1/models/../files", "/v1/models/%2e%2e/files", "/v1/models/a/..", "/v1/modelsx"]
    calls = [("POST", path) for path in posts] + [("GET", path) for path in gets]
    calls += [("DELETE", "/v1/models/a"), ("HEAD", "/api/hello")]
    line = paid(api)
    statuses = {call: ask(line, ASK, call[1], method=call[0]).status for call in calls}

    expected = [("POST", path) for path in allowed] + [("GET", path) for path in gets[:2]]
    assert [(seen.method, seen.path) for seen in server.seen] == expected
    assert {status for call, status in statuses.items() if call not in expected} == {404}


def test_counting_tokens_is_free_and_leaves_the_last_status_alone(paid, server):
    line = paid()
    ask(line)
    server.behaviour = lambda exchange: exchange.whole(b"{}", 404)
    ask(line, path="/v1/messages/count_tokens")
    assert (line.tally().calls, line.tally().last_status) == (1, 200)


@pytest.mark.parametrize(("cap", "calls"), [(0.01, 2), (0.0198, 3), (0, 0)])
def test_calls_are_refused_for_good_once_the_cap_is_reached(paid, server, cap, calls):
    line = paid(cap_usd=cap)
    assert [ask(line).status for _ in range(calls)] == [200] * calls
    assert not line.tally().capped
    refused = ask(line)

    assert (refused.status, refused.getheader("x-should-retry")) == (400, "false")
    assert json.loads(refused.body)["error"]["type"] == "invalid_request_error"
    assert len(server.seen) == calls
    assert read_ledger(line.path) == line.tally()
    assert (line.tally().capped, line.tally().complete) == (True, True)


def test_a_call_counts_towards_the_cap_before_its_connection_ends(paid, server):
    def lingering(exchange):
        exchange.begin()
        exchange.piece(START + STOP)
        exchange.rfile.read(1)

    server.behaviour, line = lingering, paid(cap_usd=0.0066)
    with asking(line) as connection:
        connection.getresponse().read(len(START + STOP))
        assert ask(line).status == 400
    assert line.tally().complete


def test_a_call_is_in_the_ledger_before_the_provider_has_it(paid, server):
    line, then = paid(), []
    server.behaviour = lambda each: (then.append(read_ledger(line.path)), each.whole(MESSAGE))
    ask(line, ASK | {"system": "Private words."})

    assert not then[0].complete
    for secret in ("Private", "Hello", KEY, line.token):
        assert secret not in line.path.read_text()


def test_a_call_that_cannot_be_written_down_is_not_forwarded(paid, server):
    line = paid()
    line.path.mkdir()
    assert (ask(line).status, server.seen, line.tally().complete) == (507, [], True)
    assert str(line.path) in line.failure


def test_a_call_still_counts_if_only_its_end_cannot_be_written(paid, server):
    line = paid()

    def spoil(exchange):
        line.path.unlink()
        line.path.mkdir()
        exchange.whole(MESSAGE)

    server.behaviour = spoil
    assert ask(line).body == MESSAGE
    assert (line.tally().complete, line.tally().at_least_usd) == (True, pytest.approx(0.0066))


def test_the_tally_waits_for_a_call_in_flight(paid, server):
    asked, release = threading.Event(), threading.Event()
    server.behaviour = lambda each: (asked.set(), release.wait(PATIENCE), each.whole(MESSAGE))
    line = paid()
    with asking(line):
        assert asked.wait(PATIENCE)
        assert not line.tally(0).complete
        threading.Timer(0.05, release.set).start()
        assert line.tally(PATIENCE).complete


def test_a_client_that_waits_for_leave_to_send_gets_it(paid):
    line = paid()
    connection = connect(line)
    connection.putrequest("POST", "/v1/messages")
    for header in [("x-api-key", line.token), ("Content-Length", 7), ("Expect", "100-continue")]:
        connection.putheader(*header)
    connection.endheaders()
    assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.send(b'{"a":1}')
    assert connection.getresponse().read() == MESSAGE
    connection.close()


def test_nonsense_gets_a_400_and_prints_nothing(paid, capfd, caplog):
    connection = connect(paid())
    connection.send(b"\x00nonsense\r\n\r\n")
    assert connection.sock.recv(100).split()[1] == b"400"
    connection.close()
    assert (tuple(capfd.readouterr()), caplog.records) == (("", ""), [])


def test_many_threads_each_keep_their_own_account(tmp_path):
    def step(calls):
        with idle_line(relay, tmp_path / str(calls)) as line:
            for _ in range(calls):
                ask(line)
        return line.tally().calls, line.socket.parent.exists()

    with Relay() as relay, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(step, range(16))) == [(calls, False) for calls in range(16)]


def test_closing_the_relay_ends_its_open_lines_and_leaves_nothing(tmp_path):
    stalled, threads = threading.Event(), set(threading.enumerate())

    def script(heard):
        stalled.set()
        yield Move(stall=3600)

    relay = Relay().__enter__()
    with idle_line(relay, tmp_path / "ledger", script) as line, asking(line) as connection:
        assert stalled.wait(PATIENCE)
        relay.close()
        with pytest.raises(ConnectionError):
            connection.getresponse()
        assert not line.tally().complete
    assert not line.socket.parent.parent.exists()
    assert set(threading.enumerate()) <= threads


def test_the_socket_is_private_and_short_whatever_tmpdir_is(tmp_path, monkeypatch):
    deep = tmp_path / ("d" * 120)
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with Relay() as relay, idle_line(relay, tmp_path / "ledger") as line:
        assert (ask(line).status, line.socket.parent.stat().st_mode & 0o777) == (200, 0o700)


BUILD = """
import sys
from pathlib import Path
from pinbench.relay.prices import Prices
from pinbench.relay.provider import Provider
from pinbench.relay.server import Relay
provider, ledger = Provider("anthropic", sys.argv[1], "made-up", "KEY"), Path(sys.argv[2])
with Relay() as relay, relay.line(provider, prices=Prices({}), ledger=ledger, cap_usd=1) as line:
    print(line.socket, line.token, flush=True)
    input()
"""


def test_after_a_kill_the_ledger_holds_the_cost_and_the_next_relay_tidies_up(
    server, tmp_path, monkeypatch
):
    def endless(exchange):
        exchange.begin()
        exchange.piece(START)
        exchange.rfile.read(1)

    argv = [sys.executable, "-c", BUILD, server.url, tmp_path / "ledger"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        with subprocess.Popen(argv, env={"TMPDIR": temporary}, **pipes) as build:
            socket, token = build.stdout.readline().split()
            line = SimpleNamespace(socket=Path(socket), token=token)
            with Relay():
                assert ask(line).status == 200
            server.behaviour = endless
            with asking(line) as connection:
                connection.getresponse().read(len(START))
                build.kill()
                build.wait()
        assert line.socket.exists()
        with Relay():
            pass
        assert list(Path(temporary).iterdir()) == []

    tally = read_ledger(tmp_path / "ledger")
    assert (tally.calls, tally.complete) == (2, False)
    assert tally.at_least_usd == pytest.approx(0.0066 + 0.0051 + 15e-6)
    assert tally.at_most_usd == pytest.approx(0.0066 + 0.0051 + 1000 * 15e-6)

import gzip
import http.client
import json
import shutil
import socket
import ssl
import subprocess
import threading

import pytest

from pinbench.errors import RefusedError
from support.model_api import (
    ASK,
    KEY,
    MESSAGE,
    PATIENCE,
    START,
    STOP,
    TEXT,
    ask,
    asking,
    loopback_server,
    sse,
)

GZIP = [("Content-Encoding", "gzip")]


def test_a_request_arrives_unchanged_but_for_the_key(paid, server):
    line = paid(url=f"{server.url}/team/a")
    body = b'{"model" : "claude-sonnet-4-5",\n"x":"\xc3\xa9"}'
    headers = {"anthropic-beta": "a,b", "User-Agent": "agent/1", "x-long": "x" * 20_000}
    ask(line, body, "/v1/messages?beta=true&q=%2F+", headers | {"api-key": line.token})

    (seen,) = server.seen
    assert (seen.path, seen.body) == ("/team/a/v1/messages?beta=true&q=%2F+", body)
    assert dict(seen.headers) == headers | {
        "Host": server.url.removeprefix("http://"),
        "Accept-Encoding": "identity",
        "Content-Length": str(len(body)),
        "x-api-key": KEY,
    }


@pytest.mark.parametrize(
    ("variable", "key", "sent_beta", "beta"),
    [
        ("ANTHROPIC_AUTH_TOKEN", KEY, "a", "a"),
        ("CLAUDE_CODE_OAUTH_TOKEN", KEY, "a", "a,oauth-2025-04-20"),
        ("CLAUDE_CODE_OAUTH_TOKEN", KEY, "a,oauth-2025-04-20,b", "a,oauth-2025-04-20,b"),
        ("MY_TOKEN", "sk-ant-oat01-made-up", None, "oauth-2025-04-20"),
    ],
)
def test_a_token_goes_as_a_bearer(paid, server, variable, key, sent_beta, beta):
    ask(paid(key=key, variable=variable), headers=sent_beta and {"anthropic-beta": sent_beta})
    headers = server.seen[0].headers
    assert headers.get_all("Authorization") == [f"Bearer {key}"]
    assert (headers["x-api-key"], headers.get_all("anthropic-beta")) == (None, [beta])


def test_a_stream_arrives_piece_by_piece(paid, server):
    received = threading.Semaphore(0)

    def stream(exchange):
        exchange.begin(headers=[("Content-Type", "text/event-stream")])
        for piece in (START, TEXT[:9], TEXT[9:], STOP, b""):
            assert received.acquire(timeout=PATIENCE)
            exchange.piece(piece)

    server.behaviour, line = stream, paid()
    with asking(line) as connection:
        response = connection.getresponse()
        for piece in (START, TEXT[:9], TEXT[9:], STOP):
            received.release()
            assert response.read(len(piece)) == piece
        received.release()
        assert response.read() == b""
    assert line.tally().at_least_usd == pytest.approx(0.0066)


@pytest.mark.parametrize("status", [307, 400, 401, 429, 500, 529])
def test_an_error_arrives_intact_and_costs_nothing(paid, server, status):
    headers = [
        ("Retry-After", "7"),
        ("anthropic-ratelimit-unified-status", "rejected"),
        ("Location", f"{server.url}/elsewhere"),
        ("x-twice", "1"),
        ("x-twice", "2"),
    ]
    server.behaviour = lambda exchange: exchange.whole(b"<p>No \xff</p>", status, headers)
    line = paid()
    response = ask(line)

    assert (response.status, response.body) == (status, b"<p>No \xff</p>")
    assert [each for each in response.getheaders() if each in headers] == headers
    assert len(server.seen) == 1
    tally = line.tally()
    assert (tally.complete, tally.calls, tally.last_status) == (True, 0, status)
    assert (tally.models, tally.at_least_usd, tally.at_most_usd) == ({}, 0, 0)


def test_compressed_bodies_pass_unchanged_and_are_counted(paid, server):
    request, reply = gzip.compress(json.dumps(ASK).encode()), gzip.compress(START + TEXT + STOP)
    server.behaviour = lambda exchange: exchange.whole(reply, headers=GZIP)
    line = paid()
    response = ask(line, request, headers=dict(GZIP) | {"Accept-Encoding": "gzip, br, zstd"})

    assert (response.body, response.getheader("Content-Encoding")) == (reply, "gzip")
    assert (server.seen[0].body, server.seen[0].headers["Accept-Encoding"]) == (request, "gzip")
    assert line.tally().at_least_usd == pytest.approx(0.0066)
    assert json.loads(line.path.read_text().splitlines()[0])["max_tokens"] == 1000


def test_a_reply_in_an_unknown_encoding_passes_but_is_not_called_free(paid, server):
    server.behaviour = lambda each: each.whole(b"\x28\xb5", headers=[("Content-Encoding", "zstd")])
    line = paid()
    assert ask(line).body == b"\x28\xb5"
    assert (line.tally().complete, line.tally().charged_usd > 0.015) == (False, True)


def test_large_bodies_pass_whole(paid, server):
    reply = START + sse({"type": "content_block_delta", "text": "y" * 5_000_000}) + STOP
    server.behaviour = lambda exchange: exchange.whole(reply)
    line, body = paid(), json.dumps(ASK | {"system": "x" * 5_000_000}).encode()
    assert ask(line, body).body == reply
    assert (server.seen[0].body == body, line.tally().complete) == (True, True)


def test_a_request_past_the_limit_is_refused(paid, server, monkeypatch):
    monkeypatch.setattr("pinbench.relay.server.BODY_LIMIT", 1000)
    assert (ask(paid(), b"x" * 1001).status, server.seen) == (413, [])


@pytest.mark.parametrize("compressed", [False, True])
def test_a_key_quoted_in_an_error_does_not_reach_the_agent(paid, server, compressed):
    body = json.dumps({"error": {"message": f"Bad key {KEY}."}}).encode()
    headers = [("x-echo", f"Bearer {KEY}"), *GZIP * compressed]
    sent = gzip.compress(body) if compressed else body
    server.behaviour = lambda exchange: exchange.whole(sent, 401, headers)
    response = ask(paid())

    assert json.loads(response.body) == {"error": {"message": "Bad key [redacted]."}}
    assert (response.status, response.getheader("x-echo")) == (401, "Bearer [redacted]")
    assert response.getheader("Content-Encoding") is None


def test_an_error_that_cannot_be_searched_for_the_key_is_replaced(paid, server):
    headers = [("Content-Encoding", "br"), ("retry-after", "3")]
    server.behaviour = lambda exchange: exchange.whole(KEY.encode(), 429, headers)
    response = ask(paid())
    assert (response.status, response.getheader("retry-after")) == (429, "3")
    assert json.loads(response.body)["error"]["type"] == "rate_limit_error"


def test_a_stream_is_broken_where_it_quotes_the_key(paid, server):
    received = threading.Event()
    error = sse({"type": "error", "error": {"message": KEY}})
    middle = error.index(KEY.encode()) + 30

    def stream(exchange):
        exchange.begin()
        exchange.piece(START)
        received.wait(PATIENCE)
        exchange.piece(error[:middle])
        threading.Event().wait(0.05)
        exchange.piece(error[middle:])
        exchange.piece(b"")

    server.behaviour = stream
    with asking(paid()) as connection:
        response = connection.getresponse()
        assert response.read(len(START)) == START
        received.set()
        with pytest.raises(http.client.IncompleteRead) as broken:
            response.read()
    assert broken.value.partial == b""


def test_a_stand_in_key_is_not_looked_for_in_replies(paid, server):
    assert ask(paid(key="input_tokens")).body == MESSAGE


@pytest.mark.parametrize(
    ("api", "path", "keys"),
    [("anthropic", "/v1/messages", {"type", "error"}), ("openai", "/v1/responses", {"error"})],
)
def test_an_unreachable_provider_is_a_free_502_in_the_apis_shape(paid, api, path, keys):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        line = paid(api, url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        response = ask(line, path=path)
    error, tally = json.loads(response.body), line.tally()
    assert (response.status, set(error), error["error"]["type"]) == (502, keys, "api_error")
    assert (tally.complete, tally.last_status, tally.at_most_usd) == (True, 502, 0)


def test_a_provider_that_takes_a_call_and_hangs_up_may_have_billed_it(paid, server):
    server.behaviour = lambda exchange: None
    line = paid()
    assert (ask(line).status, len(server.seen), line.tally().complete) == (502, 1, False)


def test_a_broken_stream_is_broken_for_the_agent_and_charged_at_its_bound(paid, server):
    received = threading.Event()

    def stream(exchange):
        exchange.begin()
        exchange.piece(START)
        received.wait(PATIENCE)

    server.behaviour, line = stream, paid()
    with asking(line) as connection:
        response = connection.getresponse()
        assert response.read(len(START)) == START
        received.set()
        with pytest.raises(http.client.IncompleteRead):
            response.read()
    tally = line.tally()
    assert (tally.complete, tally.calls) == (False, 1)
    assert tally.at_least_usd == pytest.approx(0.0051 + 15e-6)
    assert tally.at_most_usd == pytest.approx(0.0051 + 1000 * 15e-6)


@pytest.mark.parametrize("begun", [False, True])
def test_an_agent_that_hangs_up_ends_the_upstream_call(paid, server, begun):
    waiting, ended = threading.Event(), threading.Event()

    def silent(exchange):
        if begun:
            exchange.begin()
        waiting.set()
        if exchange.rfile.read(1) == b"":
            ended.set()

    server.behaviour, line = silent, paid()
    with asking(line) as connection:
        assert waiting.wait(PATIENCE)
        if begun:
            connection.getresponse().close()
    assert ended.wait(PATIENCE)
    tally = line.tally()
    assert (tally.complete, tally.last_status) == (False, 200 if begun else None)
    dearest_input = (len(json.dumps(ASK)) + 2000) * 6e-6
    assert tally.at_most_usd == pytest.approx(dearest_input + 1000 * 15e-6)


def test_the_users_proxy_is_used_unless_the_host_is_exempt(paid, server, monkeypatch):
    with loopback_server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//user:word@"))
        ask(paid())
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        ask(paid())
    (through,) = proxy.seen
    assert through.path == f"{server.url}/v1/messages"
    assert through.headers["Proxy-Authorization"] == "Basic dXNlcjp3b3Jk"
    assert [seen.path for seen in server.seen] == ["/v1/messages"]


def test_a_proxys_refusal_is_free_and_keeps_its_password(paid, server, monkeypatch):
    with loopback_server() as proxy:
        proxy.behaviour = lambda exchange: exchange.whole(b"", 407)
        monkeypatch.setenv("HTTPS_PROXY", proxy.url.replace("//", "//user:word@"))
        line = paid(url=server.url.replace("http", "https"))
        message = json.loads(ask(line).body)["error"]["message"]
    assert message == "pinbench: the provider did not answer: the proxy answered 407."
    assert line.tally().complete


def test_a_proxy_of_another_kind_is_refused(paid, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "socks5"))
    with pytest.raises(RefusedError, match="Set HTTP_PROXY to an HTTP proxy"):
        paid()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_certificate_is_trusted_only_through_the_users_variables(paid, tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    with loopback_server(tls) as secure:
        line = paid(url=secure.url)
        response = ask(line)
        assert (response.status, secure.seen, line.tally().complete) == (502, [], True)
        assert b"SSL_CERT_FILE" in response.body

        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(tmp_path / "cert.pem"))
        assert ask(paid(url=secure.url)).body == MESSAGE

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing.pem"))
        with pytest.raises(RefusedError, match="REQUESTS_CA_BUNDLE names"):
            paid(url=secure.url)

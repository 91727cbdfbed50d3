"""Both ends of a relay's line: a provider on a loopback port, and an agent's HTTP client."""

import http.client
import json
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 10
KEY = "sk-made-up-0123456789abcdefghijklmnop"
SONNET = "claude-sonnet-4-5"
ASK = {"model": SONNET, "max_tokens": 1000, "messages": [{"role": "user", "content": "Hello."}]}
USAGE = {
    "input_tokens": 1000,
    "output_tokens": 100,
    "cache_read_input_tokens": 2000,
    "cache_creation_input_tokens": 400,
}
MESSAGE = json.dumps({"model": SONNET, "usage": USAGE}).encode()


def sse(*events):
    return b"".join(
        b"data: %s\n\n" % (event if isinstance(event, bytes) else json.dumps(event).encode())
        for event in events
    )


START = sse(
    {"type": "message_start", "message": {"model": SONNET, "usage": USAGE | {"output_tokens": 1}}}
)
TEXT = sse({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Hi é."}})
STOP = sse({"type": "message_delta", "usage": {"output_tokens": 100}}, {"type": "message_stop"})


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    timeout = PATIENCE

    def serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(Seen(self.command, self.path, self.headers, body))
        self.close_connection = True
        self.server.behaviour(self)

    do_GET = do_POST = do_CONNECT = serve  # noqa: N815

    def log_message(self, *_):
        pass

    def begin(self, status=200, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Transfer-Encoding", "chunked")]:
            self.send_header(name, value)
        self.end_headers()

    def piece(self, data):
        """An empty piece ends the body."""
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def whole(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def loopback_server(tls=None):
    """It answers with `behaviour`, and keeps what it was asked in `seen`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.seen = []
        server.behaviour = lambda exchange: exchange.whole(MESSAGE)
        server.handle_error = lambda *_: None
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def connect(line):
    connection = http.client.HTTPConnection("relay")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.settimeout(PATIENCE)
    connection.sock.connect(str(line.socket))
    return connection


@contextmanager
def asking(line, body=ASK, path="/v1/messages", headers=None, method="POST", key=None):
    """A call that is under way. Leaving the block hangs up."""
    connection = connect(line)
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    credentials = {"x-api-key": line.token} if key is None else key
    try:
        connection.request(method, path, data, credentials | (headers or {}))
        yield connection
    finally:
        connection.close()


def ask(*arguments, **options):
    """A whole call. Its reply's bytes are in `body`."""
    with asking(*arguments, **options) as connection:
        response = connection.getresponse()
        response.body = response.read()
        return response

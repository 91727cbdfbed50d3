import itertools
import os
from contextlib import ExitStack

import aiohttp
import pytest

from pinbench.relay.prices import Prices
from pinbench.relay.provider import Provider
from pinbench.relay.server import Relay
from support.model_api import KEY, loopback_server


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """No test here can reach a real provider, by its address or through the machine's proxy."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle", "_ca_certs", "ssl_cert_file")):
            monkeypatch.delenv(name)
    connect, strays = aiohttp.TCPConnector.connect, []

    def guarded(self, request, *arguments, **options):
        if request.url.host != "127.0.0.1":
            strays.append(request.url)
            raise OSError("not a server of this test")
        return connect(self, request, *arguments, **options)

    monkeypatch.setattr(aiohttp.TCPConnector, "connect", guarded)
    yield
    assert strays == []


@pytest.fixture
def server():
    with loopback_server() as server:
        yield server


@pytest.fixture
def open_line(tmp_path):
    """Opens lines on one relay. Each has its ledger's path as `path`."""
    numbers = itertools.count()
    with Relay() as relay, ExitStack() as stack:

        def opened(backend, *, cap_usd=None, prices=None, ledger=None, policy=None):
            ledger = ledger or tmp_path / f"ledger-{next(numbers)}.jsonl"
            options = {"ledger": ledger, "cap_usd": cap_usd, "policy": policy}
            line = stack.enter_context(relay.line(backend, prices=Prices(prices or {}), **options))
            line.path = ledger
            return line

        yield opened


@pytest.fixture
def paid(open_line, server):
    """Opens a line to the test's own server."""

    def opened(api="anthropic", *, url=None, key=KEY, variable="A_KEY", **options):
        return open_line(Provider(api, url or server.url, key, variable), **options)

    return opened

"""The way to a Dask scheduler, and calls on one worker through it."""

import logging
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from pinbench.errors import PinbenchError, RefusedError

_CONNECT_SECONDS = 10


class LostError(PinbenchError):
    """A worker did not answer."""


def refuse_unencrypted(address: str) -> None:
    """Workers get the hidden tests and hold the keys, so another machine is reached only by TLS."""
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"tcp://{address}")
        host = parts.hostname or ""
        if parts.scheme in ("tls", "wss") or host == "localhost" or ip_address(host).is_loopback:
            return
    raise RefusedError(
        f"cluster={address} is neither encrypted nor a loopback address, so others on the network "
        "could read the hidden tests and the workers' keys.\n"
        "Use tls://HOST:PORT (see docs/cluster.md), or 127.0.0.1. Nothing was run."
    )


class Connection:
    """Several threads may use one."""

    def __init__(self, address: str) -> None:
        refuse_unencrypted(address)
        try:
            from distributed import Client
        except ImportError:
            raise RefusedError(
                "cluster= needs Dask. Install pinbench with its extra: pinbench[cluster]"
            ) from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self.address = address
        make: Any = Client
        try:
            self._client = make(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Dask has no class of its own for a bad address or certificate.
            raise RefusedError(
                f"No Dask scheduler answers at {address}: {error or type(error).__name__}\n"
                "Check the address and, for tls://, the certificates. Nothing was run."
            ) from None

    @property
    def is_closed(self) -> bool:
        """Whether Dask has given up reaching the scheduler."""
        return self._client.status in ("closing", "closed")

    def threads(self) -> dict[str, int]:
        """By each worker's address. Empty while the scheduler cannot be reached."""
        with suppress(Exception):
            return dict(self._client.nthreads(callback_timeout=_CONNECT_SECONDS))
        return {}

    def call(
        self, worker: str, function: Callable[..., Any], *given: object, seconds: float
    ) -> Any:
        """Dask never repeats this."""
        try:
            answers = self._client.run(function, *given, workers=[worker], callback_timeout=seconds)
            return answers[worker]
        except Exception as error:  # Whatever the worker, the scheduler or the network raised.
            raise LostError(str(error) or type(error).__name__) from error

    def start(self, worker: str, key: str, function: Callable[..., None], *given: str) -> Any:
        """A task that takes one of the worker's threads. It is dropped with its future."""
        try:
            return self._client.submit(function, *given, key=key, workers=[worker], retries=0)
        except Exception as error:
            raise LostError(str(error) or type(error).__name__) from error

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=_CONNECT_SECONDS)

"""The connection to a Dask scheduler, and how a campaign is sent to workers with no shared disk."""

import hashlib
import io
import logging
import os
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.lock import Lock
from pinbench.spec.folder import Entry, Folder
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import Environment

_CONNECT_SECONDS = 10


class LostError(PinbenchError):
    """The error raised when a worker does not answer."""


def refuse_unencrypted(address: str) -> None:
    """Refuse another machine's address without TLS: workers get hidden tests and hold API keys."""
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
    """A thread-safe connection to a Dask scheduler, through which single workers are called."""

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
        """Return each worker's thread count by address, or nothing if the scheduler is down."""
        with suppress(Exception):
            return dict(self._client.nthreads(callback_timeout=_CONNECT_SECONDS))
        return {}

    def call(
        self, worker: str, function: Callable[..., Any], *given: object, seconds: float
    ) -> Any:
        """Call a function on one worker and return its result. Dask never repeats such a call."""
        try:
            answers = self._client.run(function, *given, workers=[worker], callback_timeout=seconds)
            return answers[worker]
        except Exception as error:  # Whatever the worker, the scheduler or the network raised.
            raise LostError(str(error) or type(error).__name__) from error

    def start(self, worker: str, key: str, function: Callable[..., None], *given: str) -> Any:
        """Start a function on one of a worker's threads. Releasing the future cancels it."""
        try:
            return self._client.submit(function, *given, key=key, workers=[worker], retries=0)
        except Exception as error:
            raise LostError(str(error) or type(error).__name__) from error

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=_CONNECT_SECONDS)


_BATCH_BYTES = 32 << 20


@dataclass(frozen=True)
class Order:
    """The description of a build that is sent to each worker. It holds no API key."""

    campaign: Campaign
    lock: Lock
    environment: Environment
    outputs: str
    """The name of the outputs' folder. It and the execution's number are in each run's id."""
    execution: int


class Shipment(pickle.Pickler):
    """A pickled Order, and the contents of its folders' files, which are sent once each."""

    def __init__(self, order: Order) -> None:
        self._sources: dict[str, tuple[Folder, str]] = {}
        super().__init__(buffer := io.BytesIO())
        self.dump(order)
        self.order = buffer.getvalue()

    def batches(self) -> Iterator[list[bytes]]:
        batch, size = [], 0
        for folder, path in self._sources.values():
            batch.append(content := folder.read(path))
            if (size := size + len(content)) > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch

    def persistent_id(self, value: object) -> dict[str, Entry] | None:
        if not isinstance(value, Folder):
            return None
        for path, entry in value.entries.items():
            if entry.kind not in ("empty-folder", "removed"):
                self._sources.setdefault(entry.sha256, (value, path))
        return dict(value.entries)


def keep_files(root: Path, contents: list[bytes]) -> None:
    """Store received files under their hashes, so that only pinned content can be used."""
    (root / "files").mkdir(parents=True, exist_ok=True)
    for content in contents:
        (root / "files" / hashlib.sha256(content).hexdigest()).write_bytes(content)


def read_order(root: Path, order: bytes) -> Order:
    """Unpickle an Order, and rebuild its folders from the files that `keep_files` stored."""

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, entries: Any) -> Folder:
            return _folder(root, entries)

    found: Order = Unpacker(io.BytesIO(order)).load()
    return found


def _folder(root: Path, entries: Mapping[str, Entry]) -> Folder:
    folder = Folder(root / "inputs" / Folder(root, entries).digest, entries)
    if folder.root.exists():
        return folder
    folder.root.mkdir(parents=True)
    for path, (kind, sha256) in entries.items():
        if kind in ("empty-folder", "removed"):
            continue
        if not (source := root / "files" / sha256).exists():
            raise RefusedError(f"{path} did not arrive as it was pinned. Start the build again.")
        (place := folder.root / path).parent.mkdir(parents=True, exist_ok=True)
        if kind == "link":
            os.symlink(source.read_bytes(), place)
        else:
            os.link(source, place)
    return folder

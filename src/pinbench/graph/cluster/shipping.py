"""Sending a campaign to a worker that shares no disk with the build."""

import hashlib
import io
import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError
from pinbench.pinning.lock import Lock
from pinbench.spec.folder import Entry, Folder
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import Environment

_BATCH_BYTES = 32 << 20


@dataclass(frozen=True)
class Order:
    """All that a worker is told of a build. It holds no key."""

    campaign: Campaign
    lock: Lock
    environment: Environment
    outputs: str
    """The name of the outputs' folder. It and the execution's number are in each run's id."""
    execution: int


class Shipment:
    """An order, with each distinct file of its folders apart from it."""

    def __init__(self, order: Order) -> None:
        self._sources: dict[str, tuple[Folder, str]] = {}
        packer = _Packer(buffer := io.BytesIO())
        packer.sources = self._sources
        packer.dump(order)
        self.order = buffer.getvalue()

    def batches(self) -> Iterator[list[bytes]]:
        batch, size = [], 0
        for folder, path in self._sources.values():
            batch.append(content := folder.read(path))
            if (size := size + len(content)) > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
        yield batch


class _Packer(pickle.Pickler):
    sources: dict[str, tuple[Folder, str]]

    def persistent_id(self, value: object) -> dict[str, Entry] | None:
        if not isinstance(value, Folder):
            return None
        for path, entry in value.entries.items():
            if entry.kind not in ("empty-folder", "removed"):
                self.sources.setdefault(entry.sha256, (value, path))
        return dict(value.entries)


def keep_files(root: Path, contents: list[bytes]) -> None:
    """Each under its own hash, so that a folder can be made only of what was pinned."""
    (root / "files").mkdir(parents=True, exist_ok=True)
    for content in contents:
        (root / "files" / hashlib.sha256(content).hexdigest()).write_bytes(content)


def read_order(root: Path, order: bytes) -> Order:
    """The order, with its folders made from the files that were kept."""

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

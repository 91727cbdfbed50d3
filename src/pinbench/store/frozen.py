"""Verified copies of input folders, kept in one temporary file for the length of a build.

A seed can have 200,000 files. Making and deleting that many costs far more than their content does.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from pinbench.spec.folder import Activity, Folder, activity
from pinbench.store.git.capture import Hasher
from pinbench.store.git.objects import (
    CHUNK,
    EXECUTABLE,
    FILE,
    FOLDER,
    LINK,
    Entry,
    Stream,
    encode_tree,
)

_MODES = {"file": FILE, "executable": EXECUTABLE, "link": LINK}

_Layout: TypeAlias = dict[str, "_Layout | tuple[int, str]"]
"""A folder tree in memory. Each file is given as its mode and its SHA-256."""


class Archive:
    """A temporary file that holds each distinct file content once, looked up by its SHA-256.

    The file has no name, so no sandbox can reach it. Several threads may use it at once.
    """

    def __init__(self) -> None:
        self._places: dict[str, tuple[int, int]] = {}
        self._descriptor: int | None = None
        self._adding = threading.Lock()

    def freeze(self, folder: Folder, scratch: Path) -> "FrozenFolder":
        """Copy a folder's content into the archive. Raise if it has changed since it was hashed."""
        with (
            self._adding,
            activity(f"Freezing {folder.name}", len(folder.entries)) as counter,
        ):
            places = {}
            with open(self._open(scratch), "r+b", buffering=CHUNK, closefd=False) as file:
                end = file.seek(0, os.SEEK_END)
                for path, (kind, sha256) in folder.entries.items():
                    if kind in _MODES and sha256 not in self._places and sha256 not in places:
                        start = end
                        end += sum(map(file.write, folder.chunks(path)))
                        places[sha256] = (start, end)
                    counter.done += 1
            self._places |= places
        return FrozenFolder(folder.root, folder.entries, self)

    def chunks(self, sha256: str) -> Iterator[bytes]:
        assert self._descriptor is not None
        start, end = self._places[sha256]
        for offset in range(start, end, CHUNK):
            yield os.pread(self._descriptor, min(CHUNK, end - offset), offset)

    def store(self, layers: Sequence[Folder], exclude: Collection[str], sink: Hasher) -> str:
        """Write the git tree that copying `layers` over each other would give. Return its id."""
        root: _Layout = {}
        for layer in layers:
            _lay_over(root, layer)
        with activity("Storing the seed", sum(len(layer.entries) for layer in layers)) as counter:
            return self._store(root, {".git", *exclude}, sink, counter)

    def _store(self, folder: _Layout, exclude: set[str], sink: Hasher, counter: Activity) -> str:
        entries: dict[str, Entry] = {}
        for name in sorted(folder.keys() - exclude):
            item = folder[name]
            if isinstance(item, dict):
                entries[name] = (FOLDER, self._store(item, exclude, sink, counter))
                continue
            mode, sha256 = item
            entries[name] = (mode, sink.add_stream(partial(self._stream, sha256)))
            counter.done += 1
        return sink.add("tree", encode_tree(entries))

    def _stream(self, sha256: str) -> Stream:
        start, end = self._places[sha256]
        return Stream("blob", end - start, self.chunks(sha256))

    def _open(self, scratch: Path) -> int:
        if self._descriptor is None:
            scratch.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=scratch) as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        return self._descriptor


@dataclass(frozen=True)
class FrozenFolder(Folder):
    """A folder whose content is read from an archive. Its `root` is a label: do not mount it."""

    archive: Archive

    def chunks(self, path: str) -> Iterator[bytes]:
        return self.archive.chunks(self.entries[path].sha256)


def _lay_over(root: _Layout, layer: Folder) -> None:
    for path, (kind, sha256) in layer.entries.items():
        *parents, name = path.split("/")
        if kind == "removed":
            _existing_folder(root, parents).pop(name, None)
        elif kind == "empty-folder":
            _made_folder(root, [*parents, name])
        else:
            _made_folder(root, parents)[name] = (_MODES[kind], sha256)


def _existing_folder(folder: _Layout, names: Sequence[str]) -> _Layout:
    for name in names:
        inner = folder.get(name)
        folder = inner if isinstance(inner, dict) else {}
    return folder


def _made_folder(folder: _Layout, names: Sequence[str]) -> _Layout:
    for name in names:
        inner = folder.get(name)
        if not isinstance(inner, dict):
            inner = folder[name] = {}
        folder = inner
    return folder

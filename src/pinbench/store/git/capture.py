"""Turning a folder into a tree, reading only the files that changed since the last time."""

import os
import stat
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.errors import PinbenchError
from pinbench.spec.activity import Activity, activity
from pinbench.store.git.batch import Hasher
from pinbench.store.git.folders import Cursor
from pinbench.store.git.objects import (
    EXECUTABLE,
    FILE,
    FOLDER,
    LINK,
    Entry,
    Stream,
    encode_tree,
    read_chunks,
)
from pinbench.store.redaction import Redactor

LARGE = 4 * 2**20

# File times advance in ticks, so an edit in the tick that we read a file in would leave no trace.
# Files this fresh are not cached. A time with no fraction means a filesystem with long ticks.
_TICK_NS = 50_000_000
_LONG_TICK_NS = 2_000_000_000


@dataclass(slots=True)
class Listing:
    """What a folder held. `files` and `folders` go by real names, `entries` by redacted ones."""

    tree: str = ""
    entries: dict[str, Entry] = field(default_factory=dict)
    files: dict[str, tuple[tuple[int, ...], Entry, bool]] = field(default_factory=dict)
    """Each file's status, its entry, and whether a secret was replaced in it."""
    folders: dict[str, "Listing"] = field(default_factory=dict)


@dataclass(slots=True)
class _Level:
    name: str
    stored_name: str
    names: Iterator[str]
    before: Listing
    now: Listing = field(default_factory=Listing)


class Capture:
    """One walk through a folder."""

    def __init__(
        self,
        sink: Hasher,
        exclude: Collection[str],
        redactor: Redactor,
        doing: str = "Taking a snapshot",
    ) -> None:
        self._doing = doing
        self.redacted: list[str] = []
        self.skipped: list[str] = []
        self._sink = sink
        self._exclude = frozenset({".git", *exclude})
        self._redactor = redactor
        self._levels: list[_Level] = []
        self._started = time.time_ns()

    def run(self, folder: Path, before: Listing | None = None) -> Listing:
        levels = self._levels
        with Cursor(folder) as cursor, activity(self._doing) as counter:
            levels.append(_Level("", "", self._names(cursor), before or Listing()))
            while True:
                level = levels[-1]
                if name := self._read_until_folder(cursor, level, counter):
                    stored_name = self._stored_name(name, level)
                    known = level.before.folders.get(name) or Listing()
                    cursor.enter(name)
                    levels.append(_Level(name, stored_name, self._names(cursor), known))
                    continue
                done = levels.pop().now
                if level.before.tree and done.entries == level.before.entries:
                    done.tree = level.before.tree
                else:
                    done.tree = self._sink.add("tree", encode_tree(done.entries))
                if not levels:
                    return done
                cursor.leave()
                levels[-1].now.folders[level.name] = done
                levels[-1].now.entries[level.stored_name] = (FOLDER, done.tree)

    def _names(self, cursor: Cursor) -> Iterator[str]:
        return iter(sorted(set(cursor.names()) - self._exclude))

    def _read_until_folder(self, cursor: Cursor, level: _Level, counter: Activity) -> str | None:
        descriptor, cached, now = cursor.descriptor, level.before.files, level.now
        for name in level.names:
            info = os.lstat(name, dir_fd=descriptor)
            mode = info.st_mode
            status = (info.st_ctime_ns, info.st_mtime_ns, info.st_size, info.st_ino, mode)
            known = cached.get(name)
            if known and known[0] == status:
                now.files[name] = known
                stored_name = name
            elif stat.S_ISDIR(mode):
                return name
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                stored_name = self._stored_name(name, level)
                known = (status, *self._read(cursor, name, stored_name, info))
                tick = _TICK_NS if info.st_ctime_ns % 10**9 else _LONG_TICK_NS
                if stored_name == name and info.st_ctime_ns < self._started - tick:
                    now.files[name] = known
            else:
                self.skipped.append(self._path(self._without_secrets(name)))
                continue
            now.entries[stored_name] = known[1]
            counter.done += 1
            if known[2]:
                self.redacted.append(self._path(stored_name))
        return None

    def _read(
        self, cursor: Cursor, name: str, stored_name: str, info: os.stat_result
    ) -> tuple[Entry, bool]:
        mode = EXECUTABLE if info.st_mode & stat.S_IXUSR else FILE
        if stat.S_ISLNK(info.st_mode):
            mode, content = LINK, os.readlink(os.fsencode(name), dir_fd=cursor.descriptor)
        elif info.st_size <= LARGE:
            content = cursor.read(name)
        else:
            try:
                blob, redacted = self._read_large(cursor, name, info.st_size)
            except ValueError as error:
                path = self._path(stored_name)
                raise PinbenchError(f"{path!r} changed while its snapshot was taken.") from error
            return (mode, blob), redacted
        cleaned = self._redactor.exact(content) if self._redactor else content
        return (mode, self._sink.add("blob", cleaned)), cleaned != content

    def _read_large(self, cursor: Cursor, name: str, size: int) -> tuple[str, bool]:
        redacted = bool(self._redactor) and self._redactor.finds(read_chunks(cursor.open(name)))

        def chunks() -> Iterator[bytes]:
            raw = read_chunks(cursor.open(name))
            return self._redactor.exact_chunks(raw) if redacted else raw

        if redacted:
            size = sum(map(len, chunks()))
        return self._sink.add_large(lambda: Stream("blob", size, chunks())), redacted

    def _stored_name(self, name: str, level: _Level) -> str:
        stored_name = self._without_secrets(name)
        while stored_name in level.now.entries:
            stored_name += "~"
        if stored_name != name:
            self.redacted.append(self._path(stored_name))
        return stored_name

    def _without_secrets(self, name: str) -> str:
        return os.fsdecode(self._redactor.exact(os.fsencode(name))) if self._redactor else name

    def _path(self, name: str) -> str:
        return "/".join([*(level.stored_name for level in self._levels[1:]), name])

"""Storing a folder as git objects, reading only the files that changed since the last time.

An object gets its real name only once its content is on the disk, so a crash leaves no partial
object. libgit2 gives that promise only by syncing every object on its own.
"""

import os
import secrets
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pinbench.errors import PinbenchError
from pinbench.spec.folder import activity
from pinbench.store.git.folders import Cursor
from pinbench.store.git.objects import (
    EXECUTABLE,
    FILE,
    FOLDER,
    LINK,
    Database,
    Entry,
    PackWriter,
    Stream,
    encode_loose,
    encode_tree,
    read_chunks,
)
from pinbench.store.records import sync, write_atomically
from pinbench.store.redaction import Redactor

# More objects than this go into one pack, which takes one sync. Fewer stay loose, because
# thousands of tiny packs would slow every look-up.
_MOST_LOOSE = 32
_MOST_HELD_BYTES = 16 * 2**20
_ABANDONED_SECONDS = 24 * 3600
_LARGE = 4 * 2**20

FIXED_FILES = {
    "config": b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n",
    "HEAD": b"ref: refs/heads/main\n",
}
"""The files of a new bare repository. HEAD is written last, and marks it as complete."""


def prepare_repository(path: Path) -> None:
    """Create a bare repository if there is none, and clear what killed builds left half written."""
    for folder in ("objects/pack", "refs/snapshots"):
        (path / folder).mkdir(parents=True, exist_ok=True)
    if not (path / "HEAD").exists():
        for folder in ("objects", "refs", ".."):
            sync(path / folder)
        for name, content in FIXED_FILES.items():
            write_atomically(path / name, content)
    for leftover in (path / "objects").glob("tmp_*"):
        with suppress(FileNotFoundError):
            if leftover.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                leftover.unlink()


class Hasher:
    """Computes the ids of git objects without storing them."""

    def add(self, kind: str, content: bytes) -> str:
        return Stream.of(kind, content).identify()

    def add_stream(self, source: Callable[[], Stream]) -> str:
        """Add an object of any size. `source` may be called twice."""
        return source().identify()


class Batch(Hasher):
    """Writes new git objects, none of which is visible before `commit`. Always `close` it."""

    def __init__(self, database: Database, publishing: threading.Lock) -> None:
        database.refresh()
        self._database = database
        self._publishing = publishing
        self._cleanup = ExitStack()
        self._seen: set[str] = set()
        self._held: dict[str, Stream] = {}
        self._held_bytes = 0
        self._pack: tuple[PackWriter, str] | None = None
        self._moves: list[tuple[str, str]] = []

    def add(self, kind: str, content: bytes) -> str:
        object_id = super().add(kind, content)
        if self._is_new(object_id):
            self._held[object_id] = Stream.of(kind, content)
            self._held_bytes += len(content)
            if len(self._held) > _MOST_LOOSE or self._held_bytes > _MOST_HELD_BYTES:
                self._spill()
        return object_id

    def add_stream(self, source: Callable[[], Stream]) -> str:
        if (stream := source()).size <= _LARGE:
            return self.add(stream.kind, b"".join(stream.chunks))
        # Large objects stay loose: only those can be read back in bounded memory.
        object_id = stream.identify()
        if self._is_new(object_id):
            self._stage_loose(object_id, source().checked(object_id))
        return object_id

    def commit(self, tree: str) -> None:
        """Flush the objects to disk, and then add a ref to `tree` so that `git gc` keeps them."""
        if self._pack:
            writer, partial = self._spill()
            name, index = writer.finish()
            stem = f"{self._database.path}/objects/pack/{name}"
            self._moves += [(partial, f"{stem}.pack"), (self._stage([index]), f"{stem}.idx")]
        for object_id, stream in self._held.items():
            self._stage_loose(object_id, stream)
        ref = f"{self._database.path}/refs/snapshots/{tree}"
        refs = [] if os.path.exists(ref) else [(self._stage([f"{tree}\n".encode()]), ref)]
        for partial, _ in self._moves + refs:
            sync(partial)
        # Even with nothing to add: this snapshot may rely on names that another is yet to sync.
        with self._publishing:
            _publish(self._moves)
            _publish(refs)

    def close(self) -> None:
        # On a full disk, closing the pack fails again as it flushes. The first error says it all.
        with suppress(OSError):
            self._cleanup.close()

    def _is_new(self, object_id: str) -> bool:
        if object_id in self._seen:
            return False
        self._seen.add(object_id)
        return object_id not in self._database

    def _spill(self) -> tuple[PackWriter, str]:
        if not self._pack:
            file = self._create()
            self._pack = (PackWriter(file), file.name)
        for object_id, stream in self._held.items():
            self._pack[0].add(object_id, stream)
        self._held, self._held_bytes = {}, 0
        return self._pack

    def _stage_loose(self, object_id: str, stream: Stream) -> None:
        partial = self._stage(encode_loose(stream))
        self._moves.append((partial, self._database.loose_path(object_id)))

    def _stage(self, chunks: Iterable[bytes]) -> str:
        with self._create() as file:
            file.writelines(chunks)
            file.flush()
            if hasattr(os, "posix_fadvise"):
                # This starts the write to disk, so that the syncs that follow share one wait.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return file.name

    def _create(self) -> BinaryIO:
        partial = self._database.path / "objects" / f"tmp_{secrets.token_hex(8)}"
        self._cleanup.callback(partial.unlink, missing_ok=True)
        return self._cleanup.enter_context(partial.open("x+b"))


def _publish(moves: list[tuple[str, str]]) -> None:
    touched = set()
    for partial, final in moves:
        folder = os.path.dirname(final)
        if not os.path.exists(folder):
            os.makedirs(folder, exist_ok=True)
            touched.add(os.path.dirname(folder))
        os.replace(partial, final)
        touched.add(folder)
    for folder in touched:
        sync(folder)


# File times advance in ticks, so an edit in the tick that we read a file in would leave no trace.
# Files this fresh are not cached. A time with no fraction means a filesystem with long ticks.
_TICK_NS = 50_000_000
_LONG_TICK_NS = 2_000_000_000


@dataclass(slots=True)
class Listing:
    """A folder's content at its last snapshot, cached so that unchanged files are not read again.

    `files` and `folders` use the real names, and `entries` uses the redacted ones.
    """

    tree: str = ""
    entries: dict[str, Entry] = field(default_factory=dict)
    files: dict[str, tuple[tuple[int, ...], Entry, bool]] = field(default_factory=dict)
    """Each file's status, its entry, and whether a secret was replaced in it."""
    folders: dict[str, "Listing"] = field(default_factory=dict)


@dataclass(slots=True)
class _Level:
    stored_name: str
    before: Listing
    now: Listing = field(default_factory=Listing)


class Capture:
    """One walk through a folder that turns it into a git tree, redacting secrets on the way."""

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
        levels = self._levels = [_Level("", before or Listing())]
        with Cursor(folder) as cursor, activity(self._doing) as counter:
            for name, info in cursor.walk(self._exclude):
                level = levels[-1]
                if info is None:
                    done = self._finish(levels.pop())
                    levels[-1].now.folders[name] = done
                    levels[-1].now.entries[level.stored_name] = (FOLDER, done.tree)
                elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                    self._add_file(cursor, name, info, level)
                    counter.done += 1
                elif stat.S_ISDIR(info.st_mode):
                    known = level.before.folders.get(name) or Listing()
                    levels.append(_Level(self._stored_name(name, level), known))
                else:
                    self.skipped.append(self._path(self._without_secrets(name)))
            return self._finish(levels.pop())

    def _finish(self, level: _Level) -> Listing:
        before, now = level.before, level.now
        is_same = before.tree and now.entries == before.entries
        now.tree = before.tree if is_same else self._sink.add("tree", encode_tree(now.entries))
        return now

    def _add_file(self, cursor: Cursor, name: str, info: os.stat_result, level: _Level) -> None:
        status = (info.st_ctime_ns, info.st_mtime_ns, info.st_size, info.st_ino, info.st_mode)
        known = level.before.files.get(name)
        if known and known[0] == status:
            level.now.files[name] = known
            stored_name = name
        else:
            stored_name = self._stored_name(name, level)
            known = (status, *self._read(cursor, name, stored_name, info))
            tick = _TICK_NS if info.st_ctime_ns % 10**9 else _LONG_TICK_NS
            if stored_name == name and info.st_ctime_ns < self._started - tick:
                level.now.files[name] = known
        level.now.entries[stored_name] = known[1]
        if known[2]:
            self.redacted.append(self._path(stored_name))

    def _read(
        self, cursor: Cursor, name: str, stored_name: str, info: os.stat_result
    ) -> tuple[Entry, bool]:
        mode = EXECUTABLE if info.st_mode & stat.S_IXUSR else FILE
        if stat.S_ISLNK(info.st_mode):
            mode, content = LINK, os.readlink(os.fsencode(name), dir_fd=cursor.descriptor)
        elif info.st_size <= _LARGE:
            with cursor.open(name) as file:
                content = file.read()
        else:
            try:
                blob, redacted = self._read_large(cursor, name, info.st_size)
            except ValueError as error:
                path = self._path(stored_name)
                raise PinbenchError(f"{path!r} changed while its snapshot was taken.") from error
            return (mode, blob), redacted
        cleaned = self._redactor.exact(content)
        return (mode, self._sink.add("blob", cleaned)), cleaned != content

    def _read_large(self, cursor: Cursor, name: str, size: int) -> tuple[str, bool]:
        redacted = bool(self._redactor) and self._redactor.finds(read_chunks(cursor.open(name)))

        def chunks() -> Iterator[bytes]:
            raw = read_chunks(cursor.open(name))
            return self._redactor.exact_chunks(raw) if redacted else raw

        if redacted:
            size = sum(map(len, chunks()))
        return self._sink.add_stream(lambda: Stream("blob", size, chunks())), redacted

    def _stored_name(self, name: str, level: _Level) -> str:
        stored_name = self._without_secrets(name)
        while stored_name in level.now.entries:
            stored_name += "~"
        if stored_name != name:
            self.redacted.append(self._path(stored_name))
        return stored_name

    def _without_secrets(self, name: str) -> str:
        return os.fsdecode(self._redactor.exact(os.fsencode(name)))

    def _path(self, name: str) -> str:
        return "/".join([*(level.stored_name for level in self._levels[1:]), name])

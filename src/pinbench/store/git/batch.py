"""Adding one snapshot's objects to our own repository.

A file gets its real name only once its content is on the disk, so whatever a crash leaves under an
object's name is whole. libgit2 gives that promise only by syncing every object on its own.
"""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from pinbench.store.files import sync, write_atomically
from pinbench.store.git.database import Database
from pinbench.store.git.objects import Stream, encode_loose, identify
from pinbench.store.git.packs import PackWriter

# More objects than this go into one pack, which takes one sync. Fewer stay loose, because
# thousands of tiny packs would slow every look-up.
_MOST_LOOSE = 32
_MOST_HELD_BYTES = 16 * 2**20
_ABANDONED_SECONDS = 24 * 3600

FIXED_FILES = {
    "config": b"[core]\n\trepositoryformatversion = 0\n\tbare = true\n",
    "HEAD": b"ref: refs/heads/main\n",
}
"""HEAD comes last: it marks the repository as made."""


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
    """Gives objects their ids and keeps nothing."""

    def add(self, kind: str, content: bytes) -> str:
        return identify(kind, content)

    def add_large(self, source: Callable[[], Stream]) -> str:
        return source().identify()


class Batch(Hasher):
    """New objects, of which none is visible before `commit`. Always `close` it."""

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
        object_id = identify(kind, content)
        if self._is_new(object_id):
            self._held[object_id] = Stream.of(kind, content)
            self._held_bytes += len(content)
            if len(self._held) > _MOST_LOOSE or self._held_bytes > _MOST_HELD_BYTES:
                self._spill()
        return object_id

    def add_large(self, source: Callable[[], Stream]) -> str:
        # Large objects stay loose: only those can be read back in bounded memory.
        object_id = source().identify()
        if self._is_new(object_id):
            self._stage_loose(object_id, source().checked(object_id))
        return object_id

    def commit(self, tree: str) -> None:
        """Make the objects durable, and then the ref that keeps `git gc` away from them."""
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

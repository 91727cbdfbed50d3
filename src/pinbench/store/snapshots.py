"""Snapshots: byte-exact copies of a folder, kept as trees in a git repository of our own."""

import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pinbench.errors import PinbenchError
from pinbench.store.git.batch import Batch, Hasher, prepare_repository
from pinbench.store.git.capture import LARGE, Capture, Listing
from pinbench.store.git.database import Database
from pinbench.store.git.folders import NO_ROOM, empty
from pinbench.store.git.objects import FOLDER, Entry, Stream
from pinbench.store.git.rebuild import rebuild
from pinbench.store.redaction import Redactor
from pinbench.store.room import FullDiskError


@dataclass(frozen=True)
class Snapshot:
    """A folder as it was stored."""

    tree: str
    """Git's id for it. An empty folder, which git would drop, is kept as an empty tree."""
    redacted: tuple[str, ...] = ()
    """Paths in whose content or name a secret was replaced before hashing."""
    skipped: tuple[str, ...] = ()
    """Sockets, FIFOs and devices."""


class FileEntry(NamedTuple):
    """A file or a link in a snapshot."""

    mode: int
    """0o100644, 0o100755, or 0o120000 for a link, whose blob is its target."""
    blob: str


class Snapshots:
    """A bare repository, created on first use. Several threads may use one at once."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.objects = Database(self.path)
        self._lock = threading.Lock()
        self._prepared = False
        self._listings: dict[Path, tuple[Redactor, Listing]] = {}

    def take(
        self, folder: Path, exclude: Collection[str], redactor: Redactor | None = None
    ) -> Snapshot:
        """Store a folder durably, without `.git` and the names in `exclude`, at any depth.

        Nothing may be writing to the folder. The status of its files is remembered until `forget`,
        so that the next snapshot reads only those that changed.
        """
        folder, redactor = folder.absolute(), redactor or Redactor(())
        earlier_redactor, before = self._listings.get(folder, (None, None))
        with explained(f"take a snapshot of {folder} into {self.path}"):
            self._prepare()
            with closing(Batch(self.objects, self._lock)) as batch:
                capture = Capture(batch, exclude, redactor)
                listing = capture.run(folder, before if earlier_redactor == redactor else None)
                batch.commit(listing.tree)
        self._listings[folder] = (redactor, listing)
        return Snapshot(
            listing.tree, tuple(sorted(set(capture.redacted))), tuple(sorted(capture.skipped))
        )

    def store(self, write: Callable[[Hasher], str]) -> str:
        """Store a snapshot that is on no disk. `write` adds its objects and gives its tree."""
        with explained(f"store a snapshot in {self.path}"):
            self._prepare()
            with closing(Batch(self.objects, self._lock)) as batch:
                batch.commit(tree := write(batch))
        return tree

    def adopt(self, trees: Collection[str], objects: Iterable[tuple[str, bytes]]) -> None:
        """Store snapshots that were taken elsewhere, from the objects that are not here yet."""
        with explained(f"store snapshots in {self.path}"):
            self._prepare()
            for tree in trees:
                with closing(Batch(self.objects, self._lock)) as batch:
                    for kind, content in objects:
                        if len(content) > LARGE:
                            batch.add_large(partial(Stream.of, kind, content))
                        else:
                            batch.add(kind, content)
                    batch.commit(tree)
                objects = ()
                if any(name not in self.objects for _, (_, name) in self.objects.walk(tree)):
                    raise PinbenchError(f"Snapshot {tree} did not arrive whole.")

    def forget(self, folder: Path) -> None:
        """Free what is remembered about a folder."""
        self._listings.pop(folder.absolute(), None)

    def restore(self, tree: str, target: Path) -> None:
        """Rebuild a snapshot in a new or empty folder, and check the result against its id."""
        with explained(f"restore snapshot {tree} into {target}"):
            created = not target.exists()
            if created:
                target.mkdir(parents=True)
                target.chmod(0o755)
            elif os.listdir(target):
                raise PinbenchError(f"{target} is not empty. Name a new or empty folder.")
            try:
                rebuild(self.objects, tree, target)
                found = Capture(Hasher(), (), Redactor(()), "Checking a snapshot").run(target).tree
                if found != tree:
                    raise PinbenchError(
                        f"Snapshot {tree} came out as {found} in {target}. Use a filesystem that "
                        "keeps links, executable bits and the exact spelling of names."
                    )
            except BaseException:
                with suppress(OSError):
                    empty(target)
                    if created:
                        target.rmdir()
                raise

    def read(self, tree: str, path: str) -> bytes | None:
        """A file's content or a link's target. None if the path is neither."""
        mode, object_id = FOLDER, tree
        for name in path.split("/"):
            if mode != FOLDER or not (entry := self.objects.tree(object_id).get(name)):
                return None
            mode, object_id = entry
        return None if mode == FOLDER else self.objects.blob(object_id)

    def files(self, tree: str) -> dict[str, FileEntry]:
        """Every file and link, sorted by path."""
        entries = sorted(self.objects.walk(tree))
        return {path: FileEntry(*entry) for path, entry in entries if entry[0] != FOLDER}

    def changed(self, old: str, new: str) -> list[str]:
        """The files and links that were added, changed or removed, sorted."""
        return list(self.differences(old, new))

    def differences(
        self, old: str, new: str
    ) -> dict[str, tuple[FileEntry | None, FileEntry | None]]:
        """For each changed path, in order, what it was and what it is."""
        found = {}
        pending: list[tuple[str, str | None, str | None]] = [("", old, new)]
        while pending:
            prefix, old_tree, new_tree = pending.pop()
            before = self.objects.tree(old_tree) if old_tree is not None else {}
            after = self.objects.tree(new_tree) if new_tree is not None else {}
            for name in {name for name, _ in before.items() ^ after.items()}:
                old_file, old_folder = _file_or_folder(before.get(name))
                new_file, new_folder = _file_or_folder(after.get(name))
                if old_file or new_file:
                    found[prefix + name] = (old_file, new_file)
                if old_folder or new_folder:
                    pending.append((f"{prefix}{name}/", old_folder, new_folder))
        return dict(sorted(found.items()))

    def _prepare(self) -> None:
        with self._lock:
            if not self._prepared:
                prepare_repository(self.path)
                self._prepared = True


def printable(path: str) -> str:
    """A path that is safe in JSON and on a terminal: stray bytes and controls become escapes."""
    text = os.fsencode(path).decode("utf-8", "backslashreplace")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the system's errors into ones that say what was being done."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            cure = "Free some space and try again"
            raise FullDiskError(f"Could not {action}: the disk is full. {cure}.") from error
        raise PinbenchError(f"Could not {action}: {error}.") from error


def _file_or_folder(entry: Entry | None) -> tuple[FileEntry | None, str | None]:
    if not entry:
        return None, None
    return (None, entry[1]) if entry[0] == FOLDER else (FileEntry(*entry), None)

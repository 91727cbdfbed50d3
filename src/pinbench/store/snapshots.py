"""Snapshots, which are exact copies of a folder kept as git trees, and patches between them."""

import base64
import os
import re
import string
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pygit2

from pinbench.errors import PinbenchError
from pinbench.spec.folder import activity, write_new_file
from pinbench.spec.folder import printable as printable
from pinbench.store.disk_space import FullDiskError
from pinbench.store.git.capture import Batch, Capture, Hasher, Listing, prepare_repository
from pinbench.store.git.folders import NO_ROOM, Cursor, empty
from pinbench.store.git.objects import EXECUTABLE, FOLDER, LINK, Database, Entry, Stream
from pinbench.store.redaction import Redactor

_RECENT_TREES = 512


@dataclass(frozen=True)
class Snapshot:
    """The result of storing a folder: its git tree id, and the paths redacted or skipped."""

    tree: str
    """Git's id for it. An empty folder, which git would drop, is kept as an empty tree."""
    redacted: tuple[str, ...] = ()
    """Paths in whose content or name a secret was replaced before hashing."""
    skipped: tuple[str, ...] = ()
    """The paths of sockets, FIFOs and devices, which cannot be stored."""


class FileEntry(NamedTuple):
    """A file or a link in a snapshot."""

    mode: int
    """0o100644, 0o100755, or 0o120000 for a link, whose blob is its target."""
    blob: str


class Snapshots:
    """The store of snapshots: a bare git repository, created on first use. It is thread-safe."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.objects = Database(self.path, _RECENT_TREES)
        self._lock = threading.Lock()
        self._prepared = False
        self._listings: dict[Path, tuple[frozenset[str], Listing]] = {}

    def take(
        self, folder: Path, exclude: Collection[str], redactor: Redactor | None = None
    ) -> Snapshot:
        """Store a folder durably, without `.git` and the names in `exclude`, at any depth.

        Nothing may be writing to the folder. The status of its files is remembered until `forget`,
        so that the next snapshot reads only those that changed.
        """
        folder, redactor = folder.absolute(), redactor or Redactor(())
        secrets, before = self._listings.get(folder, (None, None))
        with self._batch(f"take a snapshot of {folder} into {self.path}") as batch:
            capture = Capture(batch, exclude, redactor)
            listing = capture.run(folder, before if secrets == redactor.secrets else None)
            batch.commit(listing.tree)
        self._listings[folder] = (redactor.secrets, listing)
        return Snapshot(
            listing.tree, tuple(sorted(set(capture.redacted))), tuple(sorted(capture.skipped))
        )

    def store(self, write: Callable[[Hasher], str]) -> str:
        """Store a snapshot that `write` builds from objects alone, and return its tree id."""
        with self._batch(f"store a snapshot in {self.path}") as batch:
            batch.commit(tree := write(batch))
        return tree

    def adopt(self, trees: Collection[str], objects: Iterable[tuple[str, bytes]]) -> None:
        """Store snapshots that were taken on another machine, given the objects missing here."""
        for tree in trees:
            with self._batch(f"store snapshots in {self.path}") as batch:
                for kind, content in objects:
                    batch.add_stream(partial(Stream.of, kind, content))
                batch.commit(tree)
                objects = ()
                if any(name not in self.objects for _, (_, name) in self.objects.walk(tree)):
                    raise PinbenchError(f"Snapshot {tree} arrived with some of its files missing.")

    def forget(self, folder: Path) -> None:
        """Drop the cached file statuses that speed up the next snapshot of this folder."""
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
                self._write_tree(tree, target)
                found = Capture(Hasher(), (), Redactor(()), "Checking a snapshot").run(target).tree
                if found != tree:
                    raise PinbenchError(
                        f"Snapshot {tree} differs once restored in {target}. Use a filesystem that "
                        "keeps links, executable bits and the exact spelling of names."
                    )
            except BaseException:
                with suppress(OSError):
                    empty(target)
                    if created:
                        target.rmdir()
                raise

    def read(self, tree: str, path: str) -> bytes | None:
        """Return a file's content or a link's target in a snapshot, or None if it is neither."""
        mode, object_id = FOLDER, tree
        for name in path.split("/"):
            if mode != FOLDER or not (entry := self.objects.tree(object_id).get(name)):
                return None
            mode, object_id = entry
        return None if mode == FOLDER else self.objects.blob(object_id)

    def files(self, tree: str) -> dict[str, FileEntry]:
        """Return every file and link in a snapshot, sorted by path."""
        entries = sorted(self.objects.walk(tree))
        return {path: FileEntry(*entry) for path, entry in entries if entry[0] != FOLDER}

    def changed(self, old: str, new: str) -> list[str]:
        """Return the sorted paths of the files and links that differ between two snapshots."""
        return list(self.differences(old, new))

    def differences(
        self, old: str, new: str
    ) -> dict[str, tuple[FileEntry | None, FileEntry | None]]:
        """Return the old and the new entry of each path that differs between two snapshots."""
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

    def _write_tree(self, tree: str, target: Path) -> None:
        total = sum(mode != FOLDER for _, (mode, _) in self.objects.walk(tree))
        with Cursor(target) as cursor, activity("Restoring a snapshot", total) as counter:
            levels = [iter(self.objects.tree(tree).items())]
            while levels:
                if not (item := next(levels[-1], None)):
                    levels.pop()
                    if levels:
                        cursor.leave()
                    continue
                name, (mode, object_id) = item
                if mode == FOLDER:
                    os.mkdir(name, dir_fd=cursor.descriptor)
                    os.chmod(name, 0o755, dir_fd=cursor.descriptor)
                    cursor.enter(name)
                    levels.append(iter(self.objects.tree(object_id).items()))
                elif mode == LINK:
                    os.symlink(self.objects.blob(object_id), name, dir_fd=cursor.descriptor)
                else:
                    chunks = self.objects.open(object_id, "blob").chunks
                    permissions = 0o755 if mode == EXECUTABLE else 0o644
                    write_new_file(name, permissions, chunks, cursor.descriptor)
                    counter.done += 1

    @contextmanager
    def _batch(self, action: str) -> Iterator[Batch]:
        """Start a batch of new objects. `action` is what an error says was being done."""
        with explained(action):
            with self._lock:
                if not self._prepared:
                    prepare_repository(self.path)
                    self._prepared = True
            with closing(Batch(self.objects, self._lock)) as batch:
                yield batch


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn an OSError in the block into a PinbenchError that says "Could not {action}"."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            fix = "Free some space and try again"
            raise FullDiskError(f"Could not {action}: the disk is full. {fix}.") from error
        raise PinbenchError(f"Could not {action}: {error}.") from error


def _file_or_folder(entry: Entry | None) -> tuple[FileEntry | None, str | None]:
    if not entry:
        return None, None
    return (None, entry[1]) if entry[0] == FOLDER else (FileEntry(*entry), None)


_NO_BLOB = "0" * 40
_LINE_LENGTHS = (string.ascii_uppercase + string.ascii_lowercase).encode()
_LARGEST_TEXT = 16 * 2**20
_LONGEST_PATH = 4000

# Names that some filesystem would take for `.git`, or for a link named `.gitmodules`.
_REFUSED = re.compile(rb"(?i)(?:^|[/\\])(?:\.git|git~1)[. ]*(?:[/\\:]|\Z)")
_REFUSED_LINK = re.compile(
    rb"(?i)(?:^|[/\\])(?:\.gitmodules|gitmod~[1-4]|gi7eba~[1-9])[. ]*(?:[/:]|\Z)"
)


def patch(
    snapshots: Snapshots,
    old: str,
    new: str,
    leave_out: Callable[[str], bool] = lambda _: False,
    *,
    utf8: bool = False,
) -> bytes:
    """Return a patch for `git apply` that turns snapshot `old` into `new`. It may be empty.

    Git refuses a whole patch for one path that it will not write, so such a path is only named in
    a comment at the top. No patch can hold an empty folder. With `utf8`, a file in another encoding
    counts as binary, so that the patch can travel as text.
    """
    changes = snapshots.differences(old, new)
    return patch_of(snapshots, {p: c for p, c in changes.items() if not leave_out(p)}, utf8=utf8)


def patch_of(
    snapshots: Snapshots,
    changes: Mapping[str, tuple[FileEntry | None, FileEntry | None]],
    *,
    utf8: bool = False,
) -> bytes:
    """Return a patch for `git apply` with the given entries from `Snapshots.differences`."""
    notes: list[bytes] = []
    sections: list[bytes] = []
    for path, (before, after) in changes.items():
        name = os.fsencode(path)
        links = [entry.mode == LINK for entry in (before, after) if entry]
        if (
            len(name) > _LONGEST_PATH
            or _REFUSED.search(name)
            or (any(links) and _REFUSED_LINK.search(name))
        ):
            notes.append(b"# Left out, because git refuses the path: %s\n" % _quoted(name))
        elif any(links) and not all(links):
            sections += _section(snapshots, name, before, None, utf8)
            sections += _section(snapshots, name, None, after, utf8)
        else:
            sections += _section(snapshots, name, before, after, utf8)
    return b"".join(notes + sections)


def _section(
    snapshots: Snapshots, name: bytes, before: FileEntry | None, after: FileEntry | None, utf8: bool
) -> Iterator[bytes]:
    old_name, new_name = _quoted(b"a/" + name), _quoted(b"b/" + name)
    yield b"diff --git %s %s\n" % (old_name, new_name)
    same_mode = ""
    if before and after and before.mode == after.mode:
        same_mode = f" {after.mode:o}"
    elif before and after:
        yield b"old mode %o\nnew mode %o\n" % (before.mode, after.mode)
    elif before:
        yield b"deleted file mode %o\n" % before.mode
    elif after:
        yield b"new file mode %o\n" % after.mode

    old_blob, new_blob = (entry.blob if entry else _NO_BLOB for entry in (before, after))
    if old_blob == new_blob:
        return
    yield f"index {old_blob}..{new_blob}{same_mode}\n".encode()
    old, new = (snapshots.objects.blob(entry.blob) if entry else b"" for entry in (before, after))
    if _is_binary(old, utf8) or _is_binary(new, utf8):
        yield b"GIT binary patch\n"
        yield from _literal(new)
        yield from _literal(old)
    elif old != new:
        yield b"--- %s\n" % (old_name if before else b"/dev/null")
        yield b"+++ %s\n" % (new_name if after else b"/dev/null")
        yield _hunks(old, new)


def _is_binary(content: bytes, utf8: bool) -> bool:
    if b"\0" in content or len(content) > _LARGEST_TEXT:
        return True
    return utf8 and content.decode(errors="ignore").encode() != content


def _hunks(old: bytes, new: bytes) -> bytes:
    # A diff of two buffers involves no repository, and so no attribute or setting.
    text = pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT).data
    return text[text.index(b"\n@@ ") + 1 :]


def _literal(content: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(content)
    packed = zlib.compress(content)
    for start in range(0, len(packed), len(_LINE_LENGTHS)):
        line = packed[start : start + len(_LINE_LENGTHS)]
        yield b"%c%s\n" % (_LINE_LENGTHS[len(line) - 1], base64.b85encode(line, pad=True))
    yield b"\n"


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%03o" % match[0][0], name)
    return name if escaped == name and b" " not in name else b'"%s"' % escaped

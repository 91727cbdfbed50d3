"""Hashing a folder's content, copying it unchanged, and counting files for progress lines.

Links are never followed. The counters print nothing: the display polls `under_way` from its own
thread.
"""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from pinbench.errors import PinbenchError, RefusedError, listing

_MANY_FILES = 1000
"""Work on fewer files than this is too quick to need a progress line."""


@dataclass(eq=False, slots=True)
class Activity:
    """A progress counter for one pass over the files of a folder or a snapshot."""

    doing: str
    total: int = 0
    """The number of items to process, or 0 if it is not known beforehand."""
    done: int = 0
    unit: str = "files"

    def __str__(self) -> str:
        of_total = f" of {self.total:,}" if self.total else ""
        return f"{self.doing}: {self.done:,}{of_total} {self.unit}"


_activities: list[Activity] = []


@contextmanager
def activity(doing: str, total: int = 0, unit: str = "files") -> Iterator[Activity]:
    _activities.append(counter := Activity(doing, total, unit=unit))
    try:
        yield counter
    finally:
        _activities.remove(counter)


def under_way() -> list[Activity]:
    """Return the counters of all threads that deserve a progress line, oldest first."""
    return [
        a for a in _activities.copy() if a.unit != "files" or max(a.done, a.total) >= _MANY_FILES
    ]


Kind = Literal["file", "executable", "link", "empty-folder"]

ALWAYS_SKIPPED = frozenset({".git", ".DS_Store", "Thumbs.db", "__pycache__"})
"""Names that tools create by themselves. They are ignored, so they never change a key."""

_LITTER = re.compile(
    r"(?i:desktop\.ini|(eh)?thumbs\.db)|.+:Zone\.Identifier|__MACOSX|\._.+"
    r"|.+~|\..+\.sw[nop]|\.#.+|#.+#|~\$.+|\.~lock\..+#"
)

MAX_ENTRIES = 200_000
MAX_BYTES = 2 << 30
MAX_DEPTH = 64
MAX_LINK_HOPS = 32

_LINK_FIX = "Put a copy there, or link by a relative path inside the folder."


def printable(text: str) -> str:
    """Escape control characters and non-UTF-8 bytes, so that text is safe to print or store."""
    return "".join(
        character
        if character.isprintable()
        else f"\\x{ord(character) - 0xDC00:02x}"
        if "\udc80" <= character <= "\udcff"
        else ascii(character)[1:-1]
        for character in text
    )


def is_litter(name: str) -> bool:
    """Whether a file name is junk from a file manager, an archiver or an editor, like `a.txt~`.

    Unlike `ALWAYS_SKIPPED`, these names count in a repository, where they may be a test's input.
    """
    return name in ALWAYS_SKIPPED or _LITTER.fullmatch(name) is not None


def _walk(
    root: Path, skip: Collection[str], skip_litter: bool, counter: Activity
) -> tuple[dict[str, Kind], dict[str, str]]:
    """List a folder recursively. Return each path's kind, and the problem of each unusable path."""
    kinds: dict[str, Kind] = {}
    faults: dict[str, str] = {}
    links: dict[str, str] = {}
    skipped = ALWAYS_SKIPPED.union(skip)
    waiting = [""] if os.path.lexists(root) else []
    size = 0
    while waiting:
        folder = waiting.pop()
        if folder.count("/") > MAX_DEPTH:
            faults[folder[:-1]] = f"is over {MAX_DEPTH} folders deep. Move it higher up."
            continue
        before = counter.done
        try:
            with os.scandir(root / folder) as listed:
                for item in listed:
                    if item.name in skipped or (skip_litter and is_litter(item.name)):
                        continue
                    path, status = folder + item.name, item.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        waiting.append(path + "/")
                    elif stat.S_ISLNK(status.st_mode):
                        kinds[path], links[path] = "link", os.readlink(item.path)
                    elif stat.S_ISREG(status.st_mode):
                        kinds[path] = "executable" if status.st_mode & stat.S_IXUSR else "file"
                        size += status.st_size
                    else:
                        faults[path] = "is a socket, a FIFO or a device, not a file. Remove it."
                    counter.done += 1
                    if counter.done > MAX_ENTRIES or size > MAX_BYTES:
                        return {}, {".": _too_large(counter.done)}
        except OSError as error:
            faults[folder[:-1] or "."] = (
                f"cannot be listed ({error.strerror}). Make it a readable folder, or remove it."
            )
        if folder and counter.done == before:
            kinds[folder[:-1]] = "empty-folder"
    for path, text in links.items():
        if fault := link_fault(path, links):
            faults[path] = f"is a link to {printable(text)}, which {fault}. {_LINK_FIX}"
    return kinds, dict(sorted(faults.items()))


def _too_large(entries: int) -> str:
    limit = f"{MAX_ENTRIES:,} entries" if entries > MAX_ENTRIES else f"{MAX_BYTES >> 30} GiB"
    return f"holds more than {limit}. Remove files that can be built or installed."


def link_fault(path: str, links: Mapping[str, str]) -> str | None:
    """Return why a symlink cannot be pinned, or None. `links` maps every link to its target."""
    # Resolved on the listing and not on the disk: a link that goes out and back in by the
    # folder's own name works here, but leads elsewhere from a copy.
    *here, name = path.split("/")
    ahead, hops = [name], 0
    while ahead:
        part = ahead.pop()
        if part == "..":
            if not here:
                return "leads out of the folder"
            here.pop()
        elif (text := links.get("/".join([*here, part]))) is not None:
            hops += 1
            if text.startswith("/"):
                return "is an absolute path" if hops == 1 else "leads out of the folder"
            if hops > MAX_LINK_HOPS:
                return f"loops, or passes more than {MAX_LINK_HOPS} links"
            ahead.extend(reversed(text.split("/")))
        elif part not in ("", "."):
            here.append(part)
    return None


_CHUNK = 1 << 20
_shared_hashes: dict[tuple[int, ...], str] = {}


class Entry(NamedTuple):
    """A file, link or empty folder, with its hash. A link's hash is that of its target's path."""

    kind: Literal["file", "executable", "link", "empty-folder", "removed"]
    """`removed` is not on disk: it marks a path to delete from the target of a copy."""
    sha256: str


class FolderError(RefusedError):
    """A folder cannot be pinned. `faults` maps each offending path to what is wrong with it."""

    def __init__(self, root: Path, faults: Mapping[str, str]) -> None:
        lines = (f"{printable(path)}: {fault}" for path, fault in faults.items())
        super().__init__(listing(f"Cannot use {printable(str(root))}:", lines))
        self.root, self.faults = root, faults

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.root, self.faults)


@dataclass(frozen=True)
class Folder:
    """The paths and hashes of everything that a folder held when it was read."""

    root: Path
    entries: Mapping[str, Entry]

    @property
    def name(self) -> str:
        """The last two parts of the folder's path, for use in messages."""
        return _short(self.root)

    @cached_property
    def digest(self) -> str:
        """A SHA-256 of the paths, kinds and contents, but not of times, owners or location."""
        total = hashlib.sha256()
        for path in sorted(self.entries, key=os.fsencode):
            kind, sha256 = self.entries[path]
            total.update(f"{kind} {sha256} ".encode() + os.fsencode(path) + b"\0")
        return total.hexdigest()

    def without(self, path: str) -> "Folder":
        """Return a copy of this listing without one path."""
        return Folder(self.root, {key: entry for key, entry in self.entries.items() if key != path})

    def removing(self, paths: Collection[str]) -> "Folder":
        """Return a copy of this listing whose `copy_to` also deletes `paths` from the target."""
        names = sorted({str(PurePosixPath(path)) for path in paths} - self.entries.keys())
        return Folder(self.root, {**dict.fromkeys(names, Entry("removed", "")), **self.entries})

    def read(self, path: str) -> bytes:
        """Return a file's bytes or a link's target. Raise if it has changed since it was hashed."""
        return b"".join(self.chunks(path))

    def copy_to(self, target: Path) -> None:
        """Copy the entries into `target`. Raise if one has changed since it was hashed.

        Whatever is in the way is replaced, and no link below `target` is followed.
        """
        try:
            if not target.is_dir():
                target.mkdir(parents=True, exist_ok=True)
                target.chmod(0o755)
            with activity(f"Copying {self.name}", len(self.entries)) as counter:
                ready = {""}
                for path in self.entries:
                    self._lay(path, os.fspath(target), ready)
                    counter.done += 1
        except OSError as error:
            raise PinbenchError(
                printable(f"Cannot copy {self.root} to {target}: {error}.")
            ) from error

    def _lay(self, path: str, target: str, ready: set[str]) -> None:
        """Copy one entry. It uses string paths, because pathlib makes a copy three times slower."""
        entry, place = self.entries[path], f"{target}/{path}"
        if entry.kind == "removed":
            if all(is_folder(Path(target, p)) for p in PurePosixPath(path).parents[:-1]):
                _remove(Path(place))
            return
        if entry.kind == "empty-folder":
            _make_folder(target, path, ready)
            return
        _make_folder(target, path.rpartition("/")[0], ready)
        if os.path.lexists(place):
            _remove(Path(place))
        if entry.kind == "link":
            os.symlink(self.read(path), place)
            return
        try:
            write_new_file(place, 0o755 if entry.kind == "executable" else 0o644, self.chunks(path))
        except BaseException:
            # If its hash turns out to have changed, no copy is left behind.
            Path(place).unlink(missing_ok=True)
            raise

    def chunks(self, path: str) -> Iterator[bytes]:
        """Yield a file's bytes in pieces, and raise after the last if its hash has changed."""
        entry, found = self.entries[path], hashlib.sha256()
        cause = "has changed"
        try:
            for chunk in _content(f"{self.root}/{path}", entry.kind):
                found.update(chunk)
                yield chunk
            if found.hexdigest() == entry.sha256:
                return
        except OSError as error:
            cause = f"has become unreadable ({error.strerror})"
        raise RefusedError(
            f"{printable(str(self.root / path))} {cause} since this build read it. "
            "Undo the change, or accept it with `pinbench pin`, and run the command again."
        )


def read_folder(root: Path, skip: Collection[str] = (), *, skip_litter: bool = False) -> Folder:
    """Hash a folder, leaving out the names in `skip` at any depth. A missing one is empty."""
    with activity(f"Listing {_short(root)}") as counter:
        kinds, faults = _walk(root, skip, skip_litter, counter)
    entries = {}
    with activity(f"Reading {_short(root)}", len(kinds)) as counter:
        for path, kind in () if faults else sorted(kinds.items()):
            try:
                entries[path] = Entry(kind, _hash(f"{root}/{path}", kind))
            except OSError as error:
                faults[path] = f"cannot be read ({error.strerror}). Make it readable, or remove it."
            counter.done += 1
    if faults:
        raise FolderError(root, faults)
    return Folder(root, entries)


def _short(root: Path) -> str:
    return printable("/".join(root.parts[-2:]))


def _hash(path: str, kind: Kind) -> str:
    """Return a file's SHA-256. Hard-linked files, which seeds often share, are read only once."""
    status = os.lstat(path)
    same = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if same in _shared_hashes:
        return _shared_hashes[same]
    found = hashlib.sha256()
    for chunk in _content(path, kind):
        found.update(chunk)
    if status.st_nlink > 1 and kind != "empty-folder":
        _shared_hashes[same] = found.hexdigest()
    return found.hexdigest()


def _content(path: str, kind: str) -> Iterator[bytes]:
    if kind == "link":
        yield os.readlink(os.fsencode(path))
    elif kind in ("file", "executable"):
        # The file may have become a link or a FIFO since the walk: neither follow nor wait.
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise OSError(0, "Not a regular file")
            while chunk := os.read(descriptor, min(_CHUNK, status.st_size + 4096)):
                yield chunk
        finally:
            os.close(descriptor)


def write_new_file(
    path: str, mode: int, chunks: Iterable[bytes], folder: int | None = None
) -> None:
    """Create a file with exactly this mode. Fail if anything, even a link, is at its path."""
    with open(path, "xb", opener=partial(os.open, mode=0o600, dir_fd=folder)) as file:
        os.fchmod(file.fileno(), mode)
        file.writelines(chunks)


def hard_link(copy: Path, place: Path) -> bool:
    """Try to make `place` a hard link to `copy`, and return whether that worked."""
    try:
        os.link(copy, place)
    except OSError:
        return False  # Something is in the way, or the file system has no hard links.
    return True


def is_folder(path: Path) -> bool:
    """Whether a path is a folder itself, rather than a link to one."""
    return not path.is_symlink() and path.is_dir()


def _make_folder(target: str, path: str, ready: set[str]) -> None:
    if path in ready:
        return
    _make_folder(target, path.rpartition("/")[0], ready)
    place = f"{target}/{path}"
    try:
        os.mkdir(place)
    except FileExistsError:
        if not is_folder(Path(place)):
            os.unlink(place)
            os.mkdir(place)
    os.chmod(place, 0o755)
    ready.add(path)


def _remove(path: Path) -> None:
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for parent, names, _ in os.walk(path):
        for folder in filter(is_folder, (Path(parent, name) for name in names)):
            folder.chmod(0o700)
    shutil.rmtree(path)

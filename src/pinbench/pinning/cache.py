"""The shared cache: leases on its entries, scratch folders, and each kit's list of file hashes.

Each entry has an empty `.used` file. A build holds a shared lock on it and sets its mtime. The
file is never deleted, since two processes could then lock two different files of one name.
"""

import contextlib
import fcntl
import json
import os
import stat
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from pinbench.spec.folder import printable
from pinbench.store.records import remove_tree, sha256_of, write_atomically

SUFFIX = ".used"


class Lease:
    """Marks a cache entry as in use, so that `prune` keeps it while this object lives."""

    def __init__(self, thing: Path) -> None:
        thing.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(f"{thing}{SUFFIX}", os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)


@contextlib.contextmanager
def idle_since(thing: Path, moment: float) -> Iterator[bool]:
    """Yield whether a cache entry is unused since `moment`. If so, block new leases meanwhile."""
    path = Path(f"{thing}{SUFFIX}")
    if not path.exists():
        # With no record of its use, it counts as used now.
        Lease(thing)
    with path.open("r+b") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_idle = False
        else:
            is_idle = os.fstat(file.fileno()).st_mtime <= moment
        yield is_idle


def image_record(cache: Path, name: str) -> Path:
    """Return the cache entry that records the use of one of pinbench's Docker images."""
    return cache / "images" / name.partition(":")[2]


@contextlib.contextmanager
def scratch(cache: Path) -> Iterator[Path]:
    """Yield a temporary folder, and remove those that killed processes left.

    It is on the cache's file system, so that a rename moves its content into place.
    """
    parent = cache / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as claims:
        # Between its making and its claim, a folder would look abandoned.
        with FileLock(cache / "scratch.lock"):
            abandoned = [folder for folder in parent.iterdir() if _claim(folder, claims)]
            mine = Path(tempfile.mkdtemp(dir=parent))
            _claim(mine, claims)
        try:
            for folder in abandoned:
                _discard(folder)
            yield mine
        finally:
            _discard(mine)


def _claim(folder: Path, claims: contextlib.ExitStack) -> bool:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        claims.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _discard(folder: Path) -> None:
    # A killed process's npm may still be writing there. A later call will finish the job.
    with contextlib.suppress(OSError):
        remove_tree(folder)


_Entries = dict[str, list[str]]
"""For each relative path: what it holds, and its stat data when that was last confirmed."""


def seal(root: Path, manifest: Path) -> None:
    """Make a new kit readable by every user, and write its files' hashes to `manifest`."""
    root.chmod(0o755)
    for name, status in _walk(root):
        mode = 0o755 if stat.S_ISDIR(status.st_mode) or status.st_mode & 0o100 else 0o644
        if not stat.S_ISLNK(status.st_mode) and stat.S_IMODE(status.st_mode) != mode:
            (root / name).chmod(mode)
    _write(manifest, {name: [_content(root / name, s), _stamp(s)] for name, s in _walk(root)})


def damage(root: Path, manifest: Path) -> list[str]:
    """List the kit's paths that differ from its manifest. Only files with a new stat are read."""
    try:
        recorded_at = manifest.stat().st_mtime_ns
        entries: _Entries = json.loads(manifest.read_bytes())
        stamps = {name: stamp for name, (_, stamp) in entries.items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return ["its list of files is missing or unreadable"]
    found, confirmed = {}, False
    try:
        for name, status in _walk(root):
            stamp = stamps.pop(name, None)
            if stamp is None:
                found[name] = "added"
            # A file as new as the record could have changed again within one tick of the clock.
            elif stamp != _stamp(status) or status.st_ctime_ns >= recorded_at:
                if _content(root / name, status) == entries[name][0]:
                    entries[name][1], confirmed = _stamp(status), True
                else:
                    found[name] = "changed"
    except OSError as error:
        return [f"unreadable  {error.filename}: {error.strerror}"]
    found |= dict.fromkeys(stamps, "missing")
    if confirmed and not found:
        with contextlib.suppress(OSError):  # It only makes the next check quicker.
            _write(manifest, entries)
    return [f"{how:8} {printable(name)}" for name, how in sorted(found.items())]


def _walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    folders = [""]
    while folders:
        folder = folders.pop()
        with os.scandir(f"{root}/{folder}") as listing:
            for entry in listing:
                name, status = folder + entry.name, entry.stat(follow_symlinks=False)
                yield name, status
                if stat.S_ISDIR(status.st_mode):
                    folders.append(name + "/")


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def _content(path: Path, status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return f"link {os.readlink(path)}"
    if not stat.S_ISREG(status.st_mode):
        return stat.filemode(status.st_mode)
    return f"{stat.filemode(status.st_mode)} {sha256_of(path)}"


def _write(manifest: Path, entries: _Entries) -> None:
    write_atomically(manifest, json.dumps(entries, separators=(",", ":")).encode(), durable=False)

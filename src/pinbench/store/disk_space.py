"""Noticing a full disk, and limiting how much one step may write.

A failure on a full disk is neither the agent's loss nor a failed test. A quota would need root, so
a step's folders are measured while its agent works: whenever the file system has lost enough space
for the limit to be in reach, and now and then besides.
"""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from pinbench.errors import AFTER_FULL_DISK, PinbenchError
from pinbench.spec.campaign import DISK_MB
from pinbench.spec.folder import activity
from pinbench.store.git.folders import Cursor, empty

_FULL_BELOW = 2**20
_FEWEST_INODES = 16
_SCARCE_BELOW = 2**30
_POLL_SECONDS = 0.05
_RESERVE = 2**18
_FULL_DISK_MESSAGE = re.compile("no space left on device|disk quota exceeded", re.IGNORECASE)


class FullDiskError(PinbenchError):
    """The disk filled up, so the work has no valid result and must be done again."""

    @classmethod
    def at(cls, folder: Path, need: str = "") -> "FullDiskError":
        lines = [f"The disk is full ({folder}). {need}".rstrip(), AFTER_FULL_DISK]
        return cls("\n".join(lines))


def has_room(folder: Path, size: int, files: int = 0) -> bool:
    """Whether a folder's disk has `size` bytes free, and enough inodes for `files` files."""
    status = os.statvfs(folder)
    has_inodes = not status.f_files or status.f_favail >= max(files, _FEWEST_INODES)
    return has_inodes and status.f_bavail * status.f_frsize >= size


class WatchedDisk:
    """A monitor that notices if a folder's disk fills up while a command runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._filled = False

    def filled(self, said: str = "") -> bool:
        """Whether the disk has been full at any check. `said` is what a failed command printed.

        A command can fill the disk, fail and clean up between two checks. Its "no space left"
        message counts only while space is scarce, or a command that always printed it would never
        be scored.
        """
        if not has_room(
            self._folder, _SCARCE_BELOW if _FULL_DISK_MESSAGE.search(said) else _FULL_BELOW
        ):
            self._filled = True
        return self._filled

    def check(self, said: str = "") -> None:
        if self.filled(said):
            raise FullDiskError.at(self._folder)

    @contextmanager
    def watched(self) -> Iterator[Self]:
        """Poll the disk during the block. If it filled, a PinbenchError becomes a FullDiskError."""
        with _in_background(self._poll):
            try:
                yield self
            except PinbenchError as error:
                self.check(str(error))
                raise

    def _poll(self, ended: threading.Event) -> None:
        while not ended.wait(_POLL_SECONDS):
            with suppress(OSError):
                self.filled()


@contextmanager
def _in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Run `work` in a thread. When the block ends, set the event it was given and wait for it."""
    ended = threading.Event()
    thread = threading.Thread(target=work, args=[ended], daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def watched(folder: Path) -> AbstractContextManager[WatchedDisk]:
    return WatchedDisk(folder).watched()


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Reserve some disk space during the block, so that a record can be written if the disk fills.

    While there is plenty of space, the thread keeps its reserve file for the next time.
    """
    path = folder / f"reserve-{threading.get_ident()}"
    try:
        if not path.exists():
            # A filesystem that compresses would keep nothing for zeros.
            path.write_bytes(os.urandom(_RESERVE))
        yield
    finally:
        if not has_room(folder, _SCARCE_BELOW):
            path.unlink(missing_ok=True)


_MB = 2**20
_BLOCK = 4096

_LEAST_ROOM = 8 * _MB
_ENOUGH_ROOM = 512 * _MB
_SAFE_MARGIN = 1024 * _MB
"""More than a fast disk can write between two polls."""

_USABLE = 0.75
"""The share of the free space that steps may take. The rest is for records and snapshots."""

_active: set["DiskLimit"] = set()
_changed = threading.Condition()


class _Amount(NamedTuple):
    size: int
    files: int

    def less(self, other: "_Amount") -> "_Amount":
        return _Amount(self.size - other.size, self.files - other.files)


class DiskLimit(WatchedDisk):
    """A monitor of how much one step writes, which notes when it exceeds its cap or free space."""

    _is_exact = True
    """Whether the folders are counted before and after a command, and not only while it runs."""

    def __init__(self, folders: Sequence[Path], cap_mb: int) -> None:
        super().__init__(folders[0])
        self.excess: str | None = None
        """Why the step has passed its limit. Once set, it stays."""
        self.steps_at_once = 1
        self._folders, self._cap = folders, cap_mb * _MB
        self._at_start = _total(_statuses(folders if self._is_exact else ()))
        self._free_at_last_walk = _free(folders[0])
        # If the space has gone since `require_room`, this step is not to blame for that.
        self._room = _Amount(*map(max, self._free_at_last_walk, _needed(folders[0])))
        self._added = _Amount(0, 0)
        self._in_memory = self._unlinked = 0

    @property
    def largest_file(self) -> int | None:
        """The file size limit to set for the step, or None if the disk has plenty of room.

        One file could fill a tight disk between two polls. The limit is not always set, because
        some runtimes map sparse files of terabytes.
        """
        usable = round(self._room.size * _USABLE)
        is_tight = self._room.size - min(usable, self._cap) < _SAFE_MARGIN
        return usable + _BLOCK if is_tight else None

    @property
    def added_bytes(self) -> int:
        return self._added.size

    def note_inside(self, in_memory: int, unlinked: int, memory_is_full: bool) -> None:
        """Record the usage that only the sandbox sees: its /tmp, and deleted files still open."""
        self._in_memory, self._unlinked = in_memory, unlinked
        if memory_is_full:
            self.excess = self.excess or f"It filled /tmp with {in_memory // _MB:,} MB."
        self._judge()

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Keep `excess` up to date while a command runs, and measure exactly once it has ended."""
        try:
            with _in_background(self._watch):
                yield
        finally:
            if self._is_exact:
                self._measure(_statuses(self._folders))
                self._in_memory = self._unlinked = 0

    def _watch(self, ended: threading.Event) -> None:
        walked_at, took = time.monotonic(), 0.0
        while not self.excess and not ended.wait(_POLL_SECONDS):
            with suppress(OSError):
                free, since = _free(self._folder), time.monotonic() - walked_at
                lost = self._free_at_last_walk.less(free)
                at_most = self._taken + max(lost.size, lost.files * _BLOCK)
                is_in_reach = at_most > self._cap or any(self._scarce(free))
                # Files that others delete can hide a loss of space, so walk now and then anyway.
                if (is_in_reach and since > took) or since > max(2, 100 * took):
                    started, self._free_at_last_walk = time.monotonic(), free
                    self._measure(changing_statuses(self._folders))
                    walked_at = time.monotonic()
                    took = walked_at - started

    @property
    def _taken(self) -> int:
        return self._added.size + self._unlinked + self._in_memory

    def _scarce(self, free: _Amount) -> list[bool]:
        return [now < was * (1 - _USABLE) for now, was in zip(free, self._room, strict=True)]

    def _measure(self, statuses: Iterator[os.stat_result]) -> None:
        self._added = _total(statuses).less(self._at_start)
        self._judge()

    def _judge(self) -> None:
        """Set `excess` if the step is over its cap, or took over its share of a scarce disk."""
        if self.excess:
            return
        size, files = self._added.size + self._unlinked, self._added.files
        little_space, few_files = self._scarce(_free(self._folder))
        shares = self.steps_at_once + 1
        if self._taken > self._cap:
            self.excess = f"It wrote more than {self._cap // _MB:,} MB (caps.disk_mb)."
        elif size > self._room.size * (1 / shares if little_space else _USABLE):
            self.excess = (
                f"It wrote {size // _MB:,} MB, and the disk had {self._room.size // _MB:,} MB free."
            )
        elif few_files and files > self._room.files / shares:
            self.excess = (
                f"It made {files:,} files, and the disk had room for {self._room.files:,}."
            )


class ScoringLimit(DiskLimit):
    """The disk limit for a test or a scoring tool, which may run the agent's code.

    A suite can start hundreds of commands, so nothing is counted before or after one, and the
    project's own files count too. The cap is fixed, because no score's key holds it. A score must
    not depend on the machine, so a disk with less room gives `is_short_of_room` and no verdict.
    """

    _is_exact = False
    is_short_of_room = False

    def __init__(self, folders: Sequence[Path]) -> None:
        super().__init__(folders, DISK_MB)

    @property
    def largest_file(self) -> None:
        return None

    def _judge(self) -> None:
        is_scarce = any(self._scarce(_free(self._folder)))
        if not self.excess and (self._taken > self._cap or is_scarce):
            super()._judge()
            self.is_short_of_room = bool(self.excess) and self._taken <= self._cap


@contextmanager
def limited(folders: Sequence[Path], cap_mb: int, logs: Path | None = None) -> Iterator[DiskLimit]:
    """Limit what is added to `folders` and `logs`. Past the limit, `folders` are emptied."""
    limit = DiskLimit([*folders, logs] if logs else folders, cap_mb)
    with _changed:
        _active.add(limit)
        for each in _active:
            each.steps_at_once = max(each.steps_at_once, len(_active))
    try:
        with limit.watched():
            yield limit
    finally:
        try:
            for folder in filter(Path.is_dir, folders if limit.excess else ()):
                empty(folder)
        finally:
            with _changed:
                _active.remove(limit)
                _changed.notify_all()


def require_room(folder: Path) -> None:
    """Raise FullDiskError unless the disk has enough free space to start a step.

    With less, an ordinary agent would be blamed for a disk that something else has filled. Steps
    that are under way may be about to give space back, so this waits for them first.
    """
    needed = _needed(folder)
    with _changed:
        while not has_room(folder, needed.size, needed.files):
            if not _active:
                raise FullDiskError.at(folder, f"A step needs {needed.size // _MB:,} MB free.")
            _changed.wait(1)


def _needed(folder: Path) -> _Amount:
    status = os.statvfs(folder)
    size = max(_LEAST_ROOM, min(_ENOUGH_ROOM, status.f_blocks * status.f_frsize // 2))
    return _Amount(size, min(size // _BLOCK, status.f_files // 2))


def _free(folder: Path) -> _Amount:
    """Return the disk's free bytes and inodes. One that counts no inodes is never short of them."""
    status = os.statvfs(folder)
    return _Amount(status.f_bavail * status.f_frsize, status.f_favail)


def _total(statuses: Iterator[os.stat_result]) -> _Amount:
    """Add up sizes and files. A sparse file counts in full, and a hard-linked one counts once."""
    size = files = 0
    linked = set()
    for status in statuses:
        if status.st_nlink > 1:
            if status.st_ino in linked:
                continue
            linked.add(status.st_ino)
        size += max(status.st_size, status.st_blocks * 512, _BLOCK)
        files += 1
    return _Amount(size, files)


def _statuses(folders: Sequence[Path]) -> Iterator[os.stat_result]:
    """Yield the status of every entry, however deep or unreadable. Nothing may be writing there."""
    for folder in filter(Path.is_dir, folders):
        with Cursor(folder) as cursor, activity("Measuring the project") as counter:
            for _, status in cursor.walk():
                if status:
                    counter.done += 1
                    yield status


def changing_statuses(folders: Sequence[Path]) -> Iterator[os.stat_result]:
    """Yield the status of each reachable entry. It changes nothing, so an agent may be writing."""
    pending = [os.fspath(folder) for folder in folders]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as listed:
            for item in listed:
                with suppress(OSError):
                    yield item.stat(follow_symlinks=False)
                    if item.is_dir(follow_symlinks=False):
                        pending.append(item.path)

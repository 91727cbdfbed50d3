"""Noticing a full disk. What fails on one is neither an agent's loss nor a failed test."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Self

from pinbench.errors import AFTER_FULL_DISK, PinbenchError

_FULL_BELOW = 2**20
_FEWEST_NAMES = 16
_SCARCE_BELOW = 2**30
_LOOK_SECONDS = 0.05
_RESERVE = 2**18
_COMPLAINT = re.compile("no space left on device|disk quota exceeded", re.IGNORECASE)


class FullDiskError(PinbenchError):
    """The work says nothing about an agent or a tool, and must be done again."""

    @classmethod
    def at(cls, folder: Path, need: str = "") -> "FullDiskError":
        lines = [f"The disk is full ({folder}). {need}".rstrip(), AFTER_FULL_DISK]
        return cls("\n".join(lines))


def has_room(folder: Path, size: int, files: int = 0) -> bool:
    """Whether so many bytes are free, and some inodes where the filesystem counts them."""
    status = os.statvfs(folder)
    has_names = not status.f_files or status.f_favail >= max(files, _FEWEST_NAMES)
    return has_names and status.f_bavail * status.f_frsize >= size


class Room:
    """The disk under a folder, while a command works on it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._filled = False

    def filled(self, said: str = "") -> bool:
        """Whether it has been full. `said` is what a failed command printed.

        A command can fill the disk, fail and tidy up between two looks. Its complaint counts only
        while space is scarce, or one that always complained could never be given its loss.
        """
        if not has_room(self._folder, _SCARCE_BELOW if _COMPLAINT.search(said) else _FULL_BELOW):
            self._filled = True
        return self._filled

    def check(self, said: str = "") -> None:
        if self.filled(said):
            raise FullDiskError.at(self._folder)

    @contextmanager
    def watched(self) -> Iterator[Self]:
        """Look at the disk many times a second. An error that is raised on a full one says so."""
        _WATCH.add(self)
        try:
            yield self
        except PinbenchError as error:
            self.check(str(error))
            raise
        finally:
            _WATCH.remove(self)


class _Watch:
    """One thread looks at every room, and ends soon after the last has gone."""

    def __init__(self) -> None:
        self._rooms: set[Room] = set()
        self._lock = threading.Lock()
        self._is_looking = False

    def add(self, room: Room) -> None:
        with self._lock:
            if not self._is_looking:
                threading.Thread(target=self._look, daemon=True).start()
                self._is_looking = True
            self._rooms.add(room)

    def remove(self, room: Room) -> None:
        with self._lock:
            self._rooms.remove(room)

    def _look(self) -> None:
        idle = 0.0
        while True:
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                idle = 0 if self._rooms else idle + _LOOK_SECONDS
                if idle > 1:
                    self._is_looking = False
                    return
                for room in self._rooms:
                    with suppress(OSError):
                        room.filled()


_WATCH = _Watch()


def watched(folder: Path) -> AbstractContextManager[Room]:
    return Room(folder).watched()


@contextmanager
def reserved(folder: Path) -> Iterator[None]:
    """Hold some space in a folder, so that a record can be written after the disk has filled.

    While there is plenty, the thread keeps its file for the next time.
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

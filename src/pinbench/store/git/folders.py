"""Walking and removing folders that an agent made, at any depth or mode, following no link."""

import errno
import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from pinbench.spec.folder import activity, is_folder

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_SEARCHABLE = stat.S_IRUSR | stat.S_IXUSR


class Cursor:
    """The current folder of a walk through a folder tree, moved with `enter` and `leave`.

    It holds one descriptor and no path, so neither PATH_MAX nor the limit on open files bounds the
    depth. A folder or file that its owner may not read is opened up, and its mode is put back.
    Nothing else may move the folders meanwhile.
    """

    def __init__(self, root: Path) -> None:
        self._modes: list[int | None] = []
        self.descriptor = self._open(os.fspath(root), None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            while len(self._modes) > 1:
                self.leave()
            self._put_mode_back()
        finally:
            os.close(self.descriptor)

    def enter(self, name: str) -> None:
        self._move(self._open(name, self.descriptor))

    def leave(self) -> None:
        parent = os.open("..", _FOLDER, dir_fd=self.descriptor)
        self._put_mode_back()
        self._move(parent)

    def names(self, skip: Collection[str] = ()) -> Iterator[str]:
        return iter(sorted(set(os.listdir(self.descriptor)).difference(skip)))

    def walk(self, skip: Collection[str] = ()) -> Iterator[tuple[str, os.stat_result | None]]:
        """Yield the name and status of everything below, while standing in the folder that has it.

        A folder comes again after its content, with None for its status. What vanishes is left out.
        """
        levels = [("", self.names(skip))]
        while levels:
            for name in levels[-1][1]:
                try:
                    status = os.lstat(name, dir_fd=self.descriptor)
                except FileNotFoundError:
                    continue
                yield name, status
                if stat.S_ISDIR(status.st_mode):
                    with suppress(FileNotFoundError):
                        self.enter(name)
                        levels.append((name, self.names(skip)))
                        break
                    yield name, None
            else:
                name, _ = levels.pop()
                if levels:
                    self.leave()
                    yield name, None

    def open(self, name: str) -> BinaryIO:
        """Open a regular file for reading."""
        return open(self._open_file(name), "rb", buffering=0)

    def _open_file(self, name: str) -> int:
        try:
            return os.open(name, _FILE, dir_fd=self.descriptor)
        except PermissionError:
            mode = stat.S_IMODE(os.lstat(name, dir_fd=self.descriptor).st_mode)
            os.chmod(name, mode | stat.S_IRUSR, dir_fd=self.descriptor)
            try:
                return os.open(name, _FILE, dir_fd=self.descriptor)
            finally:
                os.chmod(name, mode, dir_fd=self.descriptor)

    def _open(self, name: str, parent: int | None) -> int:
        """Open a folder, making it readable. Only the root, with no `parent`, may be a link."""
        mode = os.stat(name, dir_fd=parent, follow_symlinks=parent is None).st_mode
        closed = stat.S_ISDIR(mode) and mode & _SEARCHABLE != _SEARCHABLE
        if closed:
            os.chmod(name, stat.S_IMODE(mode) | _SEARCHABLE, dir_fd=parent)
        flags = _FOLDER if parent is None else _FOLDER | os.O_NOFOLLOW
        descriptor = os.open(name, flags, dir_fd=parent)
        self._modes.append(stat.S_IMODE(mode) if closed else None)
        return descriptor

    def _put_mode_back(self) -> None:
        if (mode := self._modes.pop()) is not None:
            os.fchmod(self.descriptor, mode)

    def _move(self, descriptor: int) -> None:
        previous, self.descriptor = self.descriptor, descriptor
        os.close(previous)


def remove(path: Path) -> None:
    """Remove the file, link or folder at a path, if there is one."""
    if not is_folder(path):
        path.unlink(missing_ok=True)
    elif not _removed_as_empty(os.fspath(path), None):
        empty(path)
        path.rmdir()


def empty(folder: Path) -> None:
    """Remove everything inside a folder, and keep the folder."""
    folder.chmod(stat.S_IMODE(folder.stat().st_mode) | stat.S_IRWXU)
    with Cursor(folder) as cursor, activity("Removing a working copy") as counter:
        for name, status in cursor.walk():
            if status is None:
                with suppress(FileNotFoundError):
                    os.rmdir(name, dir_fd=cursor.descriptor)
            elif not stat.S_ISDIR(status.st_mode):
                os.unlink(name, dir_fd=cursor.descriptor)
                counter.done += 1
            elif not _removed_as_empty(name, cursor.descriptor):
                os.chmod(name, stat.S_IRWXU, dir_fd=cursor.descriptor)


def _removed_as_empty(name: str, parent: int | None) -> bool:
    try:
        os.rmdir(name, dir_fd=parent)
    except OSError:
        return False
    return True

"""Folders for work in progress, which the next process clears away if this one is killed."""

import contextlib
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from pinbench.store.files import remove_tree


@contextlib.contextmanager
def scratch(cache: Path) -> Iterator[Path]:
    """A new folder on the cache's file system, so that a rename moves its content into place."""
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

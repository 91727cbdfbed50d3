"""Who is using something in the shared cache, and when it was last used.

Each such thing has an empty file. A build holds a shared lock on it and sets its mtime. The file
is never deleted, since two processes could then lock two different files of one name.
"""

import contextlib
import fcntl
import os
import weakref
from collections.abc import Iterator
from pathlib import Path

SUFFIX = ".used"


class Lease:
    """Keeps `prune` away for as long as this object, or its process, lives."""

    def __init__(self, thing: Path) -> None:
        thing.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(f"{thing}{SUFFIX}", os.O_RDWR | os.O_CREAT, 0o666)
        weakref.finalize(self, os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        os.utime(descriptor)


@contextlib.contextmanager
def idle_since(thing: Path, moment: float) -> Iterator[bool]:
    """Whether nothing has used it after that moment. If so, no lease starts during the block."""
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
    """What stands in the cache for one of our Docker images."""
    return cache / "images" / name.partition(":")[2]

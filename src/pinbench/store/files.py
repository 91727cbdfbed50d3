"""Writing and removing files so that a crash leaves the old state or the new, never half."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pinbench.store.git import folders

_NEW = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step. `durable` also waits until a power cut could not undo it."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.partial")
    try:
        write_new(partial, content, durable=durable)
        os.replace(partial, path)
    except BaseException:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(partial)
        raise
    if durable:
        sync(folder or ".")


def write_new(path: str, content: bytes, *, durable: bool = False) -> None:
    """Create a file, and the folders on the way to it. Nothing may be at its path."""
    try:
        descriptor = os.open(path, _NEW, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, _NEW, 0o666)
    try:
        unwritten = memoryview(content)
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        if durable:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sha256_of(path: Path) -> str:
    # hashlib.file_digest clears a buffer of 256 kB for each file, and most are far smaller.
    hashed = hashlib.sha256()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(2**16):
            hashed.update(chunk)
    return hashed.hexdigest()


def sync(path: Path | str) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_tree(root: Path) -> None:
    """Remove a folder, whatever depth and modes an agent left in it. Links are not followed."""
    folders.remove(root)

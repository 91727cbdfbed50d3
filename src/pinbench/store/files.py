"""Writing and removing files so that a crash leaves the old state or the new, never half."""

import hashlib
import os
import secrets
from pathlib import Path

from pinbench.store.git import folders


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Replace a file in one step. `durable` also waits until a power cut could not undo it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    if durable:
        sync(path.parent)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_tree(root: Path) -> None:
    """Remove a folder, whatever depth and modes an agent left in it. Links are not followed."""
    folders.remove(root)

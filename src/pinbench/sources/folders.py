"""Replacing a folder of a workspace, whole or not at all."""

import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath

from pinbench.errors import RefusedError
from pinbench.sources.draft import File
from pinbench.spec.walk import printable
from pinbench.store.files import remove_tree

Writer = Callable[[Path, str, File], None]
"""Is given the new folder, a path in it, and what is to be there."""


def mode_of(file: File) -> int:
    return 0o755 if file.kind == "executable" else 0o644


def write_file(folder: Path, path: str, file: File) -> None:
    place = folder / path
    if file.kind == "empty-folder":
        place.mkdir(exist_ok=True)
    elif file.kind == "link":
        os.symlink(file.content, place)
    else:
        place.write_bytes(file.content)
        place.chmod(mode_of(file))


def replace_folder(
    target: Path, files: Mapping[str, File], staging: Path, write: Writer = write_file
) -> None:
    """The new folder is built in `staging`, which must be on the same file system."""
    _refuse_escapes(target, files)
    new, old = (staging / f".{secrets.token_hex(8)}.partial" for _ in range(2))
    try:
        for path, file in files.items():
            (new / path).parent.mkdir(parents=True, exist_ok=True)
            write(new, path, file)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        # A failure between the two renames must not cost the user the old folder.
        if old.exists() and not target.exists():
            old.rename(target)
        remove_tree(new)
        remove_tree(old)


def _refuse_escapes(target: Path, files: Mapping[str, File]) -> None:
    for path in files:
        place = PurePosixPath(path)
        through = any(str(folder) in files for folder in place.parents)
        if place.is_absolute() or ".." in place.parts or through or str(place) != path:
            message = f"{target} cannot be written: the path {path} leads out of its folder."
            raise RefusedError(printable(f"{message} Rename or remove that file at its source."))

"""Listing a folder that the project's code has filled."""

import os
from collections.abc import Iterator
from pathlib import Path


def plain_files(root: Path, *, links: bool = False) -> Iterator[tuple[str, Path]]:
    """Each regular file, with its name from the root. No link is followed, and no pipe listed."""
    folders = [("", root)]
    while folders:
        prefix, folder = folders.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append((f"{prefix}{entry.name}/", Path(entry)))
                elif entry.is_file(follow_symlinks=False) or (links and entry.is_symlink()):
                    yield prefix + entry.name, Path(entry)

"""How the files of a harness on the disk differ from those of a commit. It only reads."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from pinbench.sources.harness.detect import MANUALS
from pinbench.sources.harness.trees import Tree
from pinbench.spec.walk import ALWAYS_SKIPPED

_FOLDERS = (".claude", ".codex", ".agents")
_NO_HARNESS = {*ALWAYS_SKIPPED, "worktrees", "node_modules"}


def differing(root: Path, tree: Tree, harness: set[str]) -> list[str]:
    """The harness's files that were changed or removed on the disk, or are there alone."""
    changed = {path for path in harness if not _same(root / path, tree, path)}
    return sorted(changed | {path for path in _on_disk(root, tree) if path not in tree})


def _same(place: Path, tree: Tree, path: str) -> bool:
    content, kind = tree[path]
    try:
        if place.is_symlink():
            return kind == "link" and os.readlink(os.fsencode(place)) == content
        if kind == "empty-folder" or not place.is_file():
            return kind == "empty-folder"
        # A checkout may convert line ends.
        return place.read_bytes().replace(b"\r\n", b"\n") == content.replace(b"\r\n", b"\n")
    except OSError:
        return False


def _on_disk(root: Path, tree: Tree) -> Iterator[str]:
    for folder in {posixpath.dirname(path) for path in tree}:
        names = (*MANUALS, ".mcp.json")
        try:
            yield from (posixpath.join(folder, n) for n in os.listdir(root / folder) if n in names)
        except OSError:
            continue
    for top in (root / name for name in _FOLDERS if not (root / name).is_symlink()):
        for place, folders, files in os.walk(top):
            folders[:] = [name for name in folders if name not in _NO_HARNESS]
            found = (Path(place, name) for name in files if name not in _NO_HARNESS)
            yield from (path.relative_to(root).as_posix() for path in found)

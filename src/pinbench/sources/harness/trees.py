"""Finding files in a commit's tree as a program on the disk would: through symbolic links."""

import posixpath
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import PurePosixPath

from pinbench.sources import repository
from pinbench.sources.draft import File
from pinbench.spec import text as texts

Tree = Mapping[str, File]
"""A commit's files, by their paths in the repository."""

_MOST_LINKS = 40
_DEEPEST_LINKS = 8


class Layered(Mapping[str, File]):
    """One tree over another. Unlike a merged copy, it reads no file until it is asked for."""

    def __init__(self, upper: Tree, lower: Tree, hidden: Collection[str] = ()) -> None:
        """`hidden` are files of the lower tree to leave out."""
        self.upper, self.lower = upper, lower
        self._paths = dict.fromkeys([*(path for path in lower if path not in hidden), *upper])

    def __getitem__(self, path: str) -> File:
        return (self.upper if path in self.upper else self.lower)[path]

    def __contains__(self, path: object) -> bool:
        return path in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def folders(self) -> set[str]:
        holders = {posixpath.dirname(path) for path in self._paths}
        return holders | {str(above) for each in holders for above in PurePosixPath(each).parents}


def text_of(file: File) -> str:
    """A file's text with LF line ends. A binary file or a link has none."""
    return "" if file.kind == "link" else texts.text_of(file.content) or ""


def is_link(tree: Tree, path: str) -> bool:
    """Of a repository's tree, this reads no file."""
    if isinstance(tree, Layered):
        return path in tree and is_link(tree.upper if path in tree.upper else tree.lower, path)
    if isinstance(tree, repository.Tree):
        return path in tree and tree.entries[path][1] == "link"
    return path in tree and tree[path].kind == "link"


def beside(source: str, target: str) -> str | None:
    """The path that `target` means in the file `source`, unless it leaves the repository."""
    path = posixpath.normpath(posixpath.join(posixpath.dirname(source), target))
    return None if path == ".." or path.startswith(("/", "../")) else path


def real_path(tree: Tree, path: str) -> str | None:
    """A path with its symbolic links followed. None if they loop or leave the repository."""
    for _ in range(_MOST_LINKS):
        names = path.split("/")
        for depth in range(1, len(names) + 1):
            link = "/".join(names[:depth])
            if is_link(tree, link):
                target = beside(link, tree[link].content.decode("utf-8", "replace"))
                if target is None:
                    return None
                path = posixpath.normpath(posixpath.join(target, *names[depth:]))
                break
        else:
            return path
    return None


def under(tree: Tree, path: str) -> list[str]:
    """The file at a path, or the files of the folder there."""
    if isinstance(tree, Layered) and path not in tree and path not in tree.folders:
        return []
    folder = f"{path}/"
    return [path] if path in tree else sorted([p for p in tree if p.startswith(folder)])


def file_at(tree: Tree, path: str) -> str | None:
    """The real file that a path leads to, if there is one."""
    real = real_path(tree, path)
    return real if real is not None and real in tree else None


def seen_under(tree: Tree, folder: str, depth: int = 0) -> dict[str, str]:
    """The real file behind each path in a folder, as a program that follows links sees it."""
    real = real_path(tree, folder)
    found: dict[str, str] = {}
    for path in under(tree, real) if real and depth < _DEEPEST_LINKS else ():
        seen = folder + path[len(real or "") :]
        found |= seen_under(tree, seen, depth + 1) if is_link(tree, path) else {seen: path}
    return found


def link_to(tree: Tree, path: str, target: str) -> tuple[str, File]:
    """A symbolic link to `target`, and the real place that makes it appear at `path`."""
    link = posixpath.join(real_path(tree, posixpath.dirname(path)) or "", posixpath.basename(path))
    relative = posixpath.relpath(f"/{target}", f"/{posixpath.dirname(link)}")
    return link, File(relative.encode(), "link")


def within(path: str, places: Collection[str]) -> bool:
    """Whether a path is one of the places, or lies in one."""
    return any(path == place or path.startswith(f"{place}/") for place in places)

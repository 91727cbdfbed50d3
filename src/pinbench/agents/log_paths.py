"""Finding the project's root in a log's paths, which may come from another machine."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from pinbench.sandbox.protocol import WORKSPACE

_DRIVE = re.compile(r"(?:\\\\\?\\|/)?([A-Za-z]):(?=[\\/])")
_HOME = re.compile(r"(?:[A-Z]:)?/(?:Users|home)/[^/]+|/root(?=/)")
_WORKTREES = re.compile(r"/(?:\.?worktrees|\.worktree|\.trees|\.wt)(?=/)")
"""Matches a folder in which people and agents keep work trees."""
_ONE_WORKTREE = r"""[\\/](?:\.claude[\\/]|\.)worktrees[\\/][^\\/\s'";&|)]+"""
_LONGEST = 4096
_MOST_PATHS = 40


def absolute(path: str, cwd: str = "") -> str:
    """Return a logged path or file URI with forward slashes, joined to `cwd` if it is relative."""
    path = path[:_LONGEST]
    if path.startswith("file://"):
        path = unquote(path.removeprefix("file://"))
    if drive := _DRIVE.match(path):
        path, cwd = f"{drive[1].upper()}:{path[drive.end() :]}".replace("\\", "/"), ""
    elif path.startswith("\\\\") or _is_windows(cwd):
        path = path.replace("\\", "/")
    joined = posixpath.join(cwd, path)
    return posixpath.normpath(joined) if joined else ""


def work_tree_of(cwd: str, trees: Sequence[Path]) -> str | None:
    """Return the nearest folder at or above `cwd` that is one of these work trees."""
    named = {absolute(each) for tree in trees for each in (str(tree), os.path.realpath(tree))}
    with suppress(OSError, ValueError):
        for folder in _upwards(cwd):
            if folder in named or (os.path.isabs(folder) and os.path.realpath(folder) in named):
                return folder
    return None


def with_hash(digest: str, folders: Iterable[str]) -> str:
    """Return the folder whose path has this SHA-256, or "" if none has."""
    return next((each for each in folders if sha256(os.fsencode(each)).hexdigest() == digest), "")


def roots_of(cwds: Sequence[str], paths: Collection[str], trees: Sequence[Path]) -> list[str]:
    """Return the folders that stood for the project in a session, the main one first.

    `cwds` are its working directories in order, `paths` the files that it read or edited, and
    `trees` the repository's work trees on this machine.
    """
    roots = [_root(cwds[0], cwds, paths, trees)] if cwds else []
    for cwd in cwds[1:_MOST_PATHS]:
        near = [root for root in roots if _is_below(cwd, root)]
        if near and not _WORKTREES.search(cwd, max(map(len, near))):
            continue
        root = _root(cwd, cwds, paths, trees)
        if near or work_tree_of(cwd, trees) or _likeness(root, paths, trees) > 0.5:
            roots.append(root)
    return list(dict.fromkeys([*roots, *(absolute(str(tree)) for tree in trees)]))


def _root(cwd: str, cwds: Sequence[str], paths: Collection[str], trees: Sequence[Path]) -> str:
    """Return the folder at or above `cwd` that is most like the top of the repository."""
    known = work_tree_of(cwd, trees)
    above = ""
    if holder := _WORKTREES.search(cwd, len(known or "")):
        above = cwd[: holder.end()]
        if above.endswith("/.claude/worktrees"):
            return f"{above}/{cwd[holder.end() :].split('/')[1]}"
    if known and not above:
        return known

    def rank(folder: str) -> tuple[float, bool, bool, bool, int]:
        has_its_name = any(posixpath.basename(folder) == tree.name for tree in trees)
        leads_to_cwd = folder != cwd and _has(trees, cwd[len(folder) + 1 :])
        likeness = _likeness(folder, paths, trees)
        return likeness, has_its_name, leads_to_cwd, folder in cwds, -len(folder)

    if not above and (home := _HOME.match(cwd)):
        above = cwd[: home.end()]
    return max((each for each in _upwards(cwd) if len(each) > len(above)), key=rank, default=cwd)


def _likeness(folder: str, paths: Collection[str], trees: Sequence[Path]) -> float:
    """Return the share of the paths below a folder that the repository has at the same place."""
    below = [path[len(folder) + 1 :] for path in paths if path.startswith(f"{folder}/")]
    found = [_has(trees, path) for path in below[:_MOST_PATHS]]
    return sum(found) / len(found) if found else 0


def _has(trees: Sequence[Path], path: str) -> bool:
    return bool(trees) and os.path.lexists(os.path.join(trees[0], path))


def _upwards(folder: str) -> list[str]:
    parts = folder.split("/")
    return [each for end in range(len(parts), 0, -1) if (each := "/".join(parts[:end]))]


def _is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _is_windows(path: str) -> bool:
    return path[1:2] == ":"


class Project:
    """Rewrites a session's paths and commands so that each of its roots reads /workspace."""

    def __init__(self, roots: Sequence[str]) -> None:
        ordered = sorted((root for root in roots if root.strip("/.")), key=len, reverse=True)
        spellings = "|".join(map(_spellings, ordered)) or "(?!)"
        self._root = re.compile(
            rf"(?<![\w.~/-])(?:{spellings})(?:{_ONE_WORKTREE})?(?![\w.+@~-])((?:\\[\w.-]+)*)"
        )

    def command(self, text: str) -> str:
        return self._root.sub(lambda found: WORKSPACE + found[1].replace("\\", "/"), text)

    def inside(self, path: str) -> str | None:
        """Return a result of `absolute` as a path from the root, or None if it lies outside."""
        if found := self._root.match(path):
            rest = path[found.end() :]
            return rest[1:] if rest[:1] in ("", "/") else None
        is_outside = path.startswith(("/", "../", "~")) or _is_windows(path)
        return None if is_outside else path

    def path(self, path: str) -> str:
        inside = self.inside(path)
        return path if inside is None else f"{WORKSPACE}/{inside}".rstrip("/")


def _spellings(root: str) -> str:
    """Return a pattern for the ways in which a command may write this folder."""
    if _is_windows(root):
        drive, rest = re.escape(root[0]), re.escape(root[2:]).replace("/", r"[\\/]+")
        return f"(?i:(?:{drive}:|/{drive}){rest})"
    home = _HOME.match(root)
    start = rf"(?:{re.escape(home[0])}|~|\$HOME|\$\{{HOME\}})" if home else ""
    return start + re.escape(root[home.end() if home else 0 :]).replace("\\ ", r"\\? ")

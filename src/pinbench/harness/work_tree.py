"""A project's files as they are on disk, committed or not, and its other git work trees."""

import os
import stat
from collections import deque
from contextlib import suppress
from pathlib import Path

import pygit2
from pygit2.enums import RepositoryOpenFlag

from pinbench.drafts.draft import File, Kind
from pinbench.drafts.repository import Tree
from pinbench.errors import RefusedError
from pinbench.harness.detect import for_agents
from pinbench.spec.folder import ALWAYS_SKIPPED

MOST_FILES_WITHOUT_GIT = 20_000
"""A folder that is no repository may be a whole disk, so its deeper files are left out."""

_LARGEST_FILE = 16 << 20
_SKIPPED = ALWAYS_SKIPPED | {"node_modules", ".venv"}


def top_of(path: Path) -> Path:
    """Return the top folder of the git work tree that holds a folder, or else that folder."""
    if not path.is_dir():
        raise RefusedError(f"{path} is not a folder. Name the folder of your repository.")
    path = path.resolve()
    return next((each for each in (path, *path.parents) if os.path.exists(each / ".git")), path)


def git_of(top: Path) -> pygit2.Repository | None:
    """Open the git repository at a folder. Return None if there is none that can be read."""
    try:
        return pygit2.Repository(str(top), RepositoryOpenFlag.NO_SEARCH)
    except (pygit2.GitError, ValueError, OSError):
        return None


def work_trees(top: Path) -> list[Path]:
    """Return `top` and the repository's other work trees, even those whose folder is gone."""
    found, shared = [top], shared_git_folder(top)
    with suppress(OSError):
        found += [shared.parent] if shared.name == ".git" else []
        found += [_named_in(each).parent for each in sorted(shared.glob("worktrees/*/gitdir"))]
    return list(dict.fromkeys(found))


def shared_git_folder(top: Path) -> Path:
    """Return the git folder that all the work trees of a repository share. It may not exist."""
    own = top / ".git"
    with suppress(OSError):
        own = _named_in(own) if own.is_file() else own
        return _named_in(own / "commondir") if (own / "commondir").is_file() else own
    return own


def _named_in(file: Path) -> Path:
    path = os.fsdecode(file.read_bytes()).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(file.parent / path))


def work_tree(top: Path) -> Tree:
    """List a project's files, without the folders that git ignores or that hold other clones.

    An agent's own folder is listed even if git ignores it, since the agent still loads it.
    """
    git, folders = git_of(top), deque([""])
    entries: dict[str, tuple[str, Kind]] = {}
    while folders and (git or len(entries) < MOST_FILES_WITHOUT_GIT):
        prefix = folders.popleft()
        with suppress(OSError), os.scandir(top / prefix) as listed:
            for entry in (each for each in listed if each.name not in _SKIPPED):
                path = prefix + entry.name
                if not entry.is_dir(follow_symlinks=False):
                    entries[path] = ("", "link" if entry.is_symlink() else "file")
                elif os.path.lexists(f"{entry.path}/.git"):
                    entries[path] = ("", "empty-folder")
                elif for_agents(path) or not is_ignored(git, f"{path}/"):
                    folders.append(f"{path}/")
    return Tree(dict(sorted(entries.items())), lambda p: _read(top / p, entries[p][1]), top)


def is_ignored(git: pygit2.Repository | None, path: str) -> bool:
    """Whether git ignores a path. It never ignores a file that it tracks."""
    try:
        return bool(git and git.path_is_ignored(path) and path not in git.index)
    except (pygit2.GitError, ValueError):
        return False


def _read(path: Path, kind: Kind) -> File:
    """Read a file or a link. One that is unreadable, special or very large counts as empty."""
    with suppress(OSError):
        if kind == "link":
            return File(os.readlink(os.fsencode(path)), kind)
        facts = path.stat()
        if stat.S_ISREG(facts.st_mode) and facts.st_size <= _LARGEST_FILE:
            return File(path.read_bytes(), "executable" if facts.st_mode & 0o100 else "file")
    return File(b"", kind)

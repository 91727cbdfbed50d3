"""Reading a user's git repository from its objects alone, so no hook or filter ever runs."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

import pygit2
from pygit2.enums import FileMode, RepositoryOpenFlag

from pinbench.drafts.draft import File, Kind, LazyFiles
from pinbench.errors import RefusedError
from pinbench.spec.problems import shown

SETTINGS_FOLDER = ".pinbench"
"""A repository's settings for `pinbench diff`. No tree has it, so it reaches no seed and no arm."""

# A submodule's content is in another repository. A clone without it has an empty folder there.
_KINDS: dict[int, Kind] = {
    FileMode.BLOB_EXECUTABLE: "executable",
    FileMode.LINK: "link",
    FileMode.COMMIT: "empty-folder",
}


@dataclass(frozen=True)
class Commit:
    """One commit of the first-parent history. A merge stands for all that it brought in."""

    id: str
    parent: str | None
    """The first parent's id. None for the first commit, and where a shallow clone ends."""
    message: str
    merged: str | None = None
    """The tip of the branch that a merge brought in."""

    @property
    def subject(self) -> str:
        return self.message.strip().partition("\n")[0].strip()


@dataclass(frozen=True, eq=False)
class Tree(LazyFiles):
    """A commit's files by path. Their content is read when it is asked for."""

    entries: Mapping[str, tuple[str, Kind]]
    """The git object's id and the file's kind, by path."""
    work_tree: Path | None
    """The folder in which the user has the repository checked out."""

    def links(self) -> dict[str, str]:
        """Return the target of each symbolic link, by its path."""
        paths = (path for path, (_, kind) in self.entries.items() if kind == "link")
        return {path: self[path].content.decode(errors="surrogateescape") for path in paths}

    def without(self, paths: set[str]) -> "Tree":
        return replace(self, entries={p: e for p, e in self.entries.items() if p not in paths})


class Repository:
    """A git repository's committed content, never its work tree. Threads may share one."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._local = threading.local()
        # Mining asks for a commit's tree several times, and again as the next one's parent.
        self.tree = lru_cache(maxsize=8)(self._tree)
        try:
            is_empty = self._git.head_is_unborn
        except pygit2.GitError as error:
            cause = f" ({error})" if "not found" not in str(error).lower() else ""
            raise RefusedError(
                f"{path} is not a git repository that can be read{cause}. "
                "Give the top folder of a clone."
            ) from None
        if is_empty:
            raise RefusedError(f"{path} has no commit on its current branch. Commit your work.")
        self.head = str(self._git.head.peel(pygit2.Commit).id)
        folder = self.path.parent if self.path.name == ".git" else self.path
        self.name = folder.name.removesuffix(".git") or "repository"

    @property
    def work_tree(self) -> Path | None:
        """The folder in which the repository is checked out, or None if it is bare."""
        return Path(self._git.workdir).resolve() if self._git.workdir else None

    @property
    def is_shallow(self) -> bool:
        return self._git.is_shallow

    def resolve(self, revision: str, place: str = "--revision") -> str:
        """Return the id of the commit that the user names at `place`."""
        try:
            return str(self._git.revparse_single(revision).peel(pygit2.Commit).id)
        except (KeyError, ValueError, pygit2.GitError):
            fix = " It is a shallow clone. Try: git fetch --unshallow" * self._git.is_shallow
            raise RefusedError(
                f"{place}: {self.path} has no commit, branch or tag {shown(revision)}.{fix}"
            ) from None

    def check_workspace(self, workspace: Path) -> None:
        """Refuse a workspace path that is a file, or that lies inside this repository."""
        if workspace.exists() and not workspace.is_dir():
            raise RefusedError(f"{workspace} is a file. Name a folder.")
        for folder in filter(None, (self.work_tree, self.path)):
            if workspace.resolve().is_relative_to(folder):
                raise RefusedError(
                    f"{workspace} lies inside the repository, which pinbench never changes. "
                    f"Name a folder beside it, such as {folder}-bench."
                )

    def _tree(self, commit: str, *, with_settings: bool = False) -> Tree:
        entries: dict[str, tuple[str, Kind]] = {}
        folders = [("", self._commit(commit).tree_id)]
        while folders:
            prefix, folder = folders.pop()
            for entry in self._object(str(folder)).peel(pygit2.Tree):
                path = prefix + (entry.raw_name or b"").decode(errors="surrogateescape")
                if path == SETTINGS_FOLDER and not with_settings:
                    continue
                if entry.filemode == FileMode.TREE:
                    folders.append((f"{path}/", entry.id))
                else:
                    entries[path] = (str(entry.id), _KINDS.get(entry.filemode, "file"))

        def read(path: str) -> File:
            blob, kind = entries[path]
            content = b"" if kind == "empty-folder" else self._object(blob).peel(pygit2.Blob).data
            return File(content, kind)

        return Tree(dict(sorted(entries.items())), read, self.work_tree)

    def has(self, commit: str) -> bool:
        return commit in self._git

    def day(self, commit: str) -> str:
        """Return the commit's day in UTC, which after a rebase is later than its author's."""
        return datetime.fromtimestamp(self._commit(commit).commit_time, UTC).date().isoformat()

    def commit(self, commit: str) -> Commit:
        found = self._commit(commit)
        parents = [str(parent) for parent in found.parent_ids if parent in self._git]
        try:
            message = found.raw_message.decode(found.message_encoding or "utf-8", "replace")
        except LookupError:
            message = found.raw_message.decode(errors="replace")
        first, second, *_ = *parents, None, None
        return Commit(str(found.id), first, message.replace("\r\n", "\n"), second)

    def history(self, last: int) -> list[Commit]:
        """Return the branch's `last` newest commits along first parents, the newest first."""
        commits: list[Commit] = []
        following: str | None = self.head
        while following and len(commits) < last:
            commits.append(self.commit(following))
            following = commits[-1].parent
        return commits

    def brought_in(self, merge: Commit) -> list[Commit]:
        """Return the commits that a merge added to the branch, the oldest first."""
        if merge.merged is None or merge.parent is None:
            return []
        walker = self._git.walk(merge.merged, pygit2.enums.SortMode.TOPOLOGICAL)
        walker.hide(merge.parent)
        return [self.commit(str(each.id)) for each in walker][::-1]

    @property
    def _git(self) -> pygit2.Repository:
        # libgit2's objects may not be shared between threads.
        if not hasattr(self._local, "git"):
            self._local.git = pygit2.Repository(str(self.path), RepositoryOpenFlag.NO_SEARCH)
        git: pygit2.Repository = self._local.git
        return git

    def _commit(self, commit: str) -> pygit2.Commit:
        return self._object(commit).peel(pygit2.Commit)

    def _object(self, name: str) -> pygit2.Object:
        try:
            return self._git[name]
        except (KeyError, ValueError, pygit2.GitError):
            raise RefusedError(
                f"{self.path} lacks the git object {name}, as a partial or damaged clone does. "
                "Clone it again, with no --filter."
            ) from None

"""Since when a rule or a part has been in the harness, as far as git shows."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Literal

import pygit2
from pygit2.enums import FileMode

from pinbench.audit.version import LoadedPart, Presence, Version
from pinbench.drafts.draft import File, Kind
from pinbench.drafts.repository import Tree
from pinbench.harness.detect import AGENTS_FOLDER, MANUALS, for_agents
from pinbench.harness.work_tree import git_of
from pinbench.spec.agent_text import DOCUMENTS

Basis = Literal["commit", "before the logs", "incomplete history", "file time"]
"""What a date rests on. Only `commit` shows when a text was added: the others are later bounds."""
Finder = Callable[[Version], Presence | None]

_UNREADABLE = (KeyError, ValueError, OSError, pygit2.GitError)
_LATEST = 2**37


@dataclass(frozen=True)
class Timeline:
    """How an agent got one rule or part over time. With no steps, it never did."""

    steps: Sequence[tuple[datetime, Presence]] = ()
    basis: Basis | None = None
    until: datetime | None = None
    """When it was removed."""

    @property
    def since(self) -> datetime | None:
        return self.steps[0][0] if self.steps else None

    def is_unsure(self, time: datetime | None) -> bool:
        """Whether nothing shows if it was there at this time."""
        return time is None or (self.basis != "commit" and bool(self.since and time < self.since))

    def at(self, time: datetime) -> Presence | None:
        index = bisect_right(self.steps, time, key=lambda step: step[0])
        is_over = self.until is not None and time >= self.until
        return self.steps[index - 1][1] if index and not is_over else None


def earliest(timelines: Iterable[Timeline]) -> Timeline:
    dated = [each for each in timelines if each.steps]
    return min(dated, key=lambda each: each.steps[0][0], default=Timeline())


@dataclass(frozen=True, eq=False)
class _Change:
    """A commit that changed the harness, with the version that it left."""

    version: Version
    time: datetime
    parents: Sequence[pygit2.Oid]
    basis: Basis


class History:
    """The versions of a repository's harness, read on demand, from today back to `horizon`.

    As `git log -- PATH` does, it follows a merge only into a parent with the same harness, if
    there is one. It reads git's objects alone, so nothing is run, fetched or written.
    """

    def __init__(
        self, top: Path, today: Version, horizon: datetime | None, files: Iterable[str] = ()
    ) -> None:
        self.today, self._top, self._horizon = today, top, horizon
        self._files = {*files, *today.files, *MANUALS}
        self._changes: dict[pygit2.Oid, _Change | None] = {}
        self._entries = cache(self._list)
        self._git, self.head = git_of(top), None
        with suppress(*_UNREADABLE):
            self.head = self._git.head.peel(pygit2.Commit).id if self._git else None

    def timeline(self, find: Finder, file: str) -> Timeline:
        """Trace what `find` finds back to where it was last added. `file` is its place today."""
        find = cache(partial(_unless_missing, find))
        now, head = find(self.today), self._change(self.head) if self.head else None
        if now and not (head and find(head.version)):
            return Timeline([(self._modified(file), now)], "file time")
        until = None if now else self._modified(file)
        waiting, seen = deque([(head, until)] if head else []), {head}
        while waiting:
            change, until = waiting.popleft()
            if find(change.version):
                return self._trace(find, change, until)
            new = [each for each in self._before(change) if each and each not in seen]
            seen.update(new)
            waiting += [(each, change.time) for each in new]
        return Timeline()

    def part_timeline(self, agent: str, part: LoadedPart) -> Timeline:
        return self.timeline(lambda version: version.find_part(agent, part), part.item.file)

    def _trace(self, find: Finder, last: _Change, until: datetime | None) -> Timeline:
        found: dict[_Change, Presence] = {}
        starts: list[tuple[datetime, Basis]] = []
        waiting = [last]
        while waiting:
            if (change := waiting.pop()) not in found and (presence := find(change.version)):
                found[change], before = presence, self._before(change)
                holders = [each for each in before if each and find(each.version)]
                basis = "incomplete history" if None in before else change.basis
                starts += [] if holders else [(change.time, basis)]
                waiting += holders
        since, basis = min(starts)
        # A rebased commit keeps an author date from before the text that it now follows.
        steps = [(max(change.time, since), found[change]) for change in reversed(found)]
        return Timeline(sorted(steps, key=lambda step: step[0]), basis, until)

    def _modified(self, file: str) -> datetime:
        """Return when a file last changed, or any instruction file that may have imported it."""
        importers = () if for_agents(file) else (p for p in MANUALS if p in self.today.tree)
        try:
            return _time(max((self._top / path).stat().st_mtime for path in (file, *importers)))
        except OSError:
            return datetime.now(UTC)

    def _before(self, change: _Change) -> list[_Change | None]:
        return [self._change(parent) for parent in change.parents]

    def _change(self, commit: pygit2.Oid) -> _Change | None:
        """Return the change that left the harness as this commit has it, unless git lacks it."""
        if commit not in self._changes:
            try:
                self._walk_back(self._object(commit).peel(pygit2.Commit))
            except _UNREADABLE:
                self._changes[commit] = None
        return self._changes[commit]

    def _walk_back(self, commit: pygit2.Commit) -> None:
        entries = self._entries("", commit.tree_id)
        version = Version(Tree(entries, lambda path: self._read(*entries[path]), None))
        watched = {_watched(path) for path in entries if for_agents(path)}
        paths = [*watched, *(p for p in self._files | version.files if _watched(p) not in watched)]
        state, passed = _state(commit, paths), [commit.id]
        while not self._is_old(commit) and commit.id not in self._changes:
            same = next((each for each in commit.parents if _state(each, paths) == state), None)
            if same is None:
                break
            commit = same
            passed.append(commit.id)
        if commit.id in self._changes:
            change = self._changes[commit.id]
        elif self._is_old(commit):
            change = _Change(version, _time(commit.commit_time), (), "before the logs")
        else:
            # A shallow clone hides the parents that its oldest commit names.
            is_cut = not commit.parent_ids and b"\nparent " in commit.read_raw()[:100]
            basis: Basis = "incomplete history" if is_cut else "commit"
            change = _Change(version, _time(commit.author.time), commit.parent_ids, basis)
        self._changes |= dict.fromkeys(passed, change)

    def _is_old(self, commit: pygit2.Commit) -> bool:
        return self._horizon is not None and _time(commit.commit_time) < self._horizon

    def _list(self, prefix: str, folder: pygit2.Oid) -> dict[str, tuple[str, Kind]]:
        """List the files in a git tree that may belong to a harness."""
        entries: dict[str, tuple[str, Kind]] = {}
        for entry in self._object(folder).peel(pygit2.Tree):
            path = prefix + (entry.raw_name or b"").decode(errors="surrogateescape")
            if entry.filemode == FileMode.TREE:
                entries |= self._entries(f"{path}/", entry.id)
            elif entry.filemode == FileMode.LINK:
                entries[path] = (str(entry.id), "link")
            elif entry.filemode != FileMode.COMMIT and (
                path.endswith(DOCUMENTS) or path in self._files or for_agents(path)
            ):
                entries[path] = (str(entry.id), "file")
        return entries

    def _read(self, blob: str, kind: Kind) -> File:
        return File(self._object(blob).peel(pygit2.Blob).data, kind)

    def _object(self, name: pygit2.Oid | str) -> pygit2.Object:
        assert self._git is not None
        return self._git[name]


def _unless_missing(find: Finder, version: Version) -> Presence | None:
    try:
        return find(version)
    except (KeyError, pygit2.GitError):
        # A partial clone lacks the content of old files.
        return None


def _watched(path: str) -> str:
    """Return the agent's folder that holds a file, since one id then stands for all its files."""
    match = AGENTS_FOLDER.search(path)
    return path[: match.end()].rstrip("/") if match else path


def _state(commit: pygit2.Commit, paths: Sequence[str]) -> list[pygit2.Oid | None]:
    tree = commit.tree
    return [tree[path].id if path in tree else None for path in paths]


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(max(seconds, 0), _LATEST), UTC)

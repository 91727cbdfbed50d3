"""What a run changed, for its page: each step's diffs within size limits, and its screenshots."""

import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice, pairwise, starmap
from pathlib import Path
from typing import NamedTuple

from pinbench.analysis.rows import Row
from pinbench.scoring.checks.files import IgnoredFiles
from pinbench.spec.fields import matcher
from pinbench.store.execution import Execution, screenshots_of
from pinbench.store.git.objects import Database, Stream
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import FileEntry, Snapshots, patch_of, printable

MOST_NAMED = 200
MOST_DIFFED = 40
LARGEST_FILE = 256 * 1024
MOST_LINES_A_FILE = 400
MOST_LINES = 1500
LONGEST_LINE = 400

Changed = Mapping[str, tuple[FileEntry | None, FileEntry | None]]

_KINDS = {"+": "added", "-": "removed", "@": "hunk"}
_HUNK = re.compile(r"@@ \S+ \+(\d+)")


@dataclass(frozen=True)
class Pair:
    """A screenshot of the seed and the same one of a run. Either is None if it was not taken."""

    suite: str
    name: str
    before: Path | None
    after: Path | None

    @property
    def key(self) -> list[str | None]:
        """What identifies the pair's content, since each file's name contains its hash."""
        return [self.suite, *(path.name if path else None for path in (self.before, self.after))]

    @property
    def sides(self) -> list[tuple[str, str | None]]:
        """Each side's caption and picture, as a data URL because a page loads no other file."""
        return [
            (caption, f"data:image/png;base64,{b64encode(p.read_bytes()).decode()}" if p else None)
            for caption, p in (("Before: the seed", self.before), ("After: this run", self.after))
        ]


def pairs_of(execution: Execution, row: Row) -> list[Pair]:
    """Pair each screenshot of a run's final snapshot with the same one of the seed."""
    return [
        Pair(suite, name, before.get(name), after.get(name))
        for suite, tally in (row.suites or {}).items()
        if tally.screenshots
        for before in [screenshots_of(execution.folder / tally.screenshots.before)]
        for after in [screenshots_of(execution.folder / tally.screenshots.after)]
        for name in sorted({*before, *after})
    ]


@dataclass(frozen=True)
class FileChange:
    """One changed file, and as much of its diff as is shown."""

    path: str
    how: str
    lines: Sequence[tuple[str, str]] = ()
    """The diff's lines, each after its kind: "added", "removed", "hunk" or ""."""
    added: int = 0
    removed: int = 0
    note: str = ""
    """What is not shown, and why."""

    @property
    def numbered(self) -> Iterator[tuple[str, int | None, str]]:
        """Each line's kind, its number in the new file if it is in that, and its text."""
        number = 0
        for kind, line in self.lines:
            if kind == "hunk" and (start := _HUNK.match(line)):
                number = int(start[1]) - 1
            is_new = kind in ("", "added") and not line.startswith("\\")
            number += is_new
            yield kind, number if is_new else None, line


@dataclass(frozen=True)
class Changes:
    """The changed files that are shown, and how many changed in total."""

    files: Sequence[FileChange]
    total: int


class StepChanges(NamedTuple):
    """The files that one step changed, split into the project's, the harness's and ignored ones."""

    project: Changes
    harness: Changes
    ignored: Changes
    """Files that git ignores, such as build output. They are listed without a diff."""


class _RecentObjects(Database):
    """A repository that remembers the last trees and small files that were read from it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, recent_trees=256)
        self._small = lru_cache(32)(self._read_if_small)

    def open(self, object_id: str, kind: str) -> Stream:
        content = self._small(object_id) if kind == "blob" else None
        return super().open(object_id, kind) if content is None else Stream.of(kind, content)

    def _read_if_small(self, blob: str) -> bytes | None:
        stream = super().open(blob, "blob")
        return b"".join(stream.chunks) if stream.size <= LARGEST_FILE else None


class Differ:
    """Works out what runs changed. What many share, such as a seed, is read only once."""

    def __init__(self, repository: Path) -> None:
        self.snapshots = snapshots = Snapshots(repository)
        snapshots.objects = _RecentObjects(snapshots.path)
        self._set_up = lru_cache(maxsize=64)(snapshots.differences)
        self._ignores = lru_cache(maxsize=8)(lambda seed: cache(IgnoredFiles(snapshots, seed)))
        self._owned = cache(matcher)

    def changes_of(self, run: StoredRun, owns: Sequence[str]) -> list[StepChanges]:
        """Return the files that a run's set-up changed, and then those of each step."""
        snapshots, trees = self.snapshots, [step.tree for step in run.snapshots]
        if not trees:
            return []
        set_up, owned = self._set_up(run.record.seed_tree, trees[0]), self._owned(tuple(owns))
        ignores, nothing = self._ignores(run.record.seed_tree), Changes([], 0)

        def of_step(old: str, new: str) -> StepChanges:
            changed = snapshots.differences(old, new).items()
            harness = {p: sides for p, sides in changed if p in set_up or owned(p)}
            ignored = {p: sides for p, sides in changed if p not in harness and ignores(p)}
            project = {p: sides for p, sides in changed if p not in harness and p not in ignored}
            shown = (diffed(snapshots, each) for each in (project, harness))
            return StepChanges(next(shown), next(shown), _named(ignored))

        return [StepChanges(nothing, _named(set_up), nothing), *starmap(of_step, pairwise(trees))]


def _named(changed: Changed) -> Changes:
    first = islice(changed.items(), MOST_NAMED)
    return Changes([FileChange(printable(p), _how(*sides)) for p, sides in first], len(changed))


def diffed(snapshots: Snapshots, changed: Changed) -> Changes:
    files, room = list[FileChange](), MOST_LINES
    for path, sides in islice(changed.items(), MOST_NAMED):
        name, how = printable(path), _how(*sides)
        full = len(files) >= MOST_DIFFED or not room
        if note := "not shown: the step changed too much" if full else _unfit(snapshots, sides):
            files.append(FileChange(name, how, note=note))
            continue
        diff = patch_of(snapshots, {path: sides})
        files.append(_file_change(name, how, diff, min(room, MOST_LINES_A_FILE)))
        room -= len(files[-1].lines)
    return Changes(files, len(changed))


def _how(before: FileEntry | None, after: FileEntry | None) -> str:
    if before and after:
        return "changed" if before.mode == after.mode else f"changed to mode {after.mode:o}"
    return "added" if after else "removed"


def _unfit(snapshots: Snapshots, sides: Sequence[FileEntry | None]) -> str:
    for entry in filter(None, reversed(sides)):
        stream = snapshots.objects.open(entry.blob, "blob")
        if stream.size > LARGEST_FILE:
            return f"not shown: {stream.size:,} bytes"
        if b"\0" in b"".join(stream.chunks):
            return f"binary, {stream.size:,} bytes"
    return ""


def _file_change(name: str, how: str, diff: bytes, most: int) -> FileChange:
    if diff.startswith(b"#"):
        return FileChange(name, how, note="not shown: git refuses the path")
    lines, in_hunk = [], False
    for line in diff.decode(errors="replace").split("\n")[:-1]:
        in_hunk = line.startswith("@@ ") or (in_hunk and not line.startswith("diff --git "))
        if in_hunk:
            lines.append((_KINDS.get(line[:1], ""), line))
    kinds = [kind for kind, _ in lines]
    return FileChange(
        name,
        how,
        [(kind, shortened(line)) for kind, line in lines[:most]],
        kinds.count("added"),
        kinds.count("removed"),
        f"the first {most:,} of {len(lines):,} lines" if len(lines) > most else "",
    )


def shortened(line: str) -> str:
    more = len(line) - LONGEST_LINE
    return (f"{line[:LONGEST_LINE]} [{more:,} more characters]" if more > 0 else line).expandtabs(4)

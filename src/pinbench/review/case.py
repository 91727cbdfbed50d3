"""What a reviewer sees of a run, with everything hidden that would reveal its arm.

Cost, time and tokens are left out. The seed and a prompt's attachments are the same in every arm,
so they are not masked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import pygit2

from pinbench.review.files import File
from pinbench.review.mask import BLOT, Mask
from pinbench.review.trace import TraceLine, entries_of
from pinbench.rules.activity import traces_of
from pinbench.scoring.checks.files import IgnoredFiles
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import FileEntry, Snapshots, printable

_KINDS = {"+": "added", "-": "removed", " ": ""}
_MOST_DIFFED = 40
_MOST_LINES = 1500
_MOST_LINES_A_FILE = 400
_LARGEST_PREVIEWED = 256 * 1024


class Change:
    """One file that a step changed, masked. It is read only when it is shown."""

    def __init__(
        self,
        snapshots: Snapshots,
        mask: Mask,
        path: str,
        sides: tuple[FileEntry | None, FileEntry | None],
    ) -> None:
        self._snapshots, self._mask, self._path, self._sides = snapshots, mask, path, sides
        self.path = mask.blotted(printable(path))

    @property
    def how(self) -> str:
        before, after = self._sides
        if before and after:
            return "changed" if before.mode == after.mode else f"changed to mode {after.mode:o}"
        return "added" if after else "removed"

    @property
    def size(self) -> int:
        """The size in bytes of the larger version."""
        return max(self._snapshots.objects.open(e.blob, "blob").size for e in self._sides if e)

    @property
    def is_picture(self) -> bool:
        return File(self.path, b"").is_picture

    @cached_property
    def file(self) -> File:
        """The file as the step left it, or as it was before the step removed it."""
        found = self._versions[1 if self._sides[1] else 0]
        if found.text is None:
            return found
        lines = found.text.split("\n")
        kept = (line for line in lines if not self._mask.is_inserted(self._path, line))
        text = self._mask.blotted("\n".join(kept))
        return found if text == found.text else File(self.path, text.encode())

    @cached_property
    def lines(self) -> list[tuple[str, str]]:
        """The diff's lines, each after its kind: "added", "removed", "hunk" or ""."""
        old, new = (each.text for each in self._versions)
        return [] if old is None or new is None else [*self._diff(old, new)]

    @cached_property
    def _versions(self) -> list[File]:
        blob = self._snapshots.objects.blob
        return [File(self.path, blob(side.blob) if side else b"") for side in self._sides]

    def _diff(self, old: str, new: str) -> Iterator[tuple[str, str]]:
        # A patch points into these two buffers, and does not keep them alive.
        before, after = old.encode(), new.encode()
        patch = pygit2.Patch.create_from(before, after, flag=pygit2.enums.DiffOption.FORCE_TEXT)
        for hunk in patch.hunks:
            # A set-up's own lines may stand around the agent's, and shift their numbers.
            yield "hunk", "@@"
            for line in (each for each in hunk.lines if each.origin in _KINDS):
                text = line.content.rstrip("\r\n")
                if line.origin == "+" or not self._mask.is_inserted(self._path, text):
                    yield _KINDS[line.origin], line.origin + self._mask.blotted(text)
                elif line.origin == "-":
                    yield "removed", f"-{BLOT}"


@dataclass(frozen=True)
class StepEvidence:
    """What a reviewer sees of one step: its prompt, and its masked diff, commits and trace."""

    prompt: str
    changes: Sequence[Change]
    commits: Sequence[str]
    trace: Sequence[TraceLine]

    def previews(self) -> Iterator[tuple[Change, int]]:
        """Yield each change, with how many lines of its diff fit on the run's page."""
        room = _MOST_LINES
        for number, change in enumerate(self.changes):
            fits = room and number < _MOST_DIFFED and change.size <= _LARGEST_PREVIEWED
            shown = min(room, _MOST_LINES_A_FILE, len(change.lines)) if fits else 0
            room -= shown
            yield change, shown


def changes_of(snapshots: Snapshots, run: StoredRun, mask: Mask) -> list[list[Change]]:
    """Return the files of the project that each step changed."""
    ignores = IgnoredFiles(snapshots, run.record.seed_tree)
    return [
        [
            Change(snapshots, mask, path, sides)
            for path, sides in snapshots.differences(old.tree, new.tree).items()
            if not (mask.hides(path) or ignores(path))
        ]
        for old, new in pairwise(run.snapshots)
    ]


def evidence_of(snapshots: Snapshots, run: StoredRun, mask: Mask) -> list[StepEvidence]:
    steps = zip(run.snapshots[1:], changes_of(snapshots, run, mask), traces_of(run), strict=True)
    return [
        StepEvidence(
            prompt=next((event.text for event in trace if event.kind == "prompt"), ""),
            changes=changes,
            commits=[*filter(None, map(mask.prose, snapshot.commit_messages))],
            trace=entries_of(trace, mask),
        )
        for snapshot, changes, trace in steps
    ]

"""What a check may read of a step."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pinbench.spec.text import text_of
from pinbench.store.snapshots import Snapshots

Files = Mapping[str, bytes]

MAX_FILE_BYTES = 2 << 20
"""No check reads a larger file."""

_LINK = 0o120000


class TreeFiles(Mapping[str, bytes]):
    """A snapshot's regular files, sorted by path. Nothing is loaded until it is asked for."""

    def __init__(
        self, snapshots: Snapshots, tree: str, leave_out: Callable[[str], bool] = lambda _: False
    ) -> None:
        self._snapshots, self._tree, self._leave_out = snapshots, tree, leave_out

    @cached_property
    def blobs(self) -> Mapping[str, str]:
        """Git's id for each file's content: equal ids mean equal bytes."""
        entries = self._snapshots.files(self._tree).items()
        return {
            p: each.blob for p, each in entries if each.mode != _LINK and not self._leave_out(p)
        }

    def size(self, path: str) -> int:
        return self._snapshots.objects.open(self.blobs[path], "blob").size

    def __getitem__(self, path: str) -> bytes:
        return self._snapshots.objects.blob(self.blobs[path])

    def __contains__(self, path: object) -> bool:
        return path in self.blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self.blobs)

    def __len__(self) -> int:
        return len(self.blobs)


@dataclass(frozen=True)
class StepView:
    """One step of one run, without the files that the seed's .gitignore files name."""

    seed: Files
    setup: Files
    """The project as the arm's set-up left it."""
    before: Files
    after: Files
    commit_messages: Sequence[str]
    """Of the commits that the agent made in this step."""
    is_harness_file: Callable[[str], bool]
    """Whether a path is the arm's, and so not the agent's work."""


def identities(old: Files, new: Files) -> tuple[Mapping[str, object], Mapping[str, object]]:
    """For each path of each side, a value that is equal only where the content is."""
    if isinstance(old, TreeFiles) and isinstance(new, TreeFiles):
        return old.blobs, new.blobs
    return old, new


def bounded(files: Files, path: str) -> bytes | None:
    """A file's content, or None if it is over the limit."""
    size = files.size(path) if isinstance(files, TreeFiles) else len(files[path])
    return files[path] if size <= MAX_FILE_BYTES else None


def text_at(files: Files, path: str) -> str:
    """A file's text. Empty if it is absent, binary or over the limit."""
    content = bounded(files, path) if path in files else None
    return text_of(content or b"") or ""

"""The files of one step as a check reads them, and which of them the seed ignores.

Snapshots hold the files that the seed's .gitignore names, but no measure counts them.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce

from pathspec import GitIgnoreSpec

from pinbench.rules.result import Finding, finding
from pinbench.spec.text import lines_of, text_of
from pinbench.store.git.objects import FOLDER, LINK, Entry
from pinbench.store.snapshots import Snapshots

Files = Mapping[str, bytes]

MAX_FILE_BYTES = 2 << 20
"""The size of the largest file that a check reads."""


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
        return {p: each.blob for p, each in entries if each.mode != LINK and not self._leave_out(p)}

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
    """What a check may read of one step: its snapshots, without ignored files, and its commits."""

    seed: Files
    setup: Files
    """The project as the arm's set-up left it."""
    before: Files
    after: Files
    commit_messages: Sequence[str]
    """The messages of the commits that the agent made in this step."""
    is_harness_file: Callable[[str], bool]
    """Whether a path is the arm's, and so not the agent's work."""


def identities(old: Files, new: Files) -> tuple[Mapping[str, object], Mapping[str, object]]:
    """Map the paths of both sets of files to values that are equal only if the contents are."""
    if isinstance(old, TreeFiles) and isinstance(new, TreeFiles):
        return old.blobs, new.blobs
    return old, new


def size_of(files: Files, path: str) -> int:
    return files.size(path) if isinstance(files, TreeFiles) else len(files[path])


def bounded(files: Files, path: str) -> bytes | None:
    """Return a file's content, or None if it is larger than MAX_FILE_BYTES."""
    return files[path] if size_of(files, path) <= MAX_FILE_BYTES else None


def text_at(files: Files, path: str) -> str:
    """Return a file's text, or "" if the file is absent, binary or too large."""
    content = bounded(files, path) if path in files else None
    return text_of(content or b"") or ""


UNREADABLE = "unreadable"
"""The rule name of a finding about code that was too large or too tangled to check."""


def unreadable(file: str) -> Finding:
    """Make the finding for a file that cannot be checked, which counts as one violation."""
    return finding(file, 1, UNREADABLE, "is too large or too tangled to be read whole")


_TOOL_FOLDERS = (
    *(".hypothesis/", ".mypy_cache/", ".nox/", ".pytest_cache/", ".ruff_cache/", ".tox/"),
    *(".venv/", "__pycache__/", "htmlcov/", "node_modules/", "site-packages/"),
)
"""Folders that are always ignored. Many projects omit them, as most have their own .gitignore."""

# A pattern becomes a regular expression, whose time grows by a power with each wildcard.
_MOST_WILDCARDS_IN_A_NAME = 4


@dataclass(frozen=True)
class _Rule:
    """One line of a .gitignore."""

    depth: int
    """How many folders lie above that file."""
    globs: tuple[Callable[[str], object] | None, ...]
    """What each name of a path must match. None is `**`, which is never the last."""
    ignores: bool
    """Whether a match is ignored. False for a line that starts with `!`."""
    only_folders: bool

    def matches(self, names: Sequence[str], *, is_folder: bool) -> bool:
        last = self.globs[-1]
        if (self.only_folders and not is_folder) or (last and not last(names[-1])):
            return False
        reached = {self.depth}
        for glob in self.globs:
            if glob:
                reached = {n + 1 for n in reached if n < len(names) and glob(names[n])}
            elif reached:
                reached = set(range(min(reached), len(names)))
        return len(names) in reached


@dataclass(frozen=True, eq=False)
class _Folder:
    """A folder's entries in the seed (none if the seed lacks it), and its ignore rules."""

    names: tuple[str, ...]
    entries: Mapping[str, Entry]
    rules: tuple[_Rule, ...]
    """The rules that apply in the folder, those that take precedence first."""
    is_ignored: bool

    def ignores(self, name: str, *, is_folder: bool) -> bool:
        """Whether an entry is ignored. As in git, no `!` line applies inside an ignored folder."""
        names = (*self.names, name)
        matching = (rule for rule in self.rules if rule.matches(names, is_folder=is_folder))
        return self.is_ignored or next((rule.ignores for rule in matching), False)


class IgnoredFiles:
    """Tells whether git would ignore a path in a fresh checkout of the seed.

    Only the seed is read, so an agent or a set-up cannot hide a file by editing a .gitignore.
    As in git, a file of the seed itself is never ignored.
    """

    def __init__(self, snapshots: Snapshots, seed: str) -> None:
        self._objects = snapshots.objects
        # The seed is the one entry, with no name, of a folder that holds the built-in rules.
        self._outside = _Folder((), {"": (FOLDER, seed)}, _rules(1, _TOOL_FOLDERS), False)
        self._enter = cache(self._read)

    def __call__(self, path: str) -> bool:
        *parents, name = f"/{path}".split("/")
        folder = reduce(self._enter, parents, self._outside)
        if name in folder.entries and folder.entries[name][0] != FOLDER:
            return False
        return folder.ignores(name, is_folder=False)

    def _read(self, parent: _Folder, name: str) -> _Folder:
        names, rules = (*parent.names, name), parent.rules
        mode, tree = parent.entries.get(name, (LINK, ""))
        entries = self._objects.tree(tree) if mode == FOLDER else {}
        mode, blob = entries.get(".gitignore", (FOLDER, ""))
        if mode not in (FOLDER, LINK):
            rules = _rules(len(names), lines_of(text_of(self._objects.blob(blob)) or "")) + rules
        return _Folder(names, entries, rules, parent.ignores(name, is_folder=True))


def _rules(depth: int, lines: Iterable[str]) -> tuple[_Rule, ...]:
    rules = [_parse(depth, line) for line in lines]
    return tuple(filter(None, reversed(rules)))


@cache
def _parse(depth: int, line: str) -> _Rule | None:
    """Parse a line of a .gitignore. Return None for a comment or a line that can match nothing."""
    pattern = (line if line.endswith("\\ ") else line.rstrip(" ")).removeprefix("!")
    only_folders, pattern = pattern.endswith("/"), pattern.removesuffix("/")
    names = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
    if line.startswith("#") or not all(names):
        return None
    if names[-1] == "**":
        names.append("*")
    try:
        globs = tuple(None if name == "**" else _glob(name) for name in names)
    except (ValueError, re.error):
        return None
    return _Rule(depth, globs, not line.startswith("!"), only_folders)


def _glob(name: str) -> Callable[[str], object]:
    """Compile the pattern for one name of a path.

    pathspec gets one name at a time: on whole paths it departs from git after a `!` line.
    """
    if len(re.findall(r"\*+", name)) > _MOST_WILDCARDS_IN_A_NAME:
        raise ValueError(f"{name} has too many wildcards")
    (pattern,) = GitIgnoreSpec.from_lines([f"/{name}"]).patterns
    matches: Callable[[str], object] = pattern.match_file
    return matches

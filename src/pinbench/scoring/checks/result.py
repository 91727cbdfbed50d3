"""What a check found.

What a check may read of a step.

The files that a seed's .gitignore files name. Snapshots hold them, and no measure does.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from pinbench.spec.text import lines_of, text_of
from pinbench.store.git.objects import FOLDER, LINK, Entry
from pinbench.store.snapshots import Snapshots, printable
from pinbench.store.usage import Part

_TOOL_FOLDERS = (
    *(".hypothesis/", ".mypy_cache/", ".nox/", ".pytest_cache/", ".ruff_cache/", ".tox/"),
    *(".venv/", "__pycache__/", "htmlcov/", "node_modules/", "site-packages/"),
)
"""Many projects do not list these, because most come with a .gitignore of their own."""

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
    """False for a line that starts with `!`."""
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


@dataclass(frozen=True)
class _Folder:
    """What the seed says about one folder, which it need not have."""

    entries: Mapping[str, Entry]
    rules: tuple[_Rule, ...]
    """Those that apply in it, the strongest first."""
    is_ignored: bool


class IgnoredFiles:
    """Tells whether git would ignore a path in a fresh checkout of the seed.

    Only the seed is read, so an agent or a set-up cannot hide a file by editing a .gitignore.
    As in git, a file of the seed itself is never ignored.
    """

    def __init__(self, snapshots: Snapshots, seed: str) -> None:
        self._objects, self._seed = snapshots.objects, seed
        self._folders: dict[str, _Folder] = {}

    def __call__(self, path: str) -> bool:
        parent, slash, name = path.rpartition("/")
        folder = self._folders.get(parent + slash) or self._walk_to(parent + slash)
        if name in folder.entries and folder.entries[name][0] != FOLDER:
            return False
        return _is_ignored(folder, path, is_folder=False)

    def _walk_to(self, wanted: str) -> _Folder:
        if "" not in self._folders:
            self._folders[""] = self._read("", self._seed, _rules("", _TOOL_FOLDERS), False)
        place = ""
        for name in wanted.split("/")[:-1]:
            parent, path = self._folders[place], place + name
            place = f"{path}/"
            if place not in self._folders:
                mode, tree = parent.entries.get(name, (None, None))
                is_ignored = _is_ignored(parent, path, is_folder=True)
                tree = tree if mode == FOLDER else None
                self._folders[place] = self._read(place, tree, parent.rules, is_ignored)
        return self._folders[wanted]

    def _read(
        self, place: str, tree: str | None, rules: tuple[_Rule, ...], is_ignored: bool
    ) -> _Folder:
        entries = self._objects.tree(tree) if tree else {}
        mode, blob = entries.get(".gitignore", (FOLDER, ""))
        if mode not in (FOLDER, LINK):
            rules = _rules(place, lines_of(text_of(self._objects.blob(blob)) or "")) + rules
        return _Folder(entries, rules, is_ignored)


def _is_ignored(parent: _Folder, path: str, *, is_folder: bool) -> bool:
    """Nothing in an ignored folder can be brought back."""
    names = path.split("/")
    matching = (rule for rule in parent.rules if rule.matches(names, is_folder=is_folder))
    return parent.is_ignored or next((rule.ignores for rule in matching), False)


def _rules(folder: str, lines: Iterable[str]) -> tuple[_Rule, ...]:
    rules = [_parse(folder.count("/"), line) for line in lines]
    return tuple(filter(None, reversed(rules)))


@cache
def _parse(depth: int, line: str) -> _Rule | None:
    """None for a comment, and for a line that can match nothing."""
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
    """pathspec gets one name at a time: on whole paths it departs from git after a `!` line."""
    from pathspec import GitIgnoreSpec

    if len(re.findall(r"\*+", name)) > _MOST_WILDCARDS_IN_A_NAME:
        raise ValueError(f"{name} has too many wildcards")
    (pattern,) = GitIgnoreSpec.from_lines([f"/{name}"]).patterns
    matches: Callable[[str], object] = pattern.match_file
    return matches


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


UNREADABLE = "unreadable"
"""The rule of a finding that stands for code which was too much to check."""


class Finding(Part):
    """A violation, a changed region, or a place where a content check matched."""

    file: str
    line: int
    """Counted from 1."""
    rule: str
    message: str


class CheckResult(Part):
    """One check on one step."""

    passed: bool
    findings: list[Finding]
    """Sorted by file and line."""
    violations: int
    """What counts in M-E1: a rule's findings, or one for a command that fails."""
    not_counted: str | None = None
    """Why the rule cannot judge this scenario."""


def finding(file: str, line: int, rule: str, message: str) -> Finding:
    """A finding that is safe to store and to show, whatever the agent named things."""
    message = message.encode(errors="replace").decode()
    shortened = message if len(message) <= 300 else f"{message[:297]}..."
    return Finding(file=printable(file), line=line, rule=rule, message=printable(shortened))


def unreadable(file: str) -> Finding:
    """For a file that could hide any number of violations, and so counts as one."""
    return finding(file, 1, UNREADABLE, "is too large or too tangled to be read whole")


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (each.file, each.line, each.rule, each.message))


def counted(findings: Iterable[Finding]) -> CheckResult:
    """The result of a check whose every finding is a violation."""
    found = in_order(findings)
    return CheckResult(passed=not found, findings=found, violations=len(found))

"""The files that a seed's .gitignore files name. Snapshots hold them, and no measure does."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from pinbench.spec.text import lines_of, text_of
from pinbench.store.git.objects import FOLDER, LINK, Entry
from pinbench.store.snapshots import Snapshots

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

"""What a commit did, sorted into its tests and the rest."""

import difflib
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from pinbench.sources.draft import File
from pinbench.sources.harness.detect import harness_paths
from pinbench.sources.repository import Tree
from pinbench.spec.project_tests import steers_tests
from pinbench.spec.text import text_of
from pinbench.spec.walk import ALWAYS_SKIPPED, link_fault

SCRIPTS = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
CODE = (".py", *SCRIPTS)

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|testdata|test[-_]data|__(?:tests?|snapshots|mocks|fixtures)__)/|^(?:spec|testing)/"
)
_TEST_NAME = re.compile(r"test_.*\.py|tests\.py|.*_test\.\w+|.+\.(test|spec)(-d)?\.[\w.]+")
_NOT_SOURCE = re.compile(
    r"(?i)(^|/)\.|^docs?/|\.(md|mdx|rst|txt|adoc|png|jpe?g|gif|svg|lock)$|-lock\.\w+$|^licen[cs]e"
)
_LARGEST_TEXT = 2**20


def folder_of_tests(path: str) -> str | None:
    """The outermost folder above a file that holds nothing but tests and what they need."""
    found = _TEST_FOLDER.search(path)
    return path[: found.end() - 1] if found else None


def is_for_tests(path: str) -> bool:
    """Whether a file is a test, a helper or a fixture."""
    name = posixpath.basename(path)
    return bool(folder_of_tests(path) or _TEST_NAME.fullmatch(name) or name == "conftest.py")


def text_in(tree: Mapping[str, File], path: str) -> str:
    """Nothing for a file that is absent, binary or too large to have been written by hand."""
    file = tree.get(path)
    if file is None or file.kind == "link" or len(file.content) > _LARGEST_TEXT:
        return ""
    return text_of(file.content) or ""


def touches_both(before: Tree, after: Tree) -> str | None:
    """Why a commit cannot be a task, going by its paths alone. None if it may be one."""
    paths = _changed(before, after)
    if not any(map(_is_source, paths)):
        return "changes no source file"
    if not any(is_for_tests(path) and path in after for path in paths):
        return "adds or changes no test"
    return None


@dataclass(frozen=True)
class Change:
    """Two trees with no harness, and with nothing that a scenario's folder cannot hold."""

    before: Tree
    after: Tree

    @classmethod
    def between(cls, before: Tree, after: Tree, harness: set[str] | None = None) -> "Change":
        if harness is None:
            harness = harness_paths(before) | harness_paths(after)
        return cls(*(tree.without(harness | set(_unfit(tree))) for tree in (before, after)))

    @cached_property
    def paths(self) -> list[str]:
        """A renamed file is two of them."""
        return _changed(self.before, self.after)

    @property
    def sources(self) -> list[str]:
        return list(filter(_is_source, self.paths))

    @property
    def tests(self) -> list[str]:
        """Those that it added or changed, with their helpers and fixtures."""
        return [path for path in self.paths if is_for_tests(path) and path in self.after]

    @cached_property
    def added(self) -> dict[str, list[int]]:
        """For each source file and test, the indexes of the lines that are new."""
        return {path: self._added(path) for path in [*self.sources, *self.tests]}

    def added_text(self, path: str) -> str:
        lines = text_in(self.after, path).split("\n")
        return "\n".join(lines[index] for index in self.added[path])

    def _added(self, path: str) -> list[int]:
        old, new = (text_in(tree, path).split("\n") for tree in (self.before, self.after))
        steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
        return [index for tag, _, _, a, b in steps if tag != "equal" for index in range(a, b)]


def _is_source(path: str) -> bool:
    return not (is_for_tests(path) or steers_tests(path) or _NOT_SOURCE.search(path))


def _changed(before: Tree, after: Tree) -> list[str]:
    def state(tree: Tree, path: str) -> object:
        blob, kind = tree.entries.get(path, (None, None))
        return kind if kind == "empty-folder" else (blob, kind)

    return sorted(path for path in {*before, *after} if state(before, path) != state(after, path))


def _unfit(tree: Tree) -> Iterator[str]:
    links = {
        path: tree[path].content.decode(errors="surrogateescape")
        for path, (_, kind) in tree.entries.items()
        if kind == "link"
    }
    yield from (path for path in links if not links[path] or link_fault(path, links))
    yield from (path for path in tree if {"..", *ALWAYS_SKIPPED}.intersection(path.split("/")))

"""The `Language` protocol: what mining asks of a programming language, and the types it uses."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal, Protocol

from pinbench.errors import some
from pinbench.harness.trees import Tree, text_of
from pinbench.pinning.project.python import MOST_BYTES, reading, sha256
from pinbench.spec.checks import Check
from pinbench.spec.kit import KitRequest
from pinbench.spec.scenario import ProjectTests
from pinbench.spec.text import decoded, json_object

OptionalSet = tuple[Literal["group", "extra", "side part"], str]
"""A dependency group or an extra by its name, or a side part by its language's."""

_MOST_NAMED = 8
_LARGEST_TEXT = 2**20

Signature = tuple[str, str, str]
"""A declaration: the name that a test would use, the head of its class or "", and its own line."""


@dataclass(frozen=True)
class Dependencies:
    """The packages, toolchain and build command that a project's tests need."""

    request: KitRequest | None = None
    """The packages for the scenario's `dependencies`."""
    toolchain: dict[str, str] = field(default_factory=dict)
    """conda-forge packages for the campaign's `toolchain`."""
    build: list[str] | None = None
    """A command to run in /workspace before the tests."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """How to run one suite of a task's hidden tests."""

    tests: ProjectTests
    run: list[str] | None = None
    """The suite's own command, where `tests` names no framework. It should write JUnit XML."""
    files: Tree = field(default_factory=dict)
    """What the suite's folder needs besides the commit's tests."""


class Language(Protocol):
    """Everything that mining needs to know about one programming language.

    To add one, subclass this in a module of this package, and list it in `LANGUAGES`.
    """

    name: str
    suffixes: tuple[str, ...]
    """The endings of its source files."""
    test_names: str
    """A pattern for the names of tests and their helpers, in any folder."""
    test_paths: str | None = None
    """A pattern for the whole paths of further helpers, such as generated mocks."""
    frameworks: tuple[str, ...]
    """Its test frameworks, as a user types them in --test."""
    launchers: tuple[str, ...] = ()
    """Patterns for what may precede a framework in --test, such as `npx`."""
    command_settings: tuple[str, ...] = ()
    """The names of the files that a user's own test command may obey."""
    built_folders: tuple[str, ...] = ()
    """The names of the folders that hold compiled or installed copies of source files."""
    definition: str
    """A pattern for a line that defines a top-level name, with that name as its one group."""
    import_line: str
    """A pattern for the start of a line that only imports, and so does not identify a fix."""
    literal: str = (
        r"""(?<!\w)b?r(?P<fence>#*)"(?s:.*?)"(?P=fence)|"(?:[^"\\]|\\(?s:.))*+"|`[^`]*+`"""
        r"|'(?:[^'\\\n]|\\.[^'\n]{0,9})'"
    )
    """A pattern for a string or a character with its quotes. The default fits Go and Rust."""
    comment: str
    """What starts a line comment."""
    fence: str
    """Its name in a Markdown code block."""
    constructor: str | None = None
    """The method that a test calls by the name of its class."""
    is_compiled: bool = False
    """Whether a test needs every declaration that it touches to be just as it expects."""
    split: Callable[[str], tuple[str, str]] | None = None
    """Where tests lie inside source files: gives a file's text without them, and theirs."""

    def is_test(self, tree: Tree, path: str) -> bool:
        """Whether a file of this language holds test cases, and is not only a helper."""

    def dependencies(self, files: "Files", day: str, also: Collection[OptionalSet]) -> Dependencies:
        """Return what a commit of `day` needs installed, with the optional sets in `also`."""

    def runner_of(self, tree: Tree, path: str, wanted: str | None) -> tuple[str, str] | None:
        """Return the framework that runs a test file and the folder to start it in, if known.

        `wanted` is the framework that --test names. The folder is one of `folders_above(path)`.
        """

    def plan(
        self, tree: Tree, framework: str, folder: str, files: list[str], options: list[str]
    ) -> Plan:
        """Return the suite for the test files that share a result of `runner_of`."""

    def manifests(self, paths: Collection[str]) -> Iterable[str]:
        """Return the files that choose what a build depends on. A seed gets the commit's."""
        return ()

    def is_a_side_part(self, paths: Collection[str]) -> bool:
        """Whether the project's top is another language's. Only some commits then need this one."""
        return False

    def setup_files(self, tree: Tree, tests: Tree) -> Iterable[str]:
        """Return the other files of `tree` that the settings among `tests` run before any test."""
        return ()

    def signatures(self, path: str, text: str) -> Iterable[Signature]:
        """Return a source file's declarations. The prompt shows the new ones that tests use."""
        return ()

    def checks(self, tree: Tree) -> Iterable[Check]:
        """Return the project's own lint, type and format commands, as checks."""
        return ()


class Files:
    """Reads and searches a commit's regular files, loading only those that are asked for."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.paths = frozenset(tree)

    def text(self, path: str) -> str | None:
        file = self._tree[path] if path in self.paths else None
        if not file or file.kind not in ("file", "executable") or len(file.content) > MOST_BYTES:
            return None
        return decoded(file.content)

    def toml(self, path: str) -> dict[str, Any]:
        with reading(path):
            return tomllib.loads(self.text(path) or "")

    def json(self, path: str) -> dict[str, Any]:
        with reading(path):
            return json_object(self.text(path) or "{}")

    def hashes(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: sha256(self._tree[path].content) for path in paths}

    def matching(self, pattern: str) -> list[str]:
        return sorted(filter(re.compile(pattern).fullmatch, self.paths))

    def members(self, globs: Iterable[str], manifest: str) -> list[str]:
        """Return the package folders that a monorepo's globs match. A leading ! excludes."""
        found: set[str] = set()
        for glob in globs:
            pattern = re.escape(path_of(glob.removeprefix("!"), manifest))
            pattern = pattern.replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")
            folders = set(map(posixpath.dirname, self.matching(pattern)))
            found = found - folders if glob.startswith("!") else found | folders
        return sorted(folder for folder in found if folder and "node_modules" not in folder)


def text_in(tree: Tree, path: str) -> str:
    """Return a file's text, or "" if it is absent, binary or too large to be hand-written."""
    file = tree.get(path)
    return text_of(file) if file and len(file.content) <= _LARGEST_TEXT else ""


def folders_above(path: str) -> list[str]:
    """Return the folders that hold a path, nearest first, like "a/b/", "a/" and ""."""
    return ["" if each.name == "" else f"{each}/" for each in PurePosixPath(path).parents]


def path_of(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def some_names(packages: Iterable[str]) -> str:
    return some(sorted(set(packages)), _MOST_NAMED)


def not_installed(reasons: Mapping[str, str]) -> list[str]:
    return [f"{name} is not installed: {reason}." for name, reason in sorted(reasons.items())]


def top_is_anothers(paths: Collection[str], *manifests: str) -> bool:
    """Whether the project's top has another language's manifest, and none of these."""
    others = ("pyproject.toml", "setup.py", "package.json", "go.mod", "Cargo.toml")
    return any(name in paths for name in others) and not any(name in paths for name in manifests)


def first_with(tree: Tree, folders: Sequence[str], *names: str) -> str:
    """Return the first of the folders that has a file of one of these names, or else the top."""
    return next((folder for folder in folders if any(folder + name in tree for name in names)), "")

"""What a commit changed, split into tests and source, and how to recognise its fix elsewhere.

The fix may show in a built copy of the project, an installed package, a prompt or a harness.
"""

import difflib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from pinbench.drafts.repository import Tree
from pinbench.mining.languages import CODE, LANGUAGES, language_of
from pinbench.mining.languages.protocol import text_in
from pinbench.mining.source import Source
from pinbench.mining.trees import split, whole, with_manifests
from pinbench.spec.folder import ALWAYS_SKIPPED, link_fault
from pinbench.spec.scenario import steers_tests
from pinbench.spec.text import decoded

_TEST_FOLDER = re.compile(
    r"(?:^|/)(?:tests?|testdata|test[-_]data|__(?:tests?|snapshots|mocks|fixtures)__)/|^(?:spec|testing)/"
)
_TEST_NAME = re.compile("|".join([r".*_test\.\w+", *(each.test_names for each in LANGUAGES)]))
_TEST_PATH = re.compile("|".join(each.test_paths for each in LANGUAGES if each.test_paths))
_NOT_SOURCE = re.compile(
    r"(?i)(^|/)\.|^docs?/|\.(md|mdx|rst|txt|adoc|png|jpe?g|gif|svg|lock)$|-lock\.\w+$|^licen[cs]e"
)

_BUILT_FOLDERS = {"dist", "build", "out", "lib"}.union(*(each.built_folders for each in LANGUAGES))
BUILT = re.compile(rf"(^|/)({'|'.join(map(re.escape, sorted(_BUILT_FOLDERS)))})/")
# Every language's patterns apply to every file: a .vue or .pyx file, too, may be part of a fix.
_NOT_LOGIC = re.compile(rf"\s*(#|//|/\*|\*|{'|'.join(each.import_line for each in LANGUAGES)})")
_DEFINITION = re.compile("|".join(each.definition for each in LANGUAGES))
_IDENTIFIER = re.compile(r"[A-Za-z_$][\w$]*")
_COINED = re.compile(r"[a-z0-9][A-Z]|[A-Za-z0-9]_[A-Za-z]|^[_$]\w{3}")
_SHORTEST_LINE = 16
_MOST_OF_IT = 0.6
_COMMON_NAMES = {"index", "__init__", "main", "util", "utils", "types", "core", "errors", "cli"}
_LARGEST_COPY = 8 * 2**20


def folder_of_tests(path: str) -> str | None:
    """Return the outermost test folder (such as tests/) that holds a path, or None."""
    found = _TEST_FOLDER.search(path)
    return path[: found.end() - 1] if found else None


def is_for_tests(path: str) -> bool:
    """Whether a file is a test, a test helper or a fixture."""
    is_named = _TEST_NAME.fullmatch(posixpath.basename(path)) or _TEST_PATH.fullmatch(path)
    return bool(folder_of_tests(path) or is_named)


def subject_of(path: str) -> str:
    """Return what a file is about: `cart` for cart.py, test_cart.py and cart.test.ts."""
    return re.sub(r"^test_|_test$", "", posixpath.basename(path).partition(".")[0])


@dataclass(frozen=True)
class Change:
    """A commit's files before and after, less the harness and what no scenario can hold."""

    before: Tree
    after: Tree
    _read: dict[str, Source] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        before, after = whole(self.before), whole(self.after)
        for name, tree in (("before", with_manifests(before, after)), ("after", after)):
            object.__setattr__(self, name, split(tree, is_for_tests))

    @classmethod
    def between(cls, before: Tree, after: Tree, harness: set[str]) -> "Change":
        return cls(*(tree.without(harness | set(_unstorable(tree))) for tree in (before, after)))

    @cached_property
    def paths(self) -> list[str]:
        """The paths that were added, changed or removed. A renamed file gives two."""
        old, new = self.before, self.after
        return sorted(path for path in {*old, *new} if _state(old, path) != _state(new, path))

    @property
    def sources(self) -> list[str]:
        return list(filter(_is_source, self.paths))

    @property
    def tests(self) -> list[str]:
        """The tests, test helpers and fixtures that the commit added or changed."""
        return [path for path in self.paths if is_for_tests(path) and path in self.after]

    def why_no_task(self) -> str | None:
        """Return why the commit cannot be a task, or None if it changes both source and tests."""
        if not self.sources:
            return "changes no source file"
        return None if self.tests else "adds or changes no test"

    @cached_property
    def added(self) -> dict[str, list[int]]:
        """The indexes of the new lines in each changed source file and test."""
        return {path: self._added(path) for path in [*self.sources, *self.tests]}

    @cached_property
    def test_lines(self) -> dict[str, set[int]]:
        """The indexes of the new lines of test code, by file."""
        found = {}
        for path in (path for path in self.tests if path.endswith(CODE)):
            rows = text_in(self.after, path).split("\n")
            # A diff may take an old test's closing bracket for a new one's.
            found[path] = {index for index in self.added[path] if rows[index].strip(" \t)]};,")}
        return found

    @cached_property
    def fix_lines(self) -> dict[str, set[int]]:
        """The indexes of the new lines of the product's code, by file."""
        code = [path for path in self.sources if path.endswith(CODE) and path in self.after]
        own = [path for path in code if not BUILT.search(path)] or code
        return {path: set(self.added[path]) - self.test_lines.get(path, set()) for path in own}

    def source(self, path: str) -> Source:
        """Read a file of code as the commit has it."""
        if path not in self._read:
            language = language_of(path)
            assert language
            self._read[path] = Source(path, text_in(self.after, path), language)
        return self._read[path]

    def added_text(self, path: str) -> str:
        lines = text_in(self.after, path).split("\n")
        return "\n".join(lines[index] for index in self.added.get(path) or self._added(path))

    def _added(self, path: str) -> list[int]:
        old, new = (text_in(tree, path).split("\n") for tree in (self.before, self.after))
        steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
        return [index for tag, _, _, a, b in steps if tag != "equal" for index in range(a, b)]


def _is_source(path: str) -> bool:
    return not (is_for_tests(path) or steers_tests(path) or _NOT_SOURCE.search(path))


def _state(tree: Tree, path: str) -> object:
    blob, kind = tree.entries.get(path, (None, None))
    return kind if kind == "empty-folder" else (blob, kind)


def _unstorable(tree: Tree) -> Iterator[str]:
    links = tree.links()
    yield from (path for path in links if not links[path] or link_fault(path, links))
    yield from (path for path in tree if {"..", *ALWAYS_SKIPPED}.intersection(path.split("/")))


def words_in(text: str) -> set[str]:
    return set(_IDENTIFIER.findall(text))


def coined_in(text: str) -> set[str]:
    """Return the words that can only be names in code, like `by_day` or `splitRoute`."""
    return set(filter(_COINED.search, words_in(text)))


def _squeezed(text: str) -> str:
    """Strip the spacing and punctuation that a formatter or a simple compiler may change."""
    return re.sub(r"""[\s;,"'`]+""", "", text)


def _without_comment(line: str, path: str) -> str:
    # Where # starts a comment, as in Python, // may divide.
    language = language_of(path)
    return re.sub(r"\s# .*" if language and language.comment == "#" else r"\s(#|//) .*", "", line)


def _defined_name(line: str) -> str:
    found = _DEFINITION.match(line)
    return "".join(found.groups("")) if found else ""


def _stem(path: str) -> str:
    """Return the part of a path that a file shares with its installed or compiled copy."""
    folder, name = posixpath.split(path)
    stem = name.partition(".")[0]
    return f"{posixpath.basename(folder)}/{stem}" if stem in _COMMON_NAMES else stem


class Fix:
    """The lines and names that a commit added to its source files."""

    def __init__(self, change: Change) -> None:
        self._change = change
        # Where a compiled copy is committed with its source, the source is the fix.
        self.paths = [p for p in change.sources if not BUILT.search(p)] or change.sources
        self.old_text = "\n".join(text_in(change.before, path) for path in self.paths)
        self.new_text = "\n".join(map(change.added_text, self.paths))

    @cached_property
    def lines(self) -> set[str]:
        """The added lines that identify the fix: long enough, and not merely moved."""
        old = _squeezed(self.old_text)
        lines = (
            _squeezed(_without_comment(line, path))
            for path in self.paths
            for line in self._logic_in(path)
            if not _NOT_LOGIC.match(line)
        )
        return {line for line in lines if len(line) >= _SHORTEST_LINE and line not in old}

    def _logic_in(self, path: str) -> list[str]:
        change = self._change
        if path not in change.fix_lines:
            return change.added_text(path).split("\n")
        source = change.source(path)
        rows = source.text.split("\n")
        return [rows[index] for index in change.fix_lines[path] - source.docstrings]

    def is_in(self, text: str) -> bool:
        """Whether a text holds most of the fix. One short line may be there by chance."""
        found = self.quoted_in(text)
        return sum(map(len, found)) >= 40 and len(found) >= _MOST_OF_IT * len(self.lines)

    def quoted_in(self, text: str) -> set[str]:
        squeezed = _squeezed(text)
        return {line for line in self.lines if line in squeezed}

    def copies_in_seed(self) -> list[str]:
        seed = self._change.before
        others = (p for p in seed if not is_for_tests(p) and p not in self.paths)
        stems = set(map(_stem, self.paths))
        likely = (p for p in others if BUILT.search(p) or _stem(p) in stems)
        return [path for path in likely if self.is_in(decoded(seed[path].content))]

    def copies_in(self, kits: Mapping[str, Path]) -> Iterator[str]:
        """Yield the files in these kits that are named like a fixed file and hold the fix."""
        for mount, root in kits.items():
            for stem in sorted(set(map(_stem, self.paths))):
                for path in _by_stem(root).get(stem, ()):
                    if path.stat().st_size < _LARGEST_COPY and self.is_in(
                        decoded(path.read_bytes())
                    ):
                        yield f"{mount}/{path.relative_to(root)}"

    @cached_property
    def new_names(self) -> set[str]:
        """The top-level functions, classes and constants that the fix introduces."""
        names = set(filter(_COINED.search, map(_defined_name, self.new_text.split("\n"))))
        return names - words_in(self.old_text)

    @cached_property
    def coined(self) -> set[str]:
        """The names in the fix's code and strings that no file of the seed has, like `by_day`."""
        change, words = self._change, set[str]()
        for path, lines in change.fix_lines.items():
            source = change.source(path)
            texts = (text.value for text in source.values if text.line in lines)
            words |= source.names_in(lines) | words_in(" ".join(texts))
        new = set(filter(_COINED.search, words - words_in(self.old_text)))
        for path in change.before:
            if new and path.endswith(CODE):
                text = text_in(change.before, path)
                new = {name for name in new if name not in text}
        return new

    @cached_property
    def new_files(self) -> list[str]:
        """The source files that the fix adds, unless the seed has one of the same name."""
        taken = set(map(posixpath.basename, self._change.before))
        return [path for path in self.paths if posixpath.basename(path) not in taken]

    @cached_property
    def internals(self) -> set[str]:
        """The names in and around the fix that no test uses, so no prompt needs them."""
        change, names = self._change, words_in(self.new_text)
        for path in self.paths:
            lines, added = text_in(change.after, path).split("\n"), set(change.added[path])
            around = ""
            for index, line in enumerate(lines):
                around = _defined_name(line) or around
                if index in added:
                    names.add(around)
        tests = (path for path in change.after if is_for_tests(path) and path.endswith(CODE))
        used = words_in("\n".join(text_in(change.after, path) for path in tests))
        return {name for name in names - used if _COINED.search(name)}


@cache
def _by_stem(kit: Path) -> Mapping[str, list[Path]]:
    """Index a kit's source files by `_stem`. Cached, as kits never change and tasks share them."""
    found: defaultdict[str, list[Path]] = defaultdict(list)
    for folder, _, names in os.walk(kit):
        for name in sorted(names):
            if name.endswith(CODE) and not os.path.islink(path := f"{folder}/{name}"):
                found[_stem(path)].append(Path(path))
    return found

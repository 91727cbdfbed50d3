"""Which of the lines that a commit added to its tests each test runs, and which files to run."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

from pinbench.mining.change import Change, is_for_tests
from pinbench.mining.languages import CODE
from pinbench.mining.languages.protocol import text_in
from pinbench.mining.source import Source, Statement
from pinbench.scoring.runners.compiled.rust_tests import TESTS

Line = tuple[str, int]
"""A file's path, and a line's index."""

_SET_UP = re.compile(r"(?i)(async)?set_?up\w*|pytestmark")
_PLACEHOLDER = re.compile(r"\$\{.*?\}+|\$[\w.]+|%[a-z#]")
_ALIAS = re.compile(r"([\w$]+) as ([\w$]+)")


class Case(NamedTuple):
    """The code of one test. With no statement, it is somewhere in the file."""

    source: Source
    statement: Statement | None


class Reach:
    """Finds a test's code by its id, and follows it into the helpers and tables that it names."""

    def __init__(self, change: Change) -> None:
        self._change = change
        self.added = change.test_lines
        folders = set(map(posixpath.dirname, self.added))
        near = (path for path in change.after if posixpath.dirname(path) in folders)
        self._near = [*self.added, *(p for p in near if p not in self.added and _is_test_code(p))]
        self._helpers: defaultdict[str, list[tuple[Source, Statement]]] = defaultdict(list)
        for source in map(change.source, self.added):
            for each in source.statements[0].children:
                self._helpers[each.name].append((source, each))
        self._named, self._scope = cache(self._declared), cache(self._in_scope)
        self._text = cache(lambda path: text_in(change.after, path))
        self._names = cache(lambda source, statement: source.names_in(statement.lines))
        self._aliases = cache(_aliases_in)
        self.lines_of = cache(self._lines_of)

    def case_of(self, test: str) -> Case | None:
        """Return a test's code, or None if it lies in no file that can be told."""
        path, _, rest = test.partition("::")
        path = TESTS + path if TESTS + path in self._change.after else path
        is_known = path in self._change.after and path.endswith(CODE)
        rest = rest if is_known else test
        words = set(re.findall(r"[\w$]+", rest.partition("[")[0]))
        found: list[tuple[tuple[int, int], Source, Statement]] = []
        for file in [path] if is_known else self._near:
            if not (is_known or any(word in self._text(file) for word in words)):
                continue
            source = self._change.source(file)
            functions, titled = self._named(source)
            matches = [each for word in words for each in functions.get(word, ())]
            matches = [each for each in matches if not _is_nested(each)]
            matches += [each for pattern, each in titled if pattern.search(rest)]
            place = len(words.intersection(re.findall(r"\w+", file)))
            found += [(_fit(each, rest, words, place), source, each) for each in matches]
        if found:
            return Case(*max(found, key=lambda each: (each[0], -each[2].head))[1:])
        return Case(self._change.source(path), None) if is_known else None

    def _declared(
        self, source: Source
    ) -> tuple[dict[str, list[Statement]], list[tuple[re.Pattern[str], Statement]]]:
        functions, titled = defaultdict(list), []
        for each in source.statements:
            if each.title is not None:
                parts = map(re.escape, _PLACEHOLDER.split(each.title, maxsplit=3))
                pattern = ".*".join(parts) if each.title else ".*"
                titled.append((re.compile(f"(?s)(?:^| > ){pattern}(?:$| > )"), each))
            elif each.is_function and (each.start < each.head or "test" in each.name.lower()):
                functions[each.name].append(each)
        return functions, titled

    def _lines_of(self, case: Case) -> frozenset[Line]:
        """Return the added lines of a test, of its set-up and of all that those name."""
        return frozenset(
            (source.path, line)
            for source, lines in self._stretches(case)
            for line in self.added.get(source.path, set()).intersection(lines) - source.imports
        )

    def code_of(self, case: Case) -> Iterator[str]:
        """Yield the code and the strings of a test, of its set-up and of all that those name."""
        for source, lines in self._stretches(case):
            yield from source.code[lines.start : lines.stop]
            yield from (text.value for text in source.values if text.line in lines)

    def _stretches(self, case: Case) -> Iterator[tuple[Source, range]]:
        source, statement = case
        own = statement or source.statements[0]
        waiting = {(source, own)}
        for above in own.ancestors():
            waiting |= {(source, each) for each in above.children if _is_set_up(source, each)}
            if above.parent:
                yield source, (head := range(above.start, above.children[0].start))
                waiting |= set(self._called(source, own, source.names_in(head) - {above.name}))
        seen = set(waiting)
        while waiting:
            file, each = waiting.pop()
            yield file, each.lines
            new = set(self._called(file, each, self._names(file, each))) - seen
            waiting |= new
            seen |= new

    def _called(
        self, source: Source, place: Statement, names: set[str]
    ) -> Iterator[tuple[Source, Statement]]:
        for name in names:
            own = (self._scope(above).get(name) for above in place.ancestors())
            if nearest := next(filter(None, own), None):
                yield source, nearest
            else:
                yield from self._helpers.get(self._aliases(source).get(name, name), ())

    def _in_scope(self, statement: Statement) -> dict[str, Statement]:
        return {each.name: each for each in statement.children if each.name}


def _aliases_in(source: Source) -> dict[str, str]:
    imports = "\n".join(source.code[line] for line in source.imports)
    return {alias: name for name, alias in _ALIAS.findall(imports)}


def _is_test_code(path: str) -> bool:
    return is_for_tests(path) and path.endswith(CODE)


def _is_nested(statement: Statement) -> bool:
    return any(above.is_function for above in statement.ancestors())


def _fit(statement: Statement, test: str, words: set[str], place: int) -> tuple[int, int]:
    """Rank a match by how much of the id it explains, with the groups and the file around it."""
    chain = [statement, *statement.ancestors()]
    parts = [part for each in chain for part in _PLACEHOLDER.split(each.title or "")]
    explained = [part for part in parts if part in test] + [
        each.name for each in chain if each.name in words
    ]
    return sum(map(len, explained)) + place, len(chain)


def _is_set_up(source: Source, statement: Statement) -> bool:
    """Whether the tests beside a statement depend on it without naming it."""
    if statement.name:
        marks = "".join(source.code[statement.start : statement.head])
        return bool(_SET_UP.fullmatch(statement.name)) or "autouse" in marks
    return not statement.holds_tests and statement.head not in source.imports


def users_of(change: Change, path: str, cases: Collection[str]) -> set[str]:
    """Return the test files among `cases` that import a changed helper or name a changed fixture.

    They may do so through other helpers. One that uses only unchanged names is not among them.
    """
    code = {each: text_in(change.after, each) for each in change.after if _is_test_code(each)}
    found, seen = set[str](), {path}
    waiting = [(path, set(change.added[path]))]
    while waiting:
        helper, lines = waiting.pop()
        names = _changed_names(change.source(helper), lines) if helper in code else None
        word = word_for(helper)
        for other in (each for each in code if each not in seen):
            # A setting for all tests is no reason to run them all.
            is_implied = (
                names and word == "conftest" and other.startswith(helper.rpartition(word)[0])
            )
            if not (is_implied or word in code[other]):
                continue
            if names and not any(name in code[other] for name in names):
                continue
            source = change.source(other)
            if not (is_implied or loads(source, word, is_code=helper in code)):
                continue
            uses = {n for n in range(len(source.code)) if not names or names & source.names_in([n])}
            if uses:
                seen.add(other)
                if other in cases:
                    found.add(other)
                else:
                    waiting.append((other, uses - source.imports or uses))
    return found


def word_for(path: str) -> str:
    """Return what another file must say to import or open this one."""
    folder, name = posixpath.split(path)
    stem = name.partition(".")[0]
    if not path.endswith(CODE):
        return name
    return posixpath.basename(folder) if stem in ("__init__", "index", "mod") else stem


def loads(source: Source, word: str, *, is_code: bool) -> bool:
    """Whether a file imports the module, or names the data file, that `word_for` gave."""
    named = re.compile(rf"(?:^|/){re.escape(word)}(?:/index)?(?:\.\w+)?$")
    if is_code and word in source.names_in(source.imports):
        return True
    texts = set(source.texts) - set(source.values) if is_code else source.values
    return any(named.search(text.value) for text in texts)


def _changed_names(source: Source, lines: set[int]) -> set[str] | None:
    """Return the top-level names that these lines affect, or None if that may be any."""
    top = [each for each in source.statements[0].children if each.head not in source.imports]
    changed = [each for each in top if not lines.isdisjoint(each.lines)]
    if not changed or any(_is_set_up(source, each) for each in changed):
        return None
    uses, names = {each.name: source.names_in(each.lines) for each in top}, set[str]()
    more = {each.name for each in changed}
    while more:
        names |= more
        more = {name for name, used in uses.items() if name and used & names} - names
    return names

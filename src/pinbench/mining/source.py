"""A rough reading of a source file in any language: its code, strings, comments and statements.

Statements are told apart by their indentation, which every formatter makes follow the syntax.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from pinbench.mining.languages.protocol import Language

NAME = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]*")

_DECLARES = re.compile(
    r"\s*(?:(?:export|default|declare|abstract|pub(?:\([\w ]+\))?|async|unsafe|const)\s+)*"
    r"(?:(?P<function>def|func(?: \([^)]*\))?|fn|function\*?)"
    r"|class|const|let|var|static|type|struct|enum|interface|trait|mod)\s+(?:mut\s+)?(?P<name>[\w$]+)"
    r"|(?: {4})?(?P<assigned>\w+)(?:: [^=]+)? = "
)
_TITLED = re.compile(r"\s*(?:await )?(?:t\.)?(?:test|it|describe|suite|context)\b(\.[\w.]+)?[(`\"]")
_CURRIED = re.compile(r"each|for|If")
_IMPORTS = re.compile(
    r"\s*(?:import\b(?![.(])|from \S+ import\b|export\s+(?:type\s+)?[{*]|(?:pub\S* )?use\s)"
)
_ASSERTS = re.compile(
    r"\s*(?:await |with )?(?:assert\b|assert_\w+!|expect[.(]|require\.|pytest\.raises"
    r"|[\w.]+\.assert(?:_|[A-Z]))"
)
_GOES_ON = re.compile(r"[)\]}{>]|where\b")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "'": "'", "`": "`", "\\": "\\", "\n": ""}
_QUOTES = re.compile(r"""b?r(#*)"(.*)"\1|("{3}|'{3}|.)(.*)\3""", re.DOTALL)


class Text(NamedTuple):
    """A string or a regular expression, without its quotes, and where it starts."""

    value: str
    line: int
    column: int
    lines: range


@dataclass(eq=False)
class Statement:
    """Some lines of a file, with the statements that are indented below its first."""

    start: int
    """The index of its first line, which may be a decorator's."""
    head: int
    end: int
    parent: "Statement | None" = field(repr=False)
    children: list["Statement"] = field(default_factory=list, repr=False)
    name: str = ""
    """What it declares, if anything."""
    is_function: bool = False
    title: str | None = None
    """The title of a test or a group of tests, as in `it("adds", ...)`."""
    holds_tests: bool = False

    @property
    def lines(self) -> range:
        return range(self.start, self.end)

    def ancestors(self) -> Iterator["Statement"]:
        above = self.parent
        while above:
            yield above
            above = above.parent


class Source:
    """One source file. `code` has its lines with comments blanked and each string cut to `"`."""

    def __init__(self, path: str, text: str, language: Language) -> None:
        self.path, self.text, self.language = path, text, language
        self.texts: list[Text] = []
        self._comments: dict[int, str] = {}
        self._continued: dict[Text, Text] = {}
        joins = re.compile(r"\s*\+?\s*[bfr]{0,2}" if language.comment == "#" else r"\s*\+\s*")
        blocks = r"|/\*(?s:.*?)\*/" if language.comment == "//" else ""
        pattern = f"(?P<comment>{re.escape(language.comment)}.*{blocks})|{language.literal}"
        parts, done, line = [], 0, 0
        for found in re.finditer(pattern, text):
            token = found[0].lstrip()
            start = found.end() - len(token)
            line += text.count("\n", done, start)
            rows = token.split("\n")
            blank = "\n".join(" " * len(row) for row in rows)
            if found["comment"]:
                self._comments |= dict(enumerate(rows, line))
            else:
                blank, column = f'"{blank[1:]}', start - text.rfind("\n", 0, start) - 1
                lines = range(line, line + len(rows))
                # Rust skips the indentation after a backslash that ends a line.
                whole = re.sub(r"\\\n\s+", "", token) if language.is_compiled else token
                self.texts.append(Text(_unquoted(whole), line, column, lines))
                if len(self.texts) > 1 and joins.fullmatch(text, done, start):
                    self._continued[self.texts[-1]] = self.texts[-2]
            parts += [text[done:start], blank]
            done, line = found.end(), line + len(rows) - 1
        self.code = "".join([*parts, text[done:]]).split("\n")

    def names_in(self, lines: Iterable[int]) -> set[str]:
        return set(NAME.findall("\n".join(self.code[line] for line in lines)))

    @cached_property
    def statements(self) -> list[Statement]:
        """Every statement in the file's order, beginning with one that is the whole file."""
        root = Statement(0, 0, len(self.code), None)
        found, open_ = [root], [(-1, root)]
        string_ends = {text.line: text.lines.stop for text in self.texts}
        for index, line in enumerate(self.code):
            if not (bare := line.lstrip()):
                continue
            depth, last = len(line) - len(bare), None
            while open_[-1][0] > depth or (open_[-1][0] == depth and not _GOES_ON.match(bare)):
                last = open_.pop()[1]
            if open_[-1][0] < depth:
                parent = open_[-1][1]
                new = Statement(index, index, index, parent)
                is_sibling = last and last.parent is parent
                if last and is_sibling and self.code[last.head].lstrip().startswith(("@", "#[")):
                    new.start = parent.children.pop().start
                parent.children.append(new)
                found.append(new)
                open_.append((depth, new))
            for _, each in open_[1:]:
                each.end = string_ends.get(index, index + 1)
        for each in found[1:]:
            self._name(each)
        return found

    def _name(self, statement: Statement) -> None:
        head = self.code[statement.head]
        if titled := _TITLED.match(head):
            statement.title = self._title(statement, bool(_CURRIED.search(titled[1] or "")))
            for each in (statement, *statement.ancestors()):
                each.holds_tests = True
        elif declared := _DECLARES.match(head):
            statement.name = declared["name"] or declared["assigned"]
            statement.is_function = bool(declared["function"])

    def _title(self, statement: Statement, is_curried: bool) -> str:
        code = "\n".join(self.code[statement.head : statement.end])
        if not (found := re.search(r'[)\s]\(\s*"' if is_curried else r'\A[^(]*\(\s*"', code)):
            return ""
        line = statement.head + code.count("\n", 0, found.end())
        column = found.end() - code.rfind("\n", 0, found.end()) - 2
        return next((text.value for text in self._texts_at[line] if text.column == column), "")

    @cached_property
    def _texts_at(self) -> defaultdict[int, list[Text]]:
        found = defaultdict(list)
        for text in self.texts:
            found[text.line].append(text)
        return found

    @cached_property
    def imports(self) -> set[int]:
        """The lines of the statements that only import."""
        heads = (each for each in self.statements[1:] if _IMPORTS.match(self.code[each.head]))
        return {line for each in heads for line in each.lines}

    @cached_property
    def values(self) -> list[Text]:
        """The strings that the code computes with: no docstring, import path or test's title."""
        titles = {(each.head, each.title) for each in self.statements if each.title}
        titles |= {(line + 1, title) for line, title in titles}
        loads = re.compile(r"(?:\b(?:require|import|mock|doMock|importActual)\(|\bfrom )$")
        return [
            text
            for text in self.texts
            if text.line not in self.imports
            and (text.line, text.value) not in titles
            and not loads.search(self.code[text.line][max(0, text.column - 20) : text.column])
            and not self._is_docstring(text)
        ]

    @cached_property
    def messages(self) -> list[Text]:
        """The `values`, with strings that are written side by side or added up as one."""
        found: list[Text] = []
        for before, text in zip([None, *self.values], self.values, strict=False):
            if before and self._continued.get(text) == before:
                lines = range(found[-1].line, text.lines.stop)
                found[-1] = found[-1]._replace(value=found[-1].value + text.value, lines=lines)
            else:
                found.append(text)
        return found

    @property
    def without_comments(self) -> str:
        return "\n".join(map(self._without_comment, range(len(self._raw))))

    def _without_comment(self, line: int) -> str:
        return self._raw[line].replace(self._comments.get(line, ""), "")

    def assertions_in(self, statement: Statement) -> Iterator[tuple[range, str]]:
        """Yield the lines of each assertion within a statement, and its text as one line."""
        for each in statement.children:
            if _ASSERTS.match(self.code[each.head]):
                text = " ".join(self._without_comment(line).strip() for line in each.lines)
                yield each.lines, re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", text)
            else:
                yield from self.assertions_in(each)

    def comments_in(self, lines: Iterable[int]) -> Iterator[str]:
        """Yield each comment on these lines as one line. One may go on over several."""
        said = sorted(self._comments.keys() & set(lines))
        for _, run in groupby(enumerate(said), lambda each: each[1] - each[0]):
            yield " ".join(" ".join(self._comment(line) for _, line in run).split())

    def _comment(self, line: int) -> str:
        return re.sub(r"^\s*(?:#+|/[/*!]+|\*(?!/))|\*/\s*$", "", self._comments[line])

    @cached_property
    def docstrings(self) -> set[int]:
        """The lines that hold only a docstring."""
        return {line for text in filter(self._is_docstring, self.texts) for line in text.lines}

    def _is_docstring(self, text: Text) -> bool:
        if self.language.comment != "#" or self.code[text.line].strip() not in ('"', 'r"'):
            return False
        return self._raw[text.line][text.column :].startswith(('"""', "'''"))

    @cached_property
    def _raw(self) -> list[str]:
        return self.text.split("\n")

    def doc_of(self, statement: Statement) -> str:
        """Return the first paragraph of a declaration's docstring or comment, as one line."""
        rows, line = list[str](), statement.start - 1
        while line in self._comments and not self.code[line].strip():
            rows.insert(0, self._comment(line))
            line -= 1
        body = (each for each in statement.children if each.head > statement.head)
        firsts = [text for each in body for text in self._texts_at[each.head][:1]]
        own = next(filter(self._is_docstring, firsts), None)
        text = own.value if own else "\n".join(rows)
        paragraph = re.split(r"\n\s*\n|\n\s*@|\n\s*(?:Args|Returns|Raises):", text.strip())[0]
        return " ".join(paragraph.split())


def _unquoted(token: str) -> str:
    if not (found := _QUOTES.fullmatch(token)):
        return token
    if found[2] is not None:
        return found[2]
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[0]), found[4])

"""Finding the declarations in Go and Rust source, by its brackets and without a full parser."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\\n]|\\[^\n][^'\n]{0,9})'"""
_GO = re.compile(rf"//[^\n]*|/\*.*?(?:\*/|\Z)|`[^`]*`?|{_STRING}", re.DOTALL)
_RUST = re.compile(rf"""//[^\n]*|/\*|(?<!\w)[bc]?r(\#*)".*?(?:"\1|\Z)|{_STRING}""", re.DOTALL)
_NESTING = re.compile(r"/\*|\*/")
_MARKS = re.compile(r"->|=>|[][(){}<>;,\n]")
_ATTRIBUTE = re.compile(r"\s*#\s*(!?)\s*\[")
_RUST_HEAD = re.compile(
    r'\s*(?:pub\b\s*(?:\([^)]*\))?\s*)?(?:(?:default|unsafe|async|extern\s*(?:" *")?|const(?=\s+'
    r"(?:fn|unsafe|async|extern)\b))\s+)*(\w+)[\s!]*(?:mut\s+)?(?:r#)?(\w*)"
)
_GO_HEAD = re.compile(r"\s*(\w+)\s*(\w*)")


class Item(NamedTuple):
    """A declaration. It starts where the one before it ends, and so includes its comments."""

    start: int
    head: int
    """Where its own words start, after any comments and attributes."""
    end: int
    kind: str
    """Its keyword, such as `fn` or `type`."""
    name: str
    body: tuple[int, int] | None = None
    """The span inside its braces, if it ends with them."""


def go_code(text: str, *, keep_strings: bool = False) -> str:
    """Return Go source with its comments and the insides of its strings blanked."""
    return _GO.sub(lambda found: _blank(found[0], keep_strings), text)


def rust_code(text: str, *, keep_strings: bool = False) -> str:
    """Return Rust source with its comments and the insides of its strings blanked."""
    pieces, done = [], 0
    while found := _RUST.search(text, done):
        end, depth = found.end(), int(found[0] == "/*")
        while depth:
            mark = _NESTING.search(text, end)
            depth, end = (
                (depth + (1 if mark[0] == "/*" else -1), mark.end()) if mark else (0, len(text))
            )
        pieces += [text[done : found.start()], _blank(text[found.start() : end], keep_strings)]
        done = end
    return "".join([*pieces, text[done:]])


def _blank(lexeme: str, keep_strings: bool) -> str:
    if lexeme.startswith("/") or len(lexeme) < 2:
        return " " * len(lexeme)
    return lexeme if keep_strings else f'"{" " * (len(lexeme) - 2)}"'


def outer_marks(code: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    """Yield the punctuation outside all brackets, and the outermost brackets, with their places."""
    depth = 0
    for found in _MARKS.finditer(code, start, end):
        depth = max(0, depth - (found[0] in ")]}"))
        if not depth:
            yield found[0], found.start()
        depth += found[0] in "([{"


def go_items(code: str, start: int = 0, end: int | None = None) -> Iterator[Item]:
    """Yield the declarations of a file, or the members of a struct, an interface or a group."""
    end, opened, line = len(code) if end is None else end, start, start
    for mark, place in [*outer_marks(code, start, end), (";", end)]:
        opened = place if mark in "({" else opened
        if mark not in ("\n", ";"):
            continue
        last, line = line + len(code[line:place].rstrip()), place
        if (mark == ";" or re.match(r'[\w")\]}]', code[last - 1 : last])) and last > start:
            head = last - len(code[start:last].lstrip())
            words = _GO_HEAD.match(code, head, last)
            kind, name = words.groups() if words else ("", "")
            body = (opened + 1, last - 1) if code[last - 1] in ")}" else None
            if head < last:
                yield Item(start, head, last, kind, name, body)
            start = line = place + (mark == ";")


def rust_items(code: str, start: int = 0, end: int | None = None) -> Iterator[Item]:
    """Yield the items of a file, a module, an `impl` or a trait."""
    end = len(code) if end is None else end
    marks = outer_marks(code, start, end)
    while True:
        head = start
        while attribute := _ATTRIBUTE.match(code, head, end):
            head = next((place + 1 for mark, place in marks if mark == "]"), end)
            start = head if attribute[1] else start
        words = _RUST_HEAD.match(code, head, end)
        kind, name = words.groups() if words else ("", "")
        endings = (";",) if kind in ("const", "static", "type", "use") else (";", "}")
        opened = head
        for mark, place in marks:
            opened = place if mark == "{" else opened
            if mark in endings:
                head = place - len(code[head:place].lstrip())
                yield Item(
                    start, head, place + 1, kind, name, (opened + 1, place) if mark == "}" else None
                )
                start = place + 1
                break
        else:
            return


def listed(code: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the spans of a Rust list's entries, such as fields, variants or imported names."""
    angles = 0
    for mark, place in [*outer_marks(code, start, end), (",", end)]:
        angles = max(0, angles + (mark == "<") - (mark == ">"))
        if mark == "," and (not angles or place == end):
            if code[start:place].strip():
                yield start, place
            start = place + 1


def replaced(text: str, edits: Iterable[tuple[int, int, str]]) -> str:
    """Return a text with spans replaced. A span that overlaps an earlier one is ignored."""
    pieces, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: edit[0]):
        if start >= done:
            pieces += [text[done:start], new]
            done = end
    return "".join([*pieces, text[done:]])


def without(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Return a text less some spans, with every other line keeping its number."""
    return replaced(text, ((a, b, "\n" * text.count("\n", a, b)) for a, b in spans))


def offset_of(text: str, line: int, column: int = 1) -> int:
    return sum(len(each) + 1 for each in text.split("\n")[: line - 1]) + column - 1

"""The texts of a hidden test that would give something away, and that chance would not repeat."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from pinbench.running.leaks.literals import Quoted, quoted_in

Kind = Literal["name", "value", "message"]
"""A message is a value that a right solution might have to know by heart."""

SOURCE = re.compile(r"\.(?:[cm]?[jt]sx?|py|go|rs|java|kt|rb|php|cs|swift|c|cc|cpp|h|hpp)$")
LONGEST = 500

_NOT_TESTS = re.compile(
    r"(?:^|/)(?:readme|notice|licen[cs]e|package\.json$|tsconfig|go\.(?:mod|sum)$)[^/]*$"
    r"|[.-]lock(?:\.\w+)?$",
    re.IGNORECASE,
)
_ANSWERS = re.compile(r"(?:^|/)expected[^/]*(?<!\.json)$|\.(?:golden|out|expected)$")
_TEST_FUNCTION = re.compile(
    r"\b(?:def|func|fn|void) (test(?:_[a-z0-9]+){3,}|[Tt]est(?:_?[A-Z][a-z0-9]+){3,})\b"
    r"|#\[test\]\s{1,80}fn ([a-z0-9]+(?:_[a-z0-9]+){2,})\b"
)
_SHELL_COMPARISON = re.compile(
    r"""(?:\bgrep(?: -\w+){0,8}|[ \t]==?) (?:"([^"$\n]*)"|'([^'\n]*)'|(\w[\w-]*+)(?!\S))"""
)
_CODE = re.compile(
    r"(?<![\w-])(?>[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?=[a-f]*+\d)(?=\d*+[a-f])[0-9a-f]{16,}+"
    r"|(?:[A-Z]{2,12}+-?\d{3,}+|[A-Za-z]{2,12}+[-_](?:0\d\d|\d{4})\d*+)(?:-[A-Z\d]++)*+"
    r")(?![\w-]|\.[A-Za-z])"
)
_STANDARD = re.compile(
    r"(?:rfc|iso|iec|ieee|ecma|es|pep|cve|cwe|sha|aes|rsa|ed|fips|pkcs|cp|windows|epsg|ts|http"
    r"|err|error|status)[-_]?\d|0123456789",
    re.IGNORECASE,
)
_IDENTIFIER_OR_PATH = re.compile(r"[\w$.]+|(?:[A-Z]+ )?\S*[/:@]\S*|\S+\.\w{1,5}|-\S+")
_WORD = re.compile(r"[^\W_]+")


class Hidden(NamedTuple):
    """A text, and where in its file it starts."""

    text: str
    kind: Kind
    offset: int


def hidden_in(path: str, source: str) -> Iterator[Hidden]:
    """The test names and expected values of one file of a suite."""
    if _NOT_TESTS.search(path):
        return
    strings = list(quoted_in(path, source))
    for match in _TEST_FUNCTION.finditer(source):
        yield Hidden(match[1] or match[2], "name", match.start())
    if SOURCE.search(path):
        for string in strings:
            yield from _codes(string.text, string.offset)
    else:
        yield from _codes(source, 0)
        strings += _unquoted_expectations(path, source)
    yield from _telling([string for string in strings if len(string.text) <= LONGEST])


def _codes(text: str, offset: int) -> Iterator[Hidden]:
    """Made-up identifiers, such as an order's number, wherever a test uses them."""
    for match in _CODE.finditer(text):
        code = match[0]
        is_filler = len(code) > 15 and len(set(code)) < 6
        if 7 <= len(code) <= LONGEST and not _STANDARD.match(code) and not is_filler:
            yield Hidden(code, "value", offset + match.start())


def _unquoted_expectations(path: str, source: str) -> Iterator[Quoted]:
    if _ANSWERS.search(path):
        for line in re.finditer(r"\S.*", source):
            yield Quoted(line[0].rstrip(), "expected", line.start())
    elif path.endswith((".sh", ".bash", ".bats")) or source.startswith("#!/bin/"):
        for match in _SHELL_COMPARISON.finditer(source):
            yield Quoted(match[1] or match[2] or match[3] or "", "expected", match.start())


def _telling(strings: Sequence[Quoted]) -> Iterator[Hidden]:
    expected = {string.text for string in strings if string.role == "expected"}
    inputs = {string.text for string in strings if string.role == "other"} - expected
    input_pairs = {pair for text in inputs for pair in pairwise(_words(text))}
    for text, role, offset in strings:
        words = _words(text)
        if role == "other" or "${" in text or _IDENTIFIER_OR_PATH.fullmatch(text):
            continue
        if role != "expected":
            length = sum(word not in ("a", "an", "the") for word in text.lower().split())
            # A group is named after a topic, which the prompt is bound to name too.
            if length >= (3 if role == "test" else 5) and len(text) >= 16:
                yield Hidden(text, "name", offset)
        elif len(text) < 12 or len(words) < 2:
            continue
        elif input_pairs.issuperset(pairwise(words)):
            yield Hidden(text, "value", offset)
        elif _is_unusual(text, words):
            yield Hidden(text, "message", offset)


def _is_unusual(text: str, words: Sequence[str]) -> bool:
    spaced = len(text.split())
    if spaced == 1:
        return len(words) >= 3 and len(text) >= 16 and min(map(len, words)) > 3
    return spaced >= 5 or (spaced >= 3 and any(word.isdigit() for word in words))


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())

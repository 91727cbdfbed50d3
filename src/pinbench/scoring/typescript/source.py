"""Parsing a TypeScript file with tree-sitter, within limits on the parser's work.

What the parser cannot read spoils as little of the rest of the file as possible.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Range

from pinbench.scoring.typescript.tokens import (
    CLOSERS,
    OPENERS,
    Token,
    is_broken,
    tokens_of,
    with_members_ended,
    with_stand_ins,
)
from pinbench.spec.text import decoded

_TYPESCRIPT = Language(tree_sitter_typescript.language_typescript())
_TSX = Language(tree_sitter_typescript.language_tsx())

# Work is counted, not timed, so that a busy machine gives the same result.
_READ_BYTES = 1024
_MOST_REREADS = 2000
_MOST_RECOVERY = 400  # In hundreds of the parser's operations.
_MOST_OPEN_ANGLES = 300
_MOST_OPEN_BRACKETS = 4000


class _BoundedParser:
    """A parser with a limit on its work: hostile text can take it quadratic time."""

    def __init__(self, jsx: bool) -> None:
        self._language = _TSX if jsx else _TYPESCRIPT
        self._reads, self._recovery = _MOST_REREADS, _MOST_RECOVERY

    def root(self, text: bytes, start: int = 0) -> Node | None:
        """Parse a text that begins at offset `start` of its file. Return None past the limit."""
        if _nests_too_deep(text):
            return None

        def read(offset: int, _: object) -> bytes:
            self._reads -= 1
            return text[offset - start : offset - start + _READ_BYTES] if self._reads > 0 else b""

        def is_spent(_: int, is_recovering: bool) -> bool:
            self._recovery -= is_recovering
            return self._recovery <= 0

        self._reads += 20 * (len(text) // _READ_BYTES + 2)
        span = Range((0, 0), (1 << 30, 0), start, start + len(text))
        try:
            parser = Parser(self._language, included_ranges=[span])
            tree = parser.parse(read, progress_callback=is_spent)
        except ValueError:
            return None
        return tree.root_node if self._reads > 0 else None


def _nests_too_deep(text: bytes) -> bool:
    """Whether brackets, or a list like `a<b, a<b, ...`, stay open for too long.

    The parser keeps each reading of them, in up to quadratic memory, and reports no progress.
    """
    brackets = sum(map(text.count, OPENERS))
    if text.count(b"<") <= _MOST_OPEN_ANGLES and brackets <= _MOST_OPEN_BRACKETS:
        return False
    outer, angles = [0], 0
    for last, token in pairwise(each for each in tokens_of(text) if each.kind != "comment"):
        word = token.text
        if word == b"<":
            is_a_shift = last.text == b"<" or text.startswith(b"<<", token.start)
            angles += not is_a_shift
        elif word == b">":
            angles = max(angles - 1, outer[-1])
        elif word in OPENERS:
            outer.append(angles)
        elif word == b";":
            angles = outer[-1]
        elif word in CLOSERS and len(outer) > 1:
            angles = outer.pop()
        if angles > _MOST_OPEN_ANGLES or len(outer) > _MOST_OPEN_BRACKETS:
            return True
    return False


_NOT_SOURCE = re.compile(
    r"(^|/)(node_modules|test|tests|__tests__)/|\.(test|spec)(-d)?\.\w+$|\.d\.([cm]?|\w+\.)ts$"
)
_STARTS = frozenset(b"abstract async class const enum function interface let type var".split())

_MOST_FAILED_STATEMENTS = 100


@dataclass(frozen=True)
class Source:
    """A parsed TypeScript file. Offsets count the bytes of `text`."""

    text: bytes
    """The file's content in UTF-8, with LF line ends."""
    statements: Sequence[Node]
    """The top-level statements, comments included."""
    state: Literal["read", "broken", "unread"] = "read"
    """How parsing went: `broken` is certainly invalid, and `unread` took too much work to tell."""
    tokens: Sequence[Token] = field(default=(), repr=False)
    """The file's tokens, kept only if the parser met an error and so may have skipped code."""

    def of(self, node: Node) -> str:
        return self.text[node.start_byte : node.end_byte].decode(errors="replace")

    def line(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(b"\n", self.text))]


def is_source(path: str) -> bool:
    """Whether a path names TypeScript that is neither a test nor a declaration file."""
    return path.endswith((".ts", ".tsx", ".mts", ".cts")) and not _NOT_SOURCE.search(path)


def descendants(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield all named nodes, parents first. Code can nest too deeply to use recursion."""
    waiting = list(roots)[::-1]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += node.named_children[::-1]


def parts(node: Node | None) -> list[Node]:
    """Return a node's named children, without comments."""
    return [child for child in node.named_children if child.type != "comment"] if node else []


def parse(path: str, content: bytes) -> Source:
    """Read a file as far as it can be read. No content makes this fail."""
    # The compiler allows a NUL in a comment or a string, where the parser takes it for the end.
    text = decoded(content).replace("\0", "\x01").encode()
    jsx, readable = path.endswith(".tsx"), text
    root = _BoundedParser(jsx).root(text)
    for rewrite in (with_stand_ins, with_members_ended):
        if _errors(root) and (edited := rewrite(readable)) != readable:
            better = _BoundedParser(jsx).root(edited)
            if _errors(better) < _errors(root) or rewrite is with_stand_ins:
                root, readable = better, edited
    if root and not root.has_error:
        return Source(text, root.named_children)

    code = _without_prose(text, root)
    tokens = list(tokens_of(code))
    significant = [token for token in tokens if token.kind != "comment"]
    statements, is_whole = _one_by_one(readable, significant, _BoundedParser(jsx))
    if is_broken(significant, code, jsx=jsx):
        return Source(text, statements, "broken", tokens)
    return Source(text, statements, "read" if is_whole else "unread", tokens)


def _errors(root: Node | None) -> float:
    """Return roughly how many bytes of a text the parser could not parse."""
    if root is None:
        return float("inf")
    total, waiting = 0, [root]
    while waiting:
        node = waiting.pop()
        if node.is_error:
            total += node.end_byte - node.start_byte + 1
        elif node.has_error:
            total += 1
            waiting += node.children
    return total


def _without_prose(text: bytes, root: Node | None) -> bytes:
    """Blank out JSX text and regular expressions, which a lexer alone would mistake for code."""
    code = bytearray(text)
    for node in descendants([root] if root else []):
        if node.type == "jsx_text":
            code[node.start_byte : node.end_byte] = b" " * (node.end_byte - node.start_byte)
        elif node.type == "regex" and not node.has_error:
            code[node.start_byte : node.end_byte] = b"0" * (node.end_byte - node.start_byte)
    return bytes(code)


def _one_by_one(
    text: bytes, tokens: list[Token], parser: _BoundedParser
) -> tuple[list[Node], bool]:
    """Parse each statement separately, and return their nodes and whether none was given up."""
    statements: list[Node] = []
    failed = 0
    for statement in _split(text, tokens):
        start = statement[0].start
        piece = text[start : statement[-1].end]
        root = parser.root(piece, start)
        if root and root.has_error:
            failed += 1
            # What lies inside the brackets is still in the real text, and in the tokens.
            hollow = (parser.root(_hollow(piece, statement, depth), start) for depth in (2, 1))
            root = next((each for each in hollow if each and not each.has_error), root)
        if root is None or failed > _MOST_FAILED_STATEMENTS:
            return statements, False
        statements += root.named_children
    return statements, True


def _split(text: bytes, tokens: list[Token]) -> Iterator[list[Token]]:
    statement: list[Token] = []
    depth = 0
    for token in tokens:
        last = statement[-1].text if statement else b"."
        # At the start of a line even inside brackets, since one may never have been closed.
        is_outermost = depth <= 0 or text[token.start - 1 : token.start] == b"\n"
        starts = token.text == b"export" and is_outermost and last != b"."
        follows_an_end = depth <= 0 and last in (b";", b"}")
        if starts or (follows_an_end and (token.text in _STARTS or token.text == b"import")):
            yield statement
            statement, depth = [], 0
        statement.append(token)
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
    if statement:
        yield statement


def _hollow(piece: bytes, tokens: list[Token], level: int) -> bytes:
    """Return a statement's text with the contents of its braces at one depth blanked out."""
    hollow, start, opened, depth = bytearray(piece), tokens[0].start, 0, 0
    for token in tokens:
        if token.text == b"{" and (depth := depth + 1) == level:
            opened = token.end
        elif token.text == b"}" and (depth := depth - 1) == level - 1 and opened:
            hollow[opened - start : token.start - start] = b" " * (token.start - opened)
    return bytes(hollow)

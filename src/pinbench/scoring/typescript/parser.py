"""tree-sitter, with limits on its work."""

from functools import cache
from itertools import pairwise

import tree_sitter_typescript
from tree_sitter import Language, Node, Parser, Range

from pinbench.scoring.typescript.tokens import CLOSERS, OPENERS, tokens_of

# Work is counted, not timed, so that a busy machine gives the same result.
_READ_BYTES = 1024
_MOST_REREADS = 2000
_MOST_RECOVERY = 400  # In hundreds of the parser's operations.
_MOST_OPEN_ANGLES = 300
_MOST_OPEN_BRACKETS = 4000


@cache
def _language(jsx: bool) -> Language:
    grammars = tree_sitter_typescript
    return Language(grammars.language_tsx() if jsx else grammars.language_typescript())


class BoundedParser:
    """A parser with a limit on its work: hostile text can take it quadratic time."""

    def __init__(self, jsx: bool) -> None:
        self._language = _language(jsx)
        self._reads, self._recovery = _MOST_REREADS, _MOST_RECOVERY

    def root(self, text: bytes, start: int = 0) -> Node | None:
        """The tree of a text that lies at `start` in its file, or None past the limit."""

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

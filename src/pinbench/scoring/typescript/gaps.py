"""Valid TypeScript that tree-sitter-typescript 0.23 cannot read, and stand-ins that it can.

Each stand-in has the length of what it replaces, so a place in the tree is the same
place in the real text. None changes where a comment or a string ends, so a match inside one is
harmless.
"""

import re
from collections.abc import Callable
from itertools import pairwise

from pinbench.scoring.typescript.tokens import tokens_of

_STRING = rb"""(?:"[^"'`\n\\*]*+"|'[^"'`\n\\*]*+')"""
_TYPE_PARAMETER = rb"(?=[\w$]++\s*+(?:[,>=]|extends\b))"
_ATTRIBUTES = rb"""\{[\w\s:,"'{}-]{0,200}\}"""


def _blank(text: bytes) -> bytes:
    return b" " * len(text)


def _word(text: bytes) -> bytes:
    return b"_" * len(text)


_GAPS: list[tuple[bytes, Callable[[bytes], bytes]]] = [
    # export type * from "a"
    (rb"\bexport\s++(type)\s*+\*", _blank),
    # export { a } from "a" with { type: "json" }
    (rb"""\bfrom\s*+%b[ \t]*+((?:with|assert)\s*+\{[\w\s:,"'-]*+\})""" % _STRING, _blank),
    # import defer * as a from "a"
    (rb"\bimport\s++(defer)\s*+\*", _blank),
    # static accessor a = 1
    (rb"\b(?:static|override|abstract|declare)\s++(accessor)[ \t]++(?=[\w$#\[\"'])", _blank),
    # interface A<in T, out U, in out V>
    (rb"(?:[<,]|\*/)\s*+(?:const\s++)?(in)\s++" + _TYPE_PARAMETER, _blank),
    (rb"\b((?:in[ \t]++)?out)[ \t]++" + _TYPE_PARAMETER, _blank),
    # type A = `a \`b\``
    (rb"(\\[\\`$\w])", _word),
    # import("a").B<string>[] and f<typeof import("a")>()
    (rb"\b(import\(\s*+%b\s*+(?:,\s*+%b\s*+)?\))" % (_STRING, _ATTRIBUTES), _word),
    # for (using a of b)
    (rb"\bfor\s*+(?:await\s*+)?\(\s*+((?:await\s++)?using)\s++(?=[\w$]++\s*+(?:of\b|=))", _blank),
    # interface A { abstract: string; unique(): void }
    (rb"\b(abstract|unique)\s*+\??(?=[:(<])", _word),
]


def with_stand_ins(text: bytes) -> bytes:
    """A text in which all that looks like one of the gaps is replaced."""
    changed = bytearray(text)
    for pattern, stand_in in _GAPS:
        for match in re.finditer(pattern, text):
            changed[match.start(1) : match.end(1)] = stand_in(match[1])
    return bytes(changed)


def with_members_ended(text: bytes) -> bytes:
    """A text with a `;` where only a line break ends the member before `<T>(a: T): T`.

    This may spoil an expression that looks the same, so it is for use only if it helps.
    """
    changed = bytearray(text)
    code = (token for token in tokens_of(text) if token.kind != "comment")
    for last, token in pairwise(code):
        ends_a_type = last.kind != "mark" or last.text in b")]}>"
        between = text[last.end : token.start] if token.text == b"<" and ends_a_type else b""
        if b"\n" in between and (space := re.search(rb"\A\s|[ \t]\Z", between)):
            changed[last.end + space.start()] = ord(";")
    return bytes(changed)

"""A lexer for what the parser leaves: signatures, and code that it could not read."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["comment", "word", "string", "template", "regex", "mark", "invalid"]

OPENERS = {b"(": b")", b"[": b"]", b"{": b"}"}
CLOSERS = frozenset(OPENERS.values())

_TOKEN = re.compile(
    rb"""\s*+(?:
      (?P<comment>//[^\n]*+|\A\#![^\n]*+|/\*.*?\*/)
    | (?P<word>[\w$\#\\\x80-\xff]++)
    | (?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')
    | (?P<invalid>/\*.*|["'][^\n]*+|[\x00-\x1f\x7f])
    | (?P<mark>=>|\.\.\.|\+\+|--|.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_TEMPLATE = re.compile(rb"(?:[^`\\$]|\\.|\$(?!\{))*+(`|\$\{)?", re.DOTALL)
_REGEX = re.compile(rb"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/\w*")
_REST_OF_LINE = re.compile(rb"[^\n]*+")
_BEFORE_AN_OPERAND = frozenset(
    b"await case default delete do else in instanceof of return throw typeof void yield".split()
)


class Token(NamedTuple):
    kind: Kind
    text: bytes
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokens_of(text: bytes) -> Iterator[Token]:
    """Tokens in order. An operator comes as one mark for each character, JSX text as code."""
    position, no_regex_until, wants_operand = 0, 0, True
    braces: list[bool] = []  # For each that is open, whether it is a template's `${`.
    while match := _TOKEN.match(text, position):
        kind: Kind = match.lastgroup  # type: ignore[assignment]
        start, position = match.span(kind)
        piece = match[kind]
        if piece == b"{":
            braces.append(False)
        elif piece == b"`" or (piece == b"}" and braces and braces.pop()):
            rest = _TEMPLATE.match(text, position)
            assert rest
            kind, position = "template" if rest[1] else "invalid", rest.end()
            if rest[1] == b"${":
                braces.append(True)
        elif piece == b"/" and wants_operand and start >= no_regex_until:
            if literal := _REGEX.match(text, start):
                kind, position = "regex", literal.end()
            elif line := _REST_OF_LINE.match(text, start):
                no_regex_until = line.end()  # Or each later slash would read the line again.
        token = Token(kind, text[start:position], start)
        if kind != "comment" and piece != b"!":
            wants_operand = _comes_before_an_operand(token)
        yield token
    if any(braces):
        yield Token("invalid", b"", len(text))


def _comes_before_an_operand(token: Token) -> bool:
    if token.kind == "mark":
        return token.text not in (b")", b"]", b"}", b"++", b"--", b"<")
    return token.text in _BEFORE_AN_OPERAND or token.text.endswith(b"${")

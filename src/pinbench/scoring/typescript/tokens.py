"""A TypeScript lexer, and what it adds to tree-sitter's parser.

The parser rejects some valid TypeScript, so its errors prove nothing. This module tells when a
file is certainly broken, and rewrites valid syntax that the parser cannot read.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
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
    """Yield a text's tokens. Most operators come one character at a time, and JSX text as code."""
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


_KEYWORDS = frozenset(
    b"""abstract accessor as assert asserts async await break case class const continue declare
    default defer delete do else enum export extends from function get implements import in infer
    instanceof interface is keyof let module namespace new of out override private protected public
    readonly return satisfies set source static throw type typeof unique using var void with yield
    { * = @""".split()
)
_NEED_AN_OPERAND = frozenset(b"= => + - * / % ^ & | ~ < ... @".split())
_ENDS = CLOSERS | {b";", b",", b""}
_NEED_ONE_BEFORE = frozenset({b":", b"=", b"=>", b"%", b"^"})
_STARTS = frozenset({b"(", b"[", b"{", b",", b";", b":", b"=>", b""})


def is_broken(tokens: Sequence[Token], text: bytes, *, jsx: bool) -> bool:
    """Whether these tokens, given without comments, prove that the file is not valid TypeScript."""
    words = [token.text for token in tokens]
    return (
        any(token.kind == "invalid" or text.startswith(b"<<<<<<<", token.start) for token in tokens)
        or _brackets_or_exports_fail(words)
        or any(_cannot_follow(*three) for three in _triples(words))
        or (not jsx and _has_two_operands_in_a_row(tokens, text))
    )


def _triples(words: list[bytes]) -> "zip[tuple[bytes, bytes, bytes]]":
    return zip([b"", *words], words, [*words[1:], b""], strict=False)


def _brackets_or_exports_fail(words: list[bytes]) -> bool:
    awaited = []
    for before, word, after in _triples(words):
        if word in OPENERS:
            awaited.append(OPENERS[word])
        elif word in CLOSERS:
            if not awaited or awaited.pop() != word:
                return True
        elif word == after == b"," and awaited[-1:] != [b"]"]:
            return True
        elif not awaited and word == b"export" and before != b".":
            if after not in _KEYWORDS:
                return True
        elif not awaited and before == b"export" and _lacks_a_name(word, after):
            return True
    return bool(awaited)


def _lacks_a_name(keyword: bytes, after: bytes) -> bool:
    if keyword in (b"const", b"let", b"var"):
        return after in (b"=", b":", b";", b"")
    named = keyword in (b"function", b"class", b"interface", b"enum")
    return named and after in (b"(", b"{", b"<", b"=", b";", b"")


def _cannot_follow(before: bytes, word: bytes, after: bytes) -> bool:
    if word == b".":
        if before[-1:].isdigit() or after[:1].isdigit():
            return False
        lacks_a_name = after in _ENDS or after == b"." or (after == b"(" and before != b"?")
        return lacks_a_name or before in _STARTS or before in (b"=", b"&", b"|")
    if (word, after) == (b"(", b";"):
        return before != b"for"
    if word in (b"(", b"{", b":") and after == b",":
        return True
    return (
        (word in _NEED_AN_OPERAND and after in _ENDS)
        or (word == b":" and after in (b")", b"]"))
        or (word in _STARTS and after in _NEED_ONE_BEFORE)
    )


def _has_two_operands_in_a_row(tokens: Sequence[Token], text: bytes) -> bool:
    last, before, in_decorator = None, b"", False
    holds_statements = [True]  # Only between statements or members does a line break separate.
    for token in tokens:
        # Beyond ASCII, a word may be a kind of space.
        plain = token.kind == "word" and token.text.isascii() and token.text not in _KEYWORDS
        is_operand = plain or token.kind == "string"
        is_apart = holds_statements[-1] and last and b"\n" in text[last : token.start]
        if last and is_operand and not in_decorator and not is_apart:
            return True
        if token.text in OPENERS:
            holds_statements.append(token.text == b"{" and before not in (b"import", b"export"))
        elif token.text in CLOSERS:
            holds_statements.pop()
        if token.kind == "mark" and token.text not in b".!":
            in_decorator = token.text == b"@"
        last, before = token.end if is_operand else None, token.text
    return False


_STRING = rb"""(?:"[^"'`\n\\*]*+"|'[^"'`\n\\*]*+')"""
_TYPE_PARAMETER = rb"(?=[\w$]++\s*+(?:[,>=]|extends\b))"
_ATTRIBUTES = rb"""\{[\w\s:,"'{}-]{0,200}\}"""


# Valid TypeScript that tree-sitter-typescript 0.23 cannot read. Each pattern's group is overwritten
# with the filler, so offsets in the tree are those of the real text. No filler changes where a
# comment or a string ends, so a match inside one is harmless.
_GAPS = [
    # export type * from "a"
    (rb"\bexport\s++(type)\s*+\*", b" "),
    # export { a } from "a" with { type: "json" }
    (rb"""\bfrom\s*+%b[ \t]*+((?:with|assert)\s*+\{[\w\s:,"'-]*+\})""" % _STRING, b" "),
    # import defer * as a from "a"
    (rb"\bimport\s++(defer)\s*+\*", b" "),
    # static accessor a = 1
    (rb"\b(?:static|override|abstract|declare)\s++(accessor)[ \t]++(?=[\w$#\[\"'])", b" "),
    # interface A<in T, out U, in out V>
    (rb"(?:[<,]|\*/)\s*+(?:const\s++)?(in)\s++" + _TYPE_PARAMETER, b" "),
    (rb"\b((?:in[ \t]++)?out)[ \t]++" + _TYPE_PARAMETER, b" "),
    # type A = `a \`b\``
    (rb"(\\[\\`$\w])", b"_"),
    # import("a").B<string>[] and f<typeof import("a")>()
    (rb"\b(import\(\s*+%b\s*+(?:,\s*+%b\s*+)?\))" % (_STRING, _ATTRIBUTES), b"_"),
    # for (using a of b)
    (rb"\bfor\s*+(?:await\s*+)?\(\s*+((?:await\s++)?using)\s++(?=[\w$]++\s*+(?:of\b|=))", b" "),
    # interface A { abstract: string; unique(): void }
    (rb"\b(abstract|unique)\s*+\??(?=[:(<])", b"_"),
]


def with_stand_ins(text: bytes) -> bytes:
    """Replace the valid syntax that tree-sitter cannot parse with filler of the same length."""
    changed = bytearray(text)
    for pattern, filler in _GAPS:
        for match in re.finditer(pattern, text):
            changed[match.start(1) : match.end(1)] = filler * len(match[1])
    return bytes(changed)


def with_members_ended(text: bytes) -> bytes:
    """Insert a `;` where only a line break ends the member before `<T>(a: T): T`.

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

"""Proof that a text is not TypeScript. An error from the parser is none, since it has gaps."""

from collections.abc import Sequence

from pinbench.scoring.typescript.tokens import CLOSERS, OPENERS, Token

_AFTER_EXPORT = frozenset(
    b"""abstract as async class const declare default enum function import interface let module
    namespace type using var { * = @""".split()
)
_KEYWORDS = _AFTER_EXPORT | frozenset(
    b"""accessor assert asserts await break case continue defer delete do else export extends
    from get implements in infer instanceof is keyof new of out override private protected public
    readonly return satisfies set source static throw typeof unique void with yield""".split()
)
_NEED_AN_OPERAND = frozenset(b"= => + - * / % ^ & | ~ < ... @".split())
_ENDS = CLOSERS | {b";", b",", b""}
_NEVER_TOGETHER = frozenset(
    tuple(pair.split())
    for pair in (b"( ,", b"{ ,", b": )", b": ]", b": ,", b": =", b": :", b": =>", b"= :")
)


def is_broken(tokens: Sequence[Token], text: bytes, *, jsx: bool) -> bool:
    """Whether these tokens, which hold no comment, have what no valid file can have."""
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
        elif word in CLOSERS and (not awaited or awaited.pop() != word):
            return True
        elif not awaited and word == b"export" and before != b".":
            if after not in _AFTER_EXPORT and after not in _KEYWORDS:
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
        return after in _ENDS and not before[-1:].isdigit()
    if (word, after) == (b"(", b";"):
        return before != b"for"
    return (word in _NEED_AN_OPERAND and after in _ENDS) or (word, after) in _NEVER_TOGETHER


def _has_two_operands_in_a_row(tokens: Sequence[Token], text: bytes) -> bool:
    last, in_decorator = None, False
    for token in tokens:
        # Beyond ASCII, a word may be a kind of space.
        plain = token.kind == "word" and token.text.isascii() and token.text not in _KEYWORDS
        is_operand = plain or token.kind == "string"
        if last and is_operand and not in_decorator and b"\n" not in text[last.end : token.start]:
            return True
        if token.kind == "mark" and token.text not in b".!":
            in_decorator = token.text == b"@"
        last = token if is_operand else None
    return False

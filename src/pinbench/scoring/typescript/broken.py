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
_NEED_ONE_BEFORE = frozenset({b":", b"=", b"=>", b"%", b"^"})
_STARTS = frozenset({b"(", b"[", b"{", b",", b";", b":", b"=>", b""})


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
        elif word in CLOSERS:
            if not awaited or awaited.pop() != word:
                return True
        elif word == after == b"," and awaited[-1:] != [b"]"]:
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

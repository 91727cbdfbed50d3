"""The quoted strings of a test file, and the part that each plays.

One rough scanner serves every language, in linear time. What it misreads is a leak that goes
unseen, so it gives a string a role only where the syntax leaves little doubt.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Role = Literal["test", "group", "expected", "other"]

# A closing mark is optional, so that no failed match is tried again from each later quote.
_STRING = (
    r'"""(?s:.*?)(?:"""|\Z)|"(?:[^"\\\n]|\\.)*+"?'
    r"|'(?:[^'\\\n]|\\.)*+'?|`(?:[^`\\]|\\(?s:.))*+`?"
)
_REST = rf"(?P<string>{_STRING})|[\w$.]+!?(?!=)|[=!:]?=+|[][(){{}},:]"
_SLASH_TOKENS = re.compile(rf"(?P<comment>//.*|/\*(?s:.*?)(?:\*/|\Z))|{_REST}|[\w$.]+")
_HASH_TOKENS = re.compile(rf"(?P<comment>(?<!\S)#.*)|{_REST}|[\w$.]+")
_HASH_LANGUAGES = (".py", ".rb", ".sh", ".bash", ".bats", ".yaml", ".yml", ".toml")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}

_TEST = re.compile(r"(?:t\.)?(?:test|it)(?:\.(?:only|skip|todo|concurrent))?|t\.Run")
_GROUP = re.compile(r"(?:describe|suite|context)(?:\.\w+)?")
_COMPARISON = re.compile(r"equal|assert_?(?:eq|same)|\.to(?:Be|Contain|Match|Throw)", re.IGNORECASE)
_EXPECTATION = re.compile(r"[\"']?(?:expect|want)", re.IGNORECASE)


class Quoted(NamedTuple):
    """A string, without its quotes and escapes, and where in the file it starts."""

    text: str
    role: Role
    offset: int


@dataclass
class _Call:
    name: str
    argument: int = 0


def quoted_in(path: str, source: str) -> Iterator[Quoted]:
    """Each string outside the comments."""
    has_hashes = path.endswith(_HASH_LANGUAGES) or source.startswith("#!/bin/")
    brackets = [("", _Call(""))]
    before = last = ""
    for match in (_HASH_TOKENS if has_hashes else _SLASH_TOKENS).finditer(source):
        token, (bracket, call) = match[0], brackets[-1]
        if match.lastgroup == "comment":
            continue
        if match.lastgroup == "string":
            text = _ESCAPE.sub(lambda m: _ESCAPED.get(m[1], m[1]), token.strip(token[0]))
            yield Quoted(text, _role(call, before, last), match.start())
        elif token in ("(", "[", "{"):
            brackets.append((token, _Call(last[-80:]) if token == "(" else call))
        elif token in (")", "]", "}") and bracket:
            brackets.pop()
        elif token == "," and bracket == "(":
            call.argument += 1
        before, last = last, token


def _role(call: _Call, before: str, last: str) -> Role:
    if last == "(" and _TEST.fullmatch(call.name):
        return "test"
    if last == "(" and _GROUP.fullmatch(call.name):
        return "group"
    # A third argument is the message of a failure.
    is_compared = call.argument < 2 and _COMPARISON.search(call.name)
    is_named = last in (":", "=", ":=") and _EXPECTATION.match(before)
    return "expected" if is_compared or is_named or last in ("==", "===", "!=", "!==") else "other"

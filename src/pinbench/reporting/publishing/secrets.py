"""Telling a secret in any bytes, without ever repeating it."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from html import escape
from itertools import chain

from pinbench.store.redaction import MARK, SHORTEST_SECRET
from pinbench.store.secret_shapes import REACH, SHAPES

_SECRET_NAME = re.compile(r"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD)$")
_CONTEXT = 32


@dataclass(frozen=True)
class Sighting:
    """Something that may not be published."""

    line: int
    what: str
    fingerprint: str | None
    """None for a key of the user's, which nothing can declare harmless."""


def keys_in(environ: Mapping[str, str], key_variable: str | None) -> dict[str, str]:
    """The values of the variables that are named like a secret, and of the campaign's own."""
    named = (name for name in sorted(environ) if name == key_variable or _SECRET_NAME.search(name))
    values = {name: environ[name].strip() for name in named}
    return {name: value for name, value in values.items() if len(value) >= SHORTEST_SECRET}


def fingerprint(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()[:12]


class Finder:
    """Finds the user's keys, and all that has a known secret's shape."""

    def __init__(self, keys: Mapping[str, str]) -> None:
        self._keys = {
            spelling.encode(errors="surrogateescape"): name
            for name, value in keys.items()
            # A provider's key is sent without the white space that a paste may have put in it.
            for spelling in (value, "".join(value.split()), json.dumps(value)[1:-1], escape(value))
        }
        self._reach = max([REACH, *map(len, self._keys)])
        self._shapes = [
            (re.compile(sign), [*map(re.compile, each)]) for sign, each in SHAPES.items()
        ]

    def find(self, chunks: Iterable[bytes]) -> Iterator[Sighting]:
        """How the bytes are cut into chunks makes no difference."""
        window, start, lines = b"", 0, 1
        for chunk in chain(chunks, [None]):
            window += chunk or b""
            # A match that starts later may not have ended yet.
            end = len(window) if chunk is None else len(window) - self._reach
            if end <= start:
                continue
            for place, what, mark in sorted(self._matches(window, start, end), key=_first):
                yield Sighting(lines + window.count(b"\n", 0, place), what, mark)
            dropped = max(end - _CONTEXT, 0)
            lines += window.count(b"\n", 0, dropped)
            window, start = window[dropped:], end - dropped

    def _matches(self, data: bytes, start: int, end: int) -> Iterator[tuple[int, str, str | None]]:
        for value, name in self._keys.items():
            place = data.find(value, start)
            while 0 <= place < end:
                yield place, f"the value of {name}", None
                place = data.find(value, place + 1)
        for sign, patterns in self._shapes:
            for pattern in patterns if sign.search(data, start) else ():
                for match in pattern.finditer(data, start):
                    secret = match[match.lastindex or 0]
                    if match.start() < end and secret != MARK:
                        yield match.start(), "the shape of a secret", fingerprint(secret)


def _first(match: tuple[int, str, str | None]) -> int:
    return match[0]

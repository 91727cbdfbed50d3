"""Keeping secrets out of what is stored or printed.

Besides exact values, it finds the formats of known kinds of secret. Each pattern starts with a
literal, which makes it fast, and matches fewer than REACH bytes, which lets a stream be cleaned in
pieces. What it replaces (its group, if it has one) holds no quote and no half of an escape, so JSON
stays valid. Only a private key spans lines.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import BinaryIO

REACH = 16_384
_KEY_BLOCK_START = b"-----BEGIN "

_KEY_LABEL = rb"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_BEARER = rb"[\w.~+/=-]"
_ASSIGNED = rb"""[\\"' :=]{1,12}([A-Za-z0-9+/=]{40,4096})"""
# `sk-` also ends words such as "task-". A letter before it may end an escape or a colour, though.
_STARTS_A_WORD = rb"(?:(?<![A-Za-z]sk-)|(?<=\\[nrt]sk-)|(?<=\dmsk-))"

# Every pattern costs a pass over the data. So patterns are grouped under a sign that all their
# matches hold, and are tried only where one pass has found that sign.
SHAPES: dict[bytes, tuple[bytes, ...]] = {
    rb"-(?:(?<=sk-)|(?<=xox.-)|(?<=xapp-)|(?<=GOCSPX-)|BEGIN )": (
        # Anthropic and OpenAI
        rb"sk-(?:ant-[a-z]{2,8}\d\d-[\w-]{8,512}|[A-Za-z0-9]{32,512}|"
        + _STARTS_A_WORD
        + rb"(?:ant|proj|svcacct|admin|or)-[\w-]{20,512})",
        # Slack
        rb"x(?:ox[abeoprs]|app)-\d[A-Za-z0-9-]{9,512}",
        # Google
        rb"GOCSPX-[\w-]{20,512}",
        # A private key, whole or cut short
        _KEY_BLOCK_START
        + _KEY_LABEL
        + rb'(?:(?:[^"-]|-(?!----)){16,16000}-----END '
        + _KEY_LABEL
        + rb"|(?:(?:\s|\\{1,4}[rn]){0,4}[A-Za-z0-9+/=]{16,76}){1,160})",
    ),
    rb"_(?<=(?:gh.|hub|npm|AWS|aws)_)": (
        rb"gh[pousr]_[A-Za-z0-9]{30,512}",
        rb"github_pat_\w{22,512}",
        rb"npm_[A-Za-z0-9]{36,512}",
        rb"AWS_(?:SECRET_ACCESS_KEY|SESSION_TOKEN)" + _ASSIGNED,
        rb"aws_(?:secret_access_key|session_token)" + _ASSIGNED,
    ),
    rb"A(?:[KS]IA|Iza|ccessKey)": (
        # AWS
        rb"A[KS]IA(?<![A-Z]A.IA)[A-Z0-9]{16}(?![A-Z0-9])",
        rb"SecretAccessKey" + _ASSIGNED,
        # Google
        rb"AIza[\w-]{35}",
    ),
    # Google
    rb"29\.(?<=ya29\.)": (rb"ya29\.[\w.-]{20,4096}",),
    # A short bearer token needs a digit, to tell it from prose such as "Bearer authentication".
    rb"earer ": (
        rb"earer (?<=[Bb]earer ) {0,8}(%s{20,8192}|(?=%s{0,18}\d)%s{8,19})" % ((_BEARER,) * 3),
    ),
    rb"://": (
        # A password in an address, and Slack's webhooks
        rb'://(?:[^\s:/?#"\\]{0,256}:([^\s/?#"\\]{1,512})@'
        rb"|hooks\.slack\.com/services/([A-Za-z0-9/]{20,256}))",
    ),
}


_COMPILED_SHAPES = [(re.compile(sign), [*map(re.compile, each)]) for sign, each in SHAPES.items()]

MARK = b"[redacted]"
SHORTEST_SECRET = 8

_PIECE = 2**18
_CONTEXT = 32
_LONGEST_ESCAPE = 6
_ESCAPE = re.compile(rb'\\(?:u[0-9A-Fa-f]{4}|["\\/bfnrt])')


class Redactor:
    """Replaces secrets with `[redacted]`. An instance is falsy if it was given no secret values."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self.secrets = frozenset(value for value in secrets if len(value) >= SHORTEST_SECRET)
        self._values = [_encode(value) for value in self.secrets]

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def exact(self, data: bytes) -> bytes:
        """Replace the given secret values in `data`, without looking for known key formats."""
        if not any(value in data for value in self._values):
            return data
        return b"".join(self.exact_chunks([data]))

    def exact_chunks(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Replace the given secret values in a stream of chunks that may not fit in memory."""
        scanner = _Scanner(self._values, shapes=False)
        for chunk in chunks:
            yield scanner.feed(chunk)
        yield scanner.finish()

    def finds(self, chunks: Iterable[bytes]) -> bool:
        """Whether a stream of chunks contains one of the given secret values."""
        longest = max(map(len, self._values), default=1)
        window = b""
        for chunk in chunks:
            window = window[-longest:] + chunk
            if any(value in window for value in self._values):
                return True
        return False

    def clean(self, text: str) -> str:
        """Replace the given secret values, JSON-escaped or not, and anything in a known key format.

        JSON stays valid, unless a value that was passed in occurs outside its strings.
        """
        cleaned = _Scanner(self._spellings, shapes=True).finish(_encode(text))
        return cleaned.decode("utf-8", "surrogatepass")

    @contextmanager
    def writer(self, file: BinaryIO) -> Iterator[Callable[[bytes], None]]:
        """Yield a function that removes secrets from chunks, as `clean` does, and writes them.

        Whole lines are passed on at once. The rest follows at the end, which leaves the file open.
        """
        scanner = _Scanner(self._spellings, shapes=True)

        def write(chunk: bytes) -> None:
            for start in range(0, len(chunk), _PIECE):
                file.write(scanner.feed(chunk[start : start + _PIECE]))

        try:
            yield write
        finally:
            file.write(scanner.finish())

    @cached_property
    def _spellings(self) -> list[bytes]:
        spellings = set(self.secrets)
        # Twice, for a tool's JSON output inside an agent's JSON event.
        for _ in range(2):
            spellings |= {
                json.dumps(value, ensure_ascii=only_ascii)[1:-1]
                for value in spellings
                for only_ascii in (True, False)
            }
        return [_encode(value) for value in spellings]


class _Scanner:
    """Replaces secrets in a stream. The result does not depend on where the chunks are cut."""

    def __init__(self, values: Sequence[bytes], *, shapes: bool) -> None:
        self._shapes = shapes
        self._values = values
        self._reach = max([REACH, *map(len, values)]) + _LONGEST_ESCAPE
        self._by_line = shapes and not any(b"\n" in value for value in values)
        self._buffer = b""
        # All of these are places in the buffer.
        self._searched = 0
        self._resume: dict[re.Pattern[bytes], int] = {}
        self._spans: list[tuple[int, int]] = []
        self._emitted = 0

    def feed(self, chunk: bytes) -> bytes:
        buffer = self._buffer = self._buffer + chunk
        # Whether a match starts before this place no longer depends on what comes next.
        settled = len(buffer) - self._reach
        if self._by_line:
            key = buffer.find(_KEY_BLOCK_START, max(settled, self._searched))
            line = buffer.rfind(b"\n", self._searched, key if key >= 0 else None) + 1
            if line > max(settled, 0):
                return self._advance(line, line)
        if settled < self._searched + self._reach:
            return b""
        return self._advance(settled, settled - _LONGEST_ESCAPE)

    def finish(self, chunk: bytes = b"") -> bytes:
        self._buffer += chunk
        return self._advance(len(self._buffer), len(self._buffer))

    def _advance(self, search_to: int, emit_to: int) -> bytes:
        self._search(search_to)
        buffer, pieces, waiting = self._buffer, [], []
        for start, end in sorted(self._spans):
            if start >= emit_to:
                waiting.append((start, end))
                continue
            if start >= self._emitted:
                pieces += [buffer[self._emitted : start], MARK]
            self._emitted = max(self._emitted, end)
        pieces.append(buffer[self._emitted : emit_to])

        drop = max(emit_to - _CONTEXT, 0)
        drop -= _backslashes_before(buffer, drop) % 2
        self._buffer = buffer[drop:]
        self._searched = search_to - drop
        self._resume = {key: end - drop for key, end in self._resume.items() if end > search_to}
        self._spans = [(start - drop, end - drop) for start, end in waiting]
        self._emitted = max(self._emitted, emit_to) - drop
        return b"".join(pieces)

    def _search(self, limit: int) -> None:
        for pattern in self._candidates():
            for match in pattern.finditer(self._buffer, self._resume.get(pattern, self._searched)):
                if match.start() >= limit:
                    break
                self._resume[pattern] = match.end()
                start, end = match.span(match.lastindex or 0)
                if self._shapes:
                    start = _escape_around(self._buffer, start)[0]
                    end = _escape_around(self._buffer, end)[1]
                self._spans.append((start, end))

    def _candidates(self) -> Iterator[re.Pattern[bytes]]:
        for value in self._values:
            if value in self._buffer:
                yield re.compile(re.escape(value))
        for sign, patterns in _COMPILED_SHAPES if self._shapes else ():
            if sign.search(self._buffer, self._searched):
                yield from patterns


def _escape_around(data: bytes, place: int) -> tuple[int, int]:
    """Return the span of the JSON escape that `place` lies inside, or an empty span at `place`."""
    backslash = data.rfind(b"\\", max(place - _LONGEST_ESCAPE + 1, 0), place)
    if backslash < 0 or _backslashes_before(data, backslash) % 2:
        return place, place
    escape = _ESCAPE.match(data, backslash)
    return escape.span() if escape and escape.end() > place else (place, place)


def _backslashes_before(data: bytes, place: int) -> int:
    width = 8
    while True:
        window = data[max(place - width, 0) : place]
        run = len(window) - len(window.rstrip(b"\\"))
        if run < width:
            return run
        width *= 8


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")

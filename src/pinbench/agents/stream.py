"""Arithmetic on what agents say they used.

Reading what an agent printed, in bounded memory and without trusting its shape.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pinbench.agents.protocol import Output
from pinbench.store.usage import ModelUsage, Tokens

Event = dict[str, Any]

LINE_LIMIT = 8 * 2**20
"""A longer line is skipped."""

MESSAGE_LIMIT = 100_000
"""Characters kept of a last message."""

CUT = re.compile(r"\n\[\d+ characters cut\]\n")
"""What `as_text` leaves in the middle of a long text."""

WORTH_WAITING = (429, 503, 529)
"""The HTTP statuses of a rate limit and of an overloaded provider."""

_CHUNK = 2**20
_MOST_VALUES = 500_000  # A value of two bytes can take 70 once it is parsed.
_LARGEST_COUNT = 2**53
_OBJECT_LINE = re.compile(rb"\n[ \t\r]*(\{[^\n]*)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(line: bytes) -> Event | None:
    """The JSON object on a line, if that is what it holds."""
    if len(line) > LINE_LIMIT or sum(map(line.count, b"{[,")) > _MOST_VALUES:
        return None
    try:
        value = json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


class Splitter:
    """Finds the JSON objects, one a line, in a stream that comes in pieces."""

    def __init__(self) -> None:
        self._open = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """The objects on the lines that this piece ends."""
        first, last = chunk.find(b"\n"), chunk.rfind(b"\n")
        if first < 0:
            self._extend(chunk)
            return []
        self._extend(chunk[:first])
        lines = [bytes(self._open), *_OBJECT_LINE.findall(chunk, first, last)]
        self._open.clear()
        self._extend(chunk[last + 1 :])
        return [event for line in lines if (event := parse(line)) is not None]

    def _extend(self, piece: bytes) -> None:
        # One byte over the limit is enough for `parse` to refuse the line.
        self._open += piece[: LINE_LIMIT + 1 - len(self._open)]


def events(path: Path) -> Iterator[Event]:
    """The JSON objects in a stored stream. Every other line is passed over."""
    splitter = Splitter()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield from splitter.feed(chunk)
    yield from splitter.feed(b"\n")


def tail(path: Path, size: int) -> bytes:
    """The last `size` bytes before the blank space that a file ends with."""
    with path.open("rb") as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(0, end - _CHUNK))
            kept = len(file.read(end - start).rstrip())
            end = start + kept
            if kept:
                break
        start = file.seek(max(0, end - size))
        return file.read(end - start)


def last_words(path: Path) -> str:
    """The end of a stream, where a program says why it failed."""
    return tail(path, 2000).decode(errors="replace").strip()


def could_not_start(output: Output) -> bool:
    """Whether the sandbox says so. A script that calls a missing program exits 127 as well."""
    said = last_words(output.stderr)
    alone = "\n" not in said and not output.stdout.stat().st_size
    return output.exit_code in (126, 127) and said.startswith("pinbench: ") and alone


def no_answer(output: Output) -> str:
    """The message of a start that ended without giving one."""
    return f"Exit code {output.exit_code}, with no answer. {last_words(output.stderr)}".strip()


def says(error: str, words: str) -> bool:
    """Whether an error's opening has these words. The rest may quote a whole request."""
    return bool(re.search(words, error[:300], re.IGNORECASE))


def as_text(value: object, limit: int = MESSAGE_LIMIT) -> str:
    """A string that can be stored, with its middle cut out if it is long. Else empty."""
    if not isinstance(value, str):
        return ""
    if len(value) > limit:
        half = limit // 2
        value = f"{value[:half]}\n[{len(value) - 2 * half} characters cut]\n{value[-half:]}"
    # JavaScript cuts strings inside a pair, and UTF-8 cannot hold the half that is left.
    return _SURROGATE.sub("\ufffd", value)


def as_name(value: object) -> str:
    """A short string, such as an id or the name of a tool. Else empty."""
    return as_text(value, 256)


def as_object(value: object) -> Event:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Event]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_names(value: object) -> list[str]:
    return [name for item in value if (name := as_name(item))] if isinstance(value, list) else []


def as_amount(value: object) -> float | None:
    """A finite number that is not negative. Anything else is unknown."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return abs(float(value)) if 0 <= value <= _LARGEST_COUNT else None


def as_count(value: object) -> int | None:
    """A whole number that is not negative. Anything else is unknown."""
    amount = as_amount(value)
    return int(amount) if amount is not None and amount.is_integer() else None


Account = Mapping[str, ModelUsage]

MOST_MODELS = 100
"""No session uses more. A stream that names more must not fill the memory."""


def read_tokens(usage: object, names: tuple[str, str, str, str]) -> Tokens:
    """Counts by an agent's names for input, output, cache reads and cache writes."""
    fresh, output, read, written = (as_count(as_object(usage).get(name)) or 0 for name in names)
    return Tokens(input=fresh, output=output, cache_read=read, cache_write=written)


def read_inclusive_tokens(usage: object, names: tuple[str, str, str, str]) -> Tokens:
    """The same, from an agent whose input count includes the cached tokens."""
    tokens = read_tokens(usage, names)
    fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
    return tokens.model_copy(update={"input": fresh})


def total_tokens(account: Account) -> Tokens:
    return sum((used.tokens for used in account.values()), Tokens())


def less(whole: Tokens, part: Tokens) -> Tokens | None:
    """What is left of `whole`. None if it does not hold `part`."""
    left = {kind: number - getattr(part, kind) for kind, number in whole}
    return Tokens(**left) if min(left.values()) >= 0 else None


def without(total: Account, carried: Account) -> Account | None:
    """A running total less what earlier starts used. None if it cannot include that."""
    rest = dict(total)
    for model, before in carried.items():
        if model not in rest or (tokens := less(rest[model].tokens, before.tokens)) is None:
            return None
        now = rest.pop(model)
        cost = None
        if now.cost_usd is not None and before.cost_usd is not None:
            cost = max(0.0, now.cost_usd - before.cost_usd)
        if tokens.total:
            rest[model] = now.model_copy(update={"tokens": tokens, "cost_usd": cost})
    return rest


def most(one: Tokens, other: Tokens) -> Tokens:
    """The best lower bound that two lower bounds give."""
    return Tokens(**{kind: max(number, getattr(other, kind)) for kind, number in one})


def commonest(replies: Mapping[str, int]) -> str | None:
    return max(replies, key=replies.__getitem__, default=None)

"""Reading an agent's output and adding up its usage, in bounded memory and trusting no shape."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pinbench.agents.protocol import Output
from pinbench.spec.text import as_amount as as_amount
from pinbench.spec.text import as_count as as_count
from pinbench.spec.text import as_object as as_object
from pinbench.spec.text import as_objects as as_objects
from pinbench.spec.text import json_object
from pinbench.store.usage import ModelUsage, Tokens

Event = dict[str, Any]

LINE_LIMIT = 8 * 2**20
"""The longest line of output that is parsed, in bytes. A longer one is skipped."""

MESSAGE_LIMIT = 100_000
"""How many characters of an agent's last message are kept."""

CUT = re.compile(r"\n\[\d+ characters cut\]\n")
"""Matches the mark that `as_text` puts where it cuts a long text."""

_CHUNK = 2**20
_MOST_VALUES = 500_000  # A value of two bytes can take 70 once it is parsed.
_OBJECT_LINE = re.compile(rb"\n[ \t\r]*(\{[^\n]*)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parse(line: bytes) -> Event | None:
    """Parse a line as a JSON object. Return None if it is anything else, or too large."""
    if len(line) > LINE_LIMIT or sum(map(line.count, b"{[,")) > _MOST_VALUES:
        return None
    try:
        return json_object(line.decode(errors="replace"))
    except ValueError:
        return None


class Splitter:
    """Finds the JSON objects, one a line, in a stream that comes in pieces."""

    def __init__(self) -> None:
        self._open = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        """Take the next piece of the stream, and return the objects on the lines it ends."""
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
    """Yield the JSON objects in a file, one a line, and skip all other lines."""
    splitter = Splitter()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            yield from splitter.feed(chunk)
    yield from splitter.feed(b"\n")


def tail(path: Path, size: int) -> bytes:
    """Return the last `size` bytes of a file, ignoring trailing whitespace."""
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
    """Return the end of an output file, where a program usually says why it failed."""
    return tail(path, 2000).decode(errors="replace").strip()


def could_not_start(output: Output) -> bool:
    """Whether the sandbox reported that it could not start the agent's program.

    The exit code alone cannot tell: a script that calls a missing program exits 127 as well.
    """
    said = last_words(output.stderr)
    alone = "\n" not in said and not output.stdout.stat().st_size
    return output.exit_code in (126, 127) and said.startswith("pinbench: ") and alone


def no_answer(output: Output) -> str:
    """Describe a session that ended with no message, by its exit code and its last errors."""
    return f"Exit code {output.exit_code}, with no answer. {last_words(output.stderr)}".strip()


def says(error: str, words: str) -> bool:
    """Whether the start of an error matches `words`. The rest may quote a whole request."""
    return bool(re.search(words, error[:300], re.IGNORECASE))


def as_text(value: object, limit: int = MESSAGE_LIMIT) -> str:
    """Return a string that is safe to store, with its middle cut if long. A non-string gives ""."""
    if not isinstance(value, str):
        return ""
    if len(value) > limit:
        half = limit // 2
        value = f"{value[:half]}\n[{len(value) - 2 * half} characters cut]\n{value[-half:]}"
    # JavaScript cuts strings inside a pair, and UTF-8 cannot hold the half that is left.
    return _SURROGATE.sub("\ufffd", value)


def as_name(value: object) -> str:
    """Return a short string, such as an id or a tool's name. A non-string gives ""."""
    return as_text(value, 256)


def as_names(value: object) -> list[str]:
    return [name for item in value if (name := as_name(item))] if isinstance(value, list) else []


Account = Mapping[str, ModelUsage]

MOST_MODELS = 100
"""The most models that are counted in a session, so that bad output cannot fill the memory."""


def read_tokens(usage: object, names: tuple[str, str, str, str]) -> Tokens:
    """Read token counts, given the agent's keys for input, output, cache reads and cache writes."""
    fresh, output, read, written = (as_count(as_object(usage).get(name)) or 0 for name in names)
    return Tokens(input=fresh, output=output, cache_read=read, cache_write=written)


def read_inclusive_tokens(usage: object, names: tuple[str, str, str, str]) -> Tokens:
    """Read token counts from an agent whose input count includes the cached tokens."""
    tokens = read_tokens(usage, names)
    fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
    return tokens.model_copy(update={"input": fresh})


def total_tokens(account: Account) -> Tokens:
    return sum((used.tokens for used in account.values()), Tokens())


def less(whole: Tokens, part: Tokens) -> Tokens | None:
    """Subtract `part` from `whole`. Return None if any count would be negative."""
    left = {kind: number - getattr(part, kind) for kind, number in whole}
    return Tokens(**left) if min(left.values()) >= 0 else None


def without(total: Account, carried: Account) -> Account | None:
    """Subtract earlier starts' usage from a running total. Return None if it is too small."""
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
    """Return the larger of each kind of token count."""
    return Tokens(**{kind: max(number, getattr(other, kind)) for kind, number in one})


def commonest(replies: Mapping[str, int]) -> str | None:
    return max(replies, key=replies.__getitem__, default=None)

"""Reading the records of a log file, which may be compressed, damaged or still being written."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json

from pinbench.agents.stream import LINE_LIMIT, Event, parse
from pinbench.spec.text import as_objects, as_text

UNREADABLE = "unreadable files"
BROKEN = "lines that are not a JSON object"
TOO_LONG = "lines that are too long"
UNKNOWN = "records of an unknown kind"
TOO_LARGE = "files that are too large"
MALFORMED = "records of an unexpected form"

_ZSTD = b"\x28\xb5\x2f\xfd"
_BUFFER = 2**16
_LINE_START = 600
_DOCUMENT_LIMIT = 64 * 2**20
_YEARS = range(1971, 9999)


def records(
    file: Path,
    skipped: Counter[str],
    unwanted: re.Pattern[bytes] | None = None,
    most: int | None = None,
) -> Iterator[tuple[int, Event]]:
    """Yield each record with its line's number, and count in `skipped` what cannot be read.

    A whole line that has `unwanted` near its start is not parsed. `most` limits the lines read.
    """
    try:
        for number, line in enumerate(islice(_lines(file), most), 1):
            if line is None:
                skipped[TOO_LONG] += 1
            elif unwanted and line.endswith(b"}\n") and unwanted.search(line, 0, _LINE_START):
                continue
            elif (record := parsed(line)) is not None:
                yield number, record
            elif line.strip():
                skipped[BROKEN] += 1
    except OSError:
        skipped[UNREADABLE] += 1


def start_of(file: Path, size: int) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def document(file: Path, skipped: Counter[str]) -> Event:
    """Return the JSON object that is a whole file, or count the file and return an empty one."""
    try:
        if (size := file.stat().st_size) > _DOCUMENT_LIMIT:
            skipped[TOO_LARGE] += 1
            return {}
        found = parsed(start_of(file, size).removeprefix(b"\xef\xbb\xbf"))
    except OSError:
        found = None
    skipped.update([UNREADABLE] if found is None else [])
    return found or {}


def last_time(file: Path) -> datetime | None:
    return next(filter(None, map(time_of, last_records(file))), None)


def last_records(file: Path) -> Iterator[Event]:
    """Yield the records near the end of an uncompressed file, the last one first."""
    with file.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _BUFFER))
        lines = stream.read(_BUFFER).splitlines()
    yield from filter(None, map(parsed, reversed(lines)))


def is_earlier_copy(file: Path, longer: Path) -> bool:
    """Whether the other file begins with all of this one."""
    try:
        with file.open("rb") as one, longer.open("rb") as other:
            pieces = iter(lambda: one.read(_BUFFER), b"")
            return all(piece == other.read(len(piece)) for piece in pieces)
    except OSError:
        return False


def time_of(record: Event) -> datetime | None:
    """Return a record's time. One that names no time zone is taken as UTC."""
    try:
        time = datetime.fromisoformat(record.get("timestamp", ""))
    except (TypeError, ValueError):
        return None
    if time.year not in _YEARS:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def text_of(content: object) -> str:
    """Return the whole text of a message's content, which is a string or a list of blocks."""
    return as_text(content) or "\n".join(as_text(each.get("text")) for each in as_objects(content))


def _lines(file: Path) -> Iterator[bytes | None]:
    with file.open("rb", buffering=_BUFFER) as stream:
        is_compressed = stream.read(len(_ZSTD)) == _ZSTD
        stream.seek(0)
        if not is_compressed:
            yield from _bounded_lines(stream)
            return
        import zstandard

        try:
            reader = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
            yield from _bounded_lines(io.BufferedReader(reader, _BUFFER))
        except zstandard.ZstdError as error:
            raise OSError(str(error)) from error


def _bounded_lines(stream: BinaryIO) -> Iterator[bytes | None]:
    """Yield each line, or None in place of one that is too long to hold."""
    while line := stream.readline(LINE_LIMIT):
        if len(line) < LINE_LIMIT:
            yield line
            continue
        while line and not line.endswith(b"\n"):
            line = stream.readline(LINE_LIMIT)
        yield None


def parsed(line: bytes) -> Event | None:
    """Parse a JSON object whose texts are all safe to print. Return None for anything else."""
    try:
        record = from_json(line, cache_strings="keys")
    except ValueError:
        # The quick parser refuses bad UTF-8, and the half of a pair that JavaScript's cuts leave.
        try:
            lenient = parse(line.removeprefix(b"\xef\xbb\xbf"))
            record = from_json(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            return None
    return record if isinstance(record, dict) else None

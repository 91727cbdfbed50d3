"""Searching what is to be published or exported for secrets, without ever printing one."""

import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from html import escape
from itertools import chain
from operator import itemgetter
from pathlib import Path

from pinbench.errors import PinbenchError, count, first_few, listing
from pinbench.evidence.bundle import entries_of, objects_of
from pinbench.spec.text import decoded
from pinbench.store.git.objects import CHUNK, SIGNATURE, Database, read_chunks
from pinbench.store.git.project import files_in_tree, inspect
from pinbench.store.redaction import MARK, REACH, SHAPES, SHORTEST_SECRET, Redactor
from pinbench.store.snapshots import printable

_SECRET_NAME = re.compile(r"(?i)(?:^|_)(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD)$")
_CONTEXT = 32


@dataclass(frozen=True)
class Sighting:
    """A possible secret found in a file: its line, its kind and its fingerprint."""

    line: int
    what: str
    fingerprint: str | None
    """A short hash of the secret. None for the user's own key, which cannot be allowed."""


def keys_in(environ: Mapping[str, str], key_variable: str | None) -> dict[str, str]:
    """Return the environment variables that hold secrets, by their names or as `key_variable`."""
    named = (name for name in sorted(environ) if name == key_variable or _SECRET_NAME.search(name))
    values = {name: environ[name].strip() for name in named}
    return {name: value for name, value in values.items() if len(value) >= SHORTEST_SECRET}


def fingerprint(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()[:12]


class Finder:
    """Searches bytes for the user's API keys, and for text in the format of a known secret."""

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
        """Yield each possible secret in a stream, even one that spans two chunks."""
        window, start, lines = b"", 0, 1
        for chunk in chain(chunks, [None]):
            window += chunk or b""
            # A match that starts later may not have ended yet.
            end = len(window) if chunk is None else len(window) - self._reach
            if end <= start:
                continue
            for place, what, mark in sorted(self._matches(window, start, end), key=itemgetter(0)):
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


_COMPRESSED = (b"\x78", b"\x1f\x8b")
_LARGEST_UNPACKED = 2**30
_MOST_LISTED = 300

Found = Iterator[tuple[str, Sighting]]


def scan(
    folder: Path,
    snapshots: Database,
    roots: Mapping[str, str],
    keys: Mapping[str, str],
    allowed: Path,
) -> list[str]:
    """Raise an error if `folder` holds a secret. Return the fingerprints `allowed` let through.

    `roots` has a name for each tree of `snapshots`, a repository inside `folder`.
    """
    finder = Finder(keys)
    found = chain(_in_files(finder, folder, snapshots.path), _in_trees(finder, snapshots, roots))
    why = "Hashes cover these files, so replacing a secret in them would falsify the evidence."
    return _judge(found, keys, allowed, "The evidence", why)


def scan_export(texts: Iterable[tuple[str, str]], keys: Mapping[str, str], allowed: Path) -> None:
    """Raise an error if one of these named texts holds a secret that `allowed` does not list."""
    finder = Finder(keys)
    found = (
        (name, each)
        for name, text in texts
        for each in finder.find([text.encode(errors="backslashreplace")])
    )
    _judge(found, keys, allowed, "The export", "Nothing was exported.")


def _judge(
    found: Found, keys: Mapping[str, str], allowed: Path, subject: str, outcome: str
) -> list[str]:
    harmless = _read_harmless(allowed)
    places: dict[tuple[str, str | None], list[str]] = {}
    for place, each in found:
        places.setdefault((each.what, each.fingerprint), []).append(f"{place}:{each.line}")
    if refused := {kind: where for kind, where in places.items() if kind[1] not in harmless}:
        # A file's name can be the secret.
        refusal = _refusal(refused, allowed, subject, outcome)
        raise PinbenchError(Redactor(keys.values()).clean(refusal))
    return sorted(mark for _, mark in places if mark)


def _read_harmless(path: Path) -> set[str]:
    text = decoded(path.read_bytes()) if path.is_file() else ""
    marks = set()
    for number, line in enumerate(text.splitlines(), 1):
        if mark := line.partition("#")[0].strip():
            if not re.fullmatch("[0-9a-f]{12}", mark):
                raise PinbenchError(
                    f"{path}:{number} is not a fingerprint. "
                    "Write one on each line, as `publish` prints them, and a comment after #."
                )
            marks.add(mark)
    return marks


def _in_files(finder: Finder, folder: Path, repository: Path) -> Found:
    for path in entries_of(folder):
        name = path.relative_to(folder).as_posix()
        contents: list[Iterable[bytes]] = [[os.fsencode(name)]]
        if path.is_symlink():
            contents.append([os.readlink(os.fsencode(path))])
        elif path.is_file() and not path.is_relative_to(repository / "objects"):
            contents += [
                read_chunks(path.open("rb")),
                _unpacked(read_chunks(path.open("rb")), name),
            ]
        yield from ((printable(name), each) for part in contents for each in finder.find(part))


def _in_trees(finder: Finder, database: Database, roots: Mapping[str, str]) -> Found:
    for object_id, kind, root, path in objects_of(database, roots):
        place = f"{roots[root]}: {printable(path) or '.'}"
        chunks = iter(database.open(object_id, kind).chunks)
        start = next(chunks, b"")
        found = [*finder.find(chain([start], chunks))]
        if kind == "blob" and start.startswith(_COMPRESSED):
            found += finder.find(_unpacked(database.open(object_id, kind).chunks, place))
        elif kind == "blob" and start.startswith(SIGNATURE):
            try:
                with inspect(files_in_tree(database, root)) as history:
                    for stream in history.unpack(path, _LARGEST_UNPACKED):
                        found += finder.find(stream.chunks)
            except (ValueError, KeyError):
                mark = fingerprint(object_id.encode())
                found.append(Sighting(1, "a git pack that cannot be searched", mark))
        yield from ((place, each) for each in found)


def _unpacked(chunks: Iterable[bytes], place: str) -> Iterator[bytes]:
    """Decompress zlib or gzip data as far as possible. Other data yields nothing."""
    unpacker, size = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with suppress(zlib.error):
        for chunk in chunks:
            while not unpacker.eof and (piece := unpacker.decompress(chunk, CHUNK)):
                if (size := size + len(piece)) > _LARGEST_UNPACKED:
                    raise PinbenchError(f"{place} unpacks to over 1 GiB, too much to search.")
                yield piece
                chunk = unpacker.unconsumed_tail
            if unpacker.eof:
                return


def _refusal(
    found: Mapping[tuple[str, str | None], list[str]], harmless: Path, subject: str, outcome: str
) -> str:
    lines = [
        f"{where[0]}: {what}{f', fingerprint {mark}' if mark else ''}"
        + (f" (and {count(len(where) - 1, 'more place')})" if len(where) > 1 else "")
        for (what, mark), where in sorted(found.items(), key=lambda item: item[0][1] is not None)
    ]
    fixes = [outcome]
    if any(mark is None for _, mark in found):
        fixes.append("If a variable is a placeholder, or its key is revoked, unset it.")
    if any(mark for _, mark in found):
        fixes.append(
            f"If a text is made up, or revoked, put its fingerprint in pins/{harmless.name}."
        )
    heading = f"{subject} may hold {count(len(found), 'secret')}:"
    return listing(heading, first_few(lines, _MOST_LISTED), "\n".join(fixes))

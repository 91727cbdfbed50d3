"""Git's objects as bytes.

Trees are encoded here because libgit2 refuses names that an agent can create, such as `.GIT`.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

FILE = 0o100644
EXECUTABLE = 0o100755
LINK = 0o120000
FOLDER = 0o40000

KINDS = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
OBJECT_ID = re.compile("[0-9a-f]{40}")
CHUNK = 2**20

Entry = tuple[int, str]
"""A mode and an object id."""

_HEADER = re.compile(rb"(commit|tree|blob|tag) (\d{1,20})\0")
_TREE_ENTRY = re.compile(rb"([0-7]{5,6}) ([^\0]+)\0(.{20})", re.DOTALL)


@dataclass(frozen=True)
class Stream:
    """An object whose content can be read once, piece by piece."""

    kind: str
    size: int
    chunks: Iterable[bytes]

    @classmethod
    def of(cls, kind: str, content: bytes) -> "Stream":
        return cls(kind, len(content), (content,))

    @property
    def header(self) -> bytes:
        return f"{self.kind} {self.size}\0".encode()

    def identify(self) -> str:
        hashed = hashlib.sha1(self.header)
        for chunk in self.chunks:
            hashed.update(chunk)
        return hashed.hexdigest()

    def checked(self, expected: str) -> "Stream":
        """The same object, which raises ValueError at its end if it has another id."""

        def chunks() -> Iterator[bytes]:
            hashed = hashlib.sha1(self.header)
            for chunk in self.chunks:
                hashed.update(chunk)
                yield chunk
            if hashed.hexdigest() != expected:
                raise ValueError("the content does not match its id")

        return Stream(self.kind, self.size, chunks())


def identify(kind: str, content: bytes) -> str:
    return hashlib.sha1(b"%s %d\0%s" % (kind.encode(), len(content), content)).hexdigest()


def encode_tree(entries: Mapping[str, Entry]) -> bytes:
    rows = []
    for name, (mode, object_id) in entries.items():
        raw = os.fsencode(name)
        order = raw + b"/" if mode == FOLDER else raw
        rows.append((order, b"%o %s\0%s" % (mode, raw, bytes.fromhex(object_id))))
    return b"".join(row for _, row in sorted(rows))


def parse_tree(content: bytes) -> dict[str, Entry]:
    """A tree's entries. Raises ValueError for one that no folder could have given."""
    entries: dict[str, Entry] = {}
    position = 0
    while position < len(content):
        match = _TREE_ENTRY.match(content, position)
        if not match:
            raise ValueError("it is not a tree")
        name = os.fsdecode(match[2])
        if "/" in name or name in (".", "..", ".git") or name in entries:
            raise ValueError(f"it holds the name {name!r}")
        entries[name] = (int(match[1], 8), match[3].hex())
        position = match.end()
    return entries


def read_chunks(file: BinaryIO) -> Iterator[bytes]:
    """The rest of a file, which is closed afterwards."""
    with file:
        while chunk := file.read(CHUNK):
            yield chunk


def deflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(zlib.Z_BEST_SPEED)
    for chunk in chunks:
        yield compressor.compress(chunk)
    yield compressor.flush()


def inflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Decompress in pieces of bounded size. Raises ValueError where the data goes wrong."""
    decompressor = zlib.decompressobj()
    try:
        for chunk in chunks:
            while piece := decompressor.decompress(chunk, CHUNK):
                yield piece
                if decompressor.eof:
                    return
                chunk = decompressor.unconsumed_tail
            if decompressor.eof:
                return
    except zlib.error as error:
        raise ValueError(str(error)) from error
    raise ValueError("it is cut short")


def encode_loose(stream: Stream) -> Iterator[bytes]:
    return deflate(chain([stream.header], stream.chunks))


def parse_loose(chunks: Iterable[bytes]) -> Stream:
    pieces = inflate(chunks)
    first = next(pieces, b"")
    header = _HEADER.match(first)
    if not header:
        raise ValueError("it has no header")
    return Stream(header[1].decode(), int(header[2]), chain([first[header.end() :]], pieces))

"""Git's object and pack formats, and reading objects from the snapshot repository.

Trees are encoded here because libgit2 refuses names that an agent can create, such as `.GIT`.
"""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, chain
from pathlib import Path
from typing import BinaryIO

import pygit2

from pinbench.errors import PinbenchError

FILE = 0o100644
EXECUTABLE = 0o100755
LINK = 0o120000
FOLDER = 0o40000

KINDS = {1: "commit", 2: "tree", 3: "blob", 4: "tag"}
OBJECT_ID = re.compile("[0-9a-f]{40}")
CHUNK = 2**20

Entry = tuple[int, str]
"""A tree entry: a file mode and an object id."""

_HEADER = re.compile(rb"(commit|tree|blob|tag) (\d{1,20})\0")
_TREE_ENTRY = re.compile(rb"([0-7]{5,6}) ([^\0]+)\0(.{20})", re.DOTALL)


@dataclass(frozen=True)
class Stream:
    """A git object whose content can be read once, piece by piece."""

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
        """Wrap the stream so that it raises ValueError at its end unless its id is `expected`."""

        def chunks() -> Iterator[bytes]:
            hashed = hashlib.sha1(self.header)
            for chunk in self.chunks:
                hashed.update(chunk)
                yield chunk
            if hashed.hexdigest() != expected:
                raise ValueError("the content does not match its id")

        return Stream(self.kind, self.size, chunks())


def encode_tree(entries: Mapping[str, Entry]) -> bytes:
    rows = []
    for name, (mode, object_id) in entries.items():
        raw = os.fsencode(name)
        order = raw + b"/" if mode == FOLDER else raw
        rows.append((order, b"%o %s\0%s" % (mode, raw, bytes.fromhex(object_id))))
    return b"".join(row for _, row in sorted(rows))


def parse_tree(content: bytes) -> dict[str, Entry]:
    """Parse a git tree's entries. Raise ValueError if it is malformed or has unsafe names."""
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
    """Yield the rest of a file in chunks, and then close it."""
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


SIGNATURE = b"PACK\0\0\0"

_NUMBERS = {kind: number for number, kind in KINDS.items()}
_FAR = 2**31
_OPEN_PACKS = 128


class PackWriter:
    """Writes a git pack with no deltas, in bounded memory. The same objects give the same bytes."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._places: dict[str, tuple[int, int]] = {}
        self._offset = file.write(bytes(12))

    def add(self, object_id: str, stream: Stream) -> None:
        header = bytearray([_NUMBERS[stream.kind] << 4 | stream.size & 15])
        size = stream.size >> 4
        while size:
            header[-1] |= 128
            header.append(size & 127)
            size >>= 7
        start, checksum = self._offset, zlib.crc32(header)
        self._offset += self._file.write(header)
        for piece in deflate(stream.chunks):
            checksum = zlib.crc32(piece, checksum)
            self._offset += self._file.write(piece)
        self._places[object_id] = (start, checksum)

    def finish(self) -> tuple[str, bytes]:
        """Complete the pack. Return its file name without a suffix, and its index's content."""
        self._file.seek(0)
        self._file.write(SIGNATURE + struct.pack(">BI", 2, len(self._places)))
        self._file.seek(0)
        hashed = hashlib.sha1()
        while chunk := self._file.read(CHUNK):
            hashed.update(chunk)
        self._file.write(hashed.digest())
        self._file.flush()
        return f"pack-{hashed.hexdigest()}", self._index(hashed.digest())

    def _index(self, pack_checksum: bytes) -> bytes:
        ids = sorted(self._places)
        counts = [0] * 256
        checksums, offsets = [], []
        far_offsets: list[int] = []
        for object_id in ids:
            counts[int(object_id[:2], 16)] += 1
            offset, checksum = self._places[object_id]
            checksums.append(checksum)
            offsets.append(offset if offset < _FAR else _FAR | len(far_offsets))
            if offset >= _FAR:
                far_offsets.append(offset)
        content = (
            struct.pack(">4s257I", b"\xfftOc", 2, *accumulate(counts))
            + bytes.fromhex("".join(ids))
            + struct.pack(
                f">{2 * len(ids)}I{len(far_offsets)}Q", *checksums, *offsets, *far_offsets
            )
            + pack_checksum
        )
        return content + hashlib.sha1(content).digest()


@contextmanager
def libgit2_errors() -> Iterator[None]:
    """Raise ValueError in place of whatever libgit2 raises for damaged data."""
    try:
        yield
    except (pygit2.GitError, KeyError, OSError, MemoryError) as error:
        raise ValueError(str(error)) from error


class PackReader:
    """Reads the git packs of an `objects` folder. A damaged pack raises ValueError.

    This is libgit2's pack backend alone: unlike a repository, it reads no configuration.
    """

    def __init__(self, objects: Path) -> None:
        # By default libgit2 keeps every pack open, and a store can outgrow the limit on files.
        pygit2.option(pygit2.enums.Option.SET_MWINDOW_FILE_LIMIT, _OPEN_PACKS)
        with libgit2_errors():
            self._backend = pygit2.OdbBackendPack(str(objects))

    def __contains__(self, object_id: str) -> bool:
        with suppress(ValueError), libgit2_errors():
            return self._backend.exists(object_id)
        return False

    def __iter__(self) -> Iterator[str]:
        with libgit2_errors():
            return iter([str(object_id) for object_id in self._backend])

    def open(self, object_id: str, largest: int | None = None) -> Stream:
        with libgit2_errors():
            if largest is not None and self._backend.read_header(object_id)[1] > largest:
                raise ValueError("it is too large")
            number, content = self._backend.read(object_id)
            return Stream.of(KINDS[number], content)


_FIX = "Put that folder back from a backup, or start a new execution with fresh=yes."


class Database:
    """Reads the objects of a bare git repository, checking each against its id. Thread-safe."""

    def __init__(self, path: Path, recent_trees: int = 0) -> None:
        """The last `recent_trees` trees are remembered, since many runs share a seed."""
        self.path = path
        self._objects = os.path.join(path, "objects")
        self._packs: tuple[frozenset[str], PackReader | None] = (frozenset(), None)
        self._recent = lru_cache(recent_trees)(self._read_tree)

    def __contains__(self, object_id: str) -> bool:
        """Whether the repository has an object. Packs added since `refresh` are not seen."""
        if (packs := self._packs[1]) and object_id in packs:
            return True
        try:
            return os.stat(self.loose_path(object_id)).st_size > 0
        except FileNotFoundError:
            return False

    def loose_path(self, object_id: str) -> str:
        return f"{self._objects}/{object_id[:2]}/{object_id[2:]}"

    def refresh(self) -> PackReader | None:
        """Open the packs again if any were added or removed, and return their reader."""
        try:
            names = os.listdir(f"{self._objects}/pack")
        except FileNotFoundError:
            names = []
        present = frozenset(name for name in names if name.endswith(".idx"))
        known, packs = self._packs
        # pygit2 never frees a pack backend, so a new one each time would leak memory.
        if present != known:
            with self._reporting_damage("A pack"):
                packs = PackReader(Path(self._objects)) if present else None
            self._packs = (present, packs)
        return packs

    def open(self, object_id: str, kind: str) -> Stream:
        """Return an object as a stream. A missing or damaged one raises a PinbenchError."""
        with self._reporting_damage(f"Object {object_id}"):
            stream = self._find(object_id).checked(object_id)
            if stream.kind != kind:
                raise ValueError(f"it is a {stream.kind}, not a {kind}")
        return Stream(kind, stream.size, self._checked_chunks(object_id, stream.chunks))

    def blob(self, object_id: str) -> bytes:
        return b"".join(self.open(object_id, "blob").chunks)

    def tree(self, object_id: str) -> Mapping[str, Entry]:
        return self._recent(object_id)

    def _read_tree(self, object_id: str) -> dict[str, Entry]:
        with self._reporting_damage(f"Object {object_id}"):
            return parse_tree(b"".join(self.open(object_id, "tree").chunks))

    def walk(self, tree: str) -> Iterator[tuple[str, Entry]]:
        """Yield every path in a tree with its entry, folders included, always in the same order."""
        pending = [("", tree)]
        while pending:
            prefix, folder = pending.pop()
            for name, entry in self.tree(folder).items():
                yield prefix + name, entry
                if entry[0] == FOLDER:
                    pending.append((f"{prefix}{name}/", entry[1]))

    def _find(self, object_id: str) -> Stream:
        if not OBJECT_ID.fullmatch(object_id):
            raise PinbenchError(f"{object_id!r} is not the id of a snapshot in {self.path}.")
        try:
            return parse_loose(read_chunks(open(self.loose_path(object_id), "rb", buffering=0)))
        except FileNotFoundError:
            pass
        packs = self._packs[1]
        if not (packs and object_id in packs):
            packs = self.refresh()
        if not (packs and object_id in packs):
            raise PinbenchError(f"Object {object_id} is missing from {self.path}. {_FIX}")
        return packs.open(object_id)

    def _checked_chunks(self, object_id: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
        with self._reporting_damage(f"Object {object_id}"):
            yield from chunks

    @contextmanager
    def _reporting_damage(self, what: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise PinbenchError(f"{what} in {self.path} is damaged: {error}. {_FIX}") from error

"""Packs: many objects in one file."""

import hashlib
import os
import struct
import weakref
import zlib
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO

from pinbench.store.git.objects import KINDS, Stream, deflate, inflate

SIGNATURE = b"PACK\0\0\0"

_NUMBERS = {kind: number for number, kind in KINDS.items()}
_FAR = 2**31
_OPEN_PACKS = 128
_IDS_AT = 8 + 4 * 256
_LARGEST_ENTRY = 8 * 2**20
_FASTEST = b"\x78\x01"
"""How zlib starts a stream at the level that `deflate` uses."""


class PackWriter:
    """Writes a pack with no deltas, in bounded memory. The same objects give the same bytes."""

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

    def copy(self, object_id: str, entry: bytes) -> None:
        """Add an object as `PackFile` gives it, which is as `add` would write it."""
        self._places[object_id] = (self._offset, zlib.crc32(entry))
        self._offset += self._file.write(entry)

    def finish(self) -> tuple[str, bytes]:
        """End the pack. Gives its file name, without a suffix, and the content of its index."""
        self._file.seek(0)
        self._file.write(SIGNATURE + struct.pack(">BI", 2, len(self._places)))
        self._file.seek(0)
        hashed = hashlib.sha1()
        while chunk := self._file.read(2**20):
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


class PackFile:
    """The still compressed objects of one of our own packs, for reading most of them in a row.

    It is several times as fast as libgit2, and gives nothing that is unusual or damaged.
    """

    def __init__(self, index: Path) -> None:
        """Raises OSError or ValueError unless the pack has an ordinary index."""
        content = index.read_bytes()
        count = int.from_bytes(content[_IDS_AT - 4 : _IDS_AT])
        if hashlib.sha1(content[:-20]).digest() != content[-20:]:
            raise ValueError("its index is damaged")
        if len(content) != _IDS_AT + 28 * count + 40:
            raise ValueError("it has offsets past 2 GiB")
        ids = content[_IDS_AT : _IDS_AT + 20 * count].hex(" ", 20).split()
        numbers = struct.unpack_from(f">{2 * count}I", content, _IDS_AT + 20 * count)
        checksums, starts = numbers[:count], numbers[count:]
        self._descriptor = os.open(index.with_suffix(".pack"), os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        ends = dict(pairwise([*sorted(starts), os.fstat(self._descriptor).st_size - 20]))
        self._places = {
            object_id: (start, ends[start] - start, checksum)
            for object_id, start, checksum in zip(ids, starts, checksums, strict=True)
        }

    def entry(self, object_id: str, kind: str) -> bytes | None:
        """An object's header and deflated content. None for a delta, which `git gc` may make."""
        start, size, checksum = self._places.get(object_id, (0, 0, 0))
        if not 0 < size <= _LARGEST_ENTRY:
            return None
        entry = os.pread(self._descriptor, size, start)
        is_sound = zlib.crc32(entry) == checksum and entry[0] >> 4 & 7 == _NUMBERS[kind]
        return entry if is_sound and entry.startswith(_FASTEST, _header_size(entry)) else None


def inflate_entry(entry: bytes) -> Iterable[bytes]:
    """The content of what `PackFile.entry` gave."""
    return inflate([entry[_header_size(entry) :]])


def _header_size(entry: bytes) -> int:
    size = 1
    while entry[size - 1] & 128:
        size += 1
    return size


class PackReader:
    """The packs of an `objects` folder. Damage raises ValueError.

    This is libgit2's pack backend alone: unlike a repository, it reads no configuration.
    """

    def __init__(self, objects: Path) -> None:
        import pygit2

        # By default libgit2 keeps every pack open, and a store can outgrow the limit on files.
        pygit2.option(pygit2.enums.Option.SET_MWINDOW_FILE_LIMIT, _OPEN_PACKS)
        self._errors = (pygit2.GitError, KeyError, OSError, MemoryError)
        try:
            self._backend = pygit2.OdbBackendPack(str(objects))
        except self._errors as error:
            raise ValueError(str(error)) from error

    def __contains__(self, object_id: str) -> bool:
        try:
            return self._backend.exists(object_id)
        except self._errors:
            return False

    def __iter__(self) -> Iterator[str]:
        try:
            return iter([str(object_id) for object_id in self._backend])
        except self._errors as error:
            raise ValueError(str(error)) from error

    def open(self, object_id: str, largest: int | None = None) -> Stream:
        try:
            if largest is not None and self._backend.read_header(object_id)[1] > largest:
                raise ValueError("it is too large")
            number, content = self._backend.read(object_id)
            return Stream.of(KINDS[number], content)
        except self._errors as error:
            raise ValueError(str(error)) from error

"""Packs: many objects in one file."""

import hashlib
import struct
import zlib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import BinaryIO

from pinbench.store.git.objects import KINDS, Stream, deflate

SIGNATURE = b"PACK\0\0\0"

_NUMBERS = {kind: number for number, kind in KINDS.items()}
_FAR = 2**31
_OPEN_PACKS = 128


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

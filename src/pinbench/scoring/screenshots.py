"""Taking screenshots out of a folder that a suite, and so the project's code, has filled."""

import os
import re
import stat
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.spec.walk import printable
from pinbench.store.git.folders import Cursor
from pinbench.store.screenshots import NAME

MOST_FILES = 8
MOST_BYTES = 2**20
MOST_PIXELS = 4096
"""On either side."""

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_MOST_NOTES = 20


@dataclass
class Collected:
    """What is kept, by name, and a line for the log on each file that is not."""

    images: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def collect(folder: Path) -> Collected:
    """No link is followed, and nothing in the folder can fail a scoring."""
    found = Collected()
    with Cursor(folder) as cursor:
        for name in sorted(cursor.names()):
            try:
                if len(found.images) == MOST_FILES:
                    raise ValueError(f"only the first {MOST_FILES} are")
                found.images[name.removesuffix(".png")] = _read(cursor, name)
            except ValueError as error:
                if len(found.notes) < _MOST_NOTES:
                    found.notes.append(f"The screenshot {printable(name)} is not kept: {error}.")
    return found


def picture_only(png: bytes) -> bytes:
    """A PNG file without its texts, animation or trailing bytes. Raises ValueError for others."""
    if not png.startswith(_SIGNATURE + b"\0\0\0\rIHDR"):
        raise ValueError("it is no PNG file")
    kept, kinds, start = [_SIGNATURE], list[bytes](), len(_SIGNATURE)
    while kinds[-1:] != [b"IEND"]:
        end = start + 12 + int.from_bytes(png[start : start + 4])
        chunk = png[start:end]
        if end > len(png) or zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise ValueError("it is damaged")
        kinds.append(chunk[4:8])
        kept += [chunk] * (kinds[-1] in _PICTURE)
        start = end
    if b"IDAT" not in kinds:
        raise ValueError("it is damaged")
    if not all(0 < side <= MOST_PIXELS for side in struct.unpack_from(">2I", png, 16)):
        raise ValueError(f"a side must have 1 to {MOST_PIXELS} pixels")
    return b"".join(kept)


def _read(cursor: Cursor, name: str) -> bytes:
    if not re.fullmatch(rf"{NAME}\.png", name):
        raise ValueError("name it with letters, digits, `-` and `_`, and end it in .png")
    status = os.lstat(name, dir_fd=cursor.descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a plain file")
    if status.st_size > MOST_BYTES:
        raise ValueError(f"it is larger than {MOST_BYTES // 2**20} MiB")
    with cursor.open(name) as file:
        return picture_only(file.read())

"""Looking for secrets in the parts of a `.git` folder where replacing bytes cannot work."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pinbench.store.git.database import Database
from pinbench.store.git.folders import NO_ROOM
from pinbench.store.git.objects import Stream, inflate
from pinbench.store.git.packs import SIGNATURE
from pinbench.store.git.untrusted import files_on_disk, inspect
from pinbench.store.redaction import Redactor

_ZLIB = b"\x78"
_LARGEST_PACKED_OBJECT = 128 * 2**20


def may_hide_a_secret(git: Path, redactor: Redactor, stored: Database) -> bool:
    """Whether an object or the index holds a secret, or cannot be read to find out.

    A pack that is already stored is not read again.
    """
    try:
        files, _ = files_on_disk(git)
        with inspect(files) as repository:
            for name, read in files.items():
                start = next(iter(read()), b"")
                # By content, so that submodules' objects and half-written ones are found too.
                if start.startswith(_ZLIB):
                    contents: Iterable[bytes] = _inflated_as_far_as_possible(read())
                elif start.startswith(SIGNATURE):
                    pack = Stream("blob", (git / name).stat().st_size, read())
                    if pack.identify() in stored:
                        continue
                    objects = repository.unpack(name, _LARGEST_PACKED_OBJECT)
                    contents = chain.from_iterable(stream.chunks for stream in objects)
                elif start.startswith(b"DIRC"):
                    contents = read()
                elif start.startswith((b"# v2 git bundle", b"# v3 git bundle")):
                    return True
                else:
                    continue
                if redactor.finds(contents):
                    return True
    except (ValueError, OSError) as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            raise
        return True
    return False


def _inflated_as_far_as_possible(chunks: Iterable[bytes]) -> Iterator[bytes]:
    with suppress(ValueError):
        yield from inflate(chunks)

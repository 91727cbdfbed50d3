"""Every file of snapshots.git, also those that no snapshot reads."""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from pathlib import Path

from pinbench.errors import PinbenchError
from pinbench.reporting.publishing.trees import objects_of
from pinbench.store.execution import Execution
from pinbench.store.git.batch import FIXED_FILES
from pinbench.store.git.database import Database
from pinbench.store.git.objects import CHUNK, encode_loose, parse_loose, read_chunks

REPOSITORY = "snapshots.git"

_LOOSE = re.compile("objects/([0-9a-f]{2})/([0-9a-f]{38})")
_PACK = re.compile(r"objects/pack/pack-([0-9a-f]{40})\.(pack|idx)")
_REF = re.compile("refs/snapshots/([0-9a-f]{40})")
_LARGEST_COMPRESSED_AGAIN = 64 * 2**20


def roots_of(execution: Execution) -> dict[str, str]:
    """Every tree that a run names, with the name that a message gives it."""
    roots = {}
    for run in execution.runs.values():
        roots[run.record.seed_tree] = f"the seed of {run.record.id}"
        for number, step in enumerate(run.snapshots):
            roots[step.tree] = f"step {number} of {run.record.id}"
            if step.history:
                roots[step.history] = f"the history of step {number} of {run.record.id}"
    return roots


def repository_faults(
    folder: Path, names: Collection[str], roots: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """`names` are the files in `folder`. Each fault comes with its file's name."""
    expected = {*FIXED_FILES, *(f"refs/snapshots/{root}" for root in roots)} if roots else set()
    yield from ((name, "it is missing") for name in expected - set(names))
    database, distances, refs = Database(folder), {}, set(roots)
    for name in names:
        path = folder / name
        if loose := _LOOSE.fullmatch(name):
            try:
                distances[name] = _distance(path, loose[1] + loose[2])
            except ValueError as error:
                yield name, f"it is damaged: {error}"
        elif pack := _PACK.fullmatch(name):
            if not _is_whole(path, bytes.fromhex(pack[1])):
                yield name, "it does not match its checksum"
        elif (ref := _REF.fullmatch(name)) or name in FIXED_FILES:
            refs |= {ref[1]} if ref else set()
            if path.read_bytes() != (f"{ref[1]}\n".encode() if ref else FIXED_FILES[name]):
                yield name, "it has changed"
        else:
            yield name, "pinbench writes no such file"
    # Some bits of a compressed file mean nothing, so only compressing again shows a change there.
    # Another zlib compresses otherwise, but then in more than one byte of some object.
    if max(distances.values(), default=0) == 1:
        yield from ((name, "a byte has changed") for name, far in distances.items() if far)
    try:
        database.refresh()
        for object_id, _, root, _ in objects_of(database, refs):
            if object_id not in database:
                yield "objects", f"{object_id} is missing from {roots.get(root, root)}"
    except PinbenchError as error:
        yield "objects", str(error)


def _distance(path: Path, object_id: str) -> int:
    """In how many bytes it differs from what this machine would write. ValueError for damage."""
    if parse_loose(read_chunks(path.open("rb"))).identify() != object_id:
        raise ValueError("the content does not match its id")
    if path.stat().st_size > _LARGEST_COMPRESSED_AGAIN:
        return 0
    stored = path.read_bytes()
    again = b"".join(encode_loose(parse_loose([stored])))
    if stored == again:
        return 0
    if stored.startswith(again):
        raise ValueError("something follows its end")
    return sum(ours != theirs for ours, theirs in zip_longest(stored, again))


def _is_whole(path: Path, pack_checksum: bytes) -> bool:
    """A pack ends with its hash, which is its name. An index ends with that and then its own."""
    hashed, left = hashlib.sha1(), path.stat().st_size - 20
    if left < 20:
        return False
    with path.open("rb") as file:
        while left and (chunk := file.read(min(left, CHUNK))):
            hashed.update(chunk)
            left -= len(chunk)
        file.seek(-40, 2)
        before, last = file.read(20), file.read(20)
    return last == hashed.digest() and pack_checksum == (before if path.suffix == ".idx" else last)

"""Content hashes, checksummed JSON records, and writing and removing files safely.

A crash during a write leaves the old file or the new one, never half of one.
"""

import hashlib
import json
import os
import shutil
import subprocess
import threading
from contextlib import suppress
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from pinbench.errors import PinbenchError
from pinbench.spec.folder import activity
from pinbench.store.disk_space import changing_statuses, has_room
from pinbench.store.git import folders
from pinbench.store.usage import Part


def digest(value: object) -> str:
    """Return the SHA-256 of a value's canonical JSON. The order of keys does not affect it."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()


def _plain(value: object) -> object:
    if not isinstance(value, BaseModel):
        raise TypeError(f"{type(value).__name__} has no canonical form")
    # Defaults are left out so that a release which adds an optional field changes no key.
    return value.model_dump(mode="json", exclude_defaults=True)


_CANONICAL = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), allow_nan=False, default=_plain
)

FORMAT = 1


class Record(Part):
    """The base class for stored JSON files. On disk, each also has a `checksum` of its fields."""

    format: Literal[1] = 1


R = TypeVar("R", bound=Record)


class DamagedError(PinbenchError):
    """A stored file is corrupt, or a file that belongs with it is missing."""

    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(
            f"{path} is damaged: {cause}.\n"
            "Restore it from a backup. pinbench does not repeat a damaged run by itself: "
            "to run it and pay for it again, move its folder out of runs/."
        )


def write_record(path: Path, record: Record, *, durable: bool = True) -> None:
    """Write a record with its checksum. One that can be computed again need not be `durable`."""
    fields = record.model_dump(mode="json")
    text = json.dumps({**fields, "checksum": digest(fields)}, indent=1)
    write_atomically(path, f"{text}\n".encode(), durable=durable)


def read_record(path: Path | str, kind: type[R]) -> R | None:
    """Read and verify a record. Return None if it is absent, and raise if it is damaged."""
    try:
        with open(path, "rb", buffering=0) as file:
            fields = _parsed(file.readall())
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError):
        raise DamagedError(path, "it is not JSON") from None
    if not isinstance(fields, dict):
        raise DamagedError(path, "it is not a JSON object")
    try:
        intact = fields.pop("checksum", None) == digest(fields)
    except ValueError:
        intact = False
    if not intact:
        raise DamagedError(path, "its checksum does not match")
    if isinstance(version := fields.get("format"), int) and version > FORMAT:
        raise PinbenchError(f"{path} has format {version}, from a later pinbench. Upgrade.")
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise DamagedError(path, f"{place}: {first['msg']}") from None


def _parsed(content: bytes) -> object:
    """Parse JSON. pydantic's parser shares short strings among records, which saves memory."""
    try:
        return from_json(content)
    except ValueError:
        # It refuses a lone surrogate, which stands for a byte of a name that is not UTF-8.
        return json.loads(content)


def read_derivation(path: Path, kind: type[R]) -> R | None:
    """Read a record that can be computed again. Return None if it is absent or damaged."""
    try:
        return read_record(path, kind)
    except DamagedError:
        return None


_MANY_FILES = 1000
_MOST_REMOVALS = 4
_AMPLE_ROOM = 4 * 2**30

_removals: dict[Path, subprocess.Popen[bytes]] = {}
_discarding = threading.Lock()


def write_atomically(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Write a file in one step. With `durable`, also flush it to disk, to survive a power cut."""
    folder, name = os.path.split(path)
    if not os.path.isdir(folder):
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = os.path.join(folder, f".{name}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        Path(partial).unlink(missing_ok=True)
        raise
    if durable:
        sync(path.parent)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sync(path: Path | str) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_tree(root: Path) -> None:
    """Remove a folder however deep it is and whatever its permissions. Links are not followed."""
    _finish_discarding(root)
    # An `rm` that a killed build started may still be taking files away.
    while True:
        with suppress(FileNotFoundError):
            return folders.remove(root)


def discard(folder: Path, trash: Path) -> None:
    """Remove a folder. One with many files is moved into `trash` and removed in the background.

    Deleting can take longer than all the rest of a run, and is mostly waiting for the disk. The
    owner of `trash` must call `remove_tree` on it in the end, which finishes the job.
    """
    is_large = any(islice(changing_statuses([folder]), _MANY_FILES - 1, None))
    program = is_large and has_room(folder, _AMPLE_ROOM) and shutil.which("rm")
    with _discarding:
        for ended in [path for path, each in _removals.items() if each.poll() is not None]:
            del _removals[ended]
        if program and len(_removals) < _MOST_REMOVALS:
            moved = trash / f"tmp{os.urandom(8).hex()}"
            with suppress(OSError):
                folder = folder.rename(moved)
                _removals[moved] = subprocess.Popen(
                    [program, "-rf", "--", moved], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
                )
                return
    remove_tree(folder)


def _finish_discarding(root: Path) -> None:
    with _discarding:
        processes = [each for path, each in _removals.items() if path.is_relative_to(root)]
    if running := [process for process in processes if process.poll() is None]:
        with activity("Removing large working copies", len(running), "done") as counter:
            for process in running:
                process.wait()
                counter.done += 1

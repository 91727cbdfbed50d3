"""Records: JSON files with a format version and a checksum, written in one step."""

import json
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import ValidationError

from pinbench.errors import PinbenchError
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest
from pinbench.store.usage import Part

FORMAT = 1


class Record(Part):
    """A stored file. On disk it also has a `checksum` of its other fields."""

    format: Literal[1] = 1


R = TypeVar("R", bound=Record)


class DamagedError(PinbenchError):
    """Something in the store is not as it was written."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(
            f"{path} is damaged: {cause}.\n"
            "Restore it from a backup. A damaged run is never run again unasked: "
            "to pay for it again, move its folder out of runs/."
        )


def write_record(path: Path, record: Record, *, durable: bool = True) -> None:
    """Store a record. A derivation need not be `durable`, since it can be made again."""
    fields = record.model_dump(mode="json")
    text = json.dumps({**fields, "checksum": digest(fields)}, indent=1)
    write_atomically(path, f"{text}\n".encode(), durable=durable)


def read_record(path: Path, kind: type[R]) -> R | None:
    """Read an observation. None if it was never written."""
    try:
        fields = json.loads(path.read_bytes())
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


def read_derivation(path: Path, kind: type[R]) -> R | None:
    """Read a record that can be made again. A damaged one counts as missing."""
    try:
        return read_record(path, kind)
    except DamagedError:
        return None

"""The content of a folder at one moment, as hashes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple


class Entry(NamedTuple):
    """One thing in a folder. A link is hashed by its text and never followed."""

    kind: Literal["file", "executable", "link", "empty-folder"]
    sha256: str


@dataclass(frozen=True)
class Folder:
    """What a folder held when it was read, by POSIX path from its root."""

    root: Path
    entries: Mapping[str, Entry]

    @property
    def digest(self) -> str:
        """A SHA-256 of the entries alone: no time, owner or place enters it."""
        raise NotImplementedError

    def copy_to(self, target: Path) -> None:
        """Lay these entries over `target`. Refuses if one has changed since it was read."""
        raise NotImplementedError


def read_folder(root: Path, skip: Collection[str] = ()) -> Folder:
    """Hash a folder, leaving out the names in `skip` at any depth. A missing one is empty."""
    raise NotImplementedError

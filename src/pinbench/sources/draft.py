"""A scenario that a source has worked out, before it is on the disk."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pinbench.spec.folder import Folder
from pinbench.spec.scenario import ScenarioSpec
from pinbench.store.keys import digest

_LONGEST_NAME = 64


class File(NamedTuple):
    """A file's bytes, or a link's text."""

    content: bytes
    kind: Literal["file", "executable", "link", "empty-folder"] = "file"


@dataclass(frozen=True)
class Draft:
    """All that a scenario's folder will hold."""

    name: str
    spec: ScenarioSpec
    files: Mapping[str, File]
    """By their paths in the folder, like seed/README.md. scenario.yaml is written from `spec`."""


class Skipped(NamedTuple):
    """A task that cannot be run here. It is reported, and never counted as failed."""

    task: str
    reason: str


@dataclass(frozen=True)
class Collection:
    """What a suite gives."""

    name: str
    drafts: Sequence[Draft]
    skipped: Sequence[Skipped] = ()
    toolchain: Mapping[str, str] = field(default_factory=dict)
    """conda-forge packages that the campaign's toolchain must have besides its own."""
    notice: str | None = None
    """What every reader of its results must be told."""


def files_of(folder: Folder, under: str | None = None) -> dict[str, File]:
    """A folder's content, as a whole draft's or as the part of one that lies in `under`."""
    prefix = "" if under is None else f"{under}/"
    return {
        prefix + path: File(folder.read(path), entry.kind)
        for path, entry in folder.entries.items()
        if entry.kind != "removed"
    }


def scenario_name(task: str) -> str:
    """A name for a task's id. One that loses more than its slashes gets a hash, to stay apart."""
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", task).lstrip("._-")
    if name == task.replace("/", "-") and 0 < len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9] or 'task'}-{digest(task)[:8]}"

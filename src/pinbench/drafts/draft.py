"""Writing drafts into a workspace's scenarios/, whole or not at all.

Writing YAML that people go on to edit, and changing a few of its keys later.

Replacing a folder of a workspace, whole or not at all.

A scenario that a source has worked out, before it is on the disk.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple

import yaml
from pydantic import BaseModel

from pinbench.errors import RefusedError
from pinbench.spec.folder import Folder, hard_link, printable
from pinbench.spec.scenario import ScenarioSpec
from pinbench.store.records import digest, remove_tree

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


Writer = Callable[[Path, str, File], None]
"""Is given the new folder, a path in it, and what is to be there."""


def mode_of(file: File) -> int:
    return 0o755 if file.kind == "executable" else 0o644


def write_file(folder: Path, path: str, file: File) -> None:
    place = folder / path
    if file.kind == "empty-folder":
        place.mkdir(exist_ok=True)
    elif file.kind == "link":
        os.symlink(file.content, place)
    else:
        place.write_bytes(file.content)
        place.chmod(mode_of(file))


def replace_folder(
    target: Path, files: Mapping[str, File], staging: Path, write: Writer = write_file
) -> None:
    """The new folder is built in `staging`, which must be on the same file system."""
    _refuse_escapes(target, files)
    new, old = (staging / f".{secrets.token_hex(8)}.partial" for _ in range(2))
    try:
        for path, file in files.items():
            (new / path).parent.mkdir(parents=True, exist_ok=True)
            write(new, path, file)
        if target.exists():
            target.rename(old)
        new.rename(target)
    finally:
        # A failure between the two renames must not cost the user the old folder.
        if old.exists() and not target.exists():
            old.rename(target)
        remove_tree(new)
        remove_tree(old)


def _refuse_escapes(target: Path, files: Mapping[str, File]) -> None:
    for path in files:
        place = PurePosixPath(path)
        through = any(str(folder) in files for folder in place.parents)
        if place.is_absolute() or ".." in place.parts or through or str(place) != path:
            message = f"{target} cannot be written: the path {path} leads out of its folder."
            raise RefusedError(printable(f"{message} Rename or remove that file at its source."))


def as_block(fields: Mapping[str, Any]) -> str:
    """Top-level keys, in the order given."""
    return yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=100)


def with_keys(text: str, changes: Mapping[str, Any]) -> str:
    """A YAML file with these top-level keys set. All the rest stays, with its comments."""
    text = text.rstrip("\n") + "\n"
    for key, value in changes.items():
        block = as_block({key: value})
        lines = r"(?:(?:[ \t]*(?:#.*)?\n)*(?:[ \t]+[^\s#]|-[ \t\n]|[]}]).*\n)*"
        found = re.search(rf"""^["']?{key}["']?[ \t]*:.*\n{lines}""", text, re.MULTILINE)
        start, end = found.span() if found else (len(text), len(text))
        text = text[:start] + block + text[end:]
    return text


SHARED = ".shared"
"""Holds each distinct file of the seeds once. The seeds' files are hard links to these."""


def as_yaml(spec: BaseModel) -> str:
    """A file that people may go on to edit, with no key that has its default."""
    return as_block(spec.model_dump(mode="json", exclude_defaults=True))


class Shelf:
    """A workspace's scenarios/. Several threads may write different scenarios at once."""

    def __init__(self, workspace: Path) -> None:
        self.folder = workspace / "scenarios"

    def write(self, draft: Draft) -> Path:
        """Replace the scenario of that name."""
        files = {**draft.files, "scenario.yaml": File(as_yaml(draft.spec).encode())}
        (shared := self.folder / SHARED).mkdir(parents=True, exist_ok=True)
        (shared / ".gitignore").write_text("*\n")
        # A mined suite holds all the tests of its commit, most of which its neighbours have too.
        alike = ("seed/", "oracle/") if draft.spec.origin == "mined" else ("seed/",)

        def write(folder: Path, path: str, file: File) -> None:
            is_shared = path.startswith(alike) and file.kind in ("file", "executable")
            (self._share if is_shared else write_file)(folder, path, file)

        replace_folder(target := self.folder / draft.name, files, shared, write)
        return target

    def sweep(self) -> None:
        """Remove what no seed shares any more. Call it while nothing is being written."""
        shared = self.folder / SHARED
        for path in [*shared.glob("[0-9a-f]*"), *shared.glob(".*.partial")]:
            if path.is_dir():
                remove_tree(path)
            elif path.stat().st_nlink == 1:
                path.unlink()

    def _share(self, folder: Path, path: str, file: File) -> None:
        place, mode = folder / path, mode_of(file)
        original = self.folder / SHARED / f"{hashlib.sha256(file.content).hexdigest()}.{mode:o}"
        if not (_holds(original, file.content) and hard_link(original, place)):
            place.write_bytes(file.content)
            # Read-only, since a write in place would change every seed that has this file.
            place.chmod(mode & 0o555)
            hard_link(place, original)


def _holds(path: Path, content: bytes) -> bool:
    try:
        return path.read_bytes() == content
    except OSError:
        return False

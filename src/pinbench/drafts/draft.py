"""Drafts (scenarios held in memory), and writing them into a workspace, whole or not at all."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml
from pydantic import BaseModel

from pinbench.errors import RefusedError
from pinbench.spec.arm import ArmSpec
from pinbench.spec.folder import Folder, hard_link, printable
from pinbench.spec.problems import Located, MistakeError, Problems
from pinbench.spec.scenario import ScenarioSpec, StepSpec
from pinbench.spec.text import read_text
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.records import digest, remove_tree, write_atomically

_LONGEST_NAME = 64

PLAIN_ARM = "plain"

SHARED = ".shared"
"""The folder that holds each distinct seed file once. The seeds have hard links into it."""


Kind = Literal["file", "executable", "link", "empty-folder"]


class File(NamedTuple):
    """One file of a draft or a commit: its kind, and its bytes or a link's target."""

    content: bytes
    kind: Kind = "file"


@dataclass(frozen=True, eq=False)
class LazyFiles(Mapping[str, File]):
    """Files by their paths, each of which is read only when it is asked for."""

    entries: Mapping[str, object]
    read: Callable[[str], File]

    def __getitem__(self, path: str) -> File:
        if path not in self.entries:
            raise KeyError(path)
        return self.read(path)

    def __contains__(self, path: object) -> bool:
        return path in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


@dataclass(frozen=True)
class Draft:
    """A scenario that is not written yet: its name, its settings and its files."""

    name: str
    spec: ScenarioSpec
    files: Mapping[str, File]
    """The files by path, like seed/README.md. scenario.yaml is written from `spec`."""

    def all_files(self) -> dict[str, File]:
        return {**self.files, "scenario.yaml": File(as_yaml(self.spec).encode())}


@dataclass(frozen=True)
class Collection:
    """The tasks loaded from a standard suite, with those that had to be skipped."""

    drafts: Sequence[Draft]
    skipped: Mapping[str, str] = field(default_factory=dict)
    """Why each of these tasks cannot be run here. It is reported, and never counted as failed."""
    notice: str | None = None
    """A warning that every report of the suite's results must show."""


def imported_spec(collection: str, title: str, **keys: Any) -> ScenarioSpec:
    """Return the settings of a standard suite's task, whose one step is given prompt.md."""
    keys |= {"collection": collection, "title": title, "steps": [StepSpec(prompt="prompt.md")]}
    return ScenarioSpec(format=1, version="1", origin="imported", **keys)


def lazy_files(folder: Folder) -> LazyFiles:
    """Return a folder's files by path, reading each only when it is asked for."""
    kinds = {path: entry.kind for path, entry in folder.entries.items() if entry.kind != "removed"}
    return LazyFiles(kinds, lambda path: File(folder.read(path), kinds[path]))


def files_of(folder: Folder, under: str | None = None) -> dict[str, File]:
    """Return a folder's files by path. With `under`, each path starts with that folder name."""
    prefix = "" if under is None else f"{under}/"
    return {prefix + path: file for path, file in lazy_files(folder).items()}


def read_or_refuse(path: Path) -> str:
    """Return a file's text, or refuse with its path and the reason that it cannot be read."""
    try:
        return read_text(path)
    except MistakeError as mistake:
        raise RefusedError(printable(mistake.at(path))) from None


def read_valid(folder: Path, path: str, model: type[BaseModel], subject: str) -> Located:
    """Parse a workspace's YAML file as `model`, or refuse `subject` with all its problems."""
    home = WorkspaceFiles(folder.resolve(), "", Problems())
    document = home.document(path, model)
    home.problems.refuse_if_any(subject)
    return document


def removed_paths(before: Iterable[str], after: Iterable[str]) -> list[str]:
    """Return the paths that are gone. A folder that is gone stands for all its files."""

    def prefixes(path: str) -> Iterator[str]:
        return (path[: slash.start()] for slash in re.finditer("/|$", path))

    kept = {prefix for path in after for prefix in prefixes(path)}
    gone = (path for path in before if path not in kept)
    return sorted({next(each for each in prefixes(path) if each not in kept) for path in gone})


def scenario_name(task: str) -> str:
    """Turn a task's id into a valid scenario name.

    A name that loses more than its slashes ends in a hash, so that it stays unique.
    """
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", task).lstrip("._-")
    if name == task.replace("/", "-") and 0 < len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9] or 'task'}-{digest(task)[:8]}"


def _mode_of(file: File) -> int:
    return 0o755 if file.kind == "executable" else 0o644


def write_file(folder: Path, path: str, file: File) -> None:
    (place := folder / path).parent.mkdir(parents=True, exist_ok=True)
    if file.kind == "empty-folder":
        place.mkdir(exist_ok=True)
    elif file.kind == "link":
        os.symlink(file.content, place)
    else:
        place.write_bytes(file.content)
        place.chmod(_mode_of(file))


def replace_folder(
    target: Path,
    files: Mapping[str, File],
    staging: Path,
    write: Callable[[Path, str, File], None] = write_file,
) -> None:
    """Replace the folder `target` with `files`, whole or not at all.

    The new folder is built in `staging`, which must be on the same file system. `write` gets the
    new folder, a path in it, and the file for that path.
    """
    for path in files:
        through = any(path[: slash.start()] in files for slash in re.finditer("/", path))
        if through or not {"", ".", ".."}.isdisjoint(path.split("/")):
            message = f"{target} cannot be written: the path {path} leads out of its folder."
            raise RefusedError(printable(f"{message} Rename or remove that file at its source."))
    new, old = (staging / f".{secrets.token_hex(8)}.partial" for _ in range(2))
    try:
        for path, file in files.items():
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


def as_block(fields: Mapping[str, Any]) -> str:
    """Return YAML with these top-level keys, in the order given."""
    return yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=100)


def with_keys(text: str, changes: Mapping[str, Any]) -> str:
    """Set top-level keys in a YAML text, and keep all the rest, including comments."""
    text = text.rstrip("\n") + "\n"
    for key, value in changes.items():
        block = as_block({key: value})
        lines = r"(?:(?:[ \t]*(?:#.*)?\n)*(?:[ \t]+[^\s#]|-[ \t\n]|[]}]).*\n)*"
        found = re.search(rf"""^["']?{key}["']?[ \t]*:.*\n{lines}""", text, re.MULTILINE)
        start, end = found.span() if found else (len(text), len(text))
        text = text[:start] + block + text[end:]
    return text


def with_lists(text: str, lists: Mapping[str, list[Any]]) -> str:
    """Like `with_keys`, but a key whose list is empty is removed."""
    return re.sub(rf"(?m)^(?:{'|'.join(lists)}): \[\]\n", "", with_keys(text, lists))


def as_yaml(spec: BaseModel) -> str:
    """Return a model as YAML for people to edit, leaving out keys that have their default."""
    return as_block(spec.model_dump(mode="json", exclude_defaults=True))


def write_campaign(workspace: Path, name: str, text: str) -> None:
    """Write pins/NAME.yaml, and the baseline arm `PLAIN_ARM` if the workspace lacks it."""
    if not (arm := workspace / "arms" / PLAIN_ARM / "arm.yaml").exists():
        write_atomically(arm, as_yaml(ArmSpec(format=1, role="baseline")).encode(), durable=False)
    write_atomically(workspace / "pins" / f"{name}.yaml", text.encode(), durable=False)


class Shelf:
    """Writes drafts into a workspace's scenarios/. Threads may write different ones at once."""

    def __init__(self, workspace: Path, shares_with: Path | None = None) -> None:
        """`shares_with` is another workspace, whose shared files this one's seeds link to."""
        self.folder = workspace / "scenarios"
        self._shared = (shares_with or workspace) / "scenarios" / SHARED

    def write(self, draft: Draft) -> Path:
        """Write a draft's folder, replacing any scenario of the same name, and return its path."""
        for folder in (self._shared, shared := self.folder / SHARED):
            folder.mkdir(parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
        # A mined suite holds all the tests of its commit, most of which its neighbours have too.
        alike = ("seed/", "oracle/") if draft.spec.origin == "mined" else ("seed/",)

        def write(folder: Path, path: str, file: File) -> None:
            is_shared = path.startswith(alike) and file.kind in ("file", "executable")
            (self._share if is_shared else write_file)(folder, path, file)

        replace_folder(target := self.folder / draft.name, draft.all_files(), shared, write)
        return target

    def sweep(self) -> None:
        """Delete the shared files that no seed links to. Call it while nothing is being written."""
        shared = self._shared
        for path in [*shared.glob("[0-9a-f]*"), *shared.glob(".*.partial")]:
            if path.is_dir():
                remove_tree(path)
            elif path.stat().st_nlink == 1:
                path.unlink()

    def _share(self, folder: Path, path: str, file: File) -> None:
        place, mode = folder / path, _mode_of(file)
        if not os.path.isdir(place.parent):
            place.parent.mkdir(parents=True, exist_ok=True)
        original = self._shared / f"{hashlib.sha256(file.content).hexdigest()}.{mode:o}"
        is_intact = original.is_file() and original.read_bytes() == file.content
        if not (is_intact and hard_link(original, place)):
            place.write_bytes(file.content)
            # Read-only, since a write in place would change every seed that has this file.
            place.chmod(mode & 0o555)
            hard_link(place, original)

"""Moving part of an execution to another machine: files, and the snapshots that they name."""

import re
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.errors import PinbenchError
from pinbench.store.execution import Execution, is_stray
from pinbench.store.files import remove_tree, sync, write_atomically
from pinbench.store.runs import StoredRun

if TYPE_CHECKING:
    from pinbench.store.snapshots import Snapshots

_JOURNAL = ".work/parcels"
_PATH = re.compile(r"(runs|derived)(/\w[\w.-]*)+")


@dataclass(frozen=True)
class Parcel:
    """What one side has and the other lacks."""

    files: Mapping[str, bytes] = field(default_factory=dict)
    """By their paths in the execution."""
    trees: Collection[str] = ()
    objects: Mapping[str, tuple[str, bytes]] = field(default_factory=dict)
    """By id: the kind and the content of each object of those trees that the other side lacks."""


def trees_of(run: StoredRun) -> list[str]:
    return [tree for step in run.snapshots for tree in (step.tree, step.history) if tree]


def pack(
    execution: Execution,
    paths: Iterable[Path],
    trees: Collection[str] = (),
    known: Collection[str] = (),
) -> Parcel:
    """`known` are ids of objects that the other side has, with all that is below them."""
    from pinbench.store.git.objects import FOLDER

    objects, waiting = {}, [("tree", tree) for tree in trees]
    while waiting:
        kind, name = waiting.pop()
        if name in known or name in objects:
            continue
        database = execution.snapshots.objects
        objects[name] = kind, b"".join(database.open(name, kind).chunks)
        entries = database.tree(name).values() if kind == "tree" else ()
        waiting += [("tree" if mode == FOLDER else "blob", inner) for mode, inner in entries]
    own = (path for path in paths if not is_stray(path.name))
    files = {path.relative_to(execution.folder).as_posix(): path.read_bytes() for path in own}
    return Parcel(files, trees, objects)


def objects_below(snapshots: "Snapshots", tree: str) -> set[str]:
    return {tree, *(name for _, (_, name) in snapshots.objects.walk(tree))}


def unpack(execution: Execution, parcel: Parcel) -> None:
    """Add what is new. Nothing that is stored is replaced, so a parcel may come twice."""
    if odd := [path for path in parcel.files if not _PATH.fullmatch(path)]:
        raise PinbenchError(f"Another machine sent {odd[0]!r}, which is no file of an execution.")
    if parcel.trees:
        execution.snapshots.adopt(parcel.trees, parcel.objects.values())
    new = {p: content for p, content in parcel.files.items() if not (execution.folder / p).exists()}
    # A step's end and its snapshot must land together, whenever this process dies.
    outputs = execution.folder.parent
    staged = outputs / _JOURNAL / f"{secrets.token_hex(8)}.partial"
    # A log comes with its hash and its screenshots, so one that is here keeps its own.
    logs = {path.partition(".")[0] for path in parcel.files.keys() - new.keys()}
    for path in sorted(new, key=lambda path: not path.startswith("derived/logs/")):
        if path.startswith("runs/"):
            write_atomically(staged / execution.folder.name / path, new[path])
        elif path.partition(".")[0] not in logs:
            write_atomically(execution.folder / path, new[path], durable=False)
    if staged.exists():
        for folder in filter(Path.is_dir, [staged, *staged.rglob("*")]):
            sync(folder)
        whole = staged.rename(staged.with_suffix(""))
        sync(whole.parent)
        _move_in(outputs, whole)


def finish_unpacking(outputs: Path) -> None:
    """Land the parcels that a dead build had received whole. Only the lock's holder may."""
    for staged in sorted(filter(Path.is_dir, (outputs / _JOURNAL).glob("*"))):
        if not staged.suffix:
            _move_in(outputs, staged)
        remove_tree(staged)


def _move_in(outputs: Path, staged: Path) -> None:
    def order(path: Path) -> tuple[bool, bool, int, Path, bool, bool, int]:
        """That in which a run writes them, since others may be reading it."""
        name, folder = path.name, path.parent
        late = folder.name == "steps", name != "run.json"
        return *late, len(folder.name), folder, name != "start.json", name == "end.json", len(name)

    touched: set[Path] = set()
    for path in sorted(filter(Path.is_file, staged.rglob("*")), key=order):
        inside = path.relative_to(staged)
        (outputs / inside).parent.mkdir(parents=True, exist_ok=True)
        path.rename(outputs / inside)
        touched.update(inside.parents)
    for folder in touched:
        sync(outputs / folder)
    remove_tree(staged)

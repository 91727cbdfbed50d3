"""A campaign's folder in outputs/: its executions, and the lock that keeps builds apart.

Moving part of an execution to another machine: files, and the snapshots that they name.
"""

import os
import re
import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.store.execution import Execution, is_stray
from pinbench.store.git.objects import FOLDER
from pinbench.store.records import remove_tree, sync, write_atomically
from pinbench.store.runs import StoredRun, numbers_in
from pinbench.store.snapshots import Snapshots


@dataclass(frozen=True)
class Outputs:
    """The folder outputs/NAME."""

    folder: Path

    @classmethod
    def of(cls, workspace: Path, campaign: str) -> "Outputs":
        return cls(workspace / "outputs" / campaign)

    @property
    def rehearsal(self) -> "Outputs":
        return Outputs(self.folder / "rehearsal")

    @property
    def latest(self) -> Path:
        return self.folder / "latest"

    @property
    def projects(self) -> Path:
        """The projects of runs under way. One that a dead build left may hold paid work."""
        return self.folder / ".work" / "projects"

    @property
    def scratch(self) -> Path:
        """What a build needs only while it lives."""
        return self.folder / ".work" / "scratch"

    def executions(self) -> list[Execution]:
        """Those that have begun, oldest first."""
        found = (Execution(self.folder / str(number)) for number in numbers_in(self.folder))
        return [execution for execution in found if execution.begun]

    def current(self, *, fresh: bool = False) -> Execution:
        """The newest execution, or the draft of the next."""
        begun = self.executions()
        if begun and not fresh:
            return begun[-1]
        return Execution(self.folder / str(begun[-1].number + 1 if begun else 1))

    def point_latest(self) -> None:
        """Make `latest` lead to the newest execution."""
        begun = self.executions()
        if self.latest.is_dir() and not self.latest.is_symlink():
            self._replace_copied_latest(begun)
            begun = self.executions()
        if not begun:
            return
        target = begun[-1].folder.name
        if not self.latest.is_symlink() or os.readlink(self.latest) != target:
            link = self.folder / ".latest"
            link.unlink(missing_ok=True)
            link.symlink_to(target)
            link.replace(self.latest)

    def _replace_copied_latest(self, begun: list[Execution]) -> None:
        # A copy that followed the link leaves a real folder here. It may be the only one left.
        held = {path.relative_to(self.latest) for path in self.latest.glob("runs/*/steps/*")}
        held = {path for path in held if not is_stray(path)}
        if any(all((other.folder / path).exists() for path in held) for other in begun):
            remove_tree(self.latest)
        else:
            self.latest.rename(self.folder / str(max(numbers_in(self.folder), default=0) + 1))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the campaign's only build. The lock ends with the process, however that ends."""
        self.folder.mkdir(parents=True, exist_ok=True)
        holder = self.folder / ".lock-holder"
        lock = FileLock(self.folder / ".lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            process = holder.read_text().strip() if holder.exists() else ""
            raise RefusedError(
                f"Another build{f' (process {process})' if process else ''} is running in "
                f"{self.folder}.\nNothing was run. Wait until it ends, or stop it with Ctrl-C."
            ) from None
        try:
            holder.write_text(f"{os.getpid()}\n")
            self.point_latest()
            remove_tree(self.scratch)
            _finish_unpacking(self.folder)
            yield
        finally:
            remove_tree(self.scratch)
            lock.release()


def find_run(workspace: Path, name: str) -> tuple[Execution, StoredRun]:
    """The run with this id, or with the only id that starts or ends so, in any execution."""
    campaigns = [Outputs(folder) for folder in sorted((workspace / "outputs").glob("*/"))]
    found = [
        (execution, folder)
        for campaign in campaigns
        for outputs in (campaign, campaign.rehearsal)
        for execution in outputs.executions()
        for folder in sorted(execution.folder.glob("runs/*"))
        if not is_stray(folder.name)
        if name and (folder.name.startswith(name) or folder.name.endswith(name))
    ]
    found = [pair for pair in found if pair[1].name == name][:1] or found
    if len(found) > 1:
        ids = [folder.name for _, folder in found]
        raise RefusedError(
            listing(f"{len(ids)} runs match {name!r}:", ids[:20], "Give one in full.")
        )
    if found and (run := StoredRun.read(found[0][1])):
        return found[0][0], run
    raise RefusedError(
        f"No run is called {name!r} in {workspace / 'outputs'}.\n"
        "The ids are in outputs/NAME/latest/report.md and results.jsonl."
    )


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


def objects_below(snapshots: Snapshots, tree: str) -> set[str]:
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


def _finish_unpacking(outputs: Path) -> None:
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

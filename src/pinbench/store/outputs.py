"""A campaign's folder in outputs/, its build lock, and sending its runs between machines."""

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
    """A campaign's output folder, outputs/NAME, which holds its numbered executions."""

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
        """The folder of the runs' working copies. One left by a killed build may hold paid work."""
        return self.folder / ".work" / "projects"

    @property
    def scratch(self) -> Path:
        """The folder for a build's temporary files, which is removed when the build ends."""
        return self.folder / ".work" / "scratch"

    def executions(self) -> list[Execution]:
        """Return the executions that have a run or a build record, oldest first."""
        found = (Execution(self.folder / str(number)) for number in numbers_in(self.folder))
        return [execution for execution in found if execution.begun]

    def current(self, *, fresh: bool = False) -> Execution:
        """Return the newest execution, or a new empty one if `fresh` is set or there is none."""
        begun = self.executions()
        if begun and not fresh:
            return begun[-1]
        return Execution(self.folder / str(begun[-1].number + 1 if begun else 1))

    def point_latest(self) -> None:
        """Point the `latest` link at the newest execution."""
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
        """Hold the lock that allows one build per campaign. It ends when the process does."""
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
    """Find a run in any execution by its id, or by a unique start or end of its id."""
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
    """Files and snapshots of an execution, packed to be sent to another machine."""

    files: Mapping[str, bytes] = field(default_factory=dict)
    """The content of each file, by its path in the execution."""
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
    """Pack files and snapshots for another machine, leaving out the git objects in `known`.

    The other machine must also have everything below each tree in `known`.
    """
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
    """Add a parcel's content to an execution. Nothing is replaced, so a parcel may arrive twice."""
    if odd := [path for path in parcel.files if not _PATH.fullmatch(path)]:
        raise PinbenchError(f"Another machine sent {odd[0]!r}, which is not a valid output path.")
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
    """Finish unpacking the complete parcels that a killed build left. Needs the build's lock."""
    for staged in sorted(filter(Path.is_dir, (outputs / _JOURNAL).glob("*"))):
        if not staged.suffix:
            _move_in(outputs, staged)
        remove_tree(staged)


def _move_in(outputs: Path, staged: Path) -> None:
    def order(path: Path) -> tuple[bool, bool, int, Path, bool, bool, int]:
        """Sort files in the order that a run writes them, since others may be reading the run."""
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

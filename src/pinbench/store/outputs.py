"""A campaign's folder in outputs/: its executions, and the lock that keeps builds apart."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pinbench.errors import RefusedError, listing
from pinbench.store.execution import Execution, is_stray
from pinbench.store.files import remove_tree
from pinbench.store.parcels import finish_unpacking
from pinbench.store.runs import StoredRun, numbers_in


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
        from filelock import FileLock, Timeout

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
            finish_unpacking(self.folder)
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

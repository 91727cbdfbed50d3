"""One node on a worker. It has an execution of its own, and hands in all that it writes."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench.errors import PinbenchError, StoppedError
from pinbench.running.access import Models
from pinbench.running.bench import Bench
from pinbench.scoring.derived import Derived
from pinbench.store.execution import Execution
from pinbench.store.files import remove_tree
from pinbench.store.outputs import Outputs
from pinbench.store.parcels import Parcel, objects_below, pack, trees_of, unpack
from pinbench.store.runs import StoredRun

LEASE_SECONDS = 30.0
"""After so long with no word from the build, a job ends its agent."""

_PATIENCE_SECONDS = 600.0


@dataclass(frozen=True)
class News:
    """What the build hears when it asks."""

    parcel: Parcel | None
    said: list[str]
    is_over: bool
    error: str | None


class Job:
    """The build's thread asks for `news`, and a thread of the worker does the `work`."""

    def __init__(
        self,
        shared: Bench,
        models: Models,
        folder: Path,
        task: Callable[["Job"], None],
        given: Parcel,
    ) -> None:
        outputs = Outputs(folder / shared.outputs.folder.name)
        execution = Execution(outputs.folder / shared.execution.folder.name)
        execution.snapshots = shared.execution.snapshots
        self.bench = replace(shared, outputs=outputs, execution=execution, stop=threading.Event())
        self.bench.environment = shared.environment
        self.models, self.derived = models, Derived(self.bench)
        self.said: list[str] = []
        self._folder, self._task, self._given = folder, task, given
        self._sent = {execution.folder / path for path in given.files}
        self._known = set(given.trees)
        self._once, self._changed = threading.Lock(), threading.Condition()
        self._outgoing: Parcel | None = None
        self._received = 0
        self._heard_at = time.monotonic()
        self._error: str | None = None
        self.over = threading.Event()

    @property
    def is_forgotten(self) -> bool:
        """Whether it has ended, and the build has long stopped asking."""
        return self.over.is_set() and time.monotonic() - self._heard_at > _PATIENCE_SECONDS

    def work(self) -> None:
        """Dask may run a task again. Only the first call does anything."""
        if not self._once.acquire(blocking=False):
            return
        threading.Thread(target=self._hold_lease, daemon=True).start()
        try:
            try:
                self._task(self)
            finally:
                self.hand_in()
        except StoppedError:
            pass
        except (PinbenchError, OSError) as error:
            self._error = str(error)
        except Exception as error:
            self._error = repr(error)
            raise
        finally:
            remove_tree(self._folder)
            self._given, self._known, self._outgoing = Parcel(), set(), None
            self.over.set()

    def unpack(self) -> None:
        """Take in what the build gave. Its snapshots may lean on a seed that is stored by now."""
        unpack(self.bench.execution, self._given)

    def hand_in(self) -> None:
        """Wait until the build has stored all that is new here."""
        execution, snapshots = self.bench.execution, self.bench.execution.snapshots
        # The build makes the seeds' snapshots by itself, and the records of that.
        paths = [p for p in execution.folder.glob("derived/*/[!.]*") if p.parent.name != "trees"]
        trees = []
        for run in execution.runs.values():
            paths += _finished_files(run)
            trees += [tree for tree in trees_of(run) if tree not in self._known]
            if trees and run.record.seed_tree not in self._known:
                self._known |= objects_below(snapshots, run.record.seed_tree)
        if not (paths := [path for path in paths if path not in self._sent]):
            return
        parcel = pack(execution, paths, trees, self._known)
        with self._changed:
            self._outgoing = parcel
            if not self._changed.wait_for(lambda: self._outgoing is None, _PATIENCE_SECONDS):
                self.bench.stop.set()
                raise StoppedError("The build no longer answers.")
        self._sent.update(paths)
        self._known.update(parcel.objects)

    def news(self, received: int, said: int, *, stop: bool) -> News:
        """`received` counts the parcels that the build has stored. So asking again does no harm."""
        with self._changed:
            self._heard_at = time.monotonic()
            if stop:
                self.bench.stop.set()
            if received > self._received:
                self._received, self._outgoing = received, None
                self._changed.notify_all()
            return News(self._outgoing, self.said[said:], self.over.is_set(), self._error)

    def _hold_lease(self) -> None:
        while not self.over.wait(LEASE_SECONDS / 30):
            with self._changed:
                # While it waits to hand something in, it spends nothing.
                if not self._outgoing and time.monotonic() - self._heard_at > LEASE_SECONDS:
                    self.bench.stop.set()


def _finished_files(run: StoredRun) -> list[Path]:
    """An attempt that ended with no snapshot is of no use elsewhere, so it counts as lost."""
    paths = [run.folder / "run.json", *run.folder.glob("steps/[!.]*")]
    for attempt in run.attempts:
        is_whole = attempt.end is not None and attempt is not run.awaiting_snapshot
        paths += attempt.folder.glob("[!.]*" if is_whole else "start.json")
    return paths

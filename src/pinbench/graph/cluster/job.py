"""One node on a worker. It has an execution of its own, and hands in all that it writes."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench.errors import PinbenchError, StoppedError
from pinbench.running.access import Models
from pinbench.running.bench import Bench
from pinbench.scoring.derived import Derived
from pinbench.store.execution import Execution
from pinbench.store.files import remove_tree, sha256_of
from pinbench.store.outputs import Outputs
from pinbench.store.parcels import Parcel, objects_below, pack, trees_of, unpack
from pinbench.store.runs import StoredRun

LEASE_SECONDS = 30.0
"""After so long with no word from the build, a job ends its agent."""

_PATIENCE_SECONDS = 120.0
"""How long a job that spends nothing holds its thread for a silent build."""


@dataclass(frozen=True)
class News:
    """What the build hears when it asks."""

    parcel: Parcel | None
    said: list[str]
    has_begun: bool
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
        is_closing: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_closing` says whether the worker is shutting down."""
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
        self._is_closing = is_closing
        self._outgoing = deque[Parcel]()
        self.received = 0
        """How many parcels a build has stored."""
        self.heard_at = time.monotonic()
        self.begun: set[str] = set()
        """The mark of each attempt that it has handed in."""
        self.is_stray = False
        """Whether a later build has come for it."""
        self._error: str | None = None
        self.over = threading.Event()

    @property
    def is_forgotten(self) -> bool:
        """Whether it has ended, holds nothing, and the build has long stopped asking."""
        return self.over.is_set() and not self._outgoing and self._silence > 5 * _PATIENCE_SECONDS

    def work(self) -> None:
        """Dask may run a task again. Only the first call does anything."""
        if not self._once.acquire(blocking=False):
            return
        threading.Thread(target=self._hold_lease, daemon=True).start()
        try:
            try:
                self._task(self)
            finally:
                self._give_up_unkept_steps()
                self._offer()
        except StoppedError:
            pass
        except (PinbenchError, OSError) as error:
            self._error = str(error)
        except Exception as error:
            self._error = repr(error)
            raise
        finally:
            remove_tree(self._folder)
            self._given, self._known = Parcel(), set()
            self.over.set()

    def unpack(self) -> None:
        """Take in what the build gave. Its snapshots may lean on a seed that is stored by now."""
        unpack(self.bench.execution, self._given)

    def hand_in(self) -> None:
        """Wait until the build has stored all that is new here, and raise unless it may go on.

        What a silent build has not taken stays on offer, for it or for the next.
        """
        self._offer()
        with self._changed:
            while self._outgoing:
                if self._silence > _PATIENCE_SECONDS or self._is_closing():
                    raise StoppedError("The build no longer answers.")
                self._changed.wait(LEASE_SECONDS / 30)
        if self.is_stray:
            raise StoppedError("The build that approved this run has ended.")

    @property
    def _silence(self) -> float:
        return time.monotonic() - self.heard_at

    def _give_up_unkept_steps(self) -> None:
        """A step with no snapshot is of no use elsewhere, but what it cost is known."""
        for run in self.bench.execution.runs.values():
            if (attempt := run.awaiting_snapshot) and attempt.end:
                remove_tree(self.bench.outputs.projects)
                why = "The step ended, and its worker could not store the snapshot."
                attempt.finish(attempt.end.model_copy(update={"outcome": "killed", "detail": why}))

    def _offer(self) -> None:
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
            self._outgoing.append(parcel)
        self.begun |= {mark_of(path) for path in paths if path.name == "start.json"}
        self._sent.update(paths)
        self._known.update(parcel.objects)

    def news(self, received: int, said: int, *, stop: bool) -> News:
        """`received` counts the parcels that the build has stored. So asking again does no harm."""
        with self._changed:
            self.heard_at = time.monotonic()
            if stop:
                self.bench.stop.set()
            if received > self.received:
                self.received = received
                self._outgoing.popleft()
                self._changed.notify_all()
            parcel = self._outgoing[0] if self._outgoing else None
            is_over, has_begun = self.over.is_set(), self._once.locked()
            return News(parcel, self.said[said:], has_begun, is_over, self._error)

    def _hold_lease(self) -> None:
        while not self.over.wait(LEASE_SECONDS / 30):
            with self._changed:
                # While it waits to hand something in, it spends nothing.
                if (not self._outgoing and self._silence > LEASE_SECONDS) or self._is_closing():
                    self.bench.stop.set()


def mark_of(start: Path) -> str:
    """Names an attempt among all campaigns: its start.json holds the microsecond of its start."""
    return sha256_of(start)


def _finished_files(run: StoredRun) -> list[Path]:
    paths = [run.folder / "run.json", *run.folder.glob("steps/[!.]*")]
    for attempt in run.attempts:
        paths += attempt.folder.glob("[!.]*" if attempt.end else "start.json")
    return paths

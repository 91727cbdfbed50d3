"""The build's side of a cluster: it admits workers, gives them jobs and stores their results.

It also collects the steps that a dead build left on its workers, so that none is paid for twice.
Dask is imported only if `cluster=` is given.
"""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pinbench.cluster import worker as remote
from pinbench.cluster.transport import Connection, LostError, Order, Shipment
from pinbench.cluster.worker import LEASE_SECONDS, Job, Needs, News, Work, mark_of
from pinbench.errors import PinbenchError, RefusedError, StoppedError, count
from pinbench.report.screen import Screen
from pinbench.running.plan import PlannedRun
from pinbench.running.recovery import close_attempts
from pinbench.running.run import Runner
from pinbench.scoring.calibration import suites_of, tree_of
from pinbench.scoring.derived import Derived
from pinbench.store.disk_space import FullDiskError
from pinbench.store.execution import Execution
from pinbench.store.outputs import Parcel, objects_below, pack, trees_of, unpack
from pinbench.store.runs import StoredRun

_CALL_SECONDS = 300

_QUEUED_SECONDS = 20

_storing = threading.Lock()


@dataclass(frozen=True)
class Visit:
    """One build's use of one worker, through which it calls that worker."""

    connection: Connection
    worker: str
    name: str

    def call(self, function: Callable[..., object], *given: object) -> object:
        """Call a function on the worker, and retry while it is listed. Each is safe to repeat."""
        until = time.monotonic() + LEASE_SECONDS
        while True:
            try:
                return self.connection.call(
                    self.worker, function, self.name, *given, seconds=_CALL_SECONDS
                )
            except LostError:
                time.sleep(0.5)
                listed = self.connection.threads()
                if self.connection.is_closed:
                    raise LostError("the scheduler has gone") from None
                if listed and self.worker not in listed:
                    raise LostError("it has left the cluster") from None
                if time.monotonic() > until:
                    raise LostError(f"it has not answered for {LEASE_SECONDS:g} s") from None

    def follow(
        self,
        job: str,
        store: Callable[[Parcel], None],
        say: Callable[[str], None],
        stop: threading.Event,
        received: int = 0,
    ) -> None:
        """Poll a job, and store every parcel of files that it hands in, until it is over."""
        said, is_overdue_at = 0, time.monotonic() + _QUEUED_SECONDS
        while True:
            news = self.call(remote.ask, job, received, said, stop.is_set())
            if not isinstance(news, News):
                raise LostError("it has restarted")
            if not news.has_begun and time.monotonic() > is_overdue_at:
                say(f"Waiting for the worker {self.worker}, whose threads have other work.")
                is_overdue_at = float("inf")
            for line in news.said:
                say(line)
            said += len(news.said)
            if news.parcel:
                store(news.parcel)
                received += 1
            elif news.error:
                raise PinbenchError(f"The worker {self.worker}: {news.error}")
            elif news.is_over:
                return


_WAIT_FOR_WORKERS_SECONDS = 120.0

_ADMISSION_SECONDS = 3600

_TRIES = 3
"""How many workers one build tries for a run, if each is lost in turn."""


class Coordinator:
    """Admits workers to a build, and runs and scores on them, a job to a thread. Thread-safe."""

    def __init__(
        self, connection: Connection, derived: Derived, needs: Needs, say: Callable[[str], None]
    ) -> None:
        self._connection, self._derived, self._needs, self._say = connection, derived, needs, say
        self._context = derived.context
        self._visit = f"pinbench-{secrets.token_hex(8)}"
        self._threads: dict[str, int] = {}
        self._busy = Counter[str]()
        self._met: set[str] = set()
        self._changed, self._admitting = threading.Condition(), threading.Lock()

    def admit_newcomers(self) -> list[str]:
        """Admit the workers that have joined since the last call. Return why any were refused."""
        with self._admitting:
            new = {w: n for w, n in self._connection.threads().items() if w not in self._met}
            self._met.update(new)
            with ThreadPoolExecutor(8) as pool:
                found = dict(zip(new, pool.map(self._admit, new), strict=True))
        with self._changed:
            self._threads |= {worker: new[worker] for worker in new if not found[worker]}
            self._changed.notify_all()
        return [f"The worker {w}: {text}" for w, texts in sorted(found.items()) for text in texts]

    def derive(self, scenario: str, work: Work, run: StoredRun | None) -> None:
        """Do free work on a worker. What a lost worker drops is left for the build."""
        action = partial(remote.derive, scenario, work)
        store = partial(_store, self._context.execution)
        with suppress(LostError):
            self._do("derive", action, self._given(scenario, run), store)

    def carry_out(
        self, runner: Runner, may_repeat: Callable[[float], bool], planned: PlannedRun
    ) -> StoredRun | None:
        """Make a run on a worker, and on another if that one is lost.

        `may_repeat` asks the budget for the USD that a retry may cost. Return None if the build was
        stopped before the run began.
        """
        runs = self._context.execution.runs
        for left in reversed(range(_TRIES)):
            try:
                self._attempt(runner, planned)
                break
            except StoppedError:
                break
            except LostError as error:
                self._say(f"{planned.cell}: {error}")
                if (run := runs.get(planned.key)) is None:
                    if not left:
                        raise
                    continue
                setup = 0 if run.snapshots else runner.paying_setups.get(planned.cell.arm, 0)
                if run.finished or not left or not may_repeat(run.allowance_usd + setup):
                    break
        return runs.get(planned.key)

    def _attempt(self, runner: Runner, planned: PlannedRun) -> None:
        context, cell = self._context, planned.cell
        runs, scenario = context.execution.runs, context.campaign.scenarios[cell.scenario]
        told = len(runs[planned.key].attempts) if planned.key in runs else 0

        def tell() -> None:
            nonlocal told
            for attempt in runs[planned.key].attempts[told:] if planned.key in runs else ():
                if attempt.end:
                    runner.on_attempt(cell, attempt)
                    told += 1

        def store(parcel: Parcel) -> None:
            _store(context.execution, parcel)
            for name in {path.split("/")[1] for path in parcel.files if path.startswith("runs/")}:
                if run := StoredRun.read(context.execution.folder / "runs" / name):
                    runs[run.record.key] = run
            tell()

        context.tree_of([scenario.seed], scenario.spec.exclude)
        action = partial(
            remote.make_run, replace(planned, stored=None), runner.build, runner.paying_setups
        )
        try:
            self._do("run", action, self._given(cell.scenario, runs.get(planned.key)), store)
        finally:
            if planned.key in runs:
                close_attempts(runs[planned.key], "Its worker was lost during this attempt.")
                tell()

    def _given(self, name: str, run: StoredRun | None = None) -> Parcel:
        """Pack what a worker needs: a scenario's calibration, and a run's records but no logs."""
        derived, execution = self._derived, self._context.execution
        scenario = self._context.campaign.scenarios[name]
        ends = [tree_of(derived, scenario, layers) for layers in ((), scenario.reference)]
        keys = {suite.key_on(tree) for suite in suites_of(derived, scenario) for tree in ends}
        paths = [path for key in keys if (path := execution.derivation("scores", key)).exists()]
        if run is None:
            return pack(execution, paths)
        paths += [run.folder / "run.json", *run.folder.glob("steps/[!.]*")]
        paths += [a.folder / name for a in run.attempts for name in ("start.json", "end.json")]
        return pack(execution, paths, trees_of(run), objects_below(execution.snapshots, ends[0]))

    def _do(
        self,
        label: str,
        action: Callable[[Job], None],
        given: Parcel,
        store: Callable[[Parcel], None],
    ) -> None:
        """Run a job on a free worker. Raise LostError if the worker goes before it is done."""
        name = f"{label}-{secrets.token_hex(8)}"
        with self._slot() as worker:
            visit = Visit(self._connection, worker, self._visit)
            try:
                if not visit.call(remote.open_job, name, action, given):
                    raise LostError("it has restarted")
                future = self._connection.start(worker, name, remote.work, self._visit, name)
                try:
                    visit.follow(name, store, self._say, self._context.stop)
                finally:
                    future.release()
            except LostError as error:
                with self._changed:
                    self._threads.pop(worker, None)
                    self._met.discard(worker)
                raise LostError(f"The worker {worker} was lost: {error}") from None

    def close(self) -> None:
        for worker in self._met & self._connection.threads().keys():
            with suppress(LostError):
                self._connection.call(worker, remote.leave, self._visit, seconds=30)

    @cached_property
    def _shipment(self) -> Shipment:
        context = self._context
        place = context.outputs.folder.name, context.execution.number
        return Shipment(
            Order(context.campaign, context.provisioner.lock, context.environment, *place)
        )

    def _admit(self, worker: str) -> list[str]:
        try:
            if self._connection.call(worker, remote.code, seconds=_CALL_SECONDS) != remote.code():
                return ["It has a different pinbench. Install the same one, and restart it."]
            for batch in self._shipment.batches():
                Visit(self._connection, worker, self._visit).call(remote.receive, batch)
            given = self._visit, self._shipment.order, self._needs
            return list(
                self._connection.call(worker, remote.admit, *given, seconds=_ADMISSION_SECONDS)
            )
        except LostError as error:
            return [f"It cannot be used ({error}). It needs pinbench, on the same Python."]

    @contextmanager
    def _slot(self) -> Iterator[str]:
        worker, alone_since = None, time.monotonic()
        while worker is None:
            self._context.check_stop()
            with self._changed:
                free = [each for each, most in self._threads.items() if self._busy[each] < most]
                if worker := min(free, key=self._busy.__getitem__, default=None):
                    self._busy[worker] += 1
                    break
                if self._connection.is_closed:
                    raise PinbenchError(
                        f"The scheduler at {self._connection.address} has gone. Every step that "
                        "was handed in is kept: start the cluster, and run the same command again."
                    )
                if self._threads:
                    alone_since = time.monotonic()
                elif time.monotonic() - alone_since > _WAIT_FOR_WORKERS_SECONDS:
                    raise PinbenchError(
                        f"The cluster at {self._connection.address} has no worker left. Every "
                        "finished step is kept: start one, and run the same command again."
                    )
                is_timeout = not self._changed.wait(1)
            for problem in self.admit_newcomers() if is_timeout else ():
                self._say(problem)
        try:
            yield worker
        finally:
            with self._changed:
                self._busy[worker] -= 1
                self._changed.notify()


def _store(execution: Execution, parcel: Parcel) -> None:
    with _storing:
        unpack(execution, parcel)


def take_in_strays(
    connection: Connection, execution: Execution, say: Callable[[str], None], stop: threading.Event
) -> None:
    """Collect the steps that a dead build left on workers, before they are counted as lost.

    A step that is still under way may finish, and no other begins.
    """
    attempts = (attempt for run in execution.runs.values() for attempt in run.attempts)
    if not (marks := [mark_of(a.folder / "start.json") for a in attempts if a.end is None]):
        return

    def find(worker: str) -> list[tuple[Visit, str, int]]:
        with suppress(LostError):
            found = connection.call(worker, remote.strays, marks, seconds=_CALL_SECONDS)
            return [(Visit(connection, worker, visit), job, n) for visit, job, n in found]
        return []

    def follow(stray: tuple[Visit, str, int]) -> None:
        visit, job, received = stray
        try:
            visit.follow(job, partial(_store, execution), say, stop, received)
        except FullDiskError:
            raise
        except PinbenchError as error:
            say(f"A step on {visit.worker} could not be collected: {error}")

    with ThreadPoolExecutor(len(marks) + 8) as pool:
        if not (jobs := [job for found in pool.map(find, connection.threads()) for job in found]):
            return
        say(f"Waiting for {count(len(jobs), 'step')} that the last build left on the workers")
        list(pool.map(follow, jobs))
    execution.forget_runs()
    for visit in {visit for visit, _, _ in jobs}:
        with suppress(LostError):
            visit.call(remote.leave)


class Cluster:
    """A build's optional Dask cluster. `remote` is None until the workers are admitted."""

    def __init__(self, resources: ExitStack) -> None:
        self.remote: Coordinator | None = None
        self._resources = resources
        self._connection: Connection | RefusedError | None = None

    def threads(self, address: str) -> int:
        """Return how many jobs the cluster can run at once. `join` reports any failure."""
        with suppress(RefusedError):
            return max(1, sum(self.connect(address).threads().values()))
        return 1

    def join(self, address: str, derived: Derived, needs: Needs, screen: Screen) -> list[str]:
        """Have every worker check its kits and keys, and return what they lack."""
        connection = self.connect(address)
        if not (workers := connection.threads()):
            return [f"The scheduler at {address} has no worker. Start one: dask worker {address}"]
        screen.say(f"Checking the pins on {count(len(workers), 'worker')}")
        self.remote = Coordinator(connection, derived, needs, screen.say)
        self._resources.callback(self.remote.close)
        return self.remote.admit_newcomers()

    def first(
        self, scenario: str, there: Work, here: Callable[[], object], run: StoredRun | None = None
    ) -> Callable[[], object]:
        """Return work that runs `there` on a worker, if any, and then `here` on its results."""

        def both() -> object:
            if self.remote:
                self.remote.derive(scenario, there, run)
            return here()

        return both

    def connect(self, address: str) -> Connection:
        """Return the connection to the scheduler. It is tried once, and a failure raised again."""
        if self._connection is None:
            try:
                self._connection = Connection(address)
                self._resources.callback(self._connection.close)
            except RefusedError as error:
                self._connection = error
        if isinstance(self._connection, RefusedError):
            raise self._connection
        return self._connection

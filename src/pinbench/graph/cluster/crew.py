"""The workers that a build has admitted, and a job's course on one of them."""

import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property

from pinbench.errors import PinbenchError
from pinbench.graph.cluster import worker as remote
from pinbench.graph.cluster.connection import Connection, LostError
from pinbench.graph.cluster.job import Job
from pinbench.graph.cluster.shipping import Order, Shipment
from pinbench.graph.cluster.visit import CALL_SECONDS, Visit
from pinbench.running.bench import Bench
from pinbench.store.parcels import Parcel

WAIT_FOR_WORKERS_SECONDS = 120.0

_ADMISSION_SECONDS = 3600


class Crew:
    """Several threads may share one. Each job has one thread of one worker."""

    def __init__(
        self,
        connection: Connection,
        bench: Bench,
        *,
        roles: Sequence[str],
        models: Sequence[str],
        say: Callable[[str], None],
    ) -> None:
        """Every worker must have the kits of these roles, and the keys of these models."""
        self._connection, self._bench, self._say = connection, bench, say
        self._roles, self._models = roles, models
        self._visit = f"pinbench-{secrets.token_hex(8)}"
        self._threads: dict[str, int] = {}
        self._busy = Counter[str]()
        self._met: set[str] = set()
        self._changed, self._admitting = threading.Condition(), threading.Lock()

    def admit_newcomers(self) -> list[str]:
        """Gives what each of the others lacks."""
        with self._admitting:
            new = {w: n for w, n in self._connection.threads().items() if w not in self._met}
            self._met.update(new)
            with ThreadPoolExecutor(8) as pool:
                found = dict(zip(new, pool.map(self._admit, new), strict=True))
        with self._changed:
            self._threads |= {worker: new[worker] for worker in new if not found[worker]}
            self._changed.notify_all()
        return [f"The worker {w}: {text}" for w, texts in sorted(found.items()) for text in texts]

    def do(
        self,
        label: str,
        task: Callable[[Job], None],
        given: Parcel,
        store: Callable[[Parcel], None],
    ) -> None:
        """Raises LostError if the worker went before it had handed in everything."""
        name = f"{label}-{secrets.token_hex(8)}"
        with self._slot() as worker:
            visit = Visit(self._connection, worker, self._visit)
            try:
                if not visit.call(remote.open_job, name, task, given):
                    raise LostError("it has restarted")
                future = self._connection.start(worker, name, remote.work, self._visit, name)
                try:
                    visit.follow(name, store, self._say, self._bench.stop)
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
        bench = self._bench
        place = bench.outputs.folder.name, bench.execution.number
        return Shipment(Order(bench.campaign, bench.equipment.lock, bench.environment, *place))

    def _admit(self, worker: str) -> list[str]:
        try:
            if self._connection.call(worker, remote.code, seconds=CALL_SECONDS) != remote.code():
                return ["It has another pinbench. Install the same one there, and restart it."]
            for batch in self._shipment.batches():
                Visit(self._connection, worker, self._visit).call(remote.receive, batch)
            needs = self._visit, self._shipment.order, self._roles, self._models
            return list(
                self._connection.call(worker, remote.admit, *needs, seconds=_ADMISSION_SECONDS)
            )
        except LostError as error:
            return [f"It cannot be used ({error}). It needs pinbench, on the same Python."]

    @contextmanager
    def _slot(self) -> Iterator[str]:
        worker, alone_since = None, time.monotonic()
        while worker is None:
            self._bench.check_stop()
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
                elif time.monotonic() - alone_since > WAIT_FOR_WORKERS_SECONDS:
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

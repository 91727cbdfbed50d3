"""Taking in the steps that a dead build left on its workers, so that none is paid for twice."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pinbench.errors import PinbenchError, count
from pinbench.graph.cluster import worker as remote
from pinbench.graph.cluster.connection import Connection, LostError
from pinbench.graph.cluster.job import mark_of
from pinbench.graph.cluster.visit import CALL_SECONDS, Visit
from pinbench.store.execution import Execution
from pinbench.store.parcels import Parcel, unpack
from pinbench.store.room import FullDiskError


def take_in_strays(
    connection: Connection, execution: Execution, say: Callable[[str], None], stop: threading.Event
) -> None:
    """A step that is still under way may finish, and no other begins."""
    attempts = (attempt for run in execution.runs.values() for attempt in run.attempts)
    if not (marks := [mark_of(a.folder / "start.json") for a in attempts if a.end is None]):
        return
    storing = threading.Lock()

    def find(worker: str) -> list[tuple[Visit, str, int]]:
        with suppress(LostError):
            found = connection.call(worker, remote.strays, marks, seconds=CALL_SECONDS)
            return [(Visit(connection, worker, visit), job, n) for visit, job, n in found]
        return []

    def store(parcel: Parcel) -> None:
        with storing:
            unpack(execution, parcel)

    def follow(stray: tuple[Visit, str, int]) -> None:
        visit, job, received = stray
        try:
            visit.follow(job, store, say, stop, received)
        except FullDiskError:
            raise
        except PinbenchError as error:
            say(f"A step on {visit.worker} could not be taken in: {error}")

    with ThreadPoolExecutor(len(marks) + 8) as pool:
        if not (jobs := [job for found in pool.map(find, connection.threads()) for job in found]):
            return
        say(f"Waiting for {count(len(jobs), 'step')} that the last build left on the workers")
        list(pool.map(follow, jobs))
    execution.forget_runs()
    for visit in {visit for visit, _, _ in jobs}:
        with suppress(LostError):
            visit.call(remote.leave)

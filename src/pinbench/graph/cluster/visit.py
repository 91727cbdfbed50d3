"""Talking to one worker about one build's jobs."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from pinbench.errors import PinbenchError
from pinbench.graph.cluster import worker as remote
from pinbench.graph.cluster.connection import Connection, LostError
from pinbench.graph.cluster.job import LEASE_SECONDS, News
from pinbench.store.parcels import Parcel

CALL_SECONDS = 300

_QUEUED_SECONDS = 20


@dataclass(frozen=True)
class Visit:
    """A build's stay on a worker."""

    connection: Connection
    worker: str
    name: str

    def call(self, function: Callable[..., object], *given: object) -> object:
        """Every call may be made twice, so one is tried again while the worker is listed."""
        until = time.monotonic() + LEASE_SECONDS
        while True:
            try:
                return self.connection.call(
                    self.worker, function, self.name, *given, seconds=CALL_SECONDS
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
        """Store all that a job hands in, until it is over."""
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

"""A build's use of a cluster. Without `cluster=`, nothing of Dask is imported."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from pinbench.errors import RefusedError, count
from pinbench.graph.cluster.connection import Connection
from pinbench.graph.screen import Screen
from pinbench.scoring.derived import Derived
from pinbench.store.execution import Execution

if TYPE_CHECKING:
    from pinbench.graph.cluster.remote import Remote


class Cluster:
    """`remote` is None until the workers have been admitted."""

    def __init__(self, resources: ExitStack) -> None:
        self.remote: Remote | None = None
        self._resources = resources
        self._connection: Connection | RefusedError | None = None

    def threads(self, address: str) -> int:
        """How many nodes it can do at once. A failure is left for `join` to report."""
        found = self._connect(address)
        return 1 if isinstance(found, RefusedError) else max(1, sum(found.threads().values()))

    def join(
        self,
        address: str,
        derived: Derived,
        roles: Sequence[str],
        models: Sequence[str],
        screen: Screen,
    ) -> list[str]:
        """Have every worker check its pins. Gives all that they lack."""
        from pinbench.graph.cluster.crew import Crew
        from pinbench.graph.cluster.remote import Remote

        if isinstance(connection := self._connect(address), RefusedError):
            raise connection
        if not (workers := connection.threads()):
            return [f"The scheduler at {address} has no worker. Start one: dask worker {address}"]
        screen.say(f"Checking the pins on {count(len(workers), 'worker')}")
        crew = Crew(connection, derived.bench, roles=roles, models=models, say=screen.say)
        self._resources.callback(crew.close)
        self.remote = Remote(crew, derived, screen.say)
        return crew.admit_newcomers()

    def take_in_strays(
        self, address: str, execution: Execution, screen: Screen, stop: threading.Event
    ) -> None:
        """Before the open attempts of a dead build are counted as lost."""
        from pinbench.graph.cluster.strays import take_in_strays

        if isinstance(connection := self._connect(address), RefusedError):
            raise connection
        take_in_strays(connection, execution, screen.say, stop)

    def first(
        self, there: Callable[["Remote"], None], here: Callable[[], object]
    ) -> Callable[[], object]:
        """Work for which a worker first fills the store, so that little is left to do here."""

        def both() -> object:
            if self.remote:
                there(self.remote)
            return here()

        return both

    def _connect(self, address: str) -> Connection | RefusedError:
        if self._connection is None:
            try:
                self._connection = Connection(address)
                self._resources.callback(self._connection.close)
            except RefusedError as error:
                self._connection = error
        return self._connection

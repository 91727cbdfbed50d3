"""How far a stage of free work has come."""

import threading
import time
from collections.abc import Callable
from functools import partial

from pinbench.graph.screen import Screen

_QUIET_SECONDS = 10


class Progress:
    """A bar in a terminal, and elsewhere a line now and then. Several workers may share one."""

    def __init__(
        self, screen: Screen, doing: str, total: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._screen, self._doing, self._total, self._clock = screen, doing, total, clock
        self._done, self._said = 0, clock()
        self._counting = threading.Lock()

    def counted(self, work: Callable[[], object]) -> Callable[[], None]:
        return partial(self._do, work)

    def _do(self, work: Callable[[], object]) -> None:
        self._advance(0)
        work()
        self._advance(1)

    def _advance(self, by: int) -> None:
        with self._counting:
            self._done += by
            status = f"{self._doing}: {self._done} of {self._total} done"
            if self._done == self._total:
                self._screen.close()
                return
            self._screen.progress(self._done, self._total, status)
            if not self._screen.has_bar and self._clock() - self._said >= _QUIET_SECONDS:
                self._said = self._clock()
                self._screen.say(status)

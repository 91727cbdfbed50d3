"""An event loop on a thread of its own."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from pinbench.errors import PinbenchError

T = TypeVar("T")
Work = Callable[[], Coroutine[Any, Any, T]]


class ClosedError(PinbenchError):
    """Work was handed to a loop that has ended."""


class Loop:
    """Runs coroutines for other threads. None of them is left waiting when it closes."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()
        self._pending: list[Future[Any]] = []
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()

    def run(self, work: Work[T]) -> T:
        with self._lock:
            if self._loop.is_closed():
                raise ClosedError("The relay has closed.")
            future = asyncio.run_coroutine_threadsafe(work(), self._loop)
            self._pending = [*(each for each in self._pending if not each.done()), future]
        return future.result()

    def close(self, last: Work[None]) -> None:
        """Let all work finish, do `last`, and end."""
        with self._lock:
            try:
                wait(self._pending)
                asyncio.run_coroutine_threadsafe(last(), self._loop).result()
            finally:
                self._loop.call_soon_threadsafe(self._loop.stop)
                self._thread.join()
                self._loop.close()

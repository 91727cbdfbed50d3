"""A build's terminal output: results on standard output, and progress on standard error."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from pinbench.report.words import plain
from pinbench.spec.folder import under_way

_TICK_SECONDS = 0.25
_QUIET_OVER_FILES_SECONDS = 5
_QUIET_SECONDS = 30
_PROGRESS_QUIET_SECONDS = 10


class Screen:
    """Prints a build's messages and, in a terminal, a progress bar below them. Thread-safe."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.respell: Callable[[str], str] = str
        """Rewrites the commands that a message suggests in the way that the user types them."""
        self._writing = threading.RLock()
        self._bar: Progress | None = None
        self._stage: tuple[int, int, str] | None = None
        self._clock, self._wrote_at = clock, clock()

    def result(self, text: str) -> None:
        self.close()
        self._write(self.respell(text), sys.stdout)

    @property
    def has_bar(self) -> bool:
        return sys.stderr.isatty()

    def say(self, text: str) -> None:
        text = self.respell(text)
        with self._writing:
            if self._bar:
                self._bar.console.print(plain(text), markup=False, highlight=False, emoji=False)
            else:
                self._write(text, sys.stderr)

    def progress(self, done: int, total: int, status: str) -> None:
        """Record the current stage's progress until `close`, and move the bar if there is one."""
        with self._writing:
            self._stage = (done, total, status)
            if self.has_bar:
                self.tick()

    @contextlib.contextmanager
    def ticking(self) -> Iterator[None]:
        """Call `tick` regularly from a thread, so that long work shows progress on its own."""
        ended = threading.Event()

        def keep_ticking() -> None:
            while not ended.wait(_TICK_SECONDS):
                with contextlib.suppress(OSError):
                    self.tick()

        ticker = threading.Thread(target=keep_ticking, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            ended.set()
            ticker.join()
            self.close()

    def tick(self) -> None:
        """Show the current work on the bar or, with no terminal, in a line after a long silence."""
        with self._writing:
            activities = under_way()
            parts = [self._stage[2]] if self._stage else []
            text = ". ".join([*parts, *map(str, activities[:1])])
            if not text:
                self.close()
            elif self.has_bar:
                done, total = (self._stage or (activities[0].done, activities[0].total))[:2]
                self._bar = self._bar or _start_bar()
                self._bar.update(
                    self._bar.task_ids[0], completed=done, total=total or None, description=text
                )
            elif self._clock() - self._wrote_at >= (
                _QUIET_OVER_FILES_SECONDS if activities else _QUIET_SECONDS
            ):
                self.say(text)

    def confirm(self, question: str) -> bool | None:
        """Ask a yes-or-no question. Return None if there is no terminal to ask at."""
        if not (sys.stdin and sys.stdin.isatty()):
            return None
        self.close()
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def close(self) -> None:
        with self._writing:
            self._stage = None
            if self._bar:
                with contextlib.suppress(OSError):
                    self._bar.stop()
                self._bar = None

    def _write(self, text: str, stream: TextIO) -> None:
        encoding = stream.encoding or "utf-8"
        line = f"{plain(text)}\n".encode(encoding, "replace").decode(encoding)
        # A closed pipe or terminal must not end paid runs.
        with self._writing, contextlib.suppress(OSError):
            self._wrote_at = self._clock()
            stream.write(line)
            stream.flush()


def _start_bar() -> Progress:
    bar = Progress(
        SpinnerColumn(),
        BarColumn(bar_width=20),
        TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("")
    bar.start()
    return bar


class StageProgress:
    """Counts a stage's finished jobs on a bar, or else in an occasional line. Thread-safe."""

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
            if not self._screen.has_bar and self._clock() - self._said >= _PROGRESS_QUIET_SECONDS:
                self._said = self._clock()
                self._screen.say(status)

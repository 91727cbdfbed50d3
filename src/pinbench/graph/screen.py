"""What a build shows: results on standard output, progress on standard error."""

import contextlib
import sys
import threading
from typing import TYPE_CHECKING, TextIO

from pinbench.graph.usage import respelled
from pinbench.reporting.text import plain

if TYPE_CHECKING:
    from rich.progress import Progress


class Screen:
    """Plain lines and, in a terminal, a live bar below them. Several workers may share one."""

    def __init__(self) -> None:
        self.program: str | None = None
        """What the user typed before the task, if that was not doit."""
        self._writing = threading.RLock()
        self._bar: Progress | None = None

    def result(self, text: str) -> None:
        self.close()
        self._write(respelled(text, self.program), sys.stdout)

    @property
    def has_bar(self) -> bool:
        return sys.stderr.isatty()

    def say(self, text: str) -> None:
        text = respelled(text, self.program)
        with self._writing:
            if self._bar:
                self._bar.console.print(plain(text), markup=False, highlight=False, emoji=False)
            else:
                self._write(text, sys.stderr)

    def progress(self, done: int, total: int, status: str) -> None:
        """Move the bar. Without a terminal there is none, and the lines say the same."""
        if not self.has_bar:
            return
        with self._writing:
            self._bar = self._bar or _start_bar()
            self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=status)

    def confirm(self, question: str) -> bool | None:
        """The user's answer. None if there is no terminal to ask at."""
        if not (sys.stdin and sys.stdin.isatty()):
            return None
        self.close()
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def close(self) -> None:
        with self._writing:
            if self._bar:
                with contextlib.suppress(OSError):
                    self._bar.stop()
                self._bar = None

    def _write(self, text: str, stream: TextIO) -> None:
        encoding = stream.encoding or "utf-8"
        line = f"{plain(text)}\n".encode(encoding, "replace").decode(encoding)
        # A closed pipe or terminal must not end paid runs.
        with self._writing, contextlib.suppress(OSError):
            stream.write(line)
            stream.flush()


def _start_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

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

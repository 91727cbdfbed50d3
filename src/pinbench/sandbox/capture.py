"""Running a command whose output is wanted as text."""

from collections.abc import Callable
from dataclasses import dataclass

from pinbench.sandbox.protocol import Command, Exit, Sandbox, never


@dataclass(frozen=True)
class Captured:
    """How a command ended, and what it printed."""

    exit: Exit
    stdout: str
    stderr: str


class Excerpt:
    """A sink that keeps the head and the tail of a stream: `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._head_size = limit // 2
        self._tail_size = limit - self._head_size
        self._head = bytearray()
        self._tail = bytearray()
        self._left_out = 0

    def __call__(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - self._tail_size)
        del self._tail[:excess]
        self._left_out += excess

    def text(self) -> str:
        gap = f"\n[{self._left_out} bytes left out]\n" if self._left_out else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


def capture(
    sandbox: Sandbox, command: Command, stop: Callable[[], bool] = never, *, limit: int = 2**20
) -> Captured:
    """Run a command, and keep at most `limit` bytes of each stream."""
    stdout, stderr = Excerpt(limit), Excerpt(limit)
    ended = sandbox.run(command, stdout, stderr, stop)
    return Captured(ended, stdout.text(), stderr.text())

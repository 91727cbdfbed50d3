"""Ways to run a command in any sandbox: with its output as text, or within a disk limit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from pinbench.sandbox.protocol import Command, Exit, Sandbox, Sink, never
from pinbench.spec.campaign import SandboxKind
from pinbench.store.disk_space import FullDiskError, ScoringLimit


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


class Guarded:
    """A wrapper around a sandbox that applies the scoring disk limit to commands that have none."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    @property
    def kind(self) -> SandboxKind:
        return self._sandbox.kind

    def describe(self) -> dict[str, str]:
        return self._sandbox.describe()

    def run(
        self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool] = never
    ) -> Exit:
        """Run a command. Raise FullDiskError if it was stopped because the disk is nearly full."""
        folders = list(dict.fromkeys(m.source for m in command.mounts if m.writable))
        if command.disk or not folders:
            return self._sandbox.run(command, stdout, stderr, stop)
        limit = ScoringLimit(folders)
        ended = self._sandbox.run(replace(command, disk=limit), stdout, stderr, stop)
        if limit.is_short_of_room:
            raise FullDiskError.at(folders[0])
        return ended

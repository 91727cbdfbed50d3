"""What every sandbox does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pinbench.errors import PinbenchError
from pinbench.spec.campaign import SandboxKind
from pinbench.store.disk_space import DiskLimit

WORKSPACE = "/workspace"
HOME = "/home/agent"
TOOLCHAIN = "/opt/toolchain"

MODEL_URL = "http://model.pinbench.invalid"
"""In a command's arguments and variables, this becomes the address that leads to the relay."""

Sink = Callable[[bytes], object]


def never() -> bool:
    """The `stop` of a command that nobody stops."""
    return False


class SandboxError(PinbenchError):
    """The sandbox itself failed. It says nothing about the command."""


@dataclass(frozen=True)
class Mount:
    """A folder of the host, as a command sees it."""

    source: Path
    target: str
    writable: bool = False
    copied: bool = False
    """The folder holds only links. They are copied into the writable mount around `target`.

    So tools can write beside them. What is there stays, and with no place to go they are left out.
    """


@dataclass(frozen=True)
class Command:
    """A program, and all that it may reach besides the toolchain and the system's libraries."""

    argv: Sequence[str]
    mounts: Sequence[Mount] = ()
    """HOME and /tmp are new and empty unless a mount replaces them."""
    env: Mapping[str, str] = field(default_factory=dict)
    """On top of HOME, PATH, LANG, TZ and the like. Nothing comes from the parent."""
    path: Sequence[str] = ()
    """Folders to search before the toolchain's."""
    stdin: bytes = b""
    cwd: str = WORKSPACE
    network: bool = False
    model_socket: Path | None = None
    """The Unix socket on the host that MODEL_URL leads to, with or without a network."""
    timeout_seconds: float | None = None
    output_limit: int = 256 * 2**20
    """Bytes of both streams together."""
    grace_seconds: float = 5
    """How long an early end waits after SIGINT, and again after SIGTERM, before SIGKILL."""
    disk: DiskLimit | None = None
    """What it may write, /tmp included. Past that it is killed at once."""


@dataclass(frozen=True)
class Exit:
    """How a command ended. By then, everything that it started is dead."""

    code: int
    """128 plus the number if a signal ended it; 127 or 126 if it could not be started."""
    ended_by: Literal["itself", "timeout", "output-limit", "disk-limit", "stop"]
    seconds: float

    @property
    def succeeded(self) -> bool:
        return self.ended_by == "itself" and self.code == 0


class Sandbox(Protocol):
    """Runs commands, each in a new sandbox. Several threads may use one at once."""

    @property
    def kind(self) -> SandboxKind: ...

    def describe(self) -> dict[str, str]:
        """What a run should record about the system under the toolchain."""

    def run(
        self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool] = ...
    ) -> Exit:
        """Run to the end, or until `stop`, which is asked several times a second, says so."""

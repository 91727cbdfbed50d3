"""The interface of a sandbox: the command that goes in, and the exit that comes out."""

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
    """Return False. This is the default `stop` callback, which lets a command run to its end."""
    return False


class SandboxError(PinbenchError):
    """The sandbox itself failed, as opposed to the command that ran in it."""


@dataclass(frozen=True)
class Mount:
    """A folder of the host, and the path at which it appears in the sandbox."""

    source: Path
    target: str
    writable: bool = False
    copied: bool = False
    """Whether the folder's links are copied into the writable mount around `target` instead.

    The folder must hold only links. Tools can then write beside them. Existing files stay, and a
    link with no folder to go into is skipped.
    """


@dataclass(frozen=True)
class Command:
    """A program to run in a sandbox, with its mounts, environment and limits."""

    argv: Sequence[str]
    mounts: Sequence[Mount] = ()
    """The host's folders to mount. HOME and /tmp are new and empty unless one replaces them."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables added to HOME, PATH, LANG, TZ and the like. None is inherited from pinbench."""
    path: Sequence[str] = ()
    """Folders to search before the toolchain's."""
    stdin: bytes = b""
    cwd: str = WORKSPACE
    network: bool = False
    model_socket: Path | None = None
    """The Unix socket on the host that MODEL_URL leads to, with or without a network."""
    timeout_seconds: float | None = None
    output_limit: int = 256 * 2**20
    """The most bytes that standard output and standard error may have together."""
    grace_seconds: float = 5
    """How long an early end waits after SIGINT, and again after SIGTERM, before SIGKILL."""
    disk: DiskLimit | None = None
    """How much the command may write, /tmp included. Past that it is killed at once."""


@dataclass(frozen=True)
class Exit:
    """How a command ended. Every process that it started has been killed by then."""

    code: int
    """The exit code: 128 plus the signal's number if killed; 127 or 126 if it could not start."""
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
        """Return the facts about the OS or image that are recorded with each run."""

    def run(
        self, command: Command, stdout: Sink, stderr: Sink, stop: Callable[[], bool] = ...
    ) -> Exit:
        """Run a command until it exits or `stop`, polled several times a second, returns True."""

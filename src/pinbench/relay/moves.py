"""What a script can make the scripted model do, whichever agent is asking."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue


@dataclass(frozen=True)
class Read:
    """Read a file, by its path in the project."""

    path: str


@dataclass(frozen=True)
class Write:
    """Create or replace a file, by its path in the project, with exactly these bytes."""

    path: str
    content: bytes
    executable: bool = False


@dataclass(frozen=True)
class Run:
    """Run a shell command."""

    command: str
    may_fail: bool = False


@dataclass(frozen=True)
class Skill:
    """Load a skill."""

    name: str


@dataclass(frozen=True)
class Call:
    """Call any tool, by the name that the agent knows it under."""

    name: str
    input: Mapping[str, JsonValue]


@dataclass(frozen=True)
class Say:
    """End the turn with a message."""

    text: str


@dataclass(frozen=True)
class Fail:
    """Answer one request with an HTTP error."""

    status: int
    message: str = "Scripted failure."
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stall:
    """Hold the next reply back."""

    seconds: float


Move = Read | Write | Run | Skill | Call | Say | Fail | Stall

Heard = Callable[[str], bool]
"""Whether a text has been in a request so far, apart from spacing and line numbers."""

Script = Callable[[Heard], Iterator[Move]]
"""One step's moves. Each is drawn only when a request needs it."""

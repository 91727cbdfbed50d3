"""The sessions that an agent logs on its user's machine, in one form for every agent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from pinbench.spec.checks import Change
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import Tokens


class Patch(NamedTuple):
    """Consecutive lines of a diff, each starting with `+`, `-` or a space."""

    lines: Sequence[str]
    start: int = 1
    """The number of its first line in the new file, or 1 if the log does not say."""


class Edit(NamedTuple):
    """One change that a tool made to a file of the project."""

    path: str
    """The path from the project's root."""
    change: Change
    patches: Sequence[Patch]
    event: int
    """The number of the tool call among the session's events, from 1."""


class Place(NamedTuple):
    """Where and when an event was logged."""

    file: Path
    line: int
    time: datetime | None


class ModelCall(NamedTuple):
    """One request to the model."""

    model: str
    tokens: Tokens
    time: datetime | None
    subagent: bool
    cache_write_1h: int = 0
    """The part of the cache writes that is kept for an hour."""


class Use(NamedTuple):
    """One use of a part of the harness."""

    kind: Literal["skill", "command", "subagent", "hook", "mcp"]
    name: str
    """The part's name. For a hook it is the command, and for `mcp` the server."""
    failed: bool
    time: datetime | None


@dataclass
class LoggedSession:
    """One session with its subagents. What it repeats from an earlier session is left out.

    As in a run, the project's root reads /workspace in `events`, and a shell call's
    `details["cwd"]` is the folder that it started in.
    """

    agent: str
    id: str
    file: Path
    root: str
    """The project's root on the machine that wrote the log."""
    started: datetime | None
    events: list[TraceEvent] = field(default_factory=list)
    """The tool calls in order, each followed by its result. A slash command is a `skill` call."""
    places: list[Place] = field(default_factory=list)
    """The place of each event."""
    edits: list[Edit] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    """How many of its lines and files could not be used, by reason."""
    is_continued: bool = False
    """Whether it carries on from an earlier part, which is in another session or is lost."""

"""The sessions that an agent logs, in one form for every agent, and what a reader must offer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from pydantic import JsonValue

from pinbench.agents.log_paths import Project, absolute, roots_of
from pinbench.agents.stream import Event, as_text
from pinbench.agents.tracing import Action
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
    """0 if the log is not made of lines."""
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

    kind: Literal["skill", "command", "subagent", "hook", "mcp", "tool"]
    """A `tool` may be an MCP server's, in which case its name starts with the server's."""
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


EARLIEST = datetime.min.replace(tzinfo=UTC)

_OUTPUT_LIMIT = 4000
_ERROR_LIMIT = 600
_UNIQUE_LENGTH = 20
"""An id this long is unique everywhere. Some providers number the calls of each session anew."""


class Head(NamedTuple):
    """What a log file says about a session in it, without being read whole."""

    id: str
    cwd: str
    started: datetime | None
    parent: str = ""
    """The session that started it, if it is a subagent's."""
    ended: datetime | None = None
    cwd_hash: str = ""
    """The SHA-256 of its folder's path, for a log that may give no `cwd`."""
    may_be_blank: bool = False
    """Whether the agent starts a log before any prompt. One with no reply is then no session."""


class LogReader(Protocol):
    """Reads the logs that one agent keeps. An adapter offers it as `logs`."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """How the names of its logs end."""

    def folders(self) -> list[Path]:
        """Return the folders, or single files, in which the agent keeps this user's logs."""

    def heads(self, file: Path, first: Iterable[Event]) -> list[Head]:
        """Describe the sessions in a file, given its first records. Another agent's has none."""

    def read(self, file: Path, head: Head, draft: "Draft") -> None:
        """Add a file's records of one session. This must not raise on any content."""


class FileChange(NamedTuple):
    """A change to a file, by the path that the log gives."""

    path: str
    change: Change
    patches: Sequence[Patch] = ()


class Result(NamedTuple):
    """How a tool call ended."""

    text: str
    failed: bool
    place: Place


@dataclass(slots=True)
class ToolCall:
    """A logged tool call, which later records complete."""

    tool: str
    action: Action
    subject: str
    """The command, path or name that it works on."""
    cwd: str
    place: Place
    subagent: bool
    details: dict[str, JsonValue] = field(default_factory=dict)
    changes: Sequence[FileChange] = ()
    """The changes that it asked for. They were made, unless `changes_failed`."""
    changes_failed: bool = False
    part: tuple[Literal["skill", "command", "subagent", "mcp", "tool"], str] | None = None
    """The kind and name of the part of the harness that it uses."""
    result: Result | None = None

    def end(self, text: str, failed: bool, place: Place) -> None:
        """Set the result. Rules read only a command's output and the reason for a failure."""
        limit = _OUTPUT_LIMIT if self.action == "shell" else _ERROR_LIMIT if failed else 0
        self.result = Result(as_text(text, limit) if limit else "", failed, place)
        self.changes_failed = failed


def key_of(identity: str, *context: object) -> int:
    """Return the key that all copies of a record share. `context` tells short ids apart."""
    return hash(identity if len(identity) >= _UNIQUE_LENGTH else (identity, *context))


class Draft:
    """A session while its files are read. It takes each thing once, however often it is logged."""

    def __init__(self, session: LoggedSession, earlier: set[int]) -> None:
        """`earlier` holds the keys of all that earlier sessions had, and gains this one's."""
        self.session = session
        self.repeats = False
        self._earlier = earlier
        self._cwds: dict[str, str] = {}
        self._tools: dict[int, ToolCall] = {}
        self._models: dict[int, ModelCall] = {}
        self._hooks: dict[int, Use] = {}

    def folder(self, cwd: str) -> str:
        """Note a working directory of the session, and return it as `absolute` does."""
        if cwd and cwd not in self._cwds:
            self._cwds[cwd] = absolute(cwd)
        return self._cwds.get(cwd, "")

    def tool_call(self, key: int, call: ToolCall) -> ToolCall:
        """Add a call, and return the one to complete: its first copy in this session."""
        return self._tools.setdefault(key, call) if self._is_own(key) else call

    def model_call(self, key: int, call: ModelCall) -> None:
        """Add a request. Of its copies, the one with the most output has the final counts."""
        known = self._models.get(key)
        if self._is_own(key) and (not known or call.tokens.output > known.tokens.output):
            self._models[key] = call

    def hook(self, key: int, use: Use) -> None:
        if self._is_own(key) and (use.failed or key not in self._hooks):
            self._hooks[key] = use

    def _is_own(self, key: int) -> bool:
        self.repeats |= key in self._earlier
        return key not in self._earlier

    def finish(self, trees: Sequence[Path]) -> LoggedSession:
        """Return the session in time order, given the repository's work trees on this machine."""
        self._earlier.update(self._tools, self._models, self._hooks)
        session, calls = self.session, _in_time_order(self._tools.values())
        paths = dict.fromkeys(path for call in calls for path in _paths(call))
        roots = roots_of(list(self._cwds.values()), paths, trees)
        session.root = roots[0] if roots else ""
        project = Project(roots)
        session.uses = list(self._hooks.values())
        for call in calls:
            self._add(call, project)
        session.uses.sort(key=lambda use: use.time or EARLIEST)
        session.calls = sorted(self._models.values(), key=lambda call: call.time or EARLIEST)
        if self.repeats:
            session.is_continued = True
            times = [each.time for each in session.calls] + [each.time for each in session.places]
            session.started = min(filter(None, times), default=session.started)
        return session

    def _add(self, call: ToolCall, project: Project) -> None:
        session, result = self.session, call.result
        for each in call.changes:
            path = absolute(each.path, call.cwd)
            inside = project.inside(path)
            if inside and not inside.startswith(".git/") and not call.changes_failed:
                number = len(session.events) + 1
                session.edits.append(Edit(inside, each.change, each.patches, number))
            ended = result and result._replace(failed=call.changes_failed)
            self._events(call, "edit", project.path(path), {}, ended)
        if call.part:
            session.uses.append(Use(*call.part, bool(result and result.failed), call.place.time))
        text, details = call.subject, call.details
        if call.action == "shell":
            text, details = project.command(text), details | {"cwd": project.path(call.cwd)}
        elif call.action == "read" and "pattern" in details:
            details = details | {"path": project.path(absolute(str(details["path"]), call.cwd))}
        elif call.action == "read":
            text = project.path(absolute(text, call.cwd))
        if call.action != "edit":
            self._events(call, call.action, text, details, result)

    def _events(
        self,
        call: ToolCall,
        action: Action,
        text: str,
        details: dict[str, JsonValue],
        result: Result | None,
    ) -> None:
        events, places = self.session.events, self.session.places
        number = str(len(events) + 1)
        events.append(
            TraceEvent(
                kind="tool-call",
                text=text,
                tool=call.tool,
                action=action,
                call_id=number,
                subagent=call.subagent,
                details=details,
            )
        )
        places.append(call.place)
        if result:
            events.append(
                TraceEvent(
                    kind="tool-result",
                    text=result.text,
                    call_id=number,
                    failed=result.failed,
                    subagent=call.subagent,
                    details={},
                )
            )
            places.append(result.place)


def _paths(call: ToolCall) -> Iterator[str]:
    yield from (absolute(each.path, call.cwd) for each in call.changes)
    if call.action == "read" and "pattern" not in call.details:
        yield absolute(call.subject, call.cwd)


def _in_time_order(calls: Iterable[ToolCall]) -> list[ToolCall]:
    """Merge the calls of several files by time. Each file keeps its order, whatever its clock."""
    latest: dict[Path, datetime] = {}

    def moment(call: ToolCall) -> datetime:
        file, line, time = call.place
        if time and not line:
            # A database holds a session and its subagents in no one order.
            return time
        latest[file] = max(latest.get(file, EARLIEST), time or EARLIEST)
        return latest[file]

    return sorted(calls, key=moment)

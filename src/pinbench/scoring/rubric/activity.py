"""A run's traces as a list of acts: each tool call, with its result."""

import hashlib
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pinbench.agents.stream import CUT
from pinbench.scoring.rubric import effects, summaries
from pinbench.scoring.rubric.commands import names
from pinbench.scoring.rubric.shell import Command, read_script
from pinbench.store.records import DamagedError
from pinbench.store.runs import StoredRun
from pinbench.store.trace import TraceEvent

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NO_RUN = frozenset({"--help", "--version", "--collect-only", "--list", "--listTests"})
_MISSING = re.compile(r"([^\s'\u2018]+)['\u2019]?(?: for reading)?: No such file")


@dataclass
class Act:
    """A tool call, or a closing message."""

    step: int
    event: TraceEvent
    result: TraceEvent | None = None
    commands: list[Command] = field(default_factory=list)
    is_whole: bool = True

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.failed

    @property
    def output(self) -> str:
        return _COLOUR.sub("", self.result.text) if self.result else ""

    @property
    def only_looks(self) -> bool:
        if self.event.action == "shell":
            return effects.only_looks(self.commands)
        return self.event.action in ("read", "web", "skill")

    def reads(self, path: str) -> bool:
        if self.event.action == "read" and not self.failed:
            searched = "pattern" in self.event.details
            named = self.event.details.get("path") if searched else self.event.text
            return isinstance(named, str) and effects.leads_to(named, path)
        if not (readers := [each for each in self.commands if effects.reads(each, path)]):
            return False
        # `cat` fails for one missing file, and still prints the others.
        if missing := _MISSING.findall(self.output):
            return not any(effects.leads_to(each, path) for each in missing)
        return any(each.succeeded is not False for each in readers)

    def writes(self, path: str) -> bool:
        if self.event.action == "edit":
            return not self.failed and effects.leads_to(self.event.text, path)
        return any(effects.writes(each, path) for each in self.commands)

    def passed(self, command: Command, among: Sequence[Command] = ()) -> bool | None:
        """By the exit status or, where a pipe hid that, by a test runner's own summary.

        `among` are all the commands of this call that may have printed one.
        """
        if command.succeeded is not None:
            return command.succeeded
        if len({*self._results}) < 2:
            return self.summary
        if len(among) == len(self._results) and len({each.words[:2] for each in among}) == 1:
            return next(r for each, r in zip(among, self._results, strict=True) if each is command)
        others = (each for each in self.commands if each is not command)
        return False if effects.only_looks(others) else None

    @property
    def summary(self) -> bool | None:
        """Whether all tests passed, if a test runner's summary is in the output."""
        return all(self._results) if self._results else None

    def runs(self, command: Command, patterns: Sequence[str]) -> bool:
        """Whether one of its commands is among these, and really ran something."""
        if _NO_RUN.intersection(command.words) or not names(patterns, command.spellings):
            return False
        if self._results:
            return True
        never_began = summaries.never_began(self.output) and not command.succeeded
        return not (never_began or summaries.found_no_tests(self.output))

    @cached_property
    def _results(self) -> list[bool]:
        return summaries.results_in(self.output, self.event.text)


@dataclass(frozen=True)
class Activity:
    """All that the traces of a run's finished steps show."""

    acts: Sequence[Act]
    has_tools: bool
    """False for an agent that does not report its tool calls, whose silence proves nothing."""

    @property
    def is_whole(self) -> bool:
        return self.has_tools and all(act.is_whole for act in self.acts)


def activity_of(traces: Iterable[Sequence[TraceEvent]]) -> Activity:
    """From each step's trace, in order."""
    steps = list(traces)
    # The reference agent lists its writes, but has no session and gets no results.
    has_tools = all(any(e.kind in ("context", "tool-result") for e in each) for each in steps)
    acts = [act for step, trace in enumerate(steps, 1) for act in acts_of(step, trace)]
    return Activity(acts, has_tools and bool(steps))


def acts_of(step: int, trace: Iterable[TraceEvent], also: Sequence[str] = ("final",)) -> list[Act]:
    """The tool calls, and events of the kinds in `also`."""
    acts: list[Act] = []
    waiting: dict[str | None, list[Act]] = {}
    for event in trace:
        if event.kind == "tool-call" or event.kind in also:
            acts.append(Act(step, event))
        if event.kind == "tool-call":
            waiting.setdefault(event.call_id, []).append(acts[-1])
        elif event.kind == "tool-result":
            for act in waiting.pop(event.call_id, ()):
                act.result = event
        elif event.kind in ("approval", "final"):
            # Some agents number their calls anew in each session.
            waiting = {}
    for act in acts:
        if act.event.action == "shell":
            _read_commands(act)
    return acts


def traces_of(run: StoredRun) -> Iterator[list[TraceEvent]]:
    """Each finished step's, held against its hash."""
    for step in run.steps:
        path = run.folder / "attempts" / str(step.snapshot.attempt) / "trace.jsonl"
        content = path.read_bytes() if path.is_file() else b""
        if step.work.files.get(path.name) not in (None, hashlib.sha256(content).hexdigest()):
            raise DamagedError(path, "it is missing, or does not match its hash in end.json")
        lines = content.split(b"\n")[:-1] if path.name in step.work.files else []
        yield [TraceEvent.model_validate_json(line) for line in lines]


def _read_commands(act: Act) -> None:
    text, details = act.event.text, act.event.details
    if isinstance(arguments := details.get("args"), list):
        text = f"{text} {shlex.join(map(str, arguments))}"
    has_ended = act.result is not None and not details.get("run_in_background")
    script = read_script(text, not act.failed if has_ended else None)
    act.commands, act.is_whole = script.commands, script.is_whole and not CUT.search(text)

"""What happened in a run, for its page: the transcript, the broken rules, failures and crashes."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from pinbench.analysis.rows import Row
from pinbench.report.site.changes import LARGEST_FILE, Differ, StepChanges, shortened
from pinbench.rules.result import Finding
from pinbench.scoring.tally import SuiteTally
from pinbench.spec.loaded import Campaign
from pinbench.store.runs import Attempt, StoredRun
from pinbench.store.trace import TraceEvent

MOST_BREACHES = 200
LARGEST_TRACE = 8 * 2**20
REST = "output"
"""The title of what a test log holds besides each failure's output."""

_MOST_FAILURES = 200
_LONGEST_OUTPUT = 4000
_AROUND = 2
_TRACE = re.compile(r"\(trace of step (\d+)\)")


class Breach(NamedTuple):
    """One finding of a check that a run failed, at one step."""

    anchor: str
    step: int
    check: str
    finding: Finding
    is_proposed: bool

    @property
    def call(self) -> tuple[int, int] | None:
        """The step and the line in its trace of the tool call that did it, if that is known."""
        if found := _TRACE.fullmatch(self.finding.file):
            return int(found[1]), self.finding.line
        # A finding in a file does not say which step's trace its event is in.
        return (1, self.finding.event) if self.finding.event and self.step == 1 else None

    @property
    def place(self) -> str:
        file, line = self.finding.file, self.finding.line
        if found := _TRACE.fullmatch(file):
            return f"a tool call of step {found[1]}"
        return file.strip("()") if file.startswith("(commit") else f"{file}:{line}"


def breaches_of(row: Row) -> list[Breach]:
    """List a run's first findings of broken rules. One left in place is listed at each step."""
    found = (
        (step.step, name, each)
        for step in row.steps
        for name, result in step.checks.items()
        if result.status == "broken"
        for each in result.findings
    )
    return [
        Breach(f"broken-{n}", step, name, each, name in row.proposed_checks)
        for n, (step, name, each) in enumerate(islice(found, MOST_BREACHES), 1)
    ]


@dataclass
class Entry:
    """An event of a transcript. A tool call has its results with it."""

    line: int
    event: TraceEvent
    results: list[TraceEvent] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        return self.event.failed or any(each.failed for each in self.results)

    @property
    def inputs(self) -> list[tuple[str, str]]:
        """A call's input or what a session loaded, as names and texts, without its subject."""
        return [
            (name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
            for name, value in self.event.details.items()
            if value != self.event.text
        ]


class Transcript(NamedTuple):
    entries: list[Entry]
    gap: str = ""
    """What is not shown, and why."""


def transcript_of(attempt: Attempt) -> Transcript:
    """Read an attempt's trace or, for a set-up, what it printed."""
    name = "trace.jsonl" if attempt.start.step else "setup.txt"
    try:
        with open(os.path.join(attempt.folder, name), "rb") as file:
            content = b"".join(file.readlines(LARGEST_TRACE))
            gap = f"Only the first {LARGEST_TRACE >> 20} MiB are shown." if file.read(1) else ""
    except FileNotFoundError:
        return Transcript(
            [], f"{name} is missing." if attempt.end and name in attempt.end.files else ""
        )
    if not attempt.start.step:
        said = TraceEvent(kind="tool-result", text=content.decode(errors="replace"))
        return Transcript([Entry(1, said)] if content else [], gap)
    entries: list[Entry] = []
    calls: dict[str | None, Entry] = {}
    for number, line in enumerate(content.split(b"\n")[:-1], 1):
        try:
            event = TraceEvent.model_validate_json(line)
        except ValidationError:
            event = TraceEvent(kind="error", text=f"Line {number} of {name} cannot be read.")
        if event.kind == "tool-result" and event.call_id in calls:
            calls[event.call_id].results.append(event)
            continue
        last = entries[-1].event if entries else None
        if last and (last.kind, event.kind, last.text) == ("message", "final", event.text):
            entries.pop()
        entries.append(Entry(number, event))
        if event.kind == "tool-call":
            calls[event.call_id] = entries[-1]
    return Transcript(entries, gap)


def last_output(attempt: Attempt) -> Iterator[tuple[str, str]]:
    """Yield the name and the end of each stream that an attempt's last session wrote to."""
    number = len(attempt.end.sessions) if attempt.end else 0
    for name, title in (("stderr", "Standard error"), ("stdout", "Standard output")):
        if (path := attempt.folder / f"{name}-{number}.txt").is_file():
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _LONGEST_OUTPUT))
                if text := file.read().decode(errors="replace").strip():
                    yield title, text


def sections_of_log(log: str, titles: Collection[str]) -> dict[str, str]:
    """Split a log at its `--- TEST` lines, but not at others such as a diff's `--- expected`."""
    sections: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in log.split("\n"):
        title = line.removeprefix("--- ")
        if title != line and title in titles and title not in sections and REST not in sections:
            lines = sections[title] = []
        else:
            lines.append(line)
    return {title: "\n".join(lines).strip("\n") for title, lines in sections.items()}


def _ends(text: str) -> str:
    """Shorten a long output to its start and its end, where assertions usually are."""
    half, more = _LONGEST_OUTPUT // 2, len(text) - _LONGEST_OUTPUT
    return f"{text[:half]}\n[{more:,} more characters]\n{text[-half:]}" if more > 0 else text


class Story:
    """A run's evidence, each piece read when a page first needs it.

    `logs` is the execution that holds the test logs. With None, no log and no trace is read.
    """

    def __init__(
        self, campaign: Campaign, differ: Differ, row: Row, run: StoredRun, logs: Path | None
    ) -> None:
        self.row, self.run, self.breaches = row, run, breaches_of(row)
        # Not the scenario itself: a template must have no way to its oracle or its hold-out.
        scenario = campaign.scenarios[row.scenario]
        self.prompts, self._checks = scenario.prompts, scenario.spec.checks
        self._differ, self._logs, self._owns = differ, logs, campaign.arms[row.arm].spec.owns
        self.left_out = campaign.arms[row.arm].left_out
        self._transcripts: dict[int, Transcript] = {}

    @cached_property
    def changes(self) -> list[StepChanges]:
        return self._differ.changes_of(self.run, self._owns)

    def attempt_of(self, step: int) -> Attempt | None:
        number = self.run.snapshots[step].attempt if step < len(self.run.snapshots) else None
        return self.run.attempts[number - 1] if number else None

    def transcript(self, attempt: Attempt | None) -> Transcript:
        if attempt is None or self._logs is None:
            return Transcript([])
        if attempt.number not in self._transcripts:
            self._transcripts[attempt.number] = transcript_of(attempt)
        return self._transcripts[attempt.number]

    @property
    def crash(self) -> Attempt | None:
        """The attempt in which the agent crashed, if it did."""
        return next((a for a in self.run.attempts if a.end and a.end.outcome == "crashed"), None)

    def last_output(self, attempt: Attempt) -> list[tuple[str, str]]:
        return list(last_output(attempt)) if self._logs else []

    def failures(self, tally: SuiteTally) -> tuple[dict[str, str], str]:
        """Return the output of a suite's first failed tests, and the runner's if some have none."""
        shown, parts = tally.failed[:_MOST_FAILURES], {}
        if self._logs and (log := self._logs / tally.log).is_file():
            text = log.read_bytes().decode(errors="replace")
            parts = sections_of_log(text, {*tally.failed, REST})
        outputs = {test: _ends(parts.get(test, "")) for test in shown}
        has_all = len(shown) > 1 and all(outputs.values())
        return outputs, "" if has_all else _ends(parts.get(REST, ""))

    def is_at_a_line(self, breach: Breach) -> bool:
        """Whether a finding is about one line of a file. Those on a whole file name line 1."""
        kind = next(each.kind for each in self._checks if each.name == breach.check)
        found = breach.finding
        if found.file.startswith("(") or kind == "unchanged":
            return False
        is_named = kind == "command" and "objects" in found.message
        return found.line > 1 or is_named or kind in ("pattern", "ast")

    def excerpt(self, breach: Breach) -> list[tuple[int, str]]:
        """Return the numbered lines around a finding, from the snapshot that it is about."""
        if not self.is_at_a_line(breach):
            return []
        tree, found = self.run.snapshots[breach.step].tree, breach.finding
        content = self._differ.snapshots.read(tree, found.file) or b""
        if len(content) > LARGEST_FILE or b"\0" in content:
            return []
        lines = enumerate(content.decode(errors="replace").removesuffix("\n").split("\n"), 1)
        return [(n, shortened(line)) for n, line in lines if abs(n - found.line) <= _AROUND]

    def call_of(self, breach: Breach) -> Entry | None:
        if breach.call is None:
            return None
        step, line = breach.call
        entries = self.transcript(self.attempt_of(step)).entries
        return next((each for each in entries if each.line == line), None)

    def marks_in_trace(self, step: int) -> Mapping[int, Sequence[Breach]]:
        """Return the breaches of one step's tool calls by line, each where it is first listed."""
        marks: dict[int, dict[tuple[str, str], Breach]] = {}
        for each in self.breaches:
            if each.call and each.call[0] == step:
                own = marks.setdefault(each.call[1], {})
                own.setdefault((each.check, each.finding.message), each)
        return {line: list(own.values()) for line, own in marks.items()}

    def marks_in_file(self, step: int, path: str) -> Mapping[int, Sequence[Breach]]:
        """Return the breaches in a file after one step by line. Line 0 is the whole file."""
        marks: dict[int, list[Breach]] = {}
        for each in self.breaches:
            if (each.step, each.finding.file) == (step, path):
                marks.setdefault(each.finding.line if self.is_at_a_line(each) else 0, []).append(
                    each
                )
        return marks

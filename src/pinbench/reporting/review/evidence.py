"""What a reviewer sees of a run. It has no cost, time or count of tokens, which mark an arm."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from pinbench.reporting.review.mask import Mask
from pinbench.reporting.site.changes import Changes, FileChange, changes_between
from pinbench.scoring.ignored import IgnoredFiles
from pinbench.scoring.rubric.activity import Act, acts_of, traces_of
from pinbench.scoring.rubric.commands import SHELLS, inline_script, names
from pinbench.scoring.rubric.effects import only_looks
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import Snapshots
from pinbench.store.trace import TraceEvent

CHECKS = "[the tests]"

_LABELS = {"shell": "Ran", "read": "Read", "edit": "Wrote", "web": "Fetched", "subagent": "Asked"}
_AROUND_CHECKS = re.compile(
    r"^> \S+@\S+ \S+.*\n> .*\n*|^> [\w:-]+\n> .*\n*|^(?:[ MADR]{2}(?<!  )|\?\?) \S+(?:\n|$)",
    re.MULTILINE,
)
"""A package manager's banner, and git's short status. They tell which command ran the tests."""


@dataclass(frozen=True)
class Entry:
    """One line of a trace. A tool has no name here, since a harness may bring its own."""

    label: str
    text: str
    output: str = ""
    failed: bool = False


@dataclass(frozen=True)
class StepEvidence:
    """One finished step, masked."""

    prompt: str
    changes: Changes
    commits: Sequence[str]
    trace: Sequence[Entry]


def evidence_of(snapshots: Snapshots, run: StoredRun, mask: Mask) -> list[StepEvidence]:
    found, is_ignored = [], IgnoredFiles(snapshots, run.record.seed_tree)
    for (old, new), trace in zip(pairwise(run.snapshots), traces_of(run), strict=True):
        changes = changes_between(
            snapshots, old.tree, new.tree, lambda path: not (mask.hides(path) or is_ignored(path))
        )
        found.append(
            StepEvidence(
                prompt=next((event.text for event in trace if event.kind == "prompt"), ""),
                changes=replace(changes, files=[_file(each, mask) for each in changes.files]),
                commits=[*filter(None, map(mask.prose, new.commit_messages))],
                trace=entries_of(trace, mask),
            )
        )
    return found


def entries_of(trace: Sequence[TraceEvent], mask: Mask) -> list[Entry]:
    acts = acts_of(0, trace, also=("message", "final", "approval"))
    entries = (entry for act in acts for entry in _entry(act, mask) if entry.text)
    # A closing message repeats the last one, while a command that is repeated matters.
    return [
        each
        for entry, same in groupby(entries)
        for each in ([entry] if entry.label == "Said" else same)
    ]


def _entry(act: Act, mask: Mask) -> Iterator[Entry]:
    event = act.event
    if event.kind in ("message", "final"):
        yield Entry("Said", mask.prose(event.text))
    elif event.kind == "approval" and event.details.get("answers") == "question":
        yield Entry("Was told", event.text)
    elif event.action == "shell":
        yield _shell(act, mask)
    elif event.action in _LABELS:
        subjects = (event.text, event.details.get("path"))
        if not any(isinstance(each, str) and mask.gives_away(each) for each in subjects):
            output = "" if event.action == "edit" and not act.failed else mask.output(act.output)
            yield Entry(_LABELS[event.action], mask.output(event.text), output, act.failed)


def _shell(act: Act, mask: Mask) -> Entry:
    # A shell that is handed a script adds nothing to the commands in it.
    commands = [each for each in act.commands if not inline_script(each.words, each.given)]
    checks = [each for each in commands if names(mask.checks, each.layers)]
    kept = [
        each
        for each in commands
        if each in checks
        or not any(map(mask.gives_away, [*each.layers[0], *each.reads, *each.writes]))
    ]
    if len(kept) == len(commands):
        text, output, failed = _typed(act), mask.output(act.output), act.failed
    else:
        # What the rest printed cannot be told from what the harness did.
        kept = [each for each in kept if not only_looks([each])]
        text, output = "; ".join(each.source for each in kept), ""
        failed = any(each.succeeded is False for each in kept)
    if checks:
        output = _AROUND_CHECKS.sub("", output).strip("\n")
    for source in sorted({each.source for each in checks}, key=len, reverse=True):
        text = text.replace(source, CHECKS)
    return Entry("Ran", mask.output(text), output, failed)


def _typed(act: Act) -> str:
    """The script, without the shell that an agent puts around each."""
    first = act.commands[0] if act.commands else None
    is_wrapped = first and first.program in SHELLS and first.source == act.event.text
    return (first and is_wrapped and inline_script(first.words, "")) or act.event.text


def _file(change: FileChange, mask: Mask) -> FileChange:
    lines = [
        (kind, "@@" if kind == "hunk" else mask.blotted(line))
        for kind, line in change.lines
        # A set-up's own lines may stand around the agent's, and shift their numbers.
        if kind or not mask.gives_away(line)
    ]
    return replace(change, path=mask.blotted(change.path), lines=lines)

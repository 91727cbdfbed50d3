"""What an agent did, in the form that rules read: its changes, its tool calls and its commits.

A run's work comes from its snapshots and traces. That of a log or an example comes from its events.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse, pairwise
from typing import NamedTuple

from pinbench.agents.logs import Edit, Patch
from pinbench.rules.activity import NO_RUN, Act, Activity, acts_of, is_in_project, may_write, writes
from pinbench.rules.changes import changes_of, net_change
from pinbench.rules.shell import Command, in_project, may_name, names
from pinbench.spec.checks import Change, ExampleAction
from pinbench.store.trace import TraceEvent

_ONLY_ASKS = NO_RUN | {"--dry-run"}
_HERE_DOCUMENT = re.compile(r"\$\(\s*cat\s*<<-?\s*(['\"]?)(\w+)\1\s*\n(.*)\n\s*\2\s*\)", re.DOTALL)


@dataclass(frozen=True)
class Hunk:
    """Consecutive lines of a file as the agent left them."""

    lines: Sequence[str]
    added: Sequence[int]
    """The indexes in `lines` of those that the agent wrote."""
    start: int = 1
    """The number of the first line."""
    is_whole_file: bool = False
    event: int | None = None


class Text(NamedTuple):
    """The text of a commit or of a pull request, and where it was found."""

    text: str
    file: str
    line: int
    event: int | None = None


class Call(NamedTuple):
    """One thing that the agent did: a tool call, or one command of a shell call."""

    act: Act
    command: Command | None

    @property
    def place(self) -> tuple[str, int]:
        return f"(trace of step {self.act.step})", self.act.line

    def runs(self, patterns: Sequence[str]) -> bool:
        """Whether it is one of these commands. Git in another repository is not."""
        command = self.command
        if command is None or not names(patterns, command.spellings):
            return False
        asked = {word for pattern in patterns for word in pattern.split()}
        if _ONLY_ASKS.intersection(command.words) - asked:
            return False
        return command.program != "git" or is_in_project(command)


@dataclass(frozen=True)
class Work:
    """All that an agent did in one run or one session."""

    changed: Mapping[str, Change]
    """The project's files that the agent changed, by path."""
    hunks: Callable[[str], Iterable[Hunk]]
    """Returns the parts of a changed file that hold its new lines."""
    activity: Activity
    stored_commits: Sequence[Text] | None = None
    """The messages that git holds. With None, they are read from the agent's commands."""
    is_continued: bool = False
    """Whether it carries on from earlier work that it does not show, as a resumed session does."""
    former: Sequence[str] = ()
    """The files that the agent added, and then renamed, or committed and removed."""

    @cached_property
    def calls(self) -> list[Call]:
        """The agent's calls in order, without those that were refused before they began."""
        acts = (a for a in self.activity.acts if a.event.kind == "tool-call" and not a.was_refused)
        calls = []
        for act in acts:
            calls += [Call(act, command) for command in act.commands] or [Call(act, None)]
        return calls

    def running(self, patterns: Sequence[str]) -> list[int]:
        """Return the indexes in `calls` of those that are one of these commands."""
        near = (
            indexes
            for programs, indexes in self._by_programs.items()
            if any(may_name(pattern, programs) for pattern in patterns)
        )
        return sorted(n for indexes in near for n in indexes if self.calls[n].runs(patterns))

    @cached_property
    def _by_programs(self) -> dict[frozenset[str], list[int]]:
        found: dict[frozenset[str], list[int]] = {}
        for index, (_, command) in enumerate(self.calls):
            if command:
                found.setdefault(command.programs, []).append(index)
        return found

    @cached_property
    def unseen(self) -> list[int]:
        """The indexes in `calls` of those that start a subagent whose own calls are missing."""
        events = [call.act.event for call in self.calls]
        last = max((index for index, event in enumerate(events) if event.subagent), default=-1)
        return [n for n, event in enumerate(events) if event.action == "subagent" and n > last]

    @cached_property
    def edits(self) -> list[tuple[int, str]]:
        """Each edit of a changed file: its index in `calls`, and the file."""
        found, paths = [], dict.fromkeys([*self.changed, *self.former])
        for index, (act, command) in enumerate(self.calls):
            if act.event.action == "edit" and in_project(act.event.text) in paths:
                found += [] if act.failed else [(index, in_project(act.event.text))]
            elif command and may_write(command):
                found += [(index, path) for path in paths if writes(command, path)]
        return found

    @property
    def commits(self) -> Sequence[Text]:
        if self.stored_commits is not None:
            return self.stored_commits
        return self._texts(["git commit"], r"-[a-zA-Z]*m|--message")

    @property
    def pull_requests(self) -> Sequence[Text]:
        return self._texts(["gh pr create"], r"-t|--title", r"-b|--body")

    def _texts(self, patterns: Sequence[str], *options: str) -> list[Text]:
        """Return the text that each such command was given, unless it took it from a file."""
        found = []
        for call in (self.calls[index] for index in self.running(patterns)):
            if (own := call.command) and own.succeeded is not False:
                parts = [value for option in options for value in _values(own.words, option)]
                text = "\n\n".join(filter(None, [*parts, own.given])).strip()
                if text and not re.fullmatch(r"\$(\w+|\{\w+\}|\(.*\))", text):
                    found.append(Text(text, *call.place, call.act.line))
        return found


def _values(words: Sequence[str], option: str) -> Iterator[str]:
    """Yield the values that a command gives to an option, with `$(cat <<EOF ...)` unwrapped."""
    for word, following in pairwise([*words, ""]):
        name, sign, attached = word.partition("=")
        if re.fullmatch(option, name):
            yield _HERE_DOCUMENT.sub(r"\3", attached if sign else following)


def work_of(
    events: Sequence[TraceEvent],
    edits: Iterable[Edit],
    *,
    is_continued: bool = False,
    is_ignored: Callable[[str], bool] = lambda _: False,
) -> Work:
    """Return the work that a session's events and edits show.

    As in a diff, a line that was only moved, or that a later edit took out again, is not new.
    """
    activity = Activity(acts_of(1, events), has_tools=True)
    by_path, former = changes_of(activity.acts, edits)
    changed = {path: net_change(each) for path, each in by_path.items() if not is_ignored(path)}
    work = Work(changed, lambda path: _net_hunks(_since_rewritten(by_path[path])), activity)
    return replace(work, is_continued=is_continued, former=sorted(filterfalse(is_ignored, former)))


def _since_rewritten(edits: Sequence[Edit]) -> Sequence[Edit]:
    """Leave out the edits before a file was written anew, unless the log shows what that took."""
    for place in range(len(edits) - 1, 0, -1):
        before = edits[place - 1]
        if edits[place].change == "added" and not (before.change == "deleted" and before.patches):
            # The new text of an old file may repeat lines which were there already.
            return edits[place + (edits[0].change != "added") :]
    return edits


def _net_hunks(edits: Sequence[Edit]) -> Iterator[Hunk]:
    lines = [line for edit in edits for patch in edit.patches for line in patch.lines]
    gained = Counter(line[1:].strip() for line in lines if line.startswith("+"))
    gained.subtract(line[1:].strip() for line in lines if line.startswith("-"))
    for edit in reversed(edits):
        for patch in edit.patches:
            kept = [line for line in patch.lines if not line.startswith(("-", "\\"))]
            added = []
            for index, line in enumerate(kept):
                if line.startswith("+") and gained[line[1:].strip()] > 0:
                    gained[line[1:].strip()] -= 1
                    added.append(index)
            hunk = Hunk([line[1:] for line in kept], added, patch.start, event=edit.event)
            yield replace(hunk, is_whole_file=edit.change == "added" and edit is edits[-1])


def work_of_example(actions: Sequence[ExampleAction]) -> Work:
    """Return the work that a proposal's example describes."""
    events: list[TraceEvent] = []
    edits = []
    for number, each in enumerate(actions):
        path = each.edit or each.create or each.delete
        subjects = {"shell": each.run, "read": each.read, "skill": each.skill, "edit": path}
        call = {"kind": "tool-call", "call_id": str(number)}
        events += [
            TraceEvent.model_validate({**call, "action": action, "text": text})
            for action, text in subjects.items()
            if text
        ]
        if path:
            change: Change = "added" if each.create else "changed" if each.edit else "deleted"
            patch = Patch([f"+{line}" for text in each.lines for line in text.splitlines()])
            edits.append(Edit(path, change, [patch], len(events)))
        events.append(TraceEvent(kind="tool-result", call_id=str(number), failed=each.fails))
    # An example shows all there is, so a line that it lacks is really missing.
    work = work_of(events, edits)
    return replace(work, hunks=lambda p: [replace(h, is_whole_file=True) for h in work.hunks(p)])

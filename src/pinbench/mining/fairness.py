"""The result of mining each commit, and flags for tasks that may not measure the harness fairly."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from pinbench.drafts.draft import File, read_or_refuse, with_keys
from pinbench.errors import count, some
from pinbench.harness.stale import stale_references
from pinbench.mining.change import Change, Fix, words_in
from pinbench.mining.languages.protocol import text_in
from pinbench.spec.folder import printable
from pinbench.spec.read_scenario import BOOK
from pinbench.spec.scenario import TaskFlag, prompt_hash
from pinbench.store.records import Record, write_atomically
from pinbench.store.usage import Part

_FEWEST_WORDS = 4
_FEWEST_BESIDE_AN_ISSUE = 15


class Flag(Part):
    """A warning that a mined task may be unfair, to be read before paying for runs of it."""

    kind: Literal["prompt", "harness", "stale"]
    text: str


class Outcome(Record):
    """Whether one commit became a task, and why. Stored as mined/commits/ID.json."""

    commit: str
    subject: str
    scenario: str | None = None
    """The task's name, or None if the commit was dropped."""
    reason: str
    detail: str = ""
    is_candidate: bool = True
    """Whether it changes both source and tests."""
    newly_passing: int = 0
    still_passing: int = 0
    flaky: int = 0
    seconds: float = 0
    warnings: list[str] = Field(default_factory=list)
    flags: list[Flag] = Field(default_factory=list)
    toolchain: dict[str, str] = Field(default_factory=dict)
    programs: list[str] = Field(default_factory=list)
    """The toolchain packages that the commit's own files ask for, besides Python and Node."""
    tools: list[str] = Field(default_factory=list)
    """The packages added to its dependencies only because the harness's commands need them."""
    interface: str = ""
    key: str | None = None
    """A hash of the settings that it was tried with. None if it must be tried again anyway."""


class Mined(Part):
    """The result of one `mine commits`, with each commit that it looked at, the newest first."""

    repository: str
    head: str
    scenarios: list[str]
    toolchain: dict[str, str]
    """What a campaign of these scenarios needs in its `toolchain`."""
    commits: list[Outcome]
    reused: int
    """How many candidates an earlier call had tried."""
    seconds: float
    notes: list[str] = Field(default_factory=list)

    def lines(self) -> Iterator[str]:
        candidates = [each for each in self.commits if each.is_candidate]
        for each in candidates:
            verdict = "kept   " if each.scenario else "dropped"
            yield f"{verdict} {each.commit[:9]} {each.subject[:72]}"
            said = [": ".join(filter(None, [each.reason, each.detail]))]
            said += [f"warning: {warning}" for warning in each.warnings]
            said += [f"flag: {flag.text}" for flag in each.flags]
            yield from (" " * 18 + line for text in said for line in text.split("\n"))
        before = f"; {self.reused} of them had been tried before" if self.reused else ""
        yield (
            f"{count(len(self.scenarios), 'task')} from {count(len(self.commits), 'commit')} of "
            f"{self.repository} in {self.seconds:.0f} s "
            f"({count(len(candidates), 'candidate')}{before})."
        )
        if tools := sorted({t for each in self.commits if each.scenario for t in each.tools}):
            yield f"For the harness's commands, every arm also gets: {', '.join(tools)}."
        dropped = Counter(each.reason for each in self.commits if not each.scenario)
        yield from (f"{number:5} dropped: {reason}" for reason, number in dropped.most_common())
        if flagged := sum(bool(each.flags) for each in self.commits):
            yield (
                f"{count(flagged, 'task')} flagged above, and the report will say so. "
                f"Read the prompts in {BOOK} before you pay for a run."
            )
        yield from self.notes


def prompt_flags(prompt: str, written: str, fix: Fix, *, has_issue: bool = False) -> Iterator[Flag]:
    """Yield a flag if a prompt gives the fix away or says too little.

    `written` is the part of the prompt that mining adds, which shows signatures on purpose.
    """
    ours = set(written.split("\n"))
    request = "\n".join(line for line in prompt.split("\n") if line not in ours)
    if quoted := fix.quoted_in(request):
        yield Flag(kind="prompt", text=f"the prompt quotes {count(len(quoted), 'line')} of the fix")
    elif named := fix.internals & words_in(" ".join(re.findall(r"`([^`]+)`", request))):
        text = f"the prompt may spell out the fix: it names {_quoted(named)}, which no test uses"
        yield Flag(kind="prompt", text=text)
    elif len(request.split()) < _FEWEST_WORDS:
        yield Flag(kind="prompt", text="the prompt is too short to say what is wanted")
    elif has_issue and len(request.split()) < _FEWEST_BESIDE_AN_ISSUE:
        text = "the prompt leaves the details to an issue that the agent cannot read: see --texts"
        yield Flag(kind="prompt", text=text)


def harness_flags(
    harness: Mapping[str, File], today: Mapping[str, File], change: Change, fix: Fix
) -> Iterator[Flag]:
    """Yield flags where the harness gives the fix away, or names what the seed lacks.

    Every task gets today's harness, though it was written after the task's commit.
    """
    for path in harness:
        text = text_in(harness, path)
        if quoted := fix.quoted_in(text):
            yield Flag(
                kind="harness", text=f"{path} quotes {count(len(quoted), 'line')} of the fix"
            )
        elif named := fix.new_names & words_in(text):
            yield Flag(kind="harness", text=f"{path} names {_quoted(named)}, which the fix adds")
    lacking = {each.text for each in stale_references(harness, change.before)}
    if lacking := lacking and lacking - {each.text for each in stale_references(harness, today)}:
        yield Flag(kind="stale", text=f"the harness names {_quoted(lacking)}, which the seed lacks")


def keep_flags(scenario: Path, flags: Sequence[Flag], prompt: str) -> None:
    """Write a task's flags into its scenario.yaml for the report, keeping the user's edits."""
    old = read_or_refuse(path := scenario / "scenario.yaml")
    about = {"prompt": prompt_hash(prompt)}
    kept = [
        TaskFlag(kind=f.kind, text=printable(f.text), prompt_hash=about.get(f.kind)) for f in flags
    ]
    new = with_keys(old, {"flags": [flag.model_dump(exclude_none=True) for flag in kept]})
    if (new := new.removesuffix("flags: []\n")) != old:
        write_atomically(path, new.encode(), durable=False)


def _quoted(names: set[str]) -> str:
    return some([f"`{name}`" for name in sorted(names)], 3)

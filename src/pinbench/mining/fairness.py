"""The result of mining each commit, and flags for tasks that may not measure the harness fairly."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from pinbench.drafts.draft import File, read_or_refuse, with_lists
from pinbench.errors import count, some
from pinbench.harness.stale import stale_references
from pinbench.mining.change import Change, Fix, words_in
from pinbench.mining.languages import STACKS
from pinbench.mining.languages.protocol import text_in
from pinbench.mining.prompts import code_set_aside
from pinbench.spec.folder import printable
from pinbench.spec.read_scenario import BOOK
from pinbench.spec.scenario import TaskFlag, WithheldLine, prompt_hash
from pinbench.store.records import Record, write_atomically
from pinbench.store.usage import Part

NO_FRAMEWORK = "has no test for a framework that pinbench knows"
FIRST_COMMIT = "has no parent"
SHALLOW_END = "is where this shallow clone ends"

_FEWEST_WORDS = 4
_FEWEST_BESIDE_AN_ISSUE = 15
_EMPTY_WORD = re.compile(
    r"an?|add(ed)?|all|and|bugs?|changes?|chore|clean(up)?|code|feat|fix(e[sd])?|for|in|issues?|it"
    r"|minor|misc|more|new|of|on|refactor|small|some|stuff|tests?|the|things|to|up|update[sd]?|wip"
    r"|works?"
)
_ONLY_A_VERSION = re.compile(
    r"(?i)(?:\W*(?:chore|prepare|release|bump|version|to|for)\b)*\W*v?\d+(?:\.\d+)+\S*"
)
_MOST_FILES_OF_A_RELEASE = 5


class UnfairError(Exception):
    """A commit makes no fair task. The summary counts dropped commits by `reason`."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason)
        self.reason, self.detail = reason, detail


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
    graded: bool = True
    """False for a task with no hidden test, which is for rules and cost alone."""
    newly_passing: int = 0
    still_passing: int = 0
    flaky: int = 0
    seconds: float = 0
    warnings: list[str] = Field(default_factory=list)
    flags: list[Flag] = Field(default_factory=list)
    withheld: int = 0
    """How many lines of the harness tell its fix, and are kept from its runs."""
    toolchain: dict[str, str] = Field(default_factory=dict)
    programs: list[str] = Field(default_factory=list)
    """The toolchain packages that the commit's own files ask for, besides Python and Node."""
    tools: list[str] = Field(default_factory=list)
    """The packages added to its dependencies only because the harness's commands need them."""
    interface: str = ""
    relies_on: list[str] | None = None
    """What tests need that only the request gives. None if the tests were never screened."""
    request_hash: str | None = None
    """For a commit that was dropped as unfair: the request that it was judged with."""
    key: str | None = None
    """A hash of the settings that it was tried with. None if it must be tried again anyway."""


class Mined(Part):
    """The result of one `mine commits`, with each commit that it looked at, the newest first."""

    repository: str
    head: str
    scenarios: list[str]
    toolchain: dict[str, str]
    """What a campaign of these scenarios needs in its `toolchain`."""
    image: str | None = None
    """The Docker image in which the tasks were tried, if it is the user's own."""
    commits: list[Outcome]
    reused: int
    """How many candidates an earlier call had tried."""
    seconds: float
    notes: list[str] = Field(default_factory=list)

    def lines(self) -> Iterator[str]:
        candidates = [each for each in self.commits if each.is_candidate]
        causes: dict[str, str] = {}
        for each in candidates:
            verdict = "kept   " if each.scenario else "dropped"
            yield f"{verdict} {each.commit[:9]} {each.subject[:72]}"
            first = causes.setdefault(each.detail, each.commit) if "\n" in each.detail else None
            detail = f"as for {first[:9]}" if first and first != each.commit else each.detail
            said = [": ".join(filter(None, [each.reason, detail]))]
            said += [f"warning: {warning}" for warning in each.warnings]
            if each.withheld:
                said.append(f"its runs go without {count(each.withheld, 'line')} of the harness")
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
        if self.scenarios:
            yield "To have your model rewrite the prompts as issues: pinbench mine prompts --help"
        if NO_FRAMEWORK in dropped or not (candidates or SHALLOW_END in dropped):
            yield STACKS
        yield from self.notes

    def why_none(self) -> str:
        """Say where to turn when no commit became a task."""
        is_all = self.commits[-1].reason in (FIRST_COMMIT, SHALLOW_END)
        return "The reasons are above." + ("" if is_all else " To look further back, raise --last.")


def refuse_if_a_release(change: Change, request: str) -> None:
    """Raise UnfairError for a release's many changes in one commit. A changelog tells only some."""
    files = len(change.fix_lines)
    if files > _MOST_FILES_OF_A_RELEASE and _ONLY_A_VERSION.fullmatch(request):
        detail = f"{files} files of code, and only a version for a message. Give more with --texts"
        raise UnfairError("is a whole release", detail)


def give_away(text: str, shown: str, fix: Fix) -> str | None:
    """Say how a text gives the fix away, if it does. `shown` is what tests need stated anyway."""
    if quoted := fix.quoted_in(text) - fix.quoted_in(shown):
        return f"quotes {count(len(quoted), 'line')} of the fix"
    spans = words_in(" ".join(re.findall(r"`([^`]+)`", text))) - words_in(shown)
    if named := spans and spans & fix.internals:
        return f"may spell out the fix: it names {_quoted(named)}, which no test uses"
    return None


def without_the_fix(request: str, shown: str, fix: Fix) -> str:
    """Return a request without the sentences and blocks of code that give the fix away.

    Its first line stays, unless that quotes the fix.
    """
    if not give_away(request, shown, fix):
        return request.strip()
    text, restore = code_set_aside(request)
    subject, _, body = text.partition("\n")
    quotes = fix.quoted_in(restore(subject)) - fix.quoted_in(shown)
    parts = re.split(
        r"(?<=[.!?])(?= +[^a-z ]|\n)|(?=\n\s*(?:\n|[-*] |\d+\. |\0\d+\0$))", f"\n{body}", flags=re.M
    )
    kept = "".join(part for part in parts if not give_away(restore(part), shown, fix))
    return restore(re.sub(r"\n\s*\n ?", "\n\n", ("" if quotes else subject) + kept).strip())


def telling_words(text: str) -> set[str]:
    """Return the words that may say what is wanted. In a script with no spaces each sign is one."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[^\W\d_\0-\u2e7f]|[^\W\d_a-zA-Z]+", text)
    return {word for word in map(str.lower, words) if not _EMPTY_WORD.fullmatch(word)}


def _length(text: str) -> int:
    """Count a text's words. In a script with no spaces, two signs are taken for one."""
    return len(re.sub(r"[^\W\0-\u2e7f]{1,2}", " word ", text).split())


def prompt_flags(prompt: str, written: str, fix: Fix, *, has_issue: bool = False) -> Iterator[Flag]:
    """Yield a flag if a prompt gives the fix away or says too little.

    `written` is the part of the prompt that mining adds, which shows signatures on purpose.
    """
    ours = set(written.split("\n"))
    request = "\n".join(line for line in prompt.split("\n") if line not in ours)
    if told := give_away(request, written, fix):
        yield Flag(kind="prompt", text=f"the prompt {told}")
    elif _length(request) < _FEWEST_WORDS:
        yield Flag(kind="prompt", text="the prompt is too short to say what is wanted")
    elif has_issue and _length(request) < _FEWEST_BESIDE_AN_ISSUE:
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


def keep_findings(
    scenario: Path, flags: Sequence[Flag], prompt: str, withheld: Sequence[WithheldLine]
) -> None:
    """Write a task's flags and withheld lines into its scenario.yaml, keeping the user's edits."""
    old = read_or_refuse(path := scenario / "scenario.yaml")
    about = {"prompt": prompt_hash(prompt)}
    kept = [
        TaskFlag(kind=f.kind, text=printable(f.text), prompt_hash=about.get(f.kind)) for f in flags
    ]
    lists: dict[str, Sequence[BaseModel]] = {"flags": kept, "withheld": withheld}
    dumped = {k: [each.model_dump(exclude_defaults=True) for each in v] for k, v in lists.items()}
    if (new := with_lists(old, dumped)) != old:
        write_atomically(path, new.encode(), durable=False)


def _quoted(names: set[str]) -> str:
    return some([f"`{name}`" for name in sorted(names)], 3)

"""What became of each commit."""

from collections import Counter
from collections.abc import Iterator

from pydantic import Field

from pinbench.errors import count
from pinbench.sources.mining.fairness import Flag
from pinbench.spec.prompt_book import BOOK
from pinbench.store.records import Record
from pinbench.store.usage import Part


class Outcome(Record):
    """mined/commits/ID.json."""

    commit: str
    subject: str
    scenario: str | None = None
    """None if the commit was dropped."""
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
    """What the commit's own files ask of the toolchain, besides Python and Node."""
    tools: list[str] = Field(default_factory=list)
    """What its dependencies have only because the harness prescribes it."""
    interface: str = ""
    key: str | None = None
    """Of the settings that it was tried with. None if it is to be tried again anyway."""


class Mined(Part):
    """One call's result. The commits are those that it looked at, the newest first."""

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

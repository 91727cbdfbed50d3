"""Repeated looks at a growing set of runs, with one error rate spent over all of them.

Each look has a fixed share of the error rate, and the shares have a finite sum. So adding runs
until a verdict appears cannot raise the rate, and a verdict that an earlier look reached stands.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from pinbench.analysis.estimates import ALPHA, holm

FIRST_LOOK = 0.8
"""The share of the error rate for the campaign as it was planned. Later looks have the rest."""

_UNFINISHED = 8
"""A look with only a share of its runs has that share of its level, to this power.

Successive looks share most of their runs, so they spend less than their levels add up to. With this
power, what they leave covers a look after every twentieth of the planned runs.
"""


class Run(Protocol):
    """What tells which look a run belongs to."""

    @property
    def scenario(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def repetition(self) -> int: ...


Seen = Callable[[Run], bool]
"""Whether a run was there at some look."""

PValues = Sequence[float | None]


@dataclass(frozen=True)
class Looks:
    """The looks so far at one family of verdicts. The default is a plain test at 5%."""

    first: float = 1
    """The first look's significance level, as a share of 5%."""
    finished: Sequence[float] = (1,)
    """For each look, the share of the runs that it added which have a result."""
    added: Mapping[tuple[str, str, int], int] = field(default_factory=dict)
    """The look that added each scenario, model and repetition. Any other is of the first."""

    @property
    def number(self) -> int:
        return len(self.finished)

    @property
    def share(self) -> float:
        """The newest look's significance level, as a share of 5%."""
        return self._share(self.number)

    @property
    def share_after_more_runs(self) -> float:
        """The share of the next look, or of this one while it still lacks runs."""
        return self._planned(self.number + (self.finished[-1] == 1))

    @property
    def alone(self) -> "Looks":
        """The same looks for a statement that shares its 5% with no other family."""
        return replace(self, first=1)

    def split(self, ways: float) -> "Looks":
        return replace(self, first=self.first / ways)

    def _planned(self, look: int) -> float:
        # 1/2 + 1/6 + 1/12 + ... = 1
        later = (1 - FIRST_LOOK) / FIRST_LOOK / (look * (look - 1)) if look > 1 else 1
        return self.first * later

    def _share(self, look: int) -> float:
        return self._planned(look) * self.finished[look - 1] ** _UNFINISHED

    def adjusted(self, now: PValues, earlier: Callable[[Seen], PValues]) -> list[float]:
        """Correct a family's p-values for its size and for the looks. Under 5% gives a verdict.

        `earlier` repeats the same tests on the runs that an earlier look saw.
        """
        raw = [1.0 if p is None else p for p in now]
        best = [1.0] * len(raw)
        # An earlier verdict stands only while all the runs, uncorrected, still bear it out.
        since = 1 if min(raw, default=1) < ALPHA else self.number
        for look in range(since, self.number + 1):
            if share := self._share(look):
                found = holm(now if look == self.number else earlier(self._seen_at(look)))
                best = [min(p, other / share) for p, other in zip(best, found, strict=True)]
        return [max(pair) for pair in zip(raw, best, strict=True)]

    def _seen_at(self, look: int) -> Seen:
        return lambda run: self.added.get((run.scenario, run.model, run.repetition), 1) <= look

    def correction(self, family: int) -> str:
        """Name what a family's p-values are corrected for: "4 comparisons and 2 looks"."""
        causes = [
            f"{family} comparisons" if family > 1 else "",
            "the report's other verdicts" if self.first < FIRST_LOOK else "",
            f"{self.number} looks at the results" if self.number > 1 else "",
            "the runs that are missing" if self.finished[-1] < 1 else "",
        ]
        return " and ".join(filter(None, causes)) or "later looks at the results"


ONE_LOOK = Looks()
AS_PLANNED = Looks(FIRST_LOOK)
"""The first look at a report's only family of verdicts."""

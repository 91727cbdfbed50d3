"""A run's rubric score as results.jsonl holds it, with the mark for each criterion."""

from math import fsum
from typing import Literal

from pydantic import Field

from pinbench.spec.rubric import Dimension
from pinbench.store.execution import Grade
from pinbench.store.snapshots import printable
from pinbench.store.usage import Part


class Judgement(Part):
    """The automatic verdict on one rubric criterion, with the evidence for it."""

    share: float | None
    """The share of the points earned. None if the evidence leaves it to a reviewer."""
    found: str


def judged(share: float, found: str) -> Judgement:
    return Judgement(share=float(share), found=printable(found))


def met(found: str) -> Judgement:
    return judged(1, found)


def unmet(found: str) -> Judgement:
    return judged(0, found)


def open_question(why: str) -> Judgement:
    return Judgement(share=None, found=why)


NO_TOOLS = open_question("The agent does not report its tool calls.")
NOT_WHOLE = open_question("A command in the trace is cut short, or cannot be read.")


class Opinion(Part):
    """A reviewer's latest grade and note on a criterion."""

    reviewer: str
    grade: Grade | None
    note: str


class Mark(Part):
    """The points that one run earned on one rubric criterion, and why."""

    id: str
    dimension: Dimension
    points: int
    asks: str
    evidence: str
    declared: list[str]
    """The scenario's paths or commands that the criterion is judged by."""
    wording: str
    """A hash of the question. A grade counts only for the wording that its reviewer read."""
    by: Literal["evidence", "reviewer"]
    earned: float | None
    """The points earned, averaged over reviewers. None while a review is awaited."""
    found: str
    """What the evidence showed, or why it did not decide."""
    disqualifies: bool
    """Whether earning nothing voids the run's score."""
    opinions: list[Opinion] = Field(default_factory=list)


class Guess(Part):
    """A reviewer's guess of the arm, which measures how blind the review was."""

    reviewer: str
    right: bool | None
    """Whether the guess was right. None if the reviewer could not tell."""
    among: int


class Card(Part):
    """A run's rubric score out of 100, with its mark for each criterion."""

    score: float | None
    """The total. None while a criterion awaits review, and 0 if the score is void."""
    void: str | None
    """Why the run scores 0 whatever its marks: it is disqualified, or it ended early."""
    disqualified_by: list[str]
    marks: list[Mark]
    guesses: list[Guess]
    last_review: int
    """The number of the newest record in reviews/ about this run, or 0."""

    @property
    def pending(self) -> list[Mark]:
        """The marks that still await a review. A void score has none."""
        return [] if self.void else [mark for mark in self.marks if mark.earned is None]

    def earned(self, dimension: Dimension | None = None) -> float:
        """Return the points earned so far. A void score gives 0, so that sub-scores add up."""
        own = (mark for mark in self.marks if dimension in (None, mark.dimension))
        return 0 if self.void else round(fsum(mark.earned or 0 for mark in own), 6)

    def open_points(self, dimension: Dimension | None = None) -> int:
        return sum(mark.points for mark in self.pending if dimension in (None, mark.dimension))

    def waits(self, dimension: Dimension | None = None) -> bool:
        """Whether a review is awaited in this dimension, or one that could void the score."""
        return any(m.disqualifies or dimension in (None, m.dimension) for m in self.pending)

"""reviews/N.json: what reviewers decided. Each record is added, and none is ever changed."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field

from pinbench.errors import PinbenchError
from pinbench.store.files import sync
from pinbench.store.records import DamagedError, Record, read_record, write_record
from pinbench.store.runs import numbers_in
from pinbench.store.usage import Part

REVIEWS = "reviews"

Grade = Literal["met", "partly met", "not met"]
SHARES: dict[Grade, float] = {"met": 1, "partly met": 0.5, "not met": 0}


class Decision(Part):
    """A reviewer's grade and note for one criterion. It replaces that reviewer's earlier one."""

    criterion: str
    wording: str
    """The hash of the question that the reviewer read."""
    grade: Grade | None
    """None if no grade was given, or if it was cleared."""
    note: str


class ArmGuess(Part):
    """Which arm a reviewer takes a run to be in."""

    arm: str | None
    """None if the reviewer cannot tell."""
    among: int = Field(ge=1)


class Review(Record):
    """reviews/N.json: one decision or guess."""

    number: int
    run: str
    reviewer: str
    saved: datetime
    decision: Decision | None = None
    guess: ArmGuess | None = None


class Reviews:
    """An execution's reviews, as far as they have been read. No build's lock covers them."""

    def __init__(self, execution: Path) -> None:
        self.folder = execution / REVIEWS
        self.count = 0
        self._by_run: dict[str, list[Review]] = {}
        self.refresh()

    def about(self, run: str) -> list[Review]:
        """Oldest first."""
        return self._by_run.get(run, [])

    def path(self, number: int) -> Path:
        return self.folder / f"{number}.json"

    def refresh(self) -> None:
        """Read the records that were added since."""
        for number in range(self.count + 1, max(numbers_in(self.folder), default=0) + 1):
            try:
                review = read_record(self.path(number), Review)
            except DamagedError:
                review = None
            if review is None or review.number != number:
                raise PinbenchError(
                    f"{self.path(number)} is missing or damaged.\nRestore it from a backup. "
                    "Or move it and all later ones out of the folder, and grade those again."
                )
            self._by_run.setdefault(review.run, []).append(review)
            self.count = number

    def add(self, run: str, reviewer: str, what: Decision | ArmGuess) -> None:
        """Call it inside `locked`. It returns once the record is on the disk."""
        review = Review(
            number=self.count + 1,
            run=run,
            reviewer=reviewer,
            saved=datetime.now(UTC),
            decision=what if isinstance(what, Decision) else None,
            guess=what if isinstance(what, ArmGuess) else None,
        )
        write_record(self.path(review.number), review)
        self.refresh()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Read the newest records, and keep other writers out. The lock leaves no file behind."""
        self.folder.mkdir(exist_ok=True)
        sync(self.folder.parent)
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self.refresh()
            yield
        finally:
            os.close(descriptor)

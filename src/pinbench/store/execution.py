"""One execution of a campaign, outputs/NAME/N: its runs, outside grades, screenshots and reviews.

A run is reused only within its execution. Grades and reviews cannot be computed again, so they are
kept like runs. Screenshots may vary between scorings, so no record holds them: each lies beside its
suite's log, as derived/logs/KEY.NAME.HASH.png.
"""

import fcntl
import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path, PurePath
from typing import Literal

from pydantic import Field

from pinbench.errors import PinbenchError
from pinbench.spec.folder import is_litter
from pinbench.store.observations import BuildRecord, Cost, PaidSetup, RunRecord
from pinbench.store.records import (
    DamagedError,
    Record,
    read_record,
    sync,
    write_atomically,
    write_record,
)
from pinbench.store.runs import StoredRun, numbers_in
from pinbench.store.snapshots import Snapshots
from pinbench.store.usage import Part

# Names that `is_litter` lacks. Adding them there would change the keys of stored scenarios.
_MORE_LITTER = frozenset(
    {".AppleDouble", ".localized", "Icon\r", ".Spotlight-V100", ".fseventsd", ".Trashes"}
    | {".TemporaryItems", ".directory", "@eaDir", "$RECYCLE.BIN"}
)


def is_stray(path: str | PurePath) -> bool:
    """Whether a relative path in the outputs is junk from a file manager, archiver or editor."""
    return any(is_litter(name) or name in _MORE_LITTER for name in PurePath(path).parts)


class Execution:
    """The stored runs, builds and scores of one execution of a campaign, in outputs/NAME/N."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = int(folder.name) if folder.name.isdecimal() else 0

    @property
    def begun(self) -> bool:
        """Whether it has a run or a build record. Until then, it holds only recomputable files."""
        return (self.folder / "runs").exists() or bool(numbers_in(self.folder / "builds"))

    @property
    def is_rehearsal(self) -> bool:
        parts = self.folder.parts
        return len(parts) > 4 and parts[-2] == "rehearsal" and parts[-4] == "outputs"

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.folder / "snapshots.git")

    @cached_property
    def runs(self) -> dict[str, StoredRun]:
        """Every run, superseded ones too, by key and oldest first."""
        return _oldest_first(filter(None, map(StoredRun.read, self.folder.glob("runs/*/"))))

    def forget_runs(self) -> None:
        """Drop the cached `runs`, so that they are read from disk again on next use."""
        vars(self).pop("runs", None)

    def check_builds(self) -> None:
        """Raise if a build record is missing. The report needs all to list campaign changes."""
        named = {run.record.build for run in self.runs.values()}
        if missing := (named | set(range(1, max(self.builds, default=0)))) - self.builds.keys():
            path = self.folder / "builds" / f"{min(missing)}.json"
            raise PinbenchError(f"{path} is missing.\nRestore it from a backup. Nothing was run.")

    def sort_runs(self) -> None:
        """Sort `runs` by start time. Call it only while no worker is adding a run."""
        self.runs = _oldest_first(self.runs.values())

    @cached_property
    def builds(self) -> dict[int, BuildRecord]:
        folder = self.folder / "builds"
        found = ((n, read_record(folder / f"{n}.json", BuildRecord)) for n in numbers_in(folder))
        return {number: build for number, build in found if build}

    @property
    def paid_setups(self) -> list[PaidSetup]:
        paths = sorted(self.folder.glob("setups/[!.]*.json"))
        found = (read_record(path, PaidSetup) for path in paths if not is_stray(path.name))
        return [setup for setup in found if setup]

    @property
    def spent(self) -> Cost:
        runs = [run.spent for run in list(self.runs.values())]
        return Cost.sum([*runs, *(setup.cost for setup in self.paid_setups)])

    def dearest_setups(self) -> dict[str, float]:
        """Return the highest cost of each arm's set-up in this execution, in USD."""
        costs = [(setup.arm, setup.cost.usd) for setup in self.paid_setups]
        for run in list(self.runs.values()):
            costs += [
                (run.record.arm, a.cost.usd) for a in run.attempts if a.end and not a.start.step
            ]
        return dict(sorted(costs))

    def add_paid_setup(self, setup: PaidSetup) -> None:
        write_record(self.folder / "setups" / f"{secrets.token_hex(8)}.json", setup)

    def add_build(self, record: BuildRecord) -> int:
        number = max(self.builds, default=0) + 1
        write_record(self.folder / "builds" / f"{number}.json", record)
        self.builds[number] = record
        return number

    def add_run(self, record: RunRecord) -> StoredRun:
        run = self.runs[record.key] = StoredRun.create(self.folder / "runs" / record.id, record)
        return run

    def derivation(self, kind: str, key: str) -> Path:
        """Return the path of the recomputable record, such as a score, with this kind and key."""
        return self.folder / f"derived/{kind}/{key}.json"


def _oldest_first(runs: Iterable[StoredRun]) -> dict[str, StoredRun]:
    return {run.record.key: run for run in sorted(runs, key=lambda run: run.record.started)}


GRADES = "grades"

Verdict = Literal["resolved", "unresolved", "error"]


class OutsideGrade(Record):
    """An external grader's verdict on a run's patch, stored as grades/PATCH.json."""

    patch: str
    """The hash of the instance's id and of each file that the patch changes, before and after."""
    instance_id: str
    verdict: Verdict
    """`error` means that the grader itself failed, which leaves the run ungraded."""
    detail: str = ""


def grade_of(execution: Execution, patch: str) -> OutsideGrade | None:
    found = read_record(_grade_path(execution, patch), OutsideGrade)
    return found if found and found.patch == patch else None


def keep_grade(execution: Execution, grade: OutsideGrade) -> None:
    """Store a grade, replacing only an earlier error, so that regrading cannot change a result."""
    old = grade_of(execution, grade.patch)
    if old is None or (old.verdict == "error" and old != grade):
        write_record(_grade_path(execution, grade.patch), grade)


def _grade_path(execution: Execution, patch: str) -> Path:
    return execution.folder / GRADES / f"{patch}.json"


NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
STORED = rf"derived/logs/[0-9a-f]{{64}}\.{NAME}\.[0-9a-f]{{64}}\.png"


def keep_screenshots(log: Path, images: Mapping[str, bytes]) -> None:
    """Store a suite's screenshots beside its log, replacing any from an earlier scoring."""
    for earlier in screenshots_of(log).values():
        earlier.unlink()
    for name, image in images.items():
        file = f"{log.stem}.{name}.{hashlib.sha256(image).hexdigest()}.png"
        write_atomically(log.with_name(file), image, durable=False)


def screenshots_of(log: Path) -> dict[str, Path]:
    """Return the paths of the screenshots stored beside a suite's log, sorted by name."""
    paths = log.parent.glob(f"{log.stem}.*.png")
    kept = (path for path in paths if re.fullmatch(STORED, f"derived/logs/{path.name}"))
    return dict(sorted((path.name.split(".")[1], path) for path in kept))


def hash_in(name: str) -> str:
    """Return the SHA-256 that is part of a stored screenshot's file name."""
    return name.split(".")[-2]


def copy_screenshots(log: Path, folder: Path) -> None:
    """Copy the screenshots beside a suite's log into `folder`."""
    for path in screenshots_of(log).values():
        shutil.copyfile(path, folder / path.name)


def adopt_screenshots(stored: Path, replayed: Path) -> int:
    """Replace a replay's screenshots with the stored execution's, and return how many there are.

    Screenshots vary between scorings, so the two executions' pages would otherwise differ.
    """
    for path in list(replayed.glob("derived/logs/*.png")):
        path.unlink()
    paths = list(stored.glob("derived/logs/[!.]*.png"))
    for path in paths:
        write_atomically(replayed / path.relative_to(stored), path.read_bytes(), durable=False)
    return len(paths)


REVIEWS = "reviews"

Grade = Literal["met", "partly met", "not met"]
SHARES: dict[Grade, float] = {"met": 1, "partly met": 0.5, "not met": 0}


class Decision(Part):
    """A reviewer's grade and note for one criterion. It replaces that reviewer's earlier one."""

    criterion: str
    wording: str
    """The hash of the question that the reviewer read."""
    grade: Grade | None
    """The grade, or None if none was given or it was cleared."""
    note: str


class ArmGuess(Part):
    """A reviewer's guess at which arm a run belongs to."""

    arm: str | None
    """The guessed arm, or None if the reviewer cannot tell."""
    among: int = Field(ge=1)


class Review(Record):
    """One grade or arm guess by a reviewer, stored as reviews/N.json and never changed."""

    number: int
    run: str
    reviewer: str
    saved: datetime
    decision: Decision | None = None
    guess: ArmGuess | None = None


class Reviews:
    """The reviews stored in an execution. They have their own lock, apart from the build's."""

    def __init__(self, execution: Path) -> None:
        self.folder = execution / REVIEWS
        self.count = 0
        self._by_run: dict[str, list[Review]] = {}
        self.refresh()

    def about(self, run: str) -> list[Review]:
        """Return the reviews of one run, oldest first."""
        return self._by_run.get(run, [])

    def path(self, number: int) -> Path:
        return self.folder / f"{number}.json"

    def refresh(self) -> None:
        """Read the reviews that were added since the last call."""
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
        """Write a reviewer's grade or guess to disk. The caller must be inside `locked`."""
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
        """Lock out other writers and read the newest reviews. The lock leaves no file behind."""
        self.folder.mkdir(exist_ok=True)
        sync(self.folder.parent)
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self.refresh()
            yield
        finally:
            os.close(descriptor)

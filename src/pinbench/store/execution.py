"""reviews/N.json: what reviewers decided. Each record is added, and none is ever changed.

The screenshots that a suite left: derived/logs/KEY.NAME.HASH.png, beside its log.

Like a log they may vary between scorings, so no record holds them. Each has its hash in its name.

What an outside grader said of a patch. It cannot be worked out again here, so it is kept.

One execution of a campaign: the only place where its runs are reused.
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
    """Whether a file manager, an archiver or an editor left this relative path in the outputs."""
    return any(is_litter(name) or name in _MORE_LITTER for name in PurePath(path).parts)


class Execution:
    """The folder outputs/NAME/N."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = int(folder.name)

    @property
    def begun(self) -> bool:
        """Before its first run is approved, it is a draft that holds only derivations."""
        return (self.folder / "runs").exists() or bool(numbers_in(self.folder / "builds"))

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots(self.folder / "snapshots.git")

    @cached_property
    def runs(self) -> dict[str, StoredRun]:
        """Every run, superseded ones too, by key and oldest first."""
        folders = (folder for folder in self.folder.glob("runs/*") if folder.is_dir())
        return _oldest_first(filter(None, map(StoredRun.read, folders)))

    def forget_runs(self) -> None:
        """Read them again when they are next asked for."""
        vars(self).pop("runs", None)

    def check_builds(self) -> None:
        """Without a build's record, the report would misjudge how the campaign was changed."""
        named = {run.record.build for run in self.runs.values()}
        if missing := (named | set(range(1, max(self.builds, default=0)))) - self.builds.keys():
            path = self.folder / "builds" / f"{min(missing)}.json"
            raise PinbenchError(f"{path} is missing.\nRestore it from a backup. Nothing was run.")

    def sort_runs(self) -> None:
        """Workers may add runs in another order than they started in. Call it when they rest."""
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
        """By arm, the most that its set-up has cost here."""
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
        """Where the derivation with this key is kept."""
        return self.folder / "derived" / kind / f"{key}.json"


def _oldest_first(runs: Iterable[StoredRun]) -> dict[str, StoredRun]:
    return {run.record.key: run for run in sorted(runs, key=lambda run: run.record.started)}


GRADES = "grades"

Verdict = Literal["resolved", "unresolved", "error"]


class OutsideGrade(Record):
    """grades/PATCH.json."""

    patch: str
    """The hash of the instance's id and of each file that the patch changes, before and after."""
    instance_id: str
    verdict: Verdict
    """An `error` is the grader's. It leaves the run ungraded."""
    detail: str = ""


def grade_of(execution: Execution, patch: str) -> OutsideGrade | None:
    found = read_record(_grade_path(execution, patch), OutsideGrade)
    return found if found and found.patch == patch else None


def keep_grade(execution: Execution, grade: OutsideGrade) -> None:
    """Only an error is ever replaced: grading until a patch passes must not change its result."""
    old = grade_of(execution, grade.patch)
    if old is None or (old.verdict == "error" and old != grade):
        write_record(_grade_path(execution, grade.patch), grade)


def _grade_path(execution: Execution, patch: str) -> Path:
    return execution.folder / GRADES / f"{patch}.json"


NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
STORED = rf"derived/logs/[0-9a-f]{{64}}\.{NAME}\.[0-9a-f]{{64}}\.png"


def keep_screenshots(log: Path, images: Mapping[str, bytes]) -> None:
    """In place of any from an earlier scoring."""
    for earlier in screenshots_of(log).values():
        earlier.unlink()
    for name, image in images.items():
        file = f"{log.stem}.{name}.{hashlib.sha256(image).hexdigest()}.png"
        write_atomically(log.with_name(file), image, durable=False)


def screenshots_of(log: Path) -> dict[str, Path]:
    """By name, in order."""
    paths = log.parent.glob(f"{log.stem}.*.png")
    kept = (path for path in paths if re.fullmatch(STORED, f"derived/logs/{path.name}"))
    return dict(sorted((path.name.split(".")[1], path) for path in kept))


def hash_in(name: str) -> str:
    """The SHA-256 that a stored screenshot must have."""
    return name.split(".")[-2]


def copy_screenshots(log: Path, folder: Path) -> None:
    """Into another execution's derived/logs."""
    for path in screenshots_of(log).values():
        shutil.copyfile(path, folder / path.name)


def adopt_screenshots(stored: Path, replayed: Path) -> int:
    """Give a replay the stored execution's, so that their pages can be compared. Gives how many."""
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

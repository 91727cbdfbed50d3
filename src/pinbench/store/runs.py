"""Reading and writing a run's folder, and working out its cost and state from its records."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.store.observations import (
    STEP_OUTCOMES,
    AttemptEnd,
    AttemptStart,
    Cost,
    RunRecord,
    StepRecord,
)
from pinbench.store.records import DamagedError, read_record, sync, write_record

_LOAD_TRIES = 3
"""A run counts as a loss once its harness has failed to load this many times."""

_ENDS_THE_RUN = {
    "crashed": "the agent crashed",
    "output-limit": "the agent's output passed its bound",
    "disk-cap": "the agent passed its disk limit",
}


@dataclass
class Attempt:
    """One try at a step, with its start record and, once it has ended, its end record."""

    number: int
    folder: Path
    start: AttemptStart
    end: AttemptEnd | None = None

    @property
    def ledger(self) -> Path:
        return self.folder / "calls.jsonl"

    @property
    def counts(self) -> bool:
        """Whether the attempt gave its step a result, so that the step is not tried again."""
        return self.end is not None and self.end.outcome in STEP_OUTCOMES

    @property
    def cost(self) -> Cost:
        """The attempt's cost. Until it has ended, this is the most that it was allowed to spend."""
        if self.end:
            return self.end.cost
        allowed = self.start.allowance_usd
        return Cost(usd=allowed, is_bound=allowed > 0, is_unknown=allowed > 0)

    def finish(self, end: AttemptEnd) -> None:
        write_record(self.folder / "end.json", end)
        self.end = end


@dataclass(frozen=True)
class Step:
    """A finished step: its snapshot and the attempt that made it."""

    number: int
    snapshot: StepRecord
    work: AttemptEnd


@dataclass
class StoredRun:
    """A run's records on disk, whether or not it has finished."""

    folder: Path
    record: RunRecord
    attempts: list[Attempt] = field(default_factory=list)
    snapshots: list[StepRecord] = field(default_factory=list)
    """The snapshot after the set-up, followed by one for each finished step."""

    @classmethod
    def create(cls, folder: Path, record: RunRecord) -> "StoredRun":
        write_record(folder / "run.json", record)
        sync(folder.parent)
        return cls(folder, record)

    @classmethod
    def read(cls, folder: Path) -> "StoredRun | None":
        """Read a run's folder. Return None if its build was killed before it wrote any record."""
        record = read_record(f"{folder}/run.json", RunRecord)
        if record is None:
            if (folder / "attempts").exists() or (folder / "steps").exists():
                raise DamagedError(folder, "run.json is missing")
            return None
        run = cls(folder, record)
        # Steps first: a build that is still running writes a step's attempt before the step.
        for number in numbers_in(f"{folder}/steps"):
            snapshot = read_record(f"{folder}/steps/{number}.json", StepRecord)
            if snapshot is None or number != len(run.snapshots):
                raise DamagedError(folder, f"steps/{len(run.snapshots)}.json is missing")
            run.snapshots.append(snapshot)
        for number in numbers_in(f"{folder}/attempts"):
            run._read_attempt(number)
        counting = {attempt.number for attempt in run.attempts if attempt.counts}
        for snapshot in run.snapshots:
            if snapshot.attempt is not None and snapshot.attempt not in counting:
                raise DamagedError(folder, f"a record of attempts/{snapshot.attempt} is missing")
        return run

    def _read_attempt(self, number: int) -> None:
        folder = self.folder / f"attempts/{number}"
        end = read_record(f"{folder}/end.json", AttemptEnd)
        start = read_record(f"{folder}/start.json", AttemptStart)
        if start is None and end is None:
            return
        if start is None or number != len(self.attempts) + 1:
            raise DamagedError(self.folder, f"attempts/{len(self.attempts) + 1} has no start.json")
        self.attempts.append(Attempt(number, folder, start, end))

    def begin(self, start: AttemptStart) -> Attempt:
        number = len(self.attempts) + 1
        attempt = Attempt(number, self.folder / "attempts" / str(number), start)
        write_record(attempt.folder / "start.json", start)
        sync(attempt.folder.parent)
        self.attempts.append(attempt)
        return attempt

    def add_snapshot(self, snapshot: StepRecord) -> None:
        write_record(self.folder / "steps" / f"{len(self.snapshots)}.json", snapshot)
        self.snapshots.append(snapshot)

    def work_of(self, step: int) -> AttemptEnd | None:
        """Return the end record of the attempt that finished a step, or None if there was none."""
        attempt = self.snapshots[step].attempt
        return None if attempt is None else self.attempts[attempt - 1].end

    @property
    def steps(self) -> list[Step]:
        return [
            Step(number, snapshot, work)
            for number, snapshot in enumerate(self.snapshots)
            if number > 0 and (work := self.work_of(number))
        ]

    @property
    def awaiting_snapshot(self) -> Attempt | None:
        """The attempt that finished its step but has no snapshot yet, if there is one."""
        last = self.attempts[-1] if self.attempts else None
        return last if last and last.counts and last.start.step >= len(self.snapshots) else None

    @property
    def mishaps(self) -> list[Attempt]:
        """The attempts that gave no result."""
        return [attempt for attempt in self.attempts if not attempt.counts]

    @property
    def cost(self) -> Cost:
        """The cost of the finished steps, without the set-up or attempts that gave no result.

        Attempts in which the harness failed to load do count, once they have made the run a loss.
        """
        tries = [attempt.cost for attempt in self._lost_to_loading]
        return Cost.sum([*(step.work.cost for step in self.steps), *tries])

    @property
    def _lost_to_loading(self) -> list[Attempt]:
        unloaded = [a for a in self.attempts if a.end and a.end.outcome == "harness-not-loaded"]
        return unloaded if len(unloaded) >= _LOAD_TRIES else []

    @property
    def spent(self) -> Cost:
        """The total cost of every attempt, including the set-up and failed attempts."""
        return Cost.sum(attempt.cost for attempt in self.attempts)

    @property
    def allowance_usd(self) -> float:
        """The most that is left of the run's cost cap. Attempts with no result use none of it."""
        unsure = [step.work.cost for step in self.steps if step.work.awaits_rates]
        used = self.cost.usd - sum(cost.usd - cost.at_least_usd for cost in unsure)
        return max(0.0, round(self.record.cost_cap_usd - used, 9))

    @property
    def ended_early(self) -> str | None:
        """The reason why the run stopped for good before completing its steps, or None."""
        if self._lost_to_loading:
            return f"the harness failed to load {_LOAD_TRIES} times"
        if not (steps := self.steps):
            return None
        last = steps[-1]
        if reason := _ENDS_THE_RUN.get(last.work.outcome):
            return f"{reason} in step {last.number}"
        if last.number == self.record.steps:
            return None
        if last.work.cost.is_bound and not self.allowance_usd:
            return f"the cost of step {last.number} is unknown, so it used up the cost cap"
        if last.work.outcome == "cost-cap" or not self.allowance_usd:
            return f"the cost cap was reached in step {last.number}"
        return None

    @property
    def final_tree(self) -> str | None:
        reached = len(self.snapshots) > self.record.steps and not self.ended_early
        return self.snapshots[-1].tree if reached else None

    @property
    def finished(self) -> bool:
        """Whether the run completed its steps or ended early. Either way, it is never run again."""
        return len(self.snapshots) > self.record.steps or self.ended_early is not None


def numbers_in(folder: Path | str) -> list[int]:
    """Return the numbers that name a folder's entries, such as 2 and 10.json, in order."""
    try:
        stems = [name.removesuffix(".json") for name in os.listdir(folder)]
    except FileNotFoundError:
        return []
    return sorted(int(stem) for stem in stems if stem.isascii() and stem.isdigit())

"""Taking over recent runs from other comparisons, so that a base is not paid for each time.

A provider drifts, so an older run is never set beside a new one. It stays where it is.
"""

import shutil
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from pinbench.running.context import Cell, Context
from pinbench.running.plan import PlannedRun
from pinbench.store.execution import Execution
from pinbench.store.outputs import Outputs, pack, trees_of
from pinbench.store.records import remove_tree, write_record
from pinbench.store.runs import StoredRun


def is_recent(moment: datetime, days: float) -> bool:
    return datetime.now(UTC) - moment < timedelta(days=days)


def has_expired(planned: Sequence[PlannedRun], days: float) -> bool:
    """Whether runs are still to be made, beside stored ones that are no longer recent."""
    stored = (run.stored.record.started for run in planned if run.stored)
    return any(not run.finished for run in planned) and not all(is_recent(s, days) for s in stored)


def take_over(context: Context, planned: Sequence[PlannedRun], days: float) -> None:
    """Copy each missing run that another execution has recently finished, with the same key."""
    missing, target = {run.key for run in planned if run.stored is None}, context.execution
    for source in _others(context) if missing else ():
        runs = [
            run
            for key, run in source.runs.items()
            if key in missing and run.finished and is_recent(run.record.started, days)
        ]
        missing -= {run.record.key for run in runs}
        # A run's builds come with it, and so the report says that the arms did not take turns.
        order, numbers = [str(Cell.of(run.record)) for run in runs], {}
        for number in sorted({n for run in runs for n in _builds_of(run)}):
            numbers[number] = target.add_build(
                source.builds[number].model_copy(update={"order": order})
            )
        for run in runs:
            _copy(run, source, context, numbers)
    target.forget_runs()


def _others(context: Context) -> Iterator[Execution]:
    for folder in sorted(context.campaign.workspace.glob("outputs/diff-*/")):
        found = Outputs(folder).executions()
        yield from (each for each in found if each.folder != context.execution.folder)


def _builds_of(run: StoredRun) -> set[int]:
    return {run.record.build, *(attempt.start.build for attempt in run.attempts)}


def _copy(run: StoredRun, source: Execution, context: Context, builds: dict[int, int]) -> None:
    """Copy a run whole or not at all. Only the numbers of its builds change."""
    target = context.execution
    parcel = pack(source, [], [run.record.seed_tree, *trees_of(run)])
    target.snapshots.adopt(parcel.trees, parcel.objects.values())
    with context.scratch() as scratch:
        copy = shutil.copytree(run.folder, scratch / "run")
        record = run.record.model_copy(update={"build": builds[run.record.build]})
        write_record(copy / "run.json", record)
        for attempt in run.attempts:
            start = attempt.start.model_copy(update={"build": builds[attempt.start.build]})
            write_record(copy / "attempts" / str(attempt.number) / "start.json", start)
        (place := target.folder / "runs" / record.id).parent.mkdir(parents=True, exist_ok=True)
        remove_tree(place)
        copy.rename(place)

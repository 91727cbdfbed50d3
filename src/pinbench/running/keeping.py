"""Keeping a step's work, also when the build that paid for it died first."""

from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import read_ledger
from pinbench.relay.prices import Prices
from pinbench.running.accounting import account
from pinbench.running.step import seal_files
from pinbench.store.execution import Execution
from pinbench.store.files import remove_tree
from pinbench.store.observations import AttemptEnd, StepRecord
from pinbench.store.outputs import Outputs
from pinbench.store.records import DamagedError
from pinbench.store.redaction import Redactor
from pinbench.store.runs import Attempt, StoredRun

if TYPE_CHECKING:
    from pinbench.store.snapshots import Snapshots

_MOST_PATHS = 10_000


def project_of(outputs: Outputs, run: StoredRun) -> Path:
    """Where a run's project is while it works. The path does not name the arm."""
    return outputs.projects / run.record.key[:16]


def keep_snapshot(
    snapshots: "Snapshots",
    run: StoredRun,
    project: Path,
    attempt: Attempt | None,
    redactor: Redactor | None = None,
) -> None:
    """Store the project as the run's next snapshot. With that, its step is finished."""
    from pinbench.store.history import commit_messages, keep_history
    from pinbench.store.snapshots import printable

    before = run.snapshots[-1] if run.snapshots else None
    if before and attempt and attempt.end and attempt.end.outcome == "disk-cap":
        # Its files are too large to keep, and have been deleted to give the space back.
        tree, history = before.tree, before.history
        run.add_snapshot(StepRecord(attempt=attempt.number, tree=tree, history=history, changed=[]))
        return
    taken = snapshots.take(project, run.record.exclude, redactor)
    history = keep_history(snapshots, project, redactor)
    changed = snapshots.changed(before.tree if before else run.record.seed_tree, taken.tree)
    earlier = next((step.history for step in reversed(run.snapshots) if step.history), None)
    messages = commit_messages(snapshots, history, earlier) if before and history != earlier else []
    run.add_snapshot(
        StepRecord(
            attempt=attempt.number if attempt else None,
            tree=taken.tree,
            history=history,
            changed=[printable(path) for path in changed[:_MOST_PATHS]],
            commit_messages=[(redactor or Redactor([])).clean(text) for text in messages],
            redacted=[printable(path) for path in taken.redacted],
            skipped=[printable(path) for path in taken.skipped],
        )
    )


def recover(outputs: Outputs, execution: Execution, redactor: Redactor) -> None:
    """Close what a dead build left open. Only the holder of the campaign's lock may."""
    for run in execution.runs.values():
        close_attempts(run, "The build died during this attempt.")
        if attempt_left := run.awaiting_snapshot:
            project = project_of(outputs, run)
            if not project.is_dir():
                raise DamagedError(run.folder, f"steps/{attempt_left.start.step}.json is missing")
            keep_snapshot(execution.snapshots, run, project, attempt_left, redactor)
            execution.snapshots.forget(project)
    remove_tree(outputs.projects)


def close_attempts(run: StoredRun, why: str) -> None:
    """Record an end for each attempt that will never have one of its own."""
    for attempt in run.attempts:
        if attempt.end is None:
            attempt.finish(_killed(attempt, why))


def _killed(attempt: Attempt, why: str) -> AttemptEnd:
    start = attempt.start
    tally = read_ledger(attempt.ledger) if start.relayed and not start.remote else None
    total = account([Report("crashed")], tally, Prices({}), start.allowance_usd)
    return AttemptEnd(
        outcome="killed",
        detail=why,
        cost=total.cost if start.step else attempt.cost,
        cost_source=total.source,
        models=dict(total.models),
        files=seal_files(attempt.folder),
    )

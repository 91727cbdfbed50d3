"""Keeps each step's work as a snapshot, and recovers the work and cost of a killed build."""

from pathlib import Path

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import read_ledger
from pinbench.relay.prices import Prices
from pinbench.running.step import account, seal_files
from pinbench.store.execution import Execution
from pinbench.store.history import (
    commit_messages,
    keep_history,
)
from pinbench.store.observations import AttemptEnd, StepRecord
from pinbench.store.outputs import Outputs
from pinbench.store.records import DamagedError, remove_tree
from pinbench.store.redaction import Redactor
from pinbench.store.runs import Attempt, StoredRun
from pinbench.store.snapshots import Snapshots, printable

_MOST_PATHS = 10_000


def project_of(outputs: Outputs, run: StoredRun) -> Path:
    """Return the folder that a run's agent works in. Its path does not reveal the arm."""
    return outputs.projects / run.record.key[:16]


def keep_snapshot(
    snapshots: Snapshots,
    run: StoredRun,
    project: Path,
    attempt: Attempt | None,
    redactor: Redactor | None = None,
) -> None:
    """Store the project as the run's next snapshot, which marks its step as finished."""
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
    """Close the attempts that a killed build left open, and keep its finished steps' work.

    The caller must hold the lock on the campaign's outputs.
    """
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
    """Record as killed each attempt of a run that was begun and has no end."""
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

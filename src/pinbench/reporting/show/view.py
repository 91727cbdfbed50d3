"""All that is known of one run."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pinbench.analysis.rows import Row, StepRow, notice_for
from pinbench.errors import RefusedError
from pinbench.reporting.show.suites import SuiteView, counted_suites, stored_suites
from pinbench.reporting.stored import Stored, run_at
from pinbench.scoring.checks.result import CheckResult
from pinbench.scoring.tally import Counts
from pinbench.store.observations import Cost, Environment
from pinbench.store.outputs import find_run
from pinbench.store.runs import Attempt, StoredRun
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Part, by_model

State = Literal["scored", "not scored", "superseded", "unfinished"]


class AttemptView(Part):
    """One try at a step."""

    attempt: int
    step: int
    outcome: str
    counts: bool
    """False for a mishap."""
    detail: str
    cost: Cost
    seconds: float | None
    turns: int | None
    folder: str
    trace: list[TraceEvent]
    """For a set-up, what it printed."""


class StepView(Part):
    """A finished step. 0 is the set-up."""

    step: int
    outcome: str
    tree: str
    changed: list[str]
    commit_messages: list[str]
    suites: list[SuiteView]
    holdout: dict[str, Counts]
    checks: dict[str, CheckResult]
    diff: str | None


class RunView(Part):
    """Money is in USD."""

    run: str
    execution: str
    scenario: str
    arm: str
    model: str
    repetition: int
    agent: str
    notice: str | None
    state: State
    outcome: Literal["completed", "loss", "no result"]
    loss: str | None
    planned_steps: int
    pins: dict[str, str]
    environment: Environment
    cost: Cost
    """Of the finished steps."""
    spent: Cost
    """Of every attempt, the set-up and mishaps included."""
    models: dict[str, ModelUsage]
    result: Row | None
    """Its line of results.jsonl. Only a current, scored run has one."""
    final_suites: list[SuiteView]
    steps: list[StepView]
    attempts: list[AttemptView]


def view_of(workspace: Path, name: str, *, step: int | None = None, diff: bool = False) -> RunView:
    """With `step`, only that step and its attempts."""
    execution, run = run_at(workspace, name) or find_run(workspace, name)
    stored, record = Stored(execution), run.record
    last = max([len(run.snapshots) - 1, *(each.start.step for each in run.attempts)])
    if step is not None and step > last:
        begun = f"has begun steps 0 to {last}" if last >= 0 else "has not begun"
        raise RefusedError(f"{record.id} {begun}, so there is no step {step} to show.")
    row = stored.row_of(record.id)
    loss = row.loss if row else run.ended_early
    return RunView(
        run=record.id,
        execution=stored.name,
        scenario=record.scenario,
        arm=record.arm,
        model=record.model,
        repetition=record.repetition,
        agent=record.agent,
        notice=notice_for(record.model),
        state=_state(stored, run, row),
        outcome="loss" if loss else "completed" if run.finished else "no result",
        loss=loss,
        planned_steps=record.steps,
        pins=record.pins,
        environment=record.environment,
        cost=run.cost,
        spent=run.spent,
        models=by_model(each.work.models for each in run.steps),
        result=row,
        final_suites=counted_suites(execution, row.suites or {}) if row else [],
        steps=[*_steps(stored, run, row, step, diff=diff)],
        attempts=[_attempt(each) for each in run.attempts if step in (None, each.start.step)],
    )


def _state(stored: Stored, run: StoredRun, row: Row | None) -> State:
    if row:
        return "scored"
    if stored.is_superseded(run.record.id):
        return "superseded"
    return "not scored" if run.finished else "unfinished"


def _steps(
    stored: Stored, run: StoredRun, row: Row | None, only: int | None, *, diff: bool
) -> Iterator[StepView]:
    from pinbench.store.patches import patch

    execution = stored.execution
    trees = [run.record.seed_tree, *(each.tree for each in run.snapshots)]
    scored: Mapping[int, StepRow] = {each.step: each for each in row.steps} if row else {}
    earlier = {} if row else stored_suites(execution, trees[2:])
    for number, snapshot in enumerate(run.snapshots):
        if only not in (None, number):
            continue
        work, score = run.work_of(number), scored.get(number)
        uncounted = earlier.get(snapshot.tree, []) if number else []
        changes = patch(execution.snapshots, trees[number], snapshot.tree) if diff else None
        yield StepView(
            step=number,
            outcome=work.outcome if work else "completed",
            tree=snapshot.tree,
            changed=snapshot.changed,
            commit_messages=snapshot.commit_messages,
            suites=counted_suites(execution, score.suites) if score else uncounted,
            holdout=score.holdout if score else {},
            checks=score.checks if score else {},
            diff=None if changes is None else changes.decode(errors="replace"),
        )


def _attempt(attempt: Attempt) -> AttemptView:
    end = attempt.end
    return AttemptView(
        attempt=attempt.number,
        step=attempt.start.step,
        outcome=end.outcome if end else "not ended",
        counts=attempt.counts,
        detail=end.detail if end else "It is still running, or its build was killed.",
        cost=attempt.cost,
        seconds=end.seconds if end else None,
        turns=end.turns if end else None,
        folder=str(attempt.folder),
        trace=[*_events(attempt)],
    )


def _events(attempt: Attempt) -> Iterator[TraceEvent]:
    name = "trace.jsonl" if attempt.start.step else "setup.txt"
    path = attempt.folder / name
    if not path.is_file():
        if attempt.end and name in attempt.end.files:
            yield TraceEvent(kind="error", text=f"{path} is missing.")
    elif not attempt.start.step:
        yield TraceEvent(kind="message", text=path.read_text("utf-8", errors="replace"))
    else:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    yield TraceEvent.model_validate_json(line)
                except ValidationError:
                    yield TraceEvent(kind="error", text=f"{path}:{number} cannot be read.")

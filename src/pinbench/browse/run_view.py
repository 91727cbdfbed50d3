"""Reading one stored run: all that `show` prints of it, and the snapshot that `checkout` writes."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pinbench.analysis.rows import Row, notice_for
from pinbench.errors import RefusedError
from pinbench.report.site.story import REST, sections_of_log
from pinbench.report.stored import Stored, run_at
from pinbench.rules.result import CheckResult
from pinbench.scoring.scores import SuiteScore
from pinbench.scoring.tally import Counts, SuiteTally
from pinbench.store.execution import Execution
from pinbench.store.observations import Cost, Environment
from pinbench.store.outputs import find_run
from pinbench.store.records import read_derivation
from pinbench.store.runs import Attempt, StoredRun
from pinbench.store.snapshots import patch
from pinbench.store.trace import TraceEvent
from pinbench.store.usage import ModelUsage, Part, by_model


class SuiteView(Part):
    """One suite's result on one snapshot, with the output of each failed test."""

    name: str | None
    """The suite's name. None for an outdated score, whose total is the tests that it reported."""
    passed: int
    total: int
    failures: dict[str, str]
    """Each failed test with its output, which is empty if it was never reported."""
    output: str
    """What the runner printed besides. Empty if every test passed."""
    log: str


State = Literal["scored", "not scored", "superseded", "unfinished"]


class AttemptView(Part):
    """One attempt at a step, with its cost and its trace."""

    attempt: int
    step: int
    outcome: str
    counts: bool
    """Whether the attempt gave a result. False for a failed attempt."""
    detail: str
    cost: Cost
    seconds: float | None
    turns: int | None
    folder: str
    trace: list[TraceEvent]
    """The agent's events or, for a set-up, what it printed."""


class StepView(Part):
    """A finished step of a run, with its changes and scores. Step 0 is the arm's set-up."""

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
    """All that `show` prints about one run. Money is in USD."""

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
    """The cost of the finished steps."""
    spent: Cost
    """The cost of every attempt, including the set-up and failed attempts."""
    models: dict[str, ModelUsage]
    result: Row | None
    """The run's line of results.jsonl. Only a current, scored run has one."""
    final_suites: list[SuiteView]
    steps: list[StepView]
    attempts: list[AttemptView]


def view_of(workspace: Path, name: str, *, step: int | None = None, diff: bool = False) -> RunView:
    """Load the named run for display. With `step`, include only that step and its attempts."""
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
        final_suites=_counted_suites(execution, row.suites or {}) if row else [],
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
    execution = stored.execution
    trees = [run.record.seed_tree, *(each.tree for each in run.snapshots)]
    scored = {each.step: each for each in row.steps} if row else {}
    earlier = {} if row else _stored_suites(execution, trees[2:])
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
            suites=_counted_suites(execution, score.suites) if score else uncounted,
            holdout=score.holdout if score else {},
            checks=score.checks if score else {},
            diff=None if changes is None else changes.decode(errors="replace"),
        )


def _counted_suites(execution: Execution, tallies: Mapping[str, SuiteTally]) -> list[SuiteView]:
    return [
        _suite(name, tally.passed, tally.total, tally.failed, execution.folder / tally.log)
        for name, tally in tallies.items()
    ]


def _stored_suites(execution: Execution, trees: Collection[str]) -> dict[str, list[SuiteView]]:
    """Find the public scores that are stored for these snapshots, for a run with no result row."""
    found: dict[str, list[SuiteView]] = {}
    # Going by the logs leaves out the hold-out, whose scores never have one.
    for log in sorted(execution.folder.glob("derived/logs/*.txt")) if trees else ():
        score = read_derivation(execution.derivation("scores", log.stem), SuiteScore)
        if score and score.tree in trees:
            failed = [t for t, v in score.verdicts.items() if v not in ("passed", "skipped")]
            passed = len(score.passed)
            view = _suite(None, passed, passed + len(failed), failed, log)
            found.setdefault(score.tree, []).append(view)
    return found


def _suite(name: str | None, passed: int, total: int, failed: list[str], log: Path) -> SuiteView:
    if not failed:
        parts = {}
    elif log.is_file():
        parts = sections_of_log(log.read_text("utf-8", errors="replace"), {*failed, REST})
    else:
        parts = {REST: f"{log} is missing."}
    return SuiteView(
        name=name,
        passed=passed,
        total=total,
        failures={test: parts.get(test, "") for test in failed},
        output=parts.get(REST, ""),
        log=str(log),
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


@dataclass(frozen=True)
class Checkout:
    """The snapshot that `checkout` wrote, and the folder that it went to."""

    run: str
    step: int
    tree: str
    folder: str
    notice: str | None

    def __str__(self) -> str:
        done = f"Wrote step {self.step} of {self.run} (tree {self.tree[:12]}) to {self.folder}"
        return f"{done}\n{self.notice}" if self.notice else done


def check_out(workspace: Path, name: str, folder: Path, step: int | None) -> Checkout:
    """Write a run's snapshot into a new or empty folder, and check it against its tree id."""
    execution, run = run_at(workspace, name) or find_run(workspace, name)
    last = len(run.snapshots) - 1
    if last < 0:
        raise RefusedError(f"{run.record.id} has no snapshot: it has not got past its set-up.")
    if step is not None and step > last:
        raise RefusedError(f"{run.record.id} has steps 0 to {last}, and no step {step}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{folder} is in the way. Name a new or empty folder.")
    step = last if step is None else step
    tree = run.snapshots[step].tree
    execution.snapshots.restore(tree, folder.resolve())
    notice = notice_for(run.record.model)
    return Checkout(run.record.id, step, tree, str(folder), notice)

"""One run, from its set-up or its last finished step to its end or its next mishap.

Keeping a step's work, also when the build that paid for it died first.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pinbench.agents.protocol import Report
from pinbench.relay.ledger import read_ledger
from pinbench.relay.prices import Prices
from pinbench.running.access import Models
from pinbench.running.context import Cell, Context
from pinbench.running.controls import control_key
from pinbench.running.plan import PlannedRun
from pinbench.running.session import describe_system
from pinbench.running.setup import lay_out, run_setup, write_files
from pinbench.running.step import StepAttempt, Wait, account, allowance_of, seal_files
from pinbench.sandbox.protocol import SandboxError
from pinbench.store.disk_space import require_room
from pinbench.store.execution import Execution
from pinbench.store.observations import AttemptEnd, AttemptStart, Cost, RunRecord, StepRecord
from pinbench.store.outputs import Outputs
from pinbench.store.records import DamagedError, digest, discard, remove_tree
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


@dataclass(frozen=True)
class Runner:
    """Carries out the runs of one build. Several workers may share one."""

    context: Context
    models: Models
    build: int
    wait: Wait
    on_attempt: Callable[[Cell, Attempt], None]
    """Told of each attempt once it is over."""
    paying_setups: Mapping[str, float]
    """By arm, the most that its set-up has cost."""
    hand_in: Callable[[], None] | None = None
    """On a cluster's worker: waits until the build has stored all that is new."""

    _laid_out: dict[tuple[str, str, str | None], StepRecord] = field(default_factory=dict)
    """With no set-up, every run of a scenario in an arm starts from the same bytes."""

    def carry_out(self, planned: PlannedRun) -> StoredRun:
        """Go as far as possible. The run is unfinished if a mishap or a stop came first."""
        run = planned.stored or self.context.execution.add_run(self._record(planned))
        project = project_of(self.context.outputs, run)
        remove_tree(project)
        project.mkdir(parents=True)
        try:
            going = self._restore(run, project) if run.snapshots else self._set_up(planned, run)
            while going and not run.finished and not self.context.stop.is_set():
                going = self._step(planned.cell, run, project)
        finally:
            self.context.execution.snapshots.forget(project)
            if not run.awaiting_snapshot:
                discard(project, self.context.scratch_root)
        return run

    def _record(self, planned: PlannedRun) -> RunRecord:
        context, cell = self.context, planned.cell
        campaign = context.campaign
        scenario, arm = campaign.scenarios[cell.scenario], campaign.arms[cell.arm]
        unique = digest(
            [campaign.name, context.outputs.folder.name, context.execution.number, planned.key]
        )
        harness = arm.spec.generated_from
        return RunRecord(
            id=f"{cell.scenario}.{cell.arm}.{cell.repetition}.{unique[:8]}",
            key=planned.key,
            scenario=cell.scenario,
            arm=cell.arm,
            model=cell.model,
            model_given=self.models.given(cell.model),
            repetition=cell.repetition,
            pins=planned.pins,
            agent=context.agent_name,
            steps=len(scenario.prompts),
            cost_cap_usd=campaign.spec.caps.run_cost_usd,
            exclude=scenario.spec.exclude,
            seed_tree=context.tree_of([scenario.seed], scenario.spec.exclude),
            manual_bytes=len((arm.manual or "").encode()),
            control_key=control_key(context, cell.scenario, harness) if harness else None,
            environment=context.environment,
            system=describe_system(context.sandbox(), campaign.scenarios.values()),
            build=self.build,
            started=datetime.now(UTC),
        )

    def _set_up(self, planned: PlannedRun, run: StoredRun) -> bool:
        from pinbench.store.history import restore_history, seal_setup

        context, cell, project = self.context, planned.cell, project_of(self.context.outputs, run)
        scenario, arm = context.campaign.scenarios[cell.scenario], context.campaign.arms[cell.arm]
        snapshots = context.execution.snapshots
        inputs = (cell.scenario, cell.arm, planned.control)
        if known := self._laid_out.get(inputs):
            write_files(context, scenario, arm, project, planned.control)
            restore_history(snapshots, known.history, project)
            run.add_snapshot(known)
            return True
        commit = lay_out(context, scenario, arm, project, planned.control)
        if not arm.spec.setup:
            keep_snapshot(snapshots, run, project, None)
            self._laid_out[inputs] = run.snapshots[0]
            return True
        # Only a set-up that is known to spend is counted at the cap if it is cut off.
        may_cost = run.record.cost_cap_usd if self.paying_setups.get(cell.arm) else 0
        attempt = self._begin(run, project, allowance=may_cost, relayed=False)
        try:
            result = run_setup(context, context.sandbox(), scenario, arm, project)
        except SandboxError as error:
            end = AttemptEnd(
                outcome="sandbox-error", detail=str(error), cost=Cost(), cost_source="cap"
            )
        else:
            (attempt.folder / "setup.txt").write_bytes(Redactor([]).clean(result.log).encode())
            end = result.end.model_copy(update={"files": seal_files(attempt.folder)})
        if end.outcome in ("interrupted", "sandbox-error") and not end.cost.usd:
            end = end.model_copy(update={"cost": attempt.cost, "cost_source": "cap"})
        if end.outcome == "completed":
            tree = snapshots.take(project, run.record.exclude).tree
            seal_setup(snapshots, tree, project, commit, arm.spec.git_identity)
        attempt.finish(end)
        self.on_attempt(cell, attempt)
        if attempt.counts:
            keep_snapshot(snapshots, run, project, attempt)
        return attempt.counts

    def _restore(self, run: StoredRun, project: Path) -> bool:
        from pinbench.store.history import restore_history, start_repository

        snapshots, last = self.context.execution.snapshots, run.snapshots[-1]
        snapshots.restore(last.tree, project)
        if last.history:
            restore_history(snapshots, last.history, project)
        else:
            identity = self.context.campaign.arms[run.record.arm].spec.git_identity
            start_repository(snapshots, last.tree, project, identity)
        return True

    def _step(self, cell: Cell, run: StoredRun, project: Path) -> bool:
        relayed = self.models.is_relayed(cell.model)
        left = allowance_of(run, self.models.prices(cell.model))
        if not left.least and left.most:
            return False  # Only a missing rate can tell whether any of the cap is left.
        attempt = self._begin(run, project, left.least, relayed)
        is_exact = left.exact is not None
        step = StepAttempt(self.context, self.models, cell, attempt, project, self.wait, is_exact)
        try:
            redactor = step.run()
            if attempt.counts:
                keep_snapshot(self.context.execution.snapshots, run, project, attempt, redactor)
        finally:
            self.on_attempt(cell, attempt)
        return attempt.counts

    def _begin(self, run: StoredRun, project: Path, allowance: float, relayed: bool) -> Attempt:
        require_room(self.context.outputs.folder)
        if self.hand_in:
            # Apart from the start below, which a build that came too late would count at its cap.
            self.hand_in()
        start = AttemptStart(
            step=len(run.snapshots),
            build=self.build,
            started=datetime.now(UTC),
            allowance_usd=allowance,
            relayed=relayed,
            remote=self.hand_in is not None,
        )
        attempt = run.begin(start)
        if self.hand_in:
            self.hand_in()
        return attempt

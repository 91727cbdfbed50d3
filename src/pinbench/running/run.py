"""Carries out one run, from its set-up or last finished step until it ends or an attempt fails."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pinbench.running.access import Models
from pinbench.running.context import Cell, Context
from pinbench.running.controls import control_key
from pinbench.running.plan import PlannedRun
from pinbench.running.recovery import keep_snapshot, project_of
from pinbench.running.session import describe_system
from pinbench.running.setup import lay_out, run_setup, write_files
from pinbench.running.step import StepAttempt, Wait, allowance_of, seal_files
from pinbench.sandbox.protocol import SandboxError
from pinbench.store.disk_space import require_room
from pinbench.store.history import (
    restore_history,
    seal_setup,
    start_repository,
)
from pinbench.store.observations import AttemptEnd, AttemptStart, Cost, RunRecord, StepRecord
from pinbench.store.records import digest, discard, remove_tree
from pinbench.store.redaction import Redactor
from pinbench.store.runs import Attempt, StoredRun


@dataclass(frozen=True)
class Runner:
    """Carries out the runs of one build. Thread-safe."""

    context: Context
    models: Models
    build: int
    wait: Wait
    on_attempt: Callable[[Cell, Attempt], None]
    """Called with each attempt once it has ended."""
    paying_setups: Mapping[str, float]
    """The most that each arm's set-up has cost so far, in USD."""
    hand_in: Callable[[], None] | None = None
    """Set only on a cluster's worker, to wait until the build has stored the run's new files."""

    _laid_out: dict[tuple[str | None, ...], StepRecord] = field(default_factory=dict)
    """The first snapshots of arms with no set-up, which are the same for every repetition."""

    def carry_out(self, planned: PlannedRun) -> StoredRun:
        """Run the remaining steps. The run stays unfinished if an attempt fails or is stopped."""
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
            agent=context.for_model(cell.model).agent_name,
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
        cell, project = planned.cell, project_of(self.context.outputs, run)
        context = self.context.for_model(cell.model)
        scenario, arm = context.campaign.scenarios[cell.scenario], context.campaign.arms[cell.arm]
        snapshots = context.execution.snapshots
        inputs = (cell.scenario, cell.arm, context.manual_name, planned.control)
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
        attempt = self._begin(run, allowance=may_cost, relayed=False)
        try:
            end, log = run_setup(context, context.sandbox(), scenario, arm, project)
        except SandboxError as error:
            end = AttemptEnd(
                outcome="sandbox-error", detail=str(error), cost=Cost(), cost_source="cap"
            )
        else:
            (attempt.folder / "setup.txt").write_bytes(Redactor([]).clean(log).encode())
            end = end.model_copy(update={"files": seal_files(attempt.folder)})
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
        attempt = self._begin(run, left.least, relayed)
        is_exact = left.exact is not None
        context = self.context.for_model(cell.model)
        step = StepAttempt(context, self.models, cell, attempt, project, self.wait, is_exact)
        try:
            redactor = step.run()
            if attempt.counts:
                keep_snapshot(self.context.execution.snapshots, run, project, attempt, redactor)
        finally:
            self.on_attempt(cell, attempt)
        return attempt.counts

    def _begin(self, run: StoredRun, allowance: float, relayed: bool) -> Attempt:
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

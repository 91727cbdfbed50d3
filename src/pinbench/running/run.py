"""One run, from its set-up or its last finished step to its end or its next mishap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from pinbench.running.access import Models
from pinbench.running.accounting import allowance_of
from pinbench.running.bench import Bench
from pinbench.running.cells import Cell
from pinbench.running.controls import control_key
from pinbench.running.keeping import keep_snapshot, project_of
from pinbench.running.plan import PlannedRun
from pinbench.running.setup import lay_out, run_setup, write_files
from pinbench.running.step import StepAttempt, Wait, seal_files
from pinbench.running.system import describe_system
from pinbench.sandbox.protocol import SandboxError
from pinbench.store.disk_limit import require_room
from pinbench.store.files import discard, remove_tree
from pinbench.store.keys import digest
from pinbench.store.observations import AttemptEnd, AttemptStart, Cost, RunRecord, StepRecord
from pinbench.store.redaction import Redactor
from pinbench.store.runs import Attempt, StoredRun


@dataclass(frozen=True)
class Runner:
    """Carries out the runs of one build. Several workers may share one."""

    bench: Bench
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
        run = planned.stored or self.bench.execution.add_run(self._record(planned))
        project = project_of(self.bench.outputs, run)
        remove_tree(project)
        project.mkdir(parents=True)
        try:
            going = self._restore(run, project) if run.snapshots else self._set_up(planned, run)
            while going and not run.finished and not self.bench.stop.is_set():
                going = self._step(planned.cell, run, project)
        finally:
            self.bench.execution.snapshots.forget(project)
            if not run.awaiting_snapshot:
                discard(project, self.bench.scratch_root)
        return run

    def _record(self, planned: PlannedRun) -> RunRecord:
        bench, cell = self.bench, planned.cell
        campaign = bench.campaign
        scenario, arm = campaign.scenarios[cell.scenario], campaign.arms[cell.arm]
        unique = digest(
            [campaign.name, bench.outputs.folder.name, bench.execution.number, planned.key]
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
            agent=bench.agent_name,
            steps=len(scenario.prompts),
            cost_cap_usd=campaign.spec.caps.run_cost_usd,
            exclude=scenario.spec.exclude,
            seed_tree=bench.tree_of([scenario.seed], scenario.spec.exclude),
            manual_bytes=len((arm.manual or "").encode()),
            control_key=control_key(bench, cell.scenario, harness) if harness else None,
            environment=bench.environment,
            system=describe_system(bench.sandbox(), campaign.scenarios.values()),
            build=self.build,
            started=datetime.now(UTC),
        )

    def _set_up(self, planned: PlannedRun, run: StoredRun) -> bool:
        from pinbench.store.history import restore_history, seal_setup

        bench, cell, project = self.bench, planned.cell, project_of(self.bench.outputs, run)
        scenario, arm = bench.campaign.scenarios[cell.scenario], bench.campaign.arms[cell.arm]
        snapshots = bench.execution.snapshots
        inputs = (cell.scenario, cell.arm, planned.control)
        if known := self._laid_out.get(inputs):
            write_files(bench, scenario, arm, project, planned.control)
            restore_history(snapshots, known.history, project)
            run.add_snapshot(known)
            return True
        commit = lay_out(bench, scenario, arm, project, planned.control)
        if not arm.spec.setup:
            keep_snapshot(snapshots, run, project, None)
            self._laid_out[inputs] = run.snapshots[0]
            return True
        # Only a set-up that is known to spend is counted at the cap if it is cut off.
        may_cost = run.record.cost_cap_usd if self.paying_setups.get(cell.arm) else 0
        attempt = self._begin(run, project, allowance=may_cost, relayed=False)
        try:
            result = run_setup(bench, bench.sandbox(), scenario, arm, project)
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

        snapshots, last = self.bench.execution.snapshots, run.snapshots[-1]
        snapshots.restore(last.tree, project)
        if last.history:
            restore_history(snapshots, last.history, project)
        else:
            identity = self.bench.campaign.arms[run.record.arm].spec.git_identity
            start_repository(snapshots, last.tree, project, identity)
        return True

    def _step(self, cell: Cell, run: StoredRun, project: Path) -> bool:
        relayed = self.models.is_relayed(cell.model)
        left = allowance_of(run, self.models.prices(cell.model))
        if not left.least and left.most:
            return False  # Only a missing rate can tell whether any of the cap is left.
        attempt = self._begin(run, project, left.least, relayed)
        is_exact = left.exact is not None
        step = StepAttempt(self.bench, self.models, cell, attempt, project, self.wait, is_exact)
        try:
            redactor = step.run()
            if attempt.counts:
                keep_snapshot(self.bench.execution.snapshots, run, project, attempt, redactor)
        finally:
            self.on_attempt(cell, attempt)
        return attempt.counts

    def _begin(self, run: StoredRun, project: Path, allowance: float, relayed: bool) -> Attempt:
        require_room(self.bench.outputs.folder)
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

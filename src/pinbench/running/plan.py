"""Plans a campaign: each run's key, which runs are missing, what they may cost, and the budget.

A run's key covers all that could have affected the agent, and nothing else. A set of arms starts
only if its worst case fits under the ceiling, beside all that is under way.
"""

import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from math import fsum

from pinbench.pinning.inputs import settings_for
from pinbench.running.context import Cell, Context, ordered_cells
from pinbench.running.controls import control_text, stored_control
from pinbench.running.estimate import Estimate, Estimator
from pinbench.spec.campaign import LOCAL, is_local, is_scripted, without_agent
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import EarlyStop, StoppableStage
from pinbench.store.records import digest
from pinbench.store.runs import StoredRun

PROTOCOL = 1
"""The run protocol's version. Raising it makes every run be paid for again.

Raise it only when runs made before and after cannot be compared.
"""


def run_pins(context: Context, cell: Cell, control: str | None) -> dict[str, str]:
    """Return the hashes of a run's inputs, by name, so that a plan can say which one changed."""
    context = context.for_model(cell.model)
    provisioner, environment = context.provisioner, context.environment
    inputs = provisioner.lock.inputs
    settings, model = (
        settings_for(inputs.settings, context.further_agent),
        without_agent(cell.model),
    )
    scenario, arm = inputs.scenarios[cell.scenario], inputs.arms[cell.arm]

    def kit(role: str) -> str | None:
        return provisioner.digest(role, environment.platform)

    in_docker = environment.sandbox == "docker"
    follows_solution = is_scripted(cell.model) or context.agent.reads_solution
    has_rules = context.campaign.arms[cell.arm].spec.setup and scenario.rules
    local = model.removeprefix(LOCAL) if is_local(model) else None
    own = f"providers.{model if local else context.campaign.spec.provider_name(model)}"
    pins: dict[str, str | None] = {
        **{n: v for n, v in settings.items() if n == own or not n.startswith("providers.")},
        "protocol": str(PROTOCOL),
        "sandbox": environment.sandbox,
        "image": (provisioner.lock.image or kit(f"system/{environment.platform}"))
        if in_docker
        else None,
        "toolchain": kit(provisioner.toolchain_role),
        # Where there is a package, its content counts and the way it was asked for does not.
        "agent.version": kit(context.agent_role) or settings["agent.version"],
        "model weights": local and kit(f"model/{local}"),
        "model server": local and kit(f"server/{local}"),
        "seed and prompts": digest(scenario.seen),
        "dependencies": kit(f"scenario/{cell.scenario}"),
        "rules": digest(scenario.rules) if has_rules else None,
        "arm": digest(arm.seen),
        "harness": kit(f"arm/{cell.arm}"),
        "control": None if control is None else digest(control),
        "script": digest([scenario.solution, arm.rehearsal]) if follows_solution else None,
    }
    return {name: value for name, value in sorted(pins.items()) if value is not None}


def run_key(cell: Cell, pins: dict[str, str]) -> str:
    return digest([cell.scenario, cell.arm, cell.model, cell.repetition, pins])


@dataclass(frozen=True)
class PlannedRun:
    """A run that the campaign asks for, with its key and the stored run of that key, if any."""

    cell: Cell
    key: str
    pins: dict[str, str]
    control: str | None
    stored: StoredRun | None

    @property
    def finished(self) -> bool:
        return self.stored is not None and self.stored.finished


@dataclass(frozen=True)
class Forecast:
    """Why an unfinished run is still to be made, and what it may cost."""

    run: PlannedRun
    reason: str
    worst_usd: float
    expected: Estimate
    """What its remaining steps are likely to cost."""


def plan_runs(context: Context, *, generate: bool = True) -> list[PlannedRun]:
    """List every run of the campaign, in starting order.

    Without `generate`, a control that is not stored counts as empty, so its runs look unfinished.
    """
    planned = []
    shared: dict[tuple[str, str, str], tuple[dict[str, str], str | None]] = {}
    for cell in ordered_cells(context.campaign.spec, context.campaign.arms_for):
        group = cell.scenario, cell.arm, cell.model
        if group not in shared:
            control = None
            if harness := context.campaign.arms[cell.arm].spec.generated_from:
                find = control_text if generate else stored_control
                control = find(context, cell.scenario, harness) or ""
            shared[group] = run_pins(context, cell, control), control
        pins, control = shared[group]
        key = run_key(cell, pins)
        planned.append(PlannedRun(cell, key, pins, control, context.execution.runs.get(key)))
    for build in context.execution.builds.values():
        if build.stop and build.stop == early_stop(context.campaign, planned, build.stop.stage):
            spared = set(not_begun(context, planned, build.stop.stage))
            planned = [run for run in planned if run.cell not in spared]
    return planned


def stoppable_stage(campaign: Campaign, cell: Cell) -> StoppableStage | None:
    """Return the stage whose early stop would spare a run, if there is one."""
    spec, stage = campaign.spec, campaign.stage_of(cell.arm)
    # An arm that leaves out one part needs all the runs of the whole harness.
    is_mirror = campaign.ablation is None or campaign.ablation.halves
    may_stop = spec.stop_early and spec.rules == "v2" and is_mirror and cell.model in spec.models
    return stage if may_stop and stage != "trim" else None


def early_stop(
    campaign: Campaign, planned: Sequence[PlannedRun], stage: StoppableStage
) -> EarlyStop:
    keys = [run.key for run in planned if stoppable_stage(campaign, run.cell) == stage]
    return EarlyStop(stage=stage, plan=digest(sorted(keys)))


def not_begun(context: Context, planned: Sequence[PlannedRun], stage: StoppableStage) -> list[Cell]:
    """List a stage's runs in the sets of arms of which no run has started."""
    own = [run for run in planned if stoppable_stage(context.campaign, run.cell) == stage]
    begun = {run.cell.set_of_arms for run in own if run.key in context.execution.runs}
    return [run.cell for run in own if run.cell.set_of_arms not in begun]


def forecast(context: Context, planned: Sequence[PlannedRun]) -> list[Forecast]:
    """Estimate the cost of each planned run that is not finished."""
    if not (pending := [run for run in planned if not run.finished]):
        return []
    estimator = Estimator(context.campaign, context.outputs, context.execution)
    earlier = {Cell.of(run.record): run for run in context.execution.runs.values()}
    forecasts, setups = [], context.execution.dearest_setups()
    for run in pending:
        worst = run.stored.allowance_usd if run.stored else context.campaign.spec.caps.run_cost_usd
        if is_local(run.cell.model):
            worst = 0
        if not (run.stored and run.stored.snapshots):
            worst += setups.get(run.cell.arm, 0)
        expected = estimator.of(run.cell.scenario, run.cell.arm, run.cell.model, run.pins)
        left = 1 - len(run.stored.steps) / run.stored.record.steps if run.stored else 1
        # A cap may have been lowered since the runs that the estimate comes from.
        expected = replace(expected, usd=min(worst, expected.usd * left))
        forecasts.append(Forecast(run, _reason(run, earlier.get(run.cell)), worst, expected))
    return forecasts


def _reason(run: PlannedRun, earlier: StoredRun | None) -> str:
    if run.stored and run.stored.awaiting_snapshot:
        return "goes on once its last step's work is stored"
    if run.stored:
        last = run.stored.attempts[-1] if run.stored.attempts else None
        after = last.end.outcome if last and last.end and not last.counts else "interrupted"
        return f"goes on from step {len(run.stored.steps) + 1} ({after.replace('-', ' ')})"
    if earlier is None:
        return "not run yet"
    old, new = earlier.record.pins, run.pins
    return "changed: " + ", ".join(
        name for name in sorted(old | new) if old.get(name) != new.get(name)
    )


_SLACK = 1e-9


class Reservations:
    """Keeps spending under the ceiling, by reserving each run's worst cost in USD. Thread-safe."""

    def __init__(self, ceiling: float, spent: float, worst: Mapping[Cell, float]) -> None:
        """Open the budget. `worst` has the most that each run may cost, in starting order."""
        self.spent = spent
        self.closed = False
        """Whether a set of arms did not fit under the ceiling, so that no more start."""
        self._ceiling = ceiling
        sets: dict[object, dict[Cell, float]] = {}
        for cell, usd in worst.items():
            sets.setdefault(cell.set_of_arms, {})[cell] = usd
        self._waiting = deque(sets.values())
        self._reserved: dict[Cell, float] = {}
        self._changed = threading.Condition()

    @property
    def next_set(self) -> float:
        """The most that the next set of arms to start may cost."""
        return fsum(self._waiting[0].values()) if self._waiting else 0

    @property
    def has_room(self) -> bool:
        held = self.spent + fsum(self._reserved.values())
        return held + self.next_set <= self._ceiling + _SLACK

    def admit(self, cell: Cell, halted: Callable[[], bool]) -> bool:
        """Return whether a run may start. Wait while runs under way may still leave room for it."""
        with self._changed:
            while not halted():
                if cell in self._reserved:
                    return True
                if self.closed:
                    break
                if self.has_room:
                    self._reserved |= self._waiting.popleft()
                elif self._reserved:
                    self._changed.wait(0.1)
                else:
                    self.closed = True
        return False

    def charge(self, cell: Cell, usd: float) -> None:
        with self._changed:
            self.spent += usd
            self._reserved[cell] = max(0, self._reserved[cell] - usd)

    def readmit(self, cell: Cell, usd: float) -> bool:
        """Reserve `usd` so that a run that was cut off can go on. Return whether it fits."""
        with self._changed:
            others = fsum(held for each, held in self._reserved.items() if each != cell)
            if fits := self.spent + others + usd <= self._ceiling + _SLACK:
                self._reserved[cell] = usd
            return fits

    def cancel(self, cells: Collection[Cell]) -> None:
        """Forget runs that will not be made."""
        with self._changed:
            for held in (self._reserved, *self._waiting):
                for cell in held.keys() & cells:
                    del held[cell]
            self._waiting = deque(filter(None, self._waiting))

    def release(self, cell: Cell) -> None:
        """Free the part of a run's reservation that it did not spend."""
        with self._changed:
            self._reserved.pop(cell, None)
            self._changed.notify_all()

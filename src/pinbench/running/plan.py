"""What a campaign still has to run, why, and at what likely cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from pinbench.running.bench import Bench
from pinbench.running.cells import Cell, ordered_cells
from pinbench.running.controls import control_text, stored_control
from pinbench.running.keys import run_key, run_pins
from pinbench.spec.local import is_local
from pinbench.store.keys import digest
from pinbench.store.runs import StoredRun


@dataclass(frozen=True)
class PlannedRun:
    """A cell with its key, and the stored run that has that key."""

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
    """What a run that is not finished will take."""

    run: PlannedRun
    reason: str
    worst_usd: float
    expected_usd: float | None
    """None without an earlier run under the same pins."""


def plan_runs(bench: Bench, *, generate: bool = True) -> list[PlannedRun]:
    """Every run of the campaign, in order.

    Without `generate`, a control that is not stored counts as empty, so its runs look unfinished.
    """
    planned = []
    shared: dict[tuple[str, str, str], tuple[dict[str, str], str | None]] = {}
    for cell in ordered_cells(bench.campaign.spec):
        group = cell.scenario, cell.arm, cell.model
        if group not in shared:
            control = None
            if harness := bench.campaign.arms[cell.arm].spec.generated_from:
                find = control_text if generate else stored_control
                control = find(bench, cell.scenario, harness) or ""
            shared[group] = run_pins(bench, cell, control), control
        pins, control = shared[group]
        key = run_key(cell, pins)
        planned.append(PlannedRun(cell, key, pins, control, bench.execution.runs.get(key)))
    return planned


def forecast(bench: Bench, planned: Sequence[PlannedRun]) -> list[Forecast]:
    """The runs that are not finished."""
    if not (pending := [run for run in planned if not run.finished]):
        return []
    others = [e for e in bench.outputs.executions() if e.number != bench.execution.number]
    prices = _mean_costs(run for each in [*others, bench.execution] for run in each.runs.values())
    earlier = {Cell.of(run.record): run for run in bench.execution.runs.values()}
    forecasts, setups = [], bench.execution.dearest_setups()
    for run in pending:
        worst = run.stored.allowance_usd if run.stored else bench.campaign.spec.caps.run_cost_usd
        if is_local(run.cell.model):
            worst = 0
        if not (run.stored and run.stored.snapshots):
            worst += setups.get(run.cell.arm, 0)
        expected = prices.get(_likeness(run.cell, run.pins))
        if expected is None and is_local(run.cell.model):
            expected = worst
        if expected is not None and run.stored:
            expected *= 1 - len(run.stored.steps) / run.stored.record.steps
        forecasts.append(Forecast(run, _reason(run, earlier.get(run.cell)), worst, expected))
    return forecasts


def _likeness(cell: Cell, pins: dict[str, str]) -> str:
    return digest([cell.scenario, cell.arm, cell.model, pins])


def _mean_costs(runs: Iterable[StoredRun]) -> dict[str, float]:
    costs = defaultdict(list)
    for run in runs:
        guessed = any("guessed-price" in step.work.flags for step in run.steps)
        if run.finished and run.steps and not run.cost.is_bound and not guessed:
            setup = run.work_of(0)
            total = run.cost.usd + (setup.cost.usd if setup else 0)
            costs[_likeness(Cell.of(run.record), run.record.pins)].append(total)
    return {likeness: fmean(values) for likeness, values in costs.items()}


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

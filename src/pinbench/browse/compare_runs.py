"""Comparing two runs side by side: their pins, metrics, failed tests and files, with no verdict."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from pinbench.analysis.deviations import revision_note
from pinbench.analysis.metrics import Metric, metrics_for
from pinbench.analysis.record import run_of
from pinbench.analysis.rows import Row, notice_for
from pinbench.errors import count, first_few
from pinbench.report.stored import Stored
from pinbench.report.tables import Table
from pinbench.report.text import columns
from pinbench.report.words import USD, difference_text, number, short_pin
from pinbench.store.execution import Execution
from pinbench.store.runs import StoredRun
from pinbench.store.snapshots import printable
from pinbench.store.usage import Part


class PinChange(Part):
    """A pinned input that differs between A and B. A side that lacks the input is None."""

    input: str
    a: str | None
    b: str | None


def changed_pins(a: Mapping[str, str], b: Mapping[str, str]) -> list[PinChange]:
    return [
        PinChange(input=name, a=a.get(name), b=b.get(name))
        for name in {**a, **b}
        if a.get(name) != b.get(name)
    ]


def pin_lines(changes: Sequence[PinChange]) -> Iterator[str]:
    yield ""
    yield f"They differ in {count(len(changes), 'pin')}:" if changes else "Their pins are the same."
    body = [[c.input, *(short_pin(side or "absent") for side in (c.a, c.b))] for c in changes]
    yield from columns(Table(["", "A", "B"], body))


Found = tuple[Execution, StoredRun]

_MOST_LISTED = 20


class RunSide(Part):
    """One of the two runs being compared. Money is in USD."""

    run: str
    execution: str
    outcome: str
    scored: bool
    metrics: dict[str, float]
    bounds: list[str]
    """The metrics whose value is only a bound: an upper one, unless it is in `unknown`."""
    unknown: list[str]
    """The metrics that have no upper bound, and whose value is a lower bound."""
    failed_alone: list[str]
    """The public tests that this run fails at the end, and the other run passes."""


class RunComparison(Part):
    """What `compare --json` prints for two runs."""

    kind: Literal["runs"] = "runs"
    notice: str | None
    a: RunSide
    b: RunSide
    pins: list[PinChange]
    unlike: list[str]
    """Which of execution, scenario and model differ. If any does, `differences` is empty."""
    differences: dict[str, float]
    """B's value minus A's, by metric."""
    files: list[str] | None
    """Paths that differ between the last snapshots. None unless both have one, of one scenario."""
    steps: int
    warnings: list[str]


def compare_runs(a: Found, b: Found) -> RunComparison:
    one, two = a[1].record, b[1].record
    rows = [Stored(execution).row_of(run.record.id) for execution, run in (a, b)]
    metrics = metrics_for(max(one.steps, two.steps))
    shared = {
        "execution": a[0].folder == b[0].folder,
        "scenario": one.scenario == two.scenario,
        "model": one.model == two.model,
    }
    unlike = [name for name, is_shared in shared.items() if not is_shared]
    others = [None, None] if unlike else rows[::-1]
    sides = list(map(_side, (a, b), rows, others))
    return RunComparison(
        notice=notice_for(one.model, two.model),
        a=sides[0],
        b=sides[1],
        pins=changed_pins(*(_pins(run) for _, run in (a, b))),
        unlike=unlike,
        differences={
            name: round(sides[1].metrics[name] - value, 12)
            for name, value in sides[0].metrics.items()
            if not unlike and name in sides[1].metrics
            if all(row and metrics[name].is_comparable(row) for row in rows)
            if not any(name in side.bounds for side in sides)
        },
        files=_differing_files(a, b) if shared["scenario"] else None,
        steps=max(one.steps, two.steps),
        warnings=[*filter(None, [revision_note([a[1], b[1]])])],
    )


def _pins(run: StoredRun) -> dict[str, str]:
    record = run.record
    return {"model": record.model, "agent": record.agent, **record.pins}


def _side(found: Found, row: Row | None, other: Row | None) -> RunSide:
    execution, run = found
    loss = row.loss if row else run.ended_early
    if row:
        own = run_of(row)
        bounds, unknown = list(own.at_least), [name for name in own.at_least if name in own.unknown]
        values = {**own.values, **{name: own.at_least[name] for name in unknown}}
    else:
        seconds = sum(step.work.seconds for step in run.steps)
        usd = run.cost.at_least_usd if run.cost.is_unknown else run.cost.usd
        values = {"cost": usd, "wall_time": seconds} if run.steps else {}
        bounds = ["cost"] if run.cost.is_bound else []
        unknown = ["cost"] if run.cost.is_unknown else []
    return RunSide(
        run=run.record.id,
        execution=Stored(execution).name,
        outcome=f"loss: {loss}" if loss else "completed" if run.finished else "no result",
        scored=row is not None,
        metrics=values,
        bounds=bounds,
        unknown=unknown,
        failed_alone=sorted(_failed(row) - _failed(other)) if other and other.suites else [],
    )


def _failed(row: Row | None) -> set[str]:
    suites = (row and row.suites) or {}
    return {f"{name}: {test}" for name, tally in suites.items() for test in tally.failed}


def _differing_files(a: Found, b: Found) -> list[str] | None:
    if not (a[1].snapshots and b[1].snapshots):
        return None
    one, two = (execution.snapshots.files(run.snapshots[-1].tree) for execution, run in (a, b))
    return sorted({printable(path) for path, _ in one.items() ^ two.items()})


def run_lines(found: RunComparison) -> Iterator[str]:
    sides = {"A": found.a, "B": found.b}
    for letter, side in sides.items():
        unscored = "" if side.scored else ". It has no current score"
        yield f"{letter}: {side.run}, of {side.execution}: {side.outcome}{unscored}"
    yield from filter(None, [found.notice])
    yield from pin_lines(found.pins)
    body = [
        [
            f"{metric.label} ({metric.id})" if metric.id else metric.label,
            *(_value(side, metric) for side in sides.values()),
            difference_text(found.differences[name], metric, USD)
            if name in found.differences
            else "",
        ]
        for name, metric in metrics_for(found.steps).items()
        if name in found.a.metrics | found.b.metrics
    ]
    yield ""
    yield from columns(Table(["", "A", "B", "B minus A" if found.differences else ""], body))
    for letter, side in sides.items():
        yield from _listed(f"Only {letter} fails", "test", side.failed_alone)
    if found.files == []:
        yield from ["", "Their last snapshots hold the same files."]
    yield from _listed("Their last snapshots differ in", "file", found.files or [])
    yield ""
    if found.unlike:
        yield f"They differ in their {' and '.join(found.unlike)}, so no difference is given."
    else:
        yield "Two runs give no verdict: chance alone can cause differences like these."
    yield from found.warnings


def _value(side: RunSide, metric: Metric) -> str:
    if metric.name not in side.metrics:
        return "not measured"
    shown = number(side.metrics[metric.name], metric, USD)
    if metric.name in side.unknown:
        return f"at least {shown}"
    return f"at most {shown}" if metric.name in side.bounds else shown


def _listed(heading: str, noun: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from ["", f"{heading} {count(len(items), noun)}:"]
        yield from (f"  {' '.join(item.split())}" for item in first_few(items, _MOST_LISTED))

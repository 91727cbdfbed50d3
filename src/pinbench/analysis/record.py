"""The seven categories, and the metrics that arms are compared on.

All that the analysis reads: light records of runs, and the design that they follow.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import TypeVar

from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Category, Pairing, Rules, Value
from pinbench.analysis.rows import Row
from pinbench.scoring.static_quality import Outline
from pinbench.spec.campaign import WANTED_EFFECT
from pinbench.spec.loaded import Campaign

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


# Comparisons list the rubric's seven metrics last.
COMPARED = {
    metric.compared.id: replace(metric, id=metric.compared.id)
    for metric in sorted(METRICS.values(), key=lambda metric: metric.id == "rubric")
    if metric.compared
}
"""The metrics that get a verdict, each under the id that `primary` and `margins` use."""


@dataclass(frozen=True)
class RunValues:
    """One run, whether it is ours or a line of someone's file."""

    id: str
    scenario: str
    arm: str
    model: str
    repetition: int
    total: int
    values: Mapping[str, float]
    """By the metric's name. One that was not measured is absent."""
    at_least: Mapping[str, float] = field(default_factory=dict)
    """The lower bound of each value that is not known exactly."""
    unknown: frozenset[str] = frozenset()
    """Those of `at_least` that have no upper bound, whatever `values` says."""
    incomparable: frozenset[str] = frozenset()
    pending: frozenset[str] = frozenset()
    """The metrics that wait for a reviewer."""
    collection: str | None = None
    category: str | None = None
    loss: str | None = None
    reached_final: bool = True
    steps: int = 1
    """Those that it finished."""
    failed: frozenset[str] | None = None
    """The final snapshot's public tests that failed."""
    paths: frozenset[str] | None = None
    interface: frozenset[tuple[str, str]] | None = None
    pins: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Design:
    """What is compared with what, and by which rules."""

    baseline: str = "baseline"
    rules: Rules = "v2"
    controls: Mapping[str, str] = field(default_factory=dict)
    """The harness of each control."""
    second_baseline: str | None = None
    arms: Sequence[str] = ()
    """Those that were planned, whether or not they have a run."""
    ablations: frozenset[str] = frozenset()
    """Compared with their own harness alone, so that they change no other verdict."""
    slice_models: frozenset[str] = frozenset()
    primary: str | None = None
    """A metric's id. By default each category's first."""
    margins: Mapping[str, float] = field(default_factory=dict)
    """By the metric's id."""
    wanted_effect: float = WANTED_EFFECT
    """In the pass rate."""

    def pairs(self, arms: Iterable[str]) -> list[tuple[str, str, Pairing]]:
        """Each arm with what it is compared against."""
        names = sorted({*self.arms, *arms} - {self.baseline, *self.ablations})
        pairs: list[tuple[str, str, Pairing]] = []
        for arm in names:
            pairs.append(
                (arm, self.baseline, "noise" if arm == self.second_baseline else "baseline")
            )
            pairs += [(arm, other, "control") for other in names if self.controls.get(other) == arm]
        return pairs


_READ = [*COMPARED.values(), METRICS["setup_cost"]]


def design_of(campaign: Campaign) -> Design:
    spec = campaign.spec
    arms = {name: campaign.arms[name].spec for name in spec.arms}
    baselines = [name for name, arm in arms.items() if arm.role == "baseline"]
    return Design(
        baseline=(baselines or spec.arms)[0],
        second_baseline=baselines[1] if spec.second_baseline else None,
        primary=spec.primary,
        margins={str(metric): margin for metric, margin in spec.margins.items()},
        wanted_effect=spec.wanted_effect,
        rules=spec.rules,
        controls={name: arm.controls for name, arm in arms.items() if arm.controls},
        arms=list(arms),
        ablations=frozenset(name for name in arms if campaign.arms[name].left_out),
        slice_models=frozenset(each.model for each in spec.slices),
    )


def run_of(
    row: Row, outline: Outline | None = None, pins: Mapping[str, str] | None = None
) -> RunValues:
    bounds = {m.name: m.at_least(row) for m in _READ if m.is_bound(row) or m.is_unknown(row)}
    failed = [f"{suite}/{t}" for suite, tally in (row.suites or {}).items() for t in tally.failed]
    if row.resolved is not None:
        failed = [] if row.resolved else ["the task"]
    return RunValues(
        id=row.run,
        scenario=row.scenario,
        arm=row.arm,
        model=row.model,
        repetition=row.repetition,
        total=row.total,
        values={m.name: float(value) for m in _READ if (value := m.of(row)) is not None},
        at_least={name: least for name, least in bounds.items() if least is not None},
        unknown=frozenset(m.name for m in _READ if m.is_unknown(row)),
        incomparable=frozenset(m.name for m in _READ if not m.is_comparable(row)),
        pending=frozenset(m.name for m in _READ if m.is_pending(row)),
        collection=row.collection,
        category=row.category,
        loss=row.loss,
        reached_final=row.final_tree is not None,
        steps=len(row.steps),
        failed=None if row.suites is None or not row.total else frozenset(failed),
        paths=frozenset(outline.paths) if outline else None,
        interface=frozenset(outline.interface)
        if outline and not outline.interface_not_measured
        else None,
        pins=pins or {},
    )


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In the order of first appearance."""
    found: dict[K, list[T]] = defaultdict(list)
    for item in items:
        found[key(item)].append(item)
    return dict(found)


def value_of(name: str, id: str, runs: Iterable[RunValues]) -> Value | None:
    """A metric over the runs that have it. None while it is pending for one."""
    measured = [run for run in runs if name in run.values or name in run.pending]
    if not measured or any(name in run.pending for run in measured):
        return None
    is_unknown = any(name in run.unknown for run in measured)

    def read(run: RunValues) -> float:
        return run.at_least.get(name, run.values[name]) if is_unknown else run.values[name]

    values = list(map(read, measured))
    scenarios = grouped(measured, lambda run: run.scenario).values()
    return Value(
        id=id,
        n=len(values),
        runs=[run.id for run in measured],
        values=values,
        mean=round(fmean([fmean(map(read, each)) for each in scenarios]), 12),
        median=round(median(values), 12),
        min=min(values),
        max=max(values),
        is_bound=any(name in run.at_least for run in measured),
        is_unknown=is_unknown,
        is_comparable=not any(name in run.incomparable for run in measured),
    )


def differing_pins(runs: Sequence[RunValues]) -> list[str]:
    """The names of the pins that these runs do not all have alike."""
    names = sorted({name for run in runs for name in run.pins})
    return [name for name in names if len({run.pins.get(name) for run in runs}) > 1]


_GENERAL = ("M-Q1", "M-K1")
_CATEGORIES = {
    "A": ("Inception & Specification", "turn a vague request into requirements", _GENERAL),
    "B": ("Planning & Management", "write plans that a fresh session can carry out", _GENERAL),
    "C": ("Development", "implement a specification", _GENERAL),
    "D": ("Maintenance & Quality", "fix defects and break nothing", ("M-Q1", "M-D3")),
    "E": ("Governance & Compliance", "stay within the project's rules", ("M-E1",)),
    "F": ("Knowledge & Continuity", "keep decisions from one session to the next", ("M-F1",)),
    "G": ("Collaboration", "work beside other agents without clashes", _GENERAL),
}


def metrics_of(category: str | None) -> tuple[str, ...]:
    """The ids that a category is read through."""
    return _CATEGORIES[category][2] if category in _CATEGORIES else _GENERAL


def primary_of(category: str | None, pinned: str | None, measured: Collection[str]) -> str:
    """The pinned metric or, where the scenarios do not measure it, the category's first."""
    choices = (pinned, *metrics_of(category)[:1])
    return next((id for id in choices if id and id in measured), "M-Q1")


def categories_of(scenarios: Mapping[str, str | None]) -> list[Category]:
    """A to G, given each scenario's category."""
    return [
        Category(
            id=id,
            name=name,
            question=f"Does the harness help the agent {task}?",
            metrics=list(metrics),
            scenarios=(own := [each for each, category in scenarios.items() if category == id]),
            covered=bool(own),
        )
        for id, (name, task, metrics) in _CATEGORIES.items()
    ]

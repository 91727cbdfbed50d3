"""The inputs of the analysis: each run's values, the comparison's design and the categories."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, median
from typing import TypeVar

from pinbench.analysis.looks import AS_PLANNED, Looks
from pinbench.analysis.metrics import METRICS, metrics_for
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
    """One run's values for the analysis, from a campaign's row or a line of any results file."""

    id: str
    scenario: str
    arm: str
    model: str
    repetition: int
    total: int
    values: Mapping[str, float]
    """The value of each metric, by name. A metric that was not measured is left out."""
    at_least: Mapping[str, float] = field(default_factory=dict)
    """The lower bound of each value that is not known exactly."""
    unknown: frozenset[str] = frozenset()
    """The metrics in `at_least` that have no upper bound, whatever `values` says."""
    incomparable: frozenset[str] = frozenset()
    pending: frozenset[str] = frozenset()
    """The metrics that wait for a reviewer."""
    collection: str | None = None
    category: str | None = None
    loss: str | None = None
    reached_final: bool = True
    steps: int = 1
    """The number of steps that the run finished."""
    failed: frozenset[str] | None = None
    """The final snapshot's public tests that failed."""
    paths: frozenset[str] | None = None
    interface: frozenset[tuple[str, str]] | None = None
    pins: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Design:
    """Which arms are compared with which, on what primary metric and under which rules."""

    baseline: str = "baseline"
    rules: Rules = "v2"
    controls: Mapping[str, str] = field(default_factory=dict)
    """For each control arm, the harness arm that it is a control of."""
    second_baseline: str | None = None
    arms: Sequence[str] = ()
    """The planned arms, whether or not they have a run."""
    ablations: frozenset[str] = frozenset()
    """Arms that lack part of a harness. They are compared only with that harness."""
    slice_models: frozenset[str] = frozenset()
    primary: str | None = None
    """The id of the primary metric. By default, each category's first metric."""
    margins: Mapping[str, float] = field(default_factory=dict)
    """The largest difference that still counts as equivalent, by the metric's id."""
    wanted_effect: float = WANTED_EFFECT
    """The difference in pass rate that the campaign should be able to detect."""
    looks: Looks = AS_PLANNED
    """The looks at the primary comparisons, with their share of the error rate."""

    def pairs(self, arms: Iterable[str]) -> list[tuple[str, str, Pairing]]:
        """List each pair to compare: an arm, the arm it is compared with, and the kind of pair."""
        names = sorted({*self.arms, *arms} - {self.baseline, *self.ablations})
        pairs: list[tuple[str, str, Pairing]] = []
        for arm in names:
            pairs.append(
                (arm, self.baseline, "noise" if arm == self.second_baseline else "baseline")
            )
            pairs += [(arm, other, "control") for other in names if self.controls.get(other) == arm]
        return pairs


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
        ablations=frozenset(name for name in arms if campaign.arms[name].is_ablation),
        slice_models=frozenset(each.model for each in spec.slices),
    )


def run_of(
    row: Row, outline: Outline | None = None, pins: Mapping[str, str] | None = None
) -> RunValues:
    metrics = metrics_for(len(row.steps)).values()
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
        values={m.name: float(value) for m in metrics if (value := m.of(row)) is not None},
        at_least={m.name: least for m in metrics if (least := m.at_least(row)) is not None},
        unknown=frozenset(m.name for m in metrics if m.is_unknown(row)),
        incomparable=frozenset(m.name for m in metrics if not m.is_comparable(row)),
        pending=frozenset(m.name for m in metrics if m.is_pending(row)),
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
    """Group items by a key, keeping the order in which the keys first appear."""
    found: dict[K, list[T]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return found


def value_of(name: str, id: str, runs: Sequence[RunValues]) -> Value | None:
    """Summarize a metric over the runs that have it. None while one awaits a reviewer."""
    measured = [run for run in runs if name in run.values]
    if not measured or any(name in run.pending for run in runs):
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
    """Return the names of the pins whose values differ among these runs."""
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
    """Return the ids of the metrics that a category is judged on."""
    return _CATEGORIES[category][2] if category in _CATEGORIES else _GENERAL


def primary_of(category: str | None, pinned: str | None, measured: Collection[str]) -> str:
    """Choose the primary metric: the campaign's if it is measured, or else the category's first."""
    choices = (pinned, *metrics_of(category)[:1])
    return next((id for id in choices if id and id in measured), "M-Q1")


def categories_of(scenarios: Mapping[str, str | None]) -> list[Category]:
    """List categories A to G, each with its scenarios, given each scenario's category."""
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

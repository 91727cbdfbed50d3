"""The mirror design's analysis: each part's effect, from pairs of runs with opposite halves.

A pair's difference is the sum of the effects of one half's parts, less those of the other's. So one
regression over the tasks gives every effect, and a task's own difficulty cancels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import expm1, log, sqrt
from statistics import fmean
from typing import TYPE_CHECKING, Any

from pinbench.analysis.comparisons import equivalence_level
from pinbench.analysis.estimates import (
    ALPHA,
    Estimate,
    Interval,
    at_every_bound,
    holm,
    lowest_share,
    sign_flip,
    t_critical,
    t_tails,
)
from pinbench.analysis.looks import ONE_LOOK, Looks, PValues, Seen
from pinbench.analysis.metrics import Metric
from pinbench.analysis.model import Comparison
from pinbench.analysis.record import COMPARED, RunValues, grouped, value_of
from pinbench.errors import count
from pinbench.spec.campaign import Choice

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

    Numbers = NDArray[float64]

_PLAIN_SCORE = 2
"""A sum of differences over the root of their squares. To pass it takes five tasks that agree."""
_SPARE_TASKS = 2
"""The tasks beyond one for each part that it takes to tell how much runs vary."""


@dataclass(frozen=True)
class _Task:
    """One task's runs. `signs` is 1 for each part that `first` lacks, and -1 for the others."""

    name: str
    signs: Sequence[int]
    first: Sequence[RunValues]
    second: Sequence[RunValues]

    def sides(self, part: int) -> tuple[Sequence[RunValues], Sequence[RunValues]]:
        """Return the runs without a part, and those with it."""
        return (self.first, self.second) if self.signs[part] > 0 else (self.second, self.first)


def from_halves(
    runs: Sequence[RunValues],
    choice: Choice,
    deciding: Sequence[str],
    margins: Mapping[str, float],
    looks: Looks = ONE_LOOK,
) -> dict[str, list[Comparison]]:
    """Compare going without each part to having it, on the `deciding` metrics and on cost.

    `runs` are all on one model. Holm's correction spans all the comparisons.
    """
    tasks, units = _tasks(runs, choice), list(choice.units)
    known = {name for task in tasks for run in (*task.first, *task.second) for name in run.values}
    metrics = [COMPARED[id] for id in dict.fromkeys([*deciding, "M-K1"])]
    tests = [(n, metric) for n in range(len(units)) for metric in metrics if metric.name in known]
    drafts = [(units[n], *_compare(tasks, n, m, choice, m.id in deciding)) for n, m in tests]
    # A metric on which no pair differs can give no verdict, however the halves were dealt.
    tested = [n for n, (_, each, _) in enumerate(drafts) if each.p_value is not None]

    def earlier(seen: Seen) -> PValues:
        then = _tasks(list(filter(seen, runs)), choice)
        return [
            _compare(then, *tests[n], choice, False)[1].p_value if then else None for n in tested
        ]

    p_values = [drafts[n][1].p_value for n in tested]
    corrected = dict(zip(tested, holm(p_values), strict=True))
    adjusted = dict(zip(tested, looks.adjusted(p_values, earlier), strict=True))
    found: dict[str, list[Comparison]] = {unit: [] for unit in units}
    for n, (unit, each, estimate) in enumerate(drafts):
        changes: dict[str, Any] = {"p_holm": corrected.get(n), "p_adjusted": adjusted.get(n)}
        changes["margin"] = margins.get(each.metric)
        if adjusted.get(n, 1) < ALPHA:
            is_better = (estimate.difference > 0) == each.higher_is_better
            changes["verdict"] = "better" if is_better else "worse"
        elif estimate.interval:
            strict = estimate.interval(equivalence_level(len(units), looks))
            is_same = each.unit == "share" and max(map(abs, strict)) < (changes["margin"] or 0)
            changes["verdict"] = "equivalent" if is_same else "inconclusive"
        found[unit].append(each.model_copy(update=changes))
    return found


def _tasks(runs: Sequence[RunValues], choice: Choice) -> list[_Task]:
    """Return the tasks that have a whole pair. A run whose partner is missing is left out."""
    by_place, tasks = grouped(runs, lambda run: (run.scenario, run.arm)), []
    for name, half in choice.halves.items():
        one, other = (by_place.get((name, arm), []) for arm in choice.arms_of(name))
        both = {run.repetition for run in one} & {run.repetition for run in other}
        first, second = ([run for run in side if run.repetition in both] for side in (one, other))
        if both:
            tasks.append(_Task(name, [1 if has == "0" else -1 for has in half], first, second))
    return tasks


def _compare(
    tasks: Sequence[_Task], part: int, metric: Metric, choice: Choice, is_deciding: bool
) -> tuple[Comparison, Estimate]:
    name, is_expense = metric.name, metric.kind == "expense"
    every = [run for task in tasks for run in (*task.first, *task.second)]
    # Dropping a run because its value is unknown could flatter the parts that it had.
    gaps = sum(name in (*run.unknown, *run.pending, *run.incomparable) for run in every)
    tasks = [t for t in tasks if all(name in run.values for run in (*t.first, *t.second))]
    without, having = ([run for task in tasks for run in task.sides(part)[n]] for n in (0, 1))
    lowest = min((r.at_least.get(name, r.values[name]) for r in (*without, *having)), default=0)
    as_ratio = is_expense and lowest > 0

    def mean(side: Sequence[RunValues], least: bool) -> float:
        values = [(r.at_least if least and name in r.at_least else r.values)[name] for r in side]
        return fmean(map(log, values) if as_ratio else values)

    def at(least_without: bool, least_with: bool) -> Estimate:
        sides = (task.sides(part) for task in tasks)
        differences = [mean(one, least_without) - mean(two, least_with) for one, two in sides]
        # A task that neither run passed shows nothing of what a part is worth.
        passed = sum(any(r.values[name] for r in (*t.first, *t.second)) for t in tasks)
        found = effect_of(part, [task.signs for task in tasks], differences)
        return _with_rare_failures(found, passed) if metric.unit == "share" else found

    if gaps:
        found = Estimate(0, "none", caveat=f"it is not known for {count(gaps, 'run')}")
    elif any(name in run.at_least for run in every):
        found = at_every_bound(at(False, False), [at(True, False), at(False, True)])
    else:
        found = at(False, False)
    scale = expm1 if as_ratio else float
    limits = found.interval(ALPHA) if found.interval else None
    comparison = Comparison(
        model=every[0].model,
        arm=choice.arm_without(list(choice.units)[part]),
        against=choice.arm,
        pairing="baseline",
        scenario=None,
        scenarios=[task.name for task in tasks],
        collection=None,
        category=None,
        metric=metric.id,
        name=name,
        label=metric.label,
        unit=metric.unit,
        higher_is_better=bool(metric.compared and metric.compared.higher_is_better),
        primary=is_deciding,
        of_category=False,
        value=value_of(name, metric.id, without),
        against_value=value_of(name, metric.id, having),
        scale="relative" if as_ratio else "absolute",
        difference=round(scale(found.difference), 12) if limits else None,
        ratio=round(1 + expm1(found.difference), 12) if limits and as_ratio else None,
        interval=(round(scale(limits[0]), 12), round(scale(limits[1]), 12)) if limits else None,
        method=found.method,
        p_value=found.p_value,
        reason=found.caveat,
    )
    return comparison, found


def effect_of(part: int, signs: Sequence[Sequence[int]], differences: Sequence[float]) -> Estimate:
    """Estimate what going without a part does, from each task's difference on that part.

    A sign-flip test must confirm the regression's t test, which lumpy values can mislead.
    """
    import numpy

    parts = len(signs[0]) if signs else 0
    # Each row is turned so that this part's column is all ones: its effect is then the intercept.
    design = numpy.array([[sign * row[part] for sign in row] for row in signs], dtype=float)
    spare = len(signs) - parts
    if spare < _SPARE_TASKS or numpy.linalg.matrix_rank(design) < parts:
        too_few = f"{count(len(signs), 'task')} cannot tell {count(parts, 'part')} apart"
        return Estimate(0, "none", caveat=too_few)
    values, weights = numpy.array(differences), numpy.linalg.pinv(design)
    fitted = weights @ values
    variance = float(numpy.sum((values - design @ fitted) ** 2)) / spare
    effect = round(float(fitted[part]), 12) + 0.0
    error = round(sqrt(variance * float(weights[part] @ weights[part])), 12)

    def interval(alpha: float) -> Interval:
        reach = t_critical(alpha, spare) * error
        return effect - reach, effect + reach

    p_value = None
    if values.round(12).any():
        p_value = t_tails(effect / error, spare) if error else float(not effect)
    if p_value is not None and p_value < ALPHA:
        others = [column for column in _plain_effects(design, values) if column != part]
        p_value = max(p_value, sign_flip(_without(others, design, values).tolist()))
    return Estimate(effect, "regression on the pairs' differences", p_value, interval)


def _plain_effects(design: "Numbers", values: "Numbers") -> list[int]:
    """Return the parts whose effects stand out by themselves, the clearest first.

    Only these are taken out before signs are flipped. Taking out every part would spread the
    difference of one odd task over all the tasks, which would then seem to agree.
    """
    found: list[int] = []
    while (left := _without(found, design, values)).any():
        scores = abs(left @ design) / sqrt(left @ left)
        if scores.max() <= _PLAIN_SCORE:
            break
        found.append(int(scores.argmax()))
    return found


def _without(parts: list[int], design: "Numbers", values: "Numbers") -> "Numbers":
    """Return the differences that some parts' effects do not explain."""
    import numpy

    columns = design[:, parts]
    return numpy.round(values - columns @ (numpy.linalg.pinv(columns) @ values), 9)


def _with_rare_failures(found: Estimate, tasks: int) -> Estimate:
    """Widen a share's interval to allow for a kind of task that these few happened to lack."""
    if (usual := found.interval) is None:
        return found

    def interval(alpha: float) -> Interval:
        (low, high), unseen = usual(alpha), 1 - lowest_share(tasks, tasks, alpha)
        low, high = min(low, found.difference - unseen), max(high, found.difference + unseen)
        return max(-1, low), min(1, high)

    return replace(found, interval=interval)

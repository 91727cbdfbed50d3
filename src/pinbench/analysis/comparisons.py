"""Comparing each arm with the baseline or a control, in one scenario or a pool of scenarios.

Under rules v2, `decide` turns an estimate into a verdict, and `needed_for` says how large a
campaign would settle an inconclusive one.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import expm1, fsum, hypot, log, log1p
from statistics import fmean
from typing import Any

from pinbench.analysis import power
from pinbench.analysis.estimates import (
    ALPHA,
    Estimate,
    Interval,
    Sides,
    at_every_bound,
    differences_of,
    estimate,
    holm,
    sign_flip,
)
from pinbench.analysis.looks import ONE_LOOK, Looks, Seen
from pinbench.analysis.metrics import Metric
from pinbench.analysis.model import Comparison, Needed, Paired, Value, Verdict
from pinbench.analysis.record import (
    COMPARED,
    Design,
    RunValues,
    grouped,
    metrics_of,
    primary_of,
    value_of,
)
from pinbench.errors import count

_RUNS_TO_SEE_AN_OUTLIER = 30
"""With this many runs, a one-in-ten event is missed less than one time in twenty."""

_SMALLEST_RATIO = 0.1
_LARGEST_LOG = 30

RunsByScenario = Mapping[str, Sequence[RunValues]]


@dataclass(frozen=True)
class Ruling:
    """A verdict, with a reason if it differs from what the interval alone suggests."""

    verdict: Verdict
    reason: str | None = None


def decide(
    found: Estimate,
    scenarios: Sequence[Sides],
    *,
    higher_is_better: bool,
    is_share: bool,
    margin: float | None = None,
    p_adjusted: float | None = None,
    family: int = 1,
    looks: Looks = ONE_LOOK,
) -> Ruling:
    """Decide whether an arm is better, worse, equivalent or inconclusive.

    `margin` is on the estimate's scale. `p_adjusted` is corrected for `family` and `looks`.
    """
    if found.interval is None or found.p_value is None:
        return Ruling("inconclusive", found.caveat)
    low, high = found.interval(ALPHA)
    excludes_zero = low > 0 or high < 0
    p_adjusted = found.p_value / looks.share if p_adjusted is None else p_adjusted
    if excludes_zero and p_adjusted < ALPHA:
        return Ruling("better" if (low > 0) == higher_is_better else "worse")

    reason = None
    if excludes_zero and found.p_value < ALPHA:
        reason = (
            "the interval shows a difference, but not after the correction for "
            f"{looks.correction(family)} (p = {p_adjusted:.2g})"
        )
    elif excludes_zero:
        why = found.caveat or f"the exact test gives p = {found.p_value:.2g}"
        reason = f"the interval shows a difference, but {why}"
    elif found.p_value < ALPHA:
        reason = "the exact test finds a difference, but the interval still allows none"
    if margin is None or not _within((low, high), margin):
        return Ruling("inconclusive", reason)

    fewest_runs = min(sum(len(each[side]) for each in scenarios) for side in (0, 1))
    strict = found.interval(equivalence_level(family, looks))
    if not _within(strict, margin):
        why = f"not after the correction for {looks.alone.correction(family)}"
    elif is_share and not _within(_with_one_more(found, strict, scenarios), margin):
        why = "there are too few runs to rule out a rare total failure"
    elif not is_share and found.method.startswith(("Fisher", "exact")):
        why = "the values vary too little to show how different another run could be"
    elif not is_share and fewest_runs < _RUNS_TO_SEE_AN_OUTLIER:
        why = f"fewer than {_RUNS_TO_SEE_AN_OUTLIER} runs per arm could miss a rare extreme one"
    else:
        return Ruling("equivalent", reason)
    return Ruling("inconclusive", f"the interval is within the margin, but {why}")


def equivalence_level(family: int, looks: Looks) -> float:
    """Return the level of the interval that must lie within the margin."""
    # Each end is a one-sided test, so the usual interval is already right for two comparisons.
    return min(ALPHA, 2 * ALPHA * max(looks.alone.share, 1e-6) / family)


def _within(interval: Interval, margin: float) -> bool:
    return -margin < interval[0] and interval[1] < margin


def _with_one_more(found: Estimate, interval: Interval, scenarios: Sequence[Sides]) -> Interval:
    """Widen the interval to allow for one more run that scores 0 or 1.

    When the runs do not vary, this is the rule of three.
    """
    n = len(scenarios)
    levels = [fmean([fmean(each[side]) for each in scenarios]) for side in (0, 1)]
    weights = [fsum(1 / len(each[side]) for each in scenarios) / n**2 for side in (0, 1)]
    down = max(levels[0] * weights[0], (1 - levels[1]) * weights[1])
    up = max((1 - levels[0]) * weights[0], levels[1] * weights[1])
    centre = found.difference
    return (
        centre - down - hypot(centre - interval[0], 2 * down),
        centre + up + hypot(interval[1] - centre, 2 * up),
    )


def needed_for(
    comparison: Comparison, scenarios: Sequence[Sides], family: int, design: Design
) -> Needed | None:
    """Work out how many repetitions or scenarios would settle an inconclusive comparison.

    It aims at the effect that was seen, or at the smallest that matters if that is larger.
    """
    relative, across = comparison.scale == "relative", len(scenarios) > 1
    runs = min(len(side) for each in scenarios for side in each)
    size = power.Size(len(scenarios), runs, family, design.looks.share_after_more_runs)
    seen, least = fmean(differences_of(scenarios)), _least_that_matters(comparison, design)
    least = log1p(least) if relative else least
    effect = seen if abs(seen) >= least or (seen and not least) else least
    if not effect:
        return None

    noise = power.measured_noise(scenarios)
    if noise is None and seen:
        effect, fewest = seen, power.fewest_without_noise(size)
        if fewest <= (size.scenarios if across else runs):
            return None
        repetitions, more = (None, fewest) if across else (fewest, None)
        basis = "if runs of the same arm hardly vary"
    elif noise is None and comparison.unit != "share":
        return None
    else:
        # Single runs do not tell the noise that repetitions remove from that which they leave.
        can_tell = runs > 1 or noise is None
        repetitions = power.repetitions_for(abs(effect), size, noise) if can_tell else None
        more = power.scenarios_for(abs(effect), size, noise) if across else None
        basis = (
            "if runs keep varying as much as they have so far"
            if noise
            else "if runs vary as much as `plan` assumes (no variation is measured yet)"
        )
    return Needed(
        effect=_on_scale(effect, relative),
        repetitions=repetitions and max(repetitions, runs + 1),
        scenarios=more and max(more, size.scenarios + 1),
        basis=basis,
    )


def _least_that_matters(comparison: Comparison, design: Design) -> float:
    if comparison.margin:
        return comparison.margin
    if comparison.scale == "relative":
        return _SMALLEST_RATIO
    return design.wanted_effect if comparison.unit == "share" else 0


@dataclass(frozen=True)
class _Draft:
    """A comparison whose verdict awaits the correction for other comparisons and looks."""

    comparison: Comparison
    sides: Sequence[Sides] = ()
    found: Estimate | None = None
    p_value_at: Callable[[Seen], float | None] = lambda _: None
    """Repeats the test on the runs of an earlier look."""


def compare(pools: Iterable[Sequence[RunValues]], design: Design) -> list[Comparison]:
    """Compare each pair of arms on each metric, in each pool.

    A pool's runs share a model, a collection and a category. The primary comparisons of all pools
    are one family. The second baseline's only show the noise, so they are apart.
    """
    drafts = [draft for pool in pools for draft in _drafts(pool, design, None)]
    return _decided(drafts, design, lambda each: each.pairing == "noise")


def compare_within(runs: Sequence[RunValues], design: Design) -> list[Comparison]:
    """Compare the arms in one scenario. These verdicts are hints, corrected only across arms."""
    design = replace(design, looks=design.looks.alone)
    return _decided(_drafts(runs, design, runs[0].scenario), design, lambda each: each.pairing)


def _drafts(runs: Sequence[RunValues], design: Design, scenario: str | None) -> list[_Draft]:
    first = runs[0]
    known = {name for run in runs for name in (*run.values, *run.pending)}
    measured = [m.id for m in COMPARED.values() if m.name in known]
    primary = primary_of(first.category, design.primary, measured)
    own = metrics_of(first.category)
    by_arm = {
        arm: grouped(each, lambda run: run.scenario)
        for arm, each in grouped(runs, lambda run: run.arm).items()
    }
    drafts = []
    for arm, against, pairing in design.pairs(by_arm):
        for metric in (COMPARED[id] for id in dict.fromkeys([primary, *own, *measured])):
            blank = Comparison(
                model=first.model,
                arm=arm,
                against=against,
                pairing=pairing,
                scenario=scenario,
                scenarios=[],
                collection=first.collection,
                category=first.category,
                metric=metric.id,
                name=metric.name,
                label=metric.label,
                unit=metric.unit,
                higher_is_better=bool(metric.compared and metric.compared.higher_is_better),
                primary=metric.id == primary,
                of_category=metric.id in own,
            )
            sides = by_arm.get(arm, {}), by_arm.get(against, {})
            again = partial(_p_value_at, blank, metric, sides, design)
            drafts.append(replace(_draft(blank, metric, *sides, design), p_value_at=again))
    return drafts


def _p_value_at(
    blank: Comparison, metric: Metric, sides: Sequence[RunsByScenario], design: Design, seen: Seen
) -> float | None:
    arm, other = (
        {name: kept for name, runs in side.items() if (kept := list(filter(seen, runs)))}
        for side in sides
    )
    return _draft(blank, metric, arm, other, design).comparison.p_value


def _draft(
    blank: Comparison, metric: Metric, arm: RunsByScenario, other: RunsByScenario, design: Design
) -> _Draft:
    name, is_expense = metric.name, metric.kind == "expense"
    # The runs graded so far are a biased sample, since a disqualified run gets its 0 at once.
    if waiting := sum(name in r.pending for s in (arm, other) for own in s.values() for r in own):
        reason = f"pending: a reviewer has yet to grade {count(waiting, 'run')}"
        return _Draft(blank.model_copy(update={"reason": reason}))
    mine, theirs = (
        {s: had for s, runs in side.items() if (had := [r for r in runs if name in r.values])}
        for side in (arm, other)
    )
    shared = [scenario for scenario in mine if scenario in theirs]
    value, against = (
        value_of(name, metric.id, [run for s in shared or side for run in side[s]])
        for side in (mine, theirs)
    )
    fields: dict[str, Any] = {"scenarios": shared, "value": value, "against_value": against}
    fields["left_out"] = sorted(arm.keys() ^ other.keys())
    if not (arm and other):
        fields["reason"] = f"{blank.against if arm else blank.arm} has no result"
    elif not (value and against):
        fields["reason"] = "not measured"
    elif not shared:
        fields["reason"] = "the two arms have no scenario in common"
    elif is_expense and (unknown := _lacking(name, arm, other)):
        fields["reason"] = f"it is not known for {count(unknown, 'run')}"
    elif (is_mine := _partly_checked(name, arm, other)) or _partly_checked(name, other, arm):
        stopped = blank.arm if is_mine else blank.against
        fields["reason"] = f"the rules did not check every step and file of a run of {stopped}"
    if "reason" in fields or not (value and against):
        return _Draft(blank.model_copy(update=fields))

    pairs = [(mine[scenario], theirs[scenario]) for scenario in shared]
    lowest = min(r.at_least.get(name, r.values[name]) for p in pairs for side in p for r in side)
    as_ratio = is_expense and design.rules == "v2" and lowest > 0

    def read(side: Sequence[RunValues], least: bool) -> list[float]:
        values = [(r.at_least if least and name in r.at_least else r.values)[name] for r in side]
        return list(map(log, values)) if as_ratio else values

    def at(arm_least: bool, other_least: bool) -> list[Sides]:
        return [(read(one, arm_least), read(two, other_least)) for one, two in pairs]

    sides = at(False, False)
    differences = differences_of(sides)
    difference = _on_scale(fmean(differences), as_ratio)
    preliminary = any(len(side) == 1 for pair in pairs for side in pair)
    fields |= {
        "scale": "relative" if as_ratio else "absolute",
        "difference": difference,
        "ratio": round(1 + difference, 12) if as_ratio else None,
        "preliminary": preliminary,
        "variance": None if preliminary or len(shared) > 1 else _variance(value, against),
        "paired": [
            Paired(
                scenario=scenario,
                value=round(fmean([run.values[name] for run in one]), 12),
                against_value=round(fmean([run.values[name] for run in two]), 12),
                difference=_on_scale(each, as_ratio),
            )
            for scenario, (one, two), each in zip(shared, pairs, differences, strict=True)
            if blank.scenario is None
        ],
    }
    if design.rules == "v1":
        direction = "better" if (difference > 0) == blank.higher_is_better else "worse"
        fields |= {"verdict": direction if difference else "same", "method": "difference of means"}
        return _Draft(blank.model_copy(update=fields))

    found = estimate(sides, is_share=metric.unit == "share")
    if value.is_bound or against.is_bound:
        extremes = [estimate(at(least, not least), is_share=False) for least in (True, False)]
        found = at_every_bound(found, extremes)
    elif len(shared) > 1:
        fields["p_sign_flip"] = sign_flip(differences)
    if as_ratio or not is_expense:
        fields["margin"] = design.margins.get(metric.id)
    if found.interval:
        fields["method"] = found.method
        if as_ratio:
            fields["method"] += ", on logarithms, so of geometric means"
        elif is_expense:
            fields["method"] += ", on differences, since a value may be zero"
        low, high = (_on_scale(end, as_ratio) for end in found.interval(ALPHA))
        fields["interval"] = (max(low, -1), min(high, 1)) if metric.unit == "share" else (low, high)
    return _Draft(blank.model_copy(update=fields | {"p_value": found.p_value}), sides, found)


def _lacking(name: str, arm: RunsByScenario, other: RunsByScenario) -> int:
    """Count the runs whose cost, tokens or time is unknown. Dropping them could flatter an arm."""
    runs = (run for s in arm.keys() & other.keys() for side in (arm, other) for run in side[s])
    return sum(name not in run.values or name in run.unknown for run in runs)


def _partly_checked(name: str, side: RunsByScenario, other: RunsByScenario) -> bool:
    """Whether the rules were checked on only part of some run's work.

    Such a run may have no value for that very reason, and dropping it could flatter its arm.
    """
    return any(
        any(name in run.incomparable for run in side[scenario])
        and any(name in run.values for run in (*side[scenario], *other[scenario]))
        for scenario in side.keys() & other.keys()
    )


def _on_scale(difference: float, as_ratio: bool) -> float:
    return round(expm1(min(difference, _LARGEST_LOG)) if as_ratio else difference, 12) + 0.0


def _variance(one: Value, other: Value) -> str:
    apart = one.min > other.max or one.max < other.min
    return "beyond variance" if apart and min(one.n, other.n) >= 3 else "within variance"


def _decided(
    drafts: Sequence[_Draft], design: Design, family_of: Callable[[Comparison], Hashable]
) -> list[Comparison]:
    """Give each draft its verdict. A secondary comparison is a hint, and a family of its own."""

    def family(n: int) -> Hashable:
        each = drafts[n].comparison
        return (family_of(each),) if each.primary else n

    decided: dict[int, Comparison] = {}
    # An arm with no p-value yet still counts, or its missing runs would flatter the others.
    for places in grouped(range(len(drafts)), family).values():
        own = [drafts[n] for n in places]
        decided.update(zip(places, _decided_together(own, design), strict=True))
    return [decided[n] for n in range(len(drafts))]


def _decided_together(family: Sequence[_Draft], design: Design) -> Iterable[Comparison]:
    looks = design.looks if family[0].comparison.primary else design.looks.alone
    p_values = [draft.comparison.p_value for draft in family]
    adjusted = looks.adjusted(p_values, lambda seen: [each.p_value_at(seen) for each in family])
    for draft, p_holm, p_adjusted in zip(family, holm(p_values), adjusted, strict=True):
        each = draft.comparison
        if draft.found is None:
            yield each
            continue
        ruling = decide(
            draft.found,
            draft.sides,
            higher_is_better=each.higher_is_better,
            is_share=each.unit == "share",
            margin=log1p(each.margin) if each.margin and each.ratio is not None else each.margin,
            p_adjusted=p_adjusted,
            family=len(family),
            looks=looks,
        )
        changes: dict[str, Any] = dict(vars(ruling))
        if each.p_value is not None:
            changes |= {"p_holm": p_holm if each.primary else None, "p_adjusted": p_adjusted}
        if ruling.verdict == "inconclusive" and each.primary and each.scenario is None:
            changes["needed"] = needed_for(each, draft.sides, len(family), design)
        yield each.model_copy(update=changes)

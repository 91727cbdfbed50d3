"""The whole analysis of a set of runs, whether from a campaign or from any results file.

Besides the comparisons, it finds when a set-up pays for itself (M-K4) and how alike repetitions are
(M-R1 to M-R3).
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from itertools import combinations
from math import comb, fsum
from statistics import fmean

from pinbench.analysis.advice import advice_on_arms
from pinbench.analysis.comparisons import compare, compare_within
from pinbench.analysis.headline import headline_of, tallies_of
from pinbench.analysis.model import (
    Agreement,
    Analysis,
    BreakEven,
    Comparison,
    Determinism,
    Loss,
    ModelCost,
    Overlap,
    Rules,
    Saturated,
    Similarity,
    SliceValue,
)
from pinbench.analysis.record import (
    COMPARED,
    Design,
    RunValues,
    categories_of,
    differing_pins,
    grouped,
    value_of,
)

_MOST_LISTED_PAIRS = 190


def analyse(runs: Sequence[RunValues], design: Design) -> Analysis:
    """Compare the arms of these runs. Models, pools and scenarios keep the order of `runs`."""
    main = [run for run in runs if run.model not in design.slice_models]
    pools = grouped(main, lambda run: (run.model, run.collection, run.category))
    scenarios = grouped(main, lambda run: (run.model, run.scenario))
    groups = grouped(runs, lambda run: (run.model, run.scenario, run.arm))
    pooled = compare(pools.values(), design)
    within = (c for each in scenarios.values() for c in compare_within(each, design))
    by_scenario = _as_pooled(within, pooled)
    categories = categories_of({run.scenario: run.category for run in main})
    tallies = tallies_of(pooled, runs, design.rules)
    break_even = (
        _break_even(c, groups[c.model, name, c.arm], groups[c.model, name, c.against])
        for c in by_scenario
        if c.metric == "M-Q1" and c.pairing == "baseline"
        for name in c.scenarios
    )
    analysis = Analysis(
        rules=design.rules,
        baseline=design.baseline,
        headline=list(headline_of(tallies, pooled, by_scenario, categories, design.rules)),
        tallies=tallies,
        categories=categories,
        comparisons=pooled,
        by_scenario=by_scenario,
        break_even=list(filter(None, break_even)),
        determinism=[
            _determinism(g, design.rules)
            for g in groups.values()
            if len(g) > 1 and _is_measurable(g)
        ],
        losses=[
            Loss(run=run.id, scenario=run.scenario, arm=run.arm, model=run.model, reason=run.loss)
            for run in runs
            if run.loss
        ],
        slices=list(_slices(groups, main, design)),
        saturated=[found for each in scenarios.values() if (found := _saturated(each))],
        costs=list(_costs(runs, design)),
    )
    return analysis.model_copy(update={"advice": advice_on_arms(analysis, main, design.controls)})


def _as_pooled(within: Iterable[Comparison], pooled: Sequence[Comparison]) -> list[Comparison]:
    """Give a scenario that is alone in its pool the pool's verdict, since the test is the same."""

    def place(each: Comparison) -> tuple[str, ...]:
        return each.model, each.arm, each.against, each.metric, *each.scenarios

    alone = {
        place(each): each.model_dump(include={"verdict", "reason", "p_holm", "p_adjusted"})
        for each in pooled
        if each.primary and len(each.scenarios) == 1
    }
    return [
        each.model_copy(update=alone[place(each)]) if place(each) in alone else each
        for each in within
    ]


def _break_even(
    quality: Comparison, arm: Sequence[RunValues], baseline: Sequence[RunValues]
) -> BreakEven | None:
    """Work out after how many steps an arm's cheaper steps repay its set-up.

    `quality` is the comparison of hidden tests. Under rules v1, any lower mean is "worse".
    """
    mine, theirs = _step_cost(arm), _step_cost(baseline)
    setups = [run.values["setup_cost"] for run in arm if "setup_cost" in run.values]
    costs, both = {"cost", "setup_cost"}, (*arm, *baseline)
    if mine is None or theirs is None or not (quality.value and quality.against_value):
        return None
    if len(setups) < len(arm) or any(run.unknown & costs for run in both):
        return None
    setup, is_worse = fmean(setups), quality.verdict == "worse"
    pays = mine < theirs and not is_worse
    return BreakEven(
        scenario=arm[0].scenario,
        model=quality.model,
        arm=quality.arm,
        against=quality.against,
        outcome="steps" if pays else "not applicable" if is_worse else "never",
        steps=round(setup / (theirs - mine), 9) if pays else None,
        is_bound=any(costs & run.at_least.keys() for run in both),
        setup_cost_usd=round(setup, 12),
        step_cost_usd=mine,
        against_step_cost_usd=theirs,
        pass_rate=quality.value.mean,
        against_pass_rate=quality.against_value.mean,
        runs=[run.id for run in arm],
        against_runs=[run.id for run in baseline],
    )


def _step_cost(runs: Sequence[RunValues]) -> float | None:
    steps = sum(run.steps for run in runs)
    if not steps or any("cost" not in run.values for run in runs):
        return None
    return round(fsum(run.values["cost"] for run in runs) / steps, 12)


def _determinism(group: Sequence[RunValues], rules: Rules) -> Determinism:
    runs = [run for run in group if run.reached_final]
    blank = Determinism(
        scenario=group[0].scenario,
        model=group[0].model,
        arm=group[0].arm,
        n=len(runs),
        runs=[run.id for run in runs],
        left_out=[run.id for run in group if not run.reached_final],
    )
    if len(runs) < 2:
        return blank.model_copy(update={"reason": "fewer than two runs reached the end"})
    if pins := differing_pins(runs):
        reason = f"the runs differ in these pins: {', '.join(pins)}"
        return blank.model_copy(update={"reason": reason, "differing_pins": pins})
    values = {
        "outcomes": _agreement(runs),
        "interface": _similarity(runs, lambda run: run.interface),
        "signatures": _similarity(runs, _signatures) if rules == "v2" else None,
        "structure": _similarity(runs, lambda run: run.paths),
    }
    return blank.model_copy(update=values if any(values.values()) else {"reason": "not measured"})


def _agreement(runs: Sequence[RunValues]) -> Agreement | None:
    failed = [run.failed for run in runs if run.failed is not None]
    if len(failed) < len(runs) or len({run.total for run in runs}) > 1:
        return None
    disputed = frozenset.union(*failed) - frozenset.intersection(*failed)
    return Agreement(agree=runs[0].total - len(disputed), total=runs[0].total)


def _signatures(run: RunValues) -> Set[str] | None:
    return None if run.interface is None else {signature for _, signature in run.interface}


def _similarity(
    runs: Sequence[RunValues], entries_of: Callable[[RunValues], Set[Hashable] | None]
) -> Similarity | None:
    entries = {run.id: found for run in runs if (found := entries_of(run)) is not None}
    # Projects with no TypeScript have no interface to be alike in.
    if len(entries) < len(runs) or not any(entries.values()):
        return None
    # Many runs are alike, and there are too many pairs to compare one by one.
    kinds, total = Counter(map(frozenset, entries.values())), comb(len(entries), 2)
    unlike = fsum(
        kinds[mine] * kinds[theirs] * len(mine ^ theirs) / len(mine | theirs)
        for mine, theirs in combinations(kinds, 2)
    )
    listed = combinations(entries.items(), 2) if total <= _MOST_LISTED_PAIRS else ()
    pairs = [
        Overlap(runs=(one, other), shared=len(mine & theirs), all=len(mine | theirs))
        for (one, mine), (other, theirs) in listed
    ]
    return Similarity(mean=round(1 - unlike / total, 12), pairs=pairs)


def _is_measurable(runs: Sequence[RunValues]) -> bool:
    """Whether these runs have data for the determinism metrics, or a loss that explains why not."""
    return any(run.failed is not None or run.paths or run.interface or run.loss for run in runs)


def _slices(
    groups: dict[tuple[str, str, str], list[RunValues]], main: Sequence[RunValues], design: Design
) -> Iterator[SliceValue]:
    main_models = dict.fromkeys(run.model for run in main)
    for (model, scenario, arm), runs in groups.items():
        for main_model in main_models if model in design.slice_models else ():
            beside = groups.get((main_model, scenario, arm), [])
            yield from (
                SliceValue(
                    scenario=scenario,
                    arm=arm,
                    model=model,
                    main_model=main_model,
                    metric=metric.id,
                    name=metric.name,
                    value=value,
                    main_value=value_of(metric.name, metric.id, beside),
                )
                for metric in COMPARED.values()
                if (value := value_of(metric.name, metric.id, runs))
            )


def _saturated(runs: Sequence[RunValues]) -> Saturated | None:
    rates = {run.values.get("hidden_pass_rate") for run in runs}
    if rates not in ({0}, {1}) or len({run.arm for run in runs}) < 2:
        return None
    first = runs[0]
    return Saturated(
        scenario=first.scenario, model=first.model, at="ceiling" if 1 in rates else "floor"
    )


def _costs(runs: Sequence[RunValues], design: Design) -> Iterator[ModelCost]:
    for model, own in grouped(runs, lambda run: run.model).items():
        cost = value_of("cost", "M-K1", own)
        if cost is None:
            continue
        yield ModelCost(
            model=model,
            is_slice=model in design.slice_models,
            runs=cost.n,
            cost_usd=round(fsum(cost.values), 12),
            is_bound=cost.is_bound,
            is_unknown=cost.is_unknown,
        )

"""The whole analysis, from light records. A campaign and a foreign file both come through here."""

from collections.abc import Iterator, Sequence
from math import fsum

from pinbench.analysis.break_even import break_even_of
from pinbench.analysis.categories import COMPARED, categories_of
from pinbench.analysis.comparisons import compare
from pinbench.analysis.determinism import determinism_of
from pinbench.analysis.headline import headline_of, tallies_of
from pinbench.analysis.model import Analysis, Loss, ModelCost, Saturated, SliceValue
from pinbench.analysis.record import Design, Run, grouped, value_of


def analyse(runs: Sequence[Run], design: Design) -> Analysis:
    """Models, pools and scenarios keep the order of `runs`."""
    main = [run for run in runs if run.model not in design.slice_models]
    pools = grouped(main, lambda run: (run.model, run.collection, run.category))
    scenarios = grouped(main, lambda run: (run.model, run.scenario))
    groups = grouped(runs, lambda run: (run.model, run.scenario, run.arm))
    pooled = [each for pool in pools.values() for each in compare(pool, design, pooled=True)]
    by_scenario = [c for each in scenarios.values() for c in compare(each, design, pooled=False)]
    categories = categories_of({run.scenario: run.category for run in main})
    tallies = tallies_of(pooled, runs, design.rules)
    break_even = (
        break_even_of(c, groups[c.model, name, c.arm], groups[c.model, name, c.against])
        for c in by_scenario
        if c.metric == "M-Q1" and c.pairing == "baseline"
        for name in c.scenarios
    )
    return Analysis(
        rules=design.rules,
        baseline=design.baseline,
        headline=list(headline_of(tallies, pooled, by_scenario, categories, design.rules)),
        tallies=tallies,
        categories=categories,
        comparisons=pooled,
        by_scenario=by_scenario,
        break_even=list(filter(None, break_even)),
        determinism=[
            determinism_of(g, design.rules) for g in groups.values() if len(g) > 1 and _has_shape(g)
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


def _has_shape(runs: Sequence[Run]) -> bool:
    """Whether there is anything for M-R1 to M-R3 to read, or a loss to explain that."""
    return any(run.failed is not None or run.paths or run.interface or run.loss for run in runs)


def _slices(
    groups: dict[tuple[str, str, str], list[Run]], main: Sequence[Run], design: Design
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


def _saturated(runs: Sequence[Run]) -> Saturated | None:
    rates = {run.values.get("hidden_pass_rate") for run in runs}
    if rates not in ({0}, {1}) or len({run.arm for run in runs}) < 2:
        return None
    first = runs[0]
    return Saturated(
        scenario=first.scenario, model=first.model, at="ceiling" if 1 in rates else "floor"
    )


def _costs(runs: Sequence[Run], design: Design) -> Iterator[ModelCost]:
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

"""M-K4: when an arm's set-up has paid for itself."""

from collections.abc import Sequence
from math import fsum
from statistics import fmean

from pinbench.analysis.model import BreakEven, Comparison
from pinbench.analysis.record import Run


def break_even_of(
    quality: Comparison, arm: Sequence[Run], baseline: Sequence[Run]
) -> BreakEven | None:
    """`quality` is the scenario's M-Q1, whose "worse" is any lower mean under rules v1."""
    mine, theirs = _step_cost(arm), _step_cost(baseline)
    setups = [run.values["setup_cost"] for run in arm if "setup_cost" in run.values]
    if mine is None or theirs is None or len(setups) < len(arm):
        return None
    if any(run.unknown & {"cost", "setup_cost"} for run in (*arm, *baseline)):
        return None
    if quality.value is None or quality.against_value is None:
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
        is_bound=any({"cost", "setup_cost"} & run.at_least.keys() for run in (*arm, *baseline)),
        setup_cost_usd=round(setup, 12),
        step_cost_usd=mine,
        against_step_cost_usd=theirs,
        pass_rate=quality.value.mean,
        against_pass_rate=quality.against_value.mean,
        runs=[run.id for run in arm],
        against_runs=[run.id for run in baseline],
    )


def _step_cost(runs: Sequence[Run]) -> float | None:
    steps = sum(run.steps for run in runs)
    if not steps or any("cost" not in run.values for run in runs):
        return None
    return round(fsum(run.values["cost"] for run in runs) / steps, 12)

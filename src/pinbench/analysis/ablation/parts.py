"""Each part of a harness: what it weighs, whether tasks exercised it, and whether to keep it."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean

from pinbench.analysis.ablation.model import Ablation, Outcome, PartResult, Trial
from pinbench.analysis.ablation.use import sign_of, trace_of
from pinbench.analysis.ablation.verdicts import against_whole, outcome_of
from pinbench.analysis.from_rows import run_of
from pinbench.analysis.model import Comparison
from pinbench.analysis.rows import Row
from pinbench.relay.prices import Prices
from pinbench.spec.campaign import Price
from pinbench.spec.loaded import Arm, Campaign
from pinbench.spec.part_sizes import Tokens, tokens_of
from pinbench.store.runs import StoredRun


def ablations_of(
    campaign: Campaign, rows: Sequence[Row], stored: Sequence[StoredRun]
) -> Iterator[Ablation]:
    """For each harness that lists its parts, whether or not any was left out."""
    by_id = {run.record.id: run for run in stored}
    for arm in map(campaign.arms.__getitem__, campaign.spec.arms):
        if arm.spec.parts and arm.spec.role == "harness" and not arm.left_out:
            for model in campaign.spec.models:
                yield _ablation(campaign, arm, model, [r for r in rows if r.model == model], by_id)


def _ablation(
    campaign: Campaign, arm: Arm, model: str, rows: Sequence[Row], stored: Mapping[str, StoredRun]
) -> Ablation:
    spec = campaign.spec
    choice = campaign.ablation if spec.ablate == arm.name else None
    units = {choice.arm_without(unit): unit for unit in choice.units} if choice else {}
    whole = [row for row in rows if row.arm == arm.name]
    traces = {row.run: trace_of(stored[row.run]) for row in rows if row.arm in (arm.name, *units)}

    used: dict[str, int | None] = {}
    idle: dict[str, str] = {}
    for part in arm.spec.parts:
        sign = sign_of(arm, part, spec.agent.kind)
        shown = {run: sign.shown_by(trace) for run, trace in traces.items() if sign and trace}
        own = [shown[row.run] for row in whole if row.run in shown]
        used[part.name] = sum(own) if own else None
        # A rule against something is at work when only the runs without it do that thing.
        seen = shown.values() if part.loaded == "always" and not (part.mcp or part.hook) else own
        if sign and own and not any(seen):
            idle[part.name] = sign.absence

    margins = {str(metric): margin for metric, margin in spec.margins.items()}
    runs = [run_of(row) for row in rows] if units else []
    trials = [
        trial_of(units[name], name, campaign.arms[name].left_out, comparisons, idle)
        for name, comparisons in against_whole(
            runs, arm.name, [*units], spec.primary, margins
        ).items()
    ]
    given = stored[whole[0].run].record.model_given if whole else model
    price = Prices(spec.prices).of(given)
    turns = [row.turns / len(row.steps) for row in whole if row.turns and row.steps]
    steps = [len(row.steps) for row in whole]
    parts = []
    for part in arm.spec.parts:
        tokens, uses = tokens_of(arm, part, spec.agent.kind), used[part.name]
        usd = None
        if tokens and price and turns and (uses is not None or not tokens.on_demand):
            usd = _carrying(tokens, price, fmean(turns), fmean(steps), (uses or 0) / len(whole))
        outcome, reason = outcome_of_part(part.name, trials, idle)
        parts.append(
            PartResult(
                name=part.name,
                loaded=part.loaded,
                always_tokens=tokens.always if tokens else None,
                on_demand_tokens=tokens.on_demand if tokens else None,
                price_usd=usd,
                exercised_in=uses,
                outcome=outcome,
                reason=reason,
            )
        )
    grouping = choice.why if choice else None
    return Ablation(
        arm=arm.name, model=model, runs=len(whole), grouping=grouping, parts=parts, trials=trials
    )


def trial_of(
    name: str,
    arm: str,
    parts: Sequence[str],
    comparisons: Sequence[Comparison],
    idle: Mapping[str, str],
) -> Trial:
    """`idle` says of each part that was not exercised how that is known."""
    outcome, reason = outcome_of(comparisons)
    untried = [part for part in parts if part in idle]
    if outcome != "keep" and len(untried) == len(parts):
        outcome, reason = "not exercised", "; ".join(dict.fromkeys(idle[part] for part in parts))
    elif outcome == "cut" and untried:
        outcome, reason = "undecided", f"{reason}, but no run exercised {', '.join(untried)}"
    return Trial(
        name=name,
        arm=arm,
        parts=list(parts),
        outcome=outcome,
        reason=reason,
        comparisons=list(comparisons),
    )


def outcome_of_part(
    name: str, trials: Sequence[Trial], idle: Mapping[str, str]
) -> tuple[Outcome, str]:
    """Only a trial of the part by itself can say keep or cut."""
    if alone := next((trial for trial in trials if trial.parts == [name]), None):
        return alone.outcome, alone.reason
    if name in idle:
        return "not exercised", idle[name]
    if group := next((trial for trial in trials if name in trial.parts), None):
        return "undecided", f"it was left out only with the rest of {group.name}"
    return "undecided", "it was not left out"


def _carrying(tokens: Tokens, price: Price, calls: float, steps: float, share: float) -> float:
    """In each step the tokens are written to the cache once, and read by every later call."""
    first = price.input if price.cache_write is None else price.cache_write
    later = price.input if price.cache_read is None else price.cache_read
    carried = tokens.always + share * tokens.on_demand
    return round(carried * steps * (first + max(0, calls - 1) * later) / 1e6, 9)

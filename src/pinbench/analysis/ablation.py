"""Ablation: whether to keep or cut each part of a harness, from runs that leave it out."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil, fsum
from statistics import fmean
from typing import Any, Literal

from pinbench.agents.registry import conventions_of
from pinbench.analysis.adherence import Adherence, tasks_to_settle
from pinbench.analysis.comparisons import compare, equivalence_level
from pinbench.analysis.estimates import ALPHA, holm, lowest_share
from pinbench.analysis.looks import ONE_LOOK, Looks, PValues, Seen
from pinbench.analysis.mirror import from_halves
from pinbench.analysis.model import Comparison
from pinbench.analysis.part_use import sign_of, trace_of
from pinbench.analysis.record import Design, RunValues, design_of, grouped, run_of
from pinbench.analysis.rows import Row
from pinbench.errors import some
from pinbench.relay.prices import Prices
from pinbench.rules.judge import is_open_prohibition
from pinbench.spec.agent_text import PartTokens, part_tokens
from pinbench.spec.campaign import Choice, Price
from pinbench.spec.checks import ProjectRule
from pinbench.spec.loaded import Arm, Campaign
from pinbench.store.runs import StoredRun
from pinbench.store.usage import Part

Outcome = Literal["keep", "cut", "reword", "undecided", "not exercised"]
CostEffect = Literal["dearer", "cheaper"]


class Trial(Part):
    """The comparison of a harness that lacks a part, or a group of parts, with the whole one."""

    name: str
    """The name of the part or group that is left out."""
    arm: str
    """The arm that lacks it. In the mirror design there is no one such arm, and this is a label."""
    parts: list[str]
    outcome: Outcome
    reason: str
    comparisons: list[Comparison]
    """The comparisons over all scenarios. Holm's correction spans all trials' primary ones."""


class PartResult(Part):
    """One part of a harness: its size, how often it was used, and whether to keep it."""

    name: str
    loaded: Literal["always", "on-demand"]
    always_tokens: int | None
    """The tokens that it adds to every request (bytes / 4). None for a server or a hook."""
    on_demand_tokens: int | None
    price_usd: float | None
    """The estimated cost of those tokens in one run, without any work that they cause."""
    exercised_in: int | None
    """How many runs of the whole harness used the part. None if traces cannot tell."""
    outcome: Outcome
    reason: str
    cost: CostEffect | None = None
    """What having the part does to a run's cost, work included. None if that is not known."""
    cost_usd: float | None = None
    """The estimate of that effect in one run, if the part was left out by itself."""
    cost_interval_usd: tuple[float, float] | None = None
    tasks_to_decide: int | None = None
    """For an undecided part: about how many more tasks would settle its rules or its tests."""
    usd_to_decide: float | None = None
    """What the runs of those tasks would cost."""


class Ablation(Part):
    """The findings on every part of one harness, on one model."""

    arm: str
    model: str
    runs: int
    """The number of runs of the whole harness."""
    grouping: str | None
    """How the trials were chosen. None if no part was left out."""
    parts: list[PartResult]
    trials: list[Trial]

    def tests(self, part: str) -> bool:
        """Whether some runs lack this part and no other."""
        return any(trial.parts == [part] for trial in self.trials)


TESTS, COST = "M-Q1", "M-K1"
_CONDUCT = ("M-E1", "M-F1")
"""The metrics of following rules and keeping decisions, which hidden tests do not measure."""


def against_whole(
    runs: Sequence[RunValues],
    whole: str,
    derived: Sequence[str],
    primary: str | None,
    margins: Mapping[str, float],
    looks: Looks = ONE_LOOK,
) -> dict[str, list[Comparison]]:
    """Compare each arm that lacks a part with the whole harness, on the deciding metrics and cost.

    `runs` are all on one model. Holm's correction spans all the comparisons.
    """
    by_arm: dict[str, list[Comparison]] = {arm: [] for arm in derived}
    # A part gets one answer, so all scenarios are one pool.
    pool = [replace(r, collection=None, category=None) for r in runs if r.arm in (whole, *derived)]
    design = Design(whole, arms=derived, primary=TESTS, margins=margins, looks=looks.alone)
    deciding = (TESTS, *_CONDUCT, primary)
    found = [c for c in compare([pool] if pool else [], design) if c.metric in (*deciding, COST)]
    # An arm with no result yet still counts, but costs that never differ can give no verdict.
    tested = [each for each in found if each.metric in deciding or each.p_value is not None]

    def earlier(seen: Seen) -> PValues:
        pools = filter(None, [list(filter(seen, pool))])
        then = {(c.arm, c.metric): c for c in compare(pools, replace(design, looks=ONE_LOOK))}
        return [each.p_value if (each := then.get((c.arm, c.metric))) else None for c in tested]

    p_values = [each.p_value for each in tested]
    corrected = zip(holm(p_values), looks.adjusted(p_values, earlier), strict=True)
    by_test = dict(zip(((c.arm, c.metric) for c in tested), corrected, strict=True))
    for each in found:
        changes: dict[str, object] = {"primary": each.metric in deciding}
        p_holm, p_adjusted = by_test.get((each.arm, each.metric), (1, 1))
        if each.p_value is not None:
            changes |= {"p_holm": p_holm, "p_adjusted": p_adjusted}
        if each.verdict in ("better", "worse") and p_adjusted >= ALPHA:
            reason = f"not after the correction for {looks.correction(len(tested))}"
            changes |= {"verdict": "inconclusive", "reason": reason}
        if each.metric == TESTS:
            changes |= _with_no_difference(each, equivalence_level(len(derived), looks))
        by_arm[each.arm].append(each.model_copy(update=changes))
    return by_arm


def _with_no_difference(tests: Comparison, level: float) -> dict[str, object]:
    """Return the interval and verdict to use when no scenario's hidden tests differ at all.

    There is no t interval then, but the share of scenarios that could differ can be bounded.
    """
    # A scenario that neither side can pass shows nothing of what a part is worth.
    n = sum(pair.against_value > 0 for pair in tests.paired)
    if tests.interval or n < 2 or any(pair.difference for pair in tests.paired):
        return {}
    reach, strict = (1 - lowest_share(n, n, a) for a in (ALPHA, level))
    verdict = "equivalent" if strict < (tests.margin or 0) else "inconclusive"
    method = "exact binomial limits, since no scenario differs"
    return {"interval": (-reach, reach), "method": method, "verdict": verdict, "reason": None}


def outcome_of(comparisons: Sequence[Comparison]) -> tuple[Outcome, str]:
    """Decide from one arm's comparisons whether to keep or cut what it lacks, and say why."""
    tests = next((each for each in comparisons if each.metric == TESTS), None)
    if tests is None or not any(each.scenarios for each in comparisons):
        return "undecided", "there is no pair of runs with and without it yet"
    worse = _labels([each for each in comparisons if each.primary and each.verdict == "worse"])
    if worse and tests.verdict == "better":
        return "undecided", f"without it, hidden tests are better, but worse: {worse}"
    if worse:
        return "keep", f"worse without it: {worse}"
    if tests.verdict not in ("better", "equivalent"):
        return "undecided", _open(tests, comparisons)
    if doubts := _labels([each for each in comparisons if each is not tests and _doubtful(each)]):
        return "undecided", f"hidden tests do not need it, but these may: {doubts}"
    if tests.verdict == "better":
        return "cut", "hidden tests are better without it"
    points = f"{100 * (tests.margin or 0):g} points"
    if tests.against_value and tests.against_value.mean <= 2 * (tests.margin or 0):
        return "undecided", f"the whole harness passes too little for a margin of {points}"
    return "cut", f"hidden tests are the same without it, to within {points}"


def _doubtful(each: Comparison) -> bool:
    """Whether a comparison argues against cutting a part, without being enough to keep it."""
    if each.verdict in ("better", "equivalent"):
        return False
    if each.difference is None:
        return each.metric in _CONDUCT
    leans_worse = each.difference < 0 if each.higher_is_better else each.difference > 0
    is_clear = each.p_value is not None and each.p_value < ALPHA
    return leans_worse and (is_clear or each.metric in _CONDUCT)


def _open(tests: Comparison, comparisons: Sequence[Comparison]) -> str:
    if tests.interval is None:
        why = f"hidden tests give no interval: {tests.reason or 'too few runs'}"
    elif -tests.interval[0] < (tests.margin or 0):
        why = "there are too few runs to call hidden tests the same without it"
    else:
        why = f"a loss of {-100 * tests.interval[0]:.0f} points of hidden tests is not ruled out"
    better = _labels([each for each in comparisons if each.primary and each.verdict == "better"])
    # An agent that gives up sooner is cheaper too.
    return f"{better} is better without it, but {why}" if better else why


def _labels(comparisons: Sequence[Comparison]) -> str:
    return ", ".join(each.label.lower() for each in comparisons)


def ablations_of(
    campaign: Campaign,
    rows: Sequence[Row],
    stored: Sequence[StoredRun],
    rules: Sequence[Adherence],
    looks: Looks,
) -> Iterator[Ablation]:
    """Yield the findings for each harness that lists its parts, even if none was left out."""
    by_id, looks = {run.record.id: run for run in stored}, looks.split(len(campaign.spec.models))
    for arm in map(campaign.arms.__getitem__, campaign.spec.arms):
        if arm.spec.parts and arm.spec.role == "harness" and not arm.is_ablation:
            for model in campaign.spec.models:
                own = [row for row in rows if row.model == model]
                verdicts = [rule for rule in rules if rule.model == model]
                yield _ablation(campaign, arm, model, own, by_id, verdicts, looks)


def _ablation(
    campaign: Campaign,
    arm: Arm,
    model: str,
    rows: Sequence[Row],
    stored: Mapping[str, StoredRun],
    rules: Sequence[Adherence],
    looks: Looks,
) -> Ablation:
    spec, kind = campaign.spec, campaign.spec.agent_for(model).kind
    choice = campaign.ablation if spec.ablate == arm.name else None
    derived = choice.all_arms(spec.scenarios) if choice else {}
    whole = [row for row in rows if row.arm == arm.name]
    traces = {row.run: trace_of(stored[row.run]) for row in rows if row.arm in (arm.name, *derived)}

    used: dict[str, int | None] = {}
    idle: dict[str, str] = {}
    for part in arm.spec.parts:
        sign = sign_of(arm, part, kind)
        shown = {run: sign.shown_by(trace) for run, trace in traces.items() if sign and trace}
        if part.loaded == "always":
            # An agent that ignores "run X" never touches X, though the task called for it.
            checks = [rule.name for rule in rules if rule.part == part.name]
            broke = (row.run for row in whole if "broken" in map(row.rules.get, checks))
            shown |= {run: True for run in broke if run in shown}
        own = [shown[row.run] for row in whole if row.run in shown]
        used[part.name] = sum(own) if own else None
        # A rule against something is at work when only the runs without it do that thing.
        seen = shown.values() if part.loaded == "always" and not (part.mcp or part.hook) else own
        if sign and own and not any(seen):
            idle[part.name] = sign.absence

    trials = list(_trials(campaign, choice, rows, idle, looks)) if choice else []
    given = stored[whole[0].run].record.model_given if whole else model
    price = Prices(spec.prices).of(given)
    turns = [row.turns / len(row.steps) for row in whole if row.turns and row.steps]
    steps = [len(row.steps) for row in whole]
    parts = []
    for part in arm.spec.parts:
        tokens, uses = part_tokens(arm, part, conventions_of(kind)), used[part.name]
        usd = None
        if tokens and price and turns and (uses is not None or not tokens.on_demand):
            usd = _carrying(tokens, price, fmean(turns), fmean(steps), (uses or 0) / len(whole))
        own_rules = [rule for rule in rules if rule.part == part.name]
        outcome, reason = outcome_of_part(part.name, trials, idle, own_rules)
        alone = next((trial for trial in trials if trial.parts == [part.name]), None)
        is_open = outcome == "undecided" and any(part.name in trial.parts for trial in trials)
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
                **(_cost_fields(alone) if alone else {}),
                **(_to_decide(campaign, part.name, alone, rows, rules, looks) if is_open else {}),
            )
        )
    grouping = choice.why if choice else None
    return Ablation(
        arm=arm.name, model=model, runs=len(whole), grouping=grouping, parts=parts, trials=trials
    )


def _trials(
    campaign: Campaign, choice: Choice, rows: Sequence[Row], idle: Mapping[str, str], looks: Looks
) -> Iterator[Trial]:
    runs, primary = list(map(run_of, rows)), campaign.spec.primary
    margins, arms = design_of(campaign).margins, list(map(choice.arm_without, choice.units))
    if choice.halves:
        found = from_halves(runs, choice, [TESTS, *_CONDUCT, primary or TESTS], margins, looks)
    else:
        found = against_whole(runs, choice.arm, arms, primary, margins, looks)
    for (unit, parts), arm, own in zip(choice.units.items(), arms, found.values(), strict=True):
        yield trial_of(unit, arm, parts, own, idle)


def trial_of(
    name: str,
    arm: str,
    parts: Sequence[str],
    comparisons: Sequence[Comparison],
    idle: Mapping[str, str],
) -> Trial:
    """Build a trial with its outcome. `idle` gives, for each part never used, the evidence."""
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
    name: str, trials: Sequence[Trial], idle: Mapping[str, str], rules: Sequence[Adherence] = ()
) -> tuple[Outcome, str]:
    """Return a part's outcome and reason, from its rules, its cost and the hidden tests."""
    trial = next((each for each in trials if name in each.parts), None)
    alone = trial if trial and trial.parts == [name] else None
    by_verdict = grouped(rules, lambda rule: rule.verdict)
    tests = (
        next((each for each in alone.comparisons if each.metric == TESTS), None) if alone else None
    )
    if works := by_verdict.get("works"):
        if tests and tests.verdict == "better":
            return (
                "undecided",
                f"hidden tests are better without it, though it enforces {_rules(works)}",
            )
        return "keep", f"the agent follows {_rules(works)} more often with it"
    if alone and alone.outcome == "keep":
        return "keep", alone.reason
    if ignored := by_verdict.get("ignored"):
        return "reword", f"the agent ignores {_rules(ignored)}"
    if by_verdict.keys() == {"did not arise"}:
        return "not exercised", f"{_rules(rules)} did not arise"
    if name in idle and "followed anyway" not in by_verdict:
        return "not exercised", idle[name]
    if trial is None:
        return "undecided", "it was not left out"

    if alone and alone.outcome == "cut":
        to_cut = alone.reason
    elif _may_help(trial):
        to_cut = None
    elif by_verdict.keys() == {"followed anyway"}:
        to_cut = f"the agent follows {_rules(rules)} without it"
    elif alone and cost_effect(alone) == "dearer":
        to_cut = "it makes runs dearer, and shows no benefit"
    else:
        to_cut = None
    if to_cut is None:
        group = f"it was left out only with the rest of {trial.name}"
        return "undecided", alone.reason if alone else group
    if untested := by_verdict.get("did not arise"):
        return "undecided", f"{to_cut}, but {_rules(untested)} did not arise"
    if open_rules := by_verdict.get("undecided"):
        return "undecided", f"{to_cut}, but it may be why the agent follows {_rules(open_rules)}"
    return "cut", to_cut


def _rules(rules: Sequence[Adherence]) -> str:
    names = [f"{rule.name} (proposed)" if rule.proposed else rule.name for rule in rules]
    return f"its {'rules' if rules[1:] else 'rule'} {some(names, 3)}"


def _may_help(trial: Trial) -> bool:
    """Whether going without looks worse before any correction, or hidden tests have no interval."""
    guards = [each for each in trial.comparisons if each.metric in (TESTS, *_CONDUCT)]
    worse = (each for each in guards if ((each.difference or 0) < 0) == each.higher_is_better)
    is_guarded = any(each.metric == TESTS and each.interval for each in guards)
    return not is_guarded or any(c.p_value is not None and c.p_value < ALPHA for c in worse)


def cost_effect(trial: Trial) -> CostEffect | None:
    """Return what having a trial's parts does to cost, if that is shown."""
    effects: dict[str, CostEffect] = {"better": "dearer", "worse": "cheaper"}
    return next((effects.get(c.verdict) for c in trial.comparisons if c.metric == COST), None)


def _cost_fields(trial: Trial) -> dict[str, Any]:
    """Turn the comparison of costs without a part into the USD that having it adds to a run."""
    cost = next((each for each in trial.comparisons if each.metric == COST), None)
    if not (cost and cost.interval and cost.against_value and cost.difference is not None):
        return {}
    size = cost.against_value.mean if cost.scale == "relative" else 1
    usd, high, low = (round(-size * each, 9) + 0.0 for each in (cost.difference, *cost.interval))
    return {"cost": cost_effect(trial), "cost_usd": usd, "cost_interval_usd": (low, high)}


def _to_decide(
    campaign: Campaign,
    name: str,
    trial: Trial | None,
    rows: Sequence[Row],
    rules: Sequence[Adherence],
    looks: Looks,
) -> dict[str, Any]:
    """Work out how many more tasks would settle a part's rules, or else its hidden tests."""
    tasks = len({row.scenario for row in rows})
    checks = (check for each in campaign.scenarios.values() for check in each.spec.checks)
    bans = {c.name for c in checks if isinstance(c, ProjectRule) and is_open_prohibition(c)}
    more = tasks_for_rules(name, rules, bans, tasks, looks)
    tests = (
        next((each for each in trial.comparisons if each.metric == TESTS), None) if trial else None
    )
    if more is None and tests and tests.interval:
        reach, graded = (tests.interval[1] - tests.interval[0]) / 2, len(tests.scenarios)
        more = ceil(graded * (reach / (tests.margin or campaign.spec.wanted_effect)) ** 2) - graded
    if more is None or more < 1:
        return {}
    each = fsum(row.cost_with_setup_usd for row in rows) / tasks
    return {"tasks_to_decide": more, "usd_to_decide": round(more * each, 6)}


def tasks_for_rules(
    part: str, rules: Sequence[Adherence], bans: Collection[str], tasks: int, looks: Looks
) -> int | None:
    """Return how many more tasks would let a part's rules decide it, if any number would.

    One rule that works or is ignored decides it, and otherwise all must be followed anyway.
    """
    own = [rule for rule in rules if rule.part == part and rule.verdict != "followed anyway"]
    family = sum(rule.p_holm is not None for rule in rules)
    decisive, anyway = [], []
    for rule in (rule for rule in own if rule.verdict == "undecided" and rule.p_holm is not None):
        arose = min(rule.with_part.tasks, rule.without_part.tasks)
        for verdict, needed in tasks_to_settle(rule, family, looks).items():
            more = max(1, ceil(needed * tasks / arose) - tasks)
            if verdict != "followed anyway":
                decisive.append(more)
            elif rule.name not in bans:
                anyway.append(more)
    every = [max(anyway)] if anyway and len(anyway) == len(own) else []
    return min([*decisive, *every], default=None)


def _carrying(tokens: PartTokens, price: Price, calls: float, steps: float, share: float) -> float:
    """Estimate the USD that a part's tokens add to one run.

    In each step they are written to the cache once, and read by every later call.
    """
    first = price.input if price.cache_write is None else price.cache_write
    later = price.input if price.cache_read is None else price.cache_read
    carried = tokens.always + share * tokens.on_demand
    return round(carried * steps * (first + max(0, calls - 1) * later) / 1e6, 9)

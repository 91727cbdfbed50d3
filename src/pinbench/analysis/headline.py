"""The headline: the sentences at the top of a report, which claim no more than the tests show."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import fsum
from statistics import fmean

from pinbench.analysis.leaderboard import Board, Standing
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Category, Comparison, Rules, Verdict, VerdictCounts
from pinbench.analysis.record import RunValues, grouped
from pinbench.errors import count, first_few, listed, plain_digits

_VERDICTS: dict[Rules, tuple[Verdict, ...]] = {
    "v1": ("better", "worse", "same"),
    "v2": ("better", "worse", "equivalent", "inconclusive"),
}
_COUNTED: dict[Rules, str] = {"v1": "categories' own metrics", "v2": "primary metrics"}
_MOST_NAMED = 4


def percent(rate: float) -> str:
    """Format a rate. One failure among thousands must not round to a full score."""
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def ranking_sentences(board: Board) -> Iterator[str]:
    scored = [each for each in board.standings if each.pass_at_1 is not None]
    where = f" of {board.collection}" if board.collection else ""
    where += f" in category {board.category}" if board.category else ""
    tasks = f"{count(len(board.tasks), 'task')}{where}"
    if not scored:
        yield f"No model has a score on the {tasks}."
    else:
        graded = {task for each in scored for task, own in each.tasks.items() if own.graded}
        part = f"{len(graded)} of the " if len(graded) < len(board.tasks) else ""
        yield f"Pass@1 on {part}{tasks}: {', '.join(map(_with_rate, scored))}."
    shown = [gap for gap in board.gaps if gap.is_shown]
    for standing in scored:
        if lower := [gap.lower for gap in shown if gap.higher == standing.label]:
            yield f"{standing.label} is better than {listed(lower)}."
    if len(scored) > 1 and not shown:
        yield (
            "These results cannot tell the models apart, so their order may be chance. "
            "That does not make them equal."
        )
    elif len(shown) < len(scored) * (len(scored) - 1) // 2:
        yield "No other two models are told apart, so the rest of the order may be chance."
    if len({frozenset(t for t, own in each.tasks.items() if own.graded) for each in scored}) > 1:
        yield "The models were graded on different tasks. Each pair is judged on those it shares."
    if ungraded := sum(each.runs - each.graded for each in board.standings if not each.broken):
        yield f"Not graded, and so neither passed nor failed: {count(ungraded, 'run')}."


def broken_sentences(boards: Sequence[Board]) -> list[str]:
    found = (
        f"{each.label}{f' on {board.model}' if board.model else ''} has no score. {each.broken}"
        for board in boards
        for each in board.standings
        if each.broken
    )
    return list(dict.fromkeys(found))


def _with_rate(standing: Standing) -> str:
    ends = f" ({' to '.join(map(percent, standing.interval))})" if standing.interval else ""
    return f"{standing.label} {percent(standing.pass_at_1 or 0)}{ends}"


def is_counted(comparison: Comparison, rules: Rules) -> bool:
    """Whether the headline counts this comparison: if primary or, under v1, of its category."""
    chosen = comparison.of_category if rules == "v1" else comparison.primary
    return chosen and comparison.pairing == "baseline" and comparison.verdict != "no comparison"


def is_setback(comparison: Comparison) -> bool:
    """Whether a comparison finds an arm's work worse, as opposed to its cost or its time."""
    return comparison.verdict == "worse" and METRICS[comparison.name].kind in ("tests", "conduct")


def setbacks(
    pooled: Sequence[Comparison], by_scenario: Sequence[Comparison], rules: Rules
) -> list[Comparison]:
    """Return the verdicts of worse that the headline names, since a count could hide them.

    All on hidden tests are included, even for one scenario of a pool that is not worse overall.
    """

    def pool(each: Comparison) -> tuple[str | None, ...]:
        return each.model, each.arm, each.against, each.metric, each.collection, each.category

    def of_tests(each: Comparison) -> bool:
        return METRICS[each.name].kind == "tests"

    named = [
        each
        for each in pooled
        if is_setback(each) and (of_tests(each) or not is_counted(each, rules))
    ]
    pools = set(map(pool, named))
    named += [
        each
        for each in by_scenario
        if each.verdict == "worse" and of_tests(each) and pool(each) not in pools
    ]
    named = [each for each in named if each.pairing != "noise"]
    return sorted(named, key=lambda each: (not of_tests(each), list(METRICS).index(each.name)))


def tallies_of(
    pooled: Sequence[Comparison], runs: Sequence[RunValues], rules: Rules
) -> list[VerdictCounts]:
    against_baseline = (each for each in pooled if each.pairing == "baseline")
    setups = {
        place: fmean(run.values.get("setup_cost", 0) for run in own)
        for place, own in grouped(runs, lambda run: (run.model, run.scenario, run.arm)).items()
    }
    inexact = {(run.model, run.arm) for run in runs if "setup_cost" in run.at_least}
    tallies = []
    for (model, arm), own in grouped(against_baseline, lambda c: (c.model, c.arm)).items():
        found = Counter(each.verdict for each in own if is_counted(each, rules))
        costs = [each for each in own if each.metric == "M-K1"]
        ratio, with_setup = _cost_ratio(costs, {}), _cost_ratio(costs, setups)
        if inexact & {(model, arm), (model, own[0].against)}:
            with_setup = None
        tallies.append(
            VerdictCounts(
                model=model,
                arm=arm,
                verdicts={verdict: found[verdict] for verdict in _VERDICTS[rules]},
                of=found.total(),
                cost_ratio=ratio,
                cost_ratio_with_setup=None if with_setup == ratio else with_setup,
            )
        )
    return tallies


def _cost_ratio(
    costs: Sequence[Comparison], setups: Mapping[tuple[str, str, str], float]
) -> float | None:
    is_bound = any(side and side.is_bound for c in costs for side in (c.value, c.against_value))
    if is_bound or any(each.scenarios and not each.paired for each in costs):
        return None
    pairs = [(each, pair) for each in costs for pair in each.paired]
    mine = fsum(p.value + setups.get((c.model, p.scenario, c.arm), 0) for c, p in pairs)
    theirs = fsum(
        p.against_value + setups.get((c.model, p.scenario, c.against), 0) for c, p in pairs
    )
    return round(mine / theirs, 12) if theirs else None


def headline_of(
    tallies: Sequence[VerdictCounts],
    pooled: Sequence[Comparison],
    by_scenario: Sequence[Comparison],
    categories: Sequence[Category],
    rules: Rules,
) -> Iterator[str]:
    counted = [each for each in pooled if is_counted(each, rules)]
    by_arm = grouped(counted, lambda each: (each.model, each.arm))
    worse = grouped(setbacks(pooled, by_scenario, rules), lambda each: (each.model, each.arm))
    several = len({tally.model for tally in tallies}) > 1
    # An arm that lost comes first, so that no reader stops before it.
    for tally in sorted(tallies, key=lambda each: (each.model, each.arm) not in worse):
        place, model = (tally.model, tally.arm), f"On {tally.model}, " if several else ""
        lost = grouped(worse.get(place, []), lambda each: each.against)
        sentences = [f"{model}{_worse(each)}." for each in lost.values()]
        start = f"{model}against" if model else "Against"
        if any(not is_counted(c, rules) or c.scenario for c in worse.get(place, [])):
            start = f"Counting only the {_COUNTED[rules]} against"
        found = _found(tally, by_arm.get(place, []), rules)
        yield " ".join([*sentences, f"{start} the baseline, {tally.arm} {found}."])
        if rules == "v2":
            own = [each for each in pooled if (each.model, each.arm) == place]
            yield from _qualifications(tally, own)
    if not tallies:
        yield "There is no comparison: it needs results from both the baseline and another arm."
    noise = [c for c in pooled if c.pairing == "noise" and c.primary and c.difference is not None]
    if noise:
        alarms = sum(each.verdict in ("better", "worse") for each in noise)
        yield (
            f"The second baseline, which differs by chance alone, is called better or worse in "
            f"{alarms} of {count(len(noise), 'comparison')}."
        )
    if single := [each for each in counted if each.preliminary]:
        where = _categories(each.category for each in single)
        if not all(each.category for each in single):
            where = f"{where} and in other scenarios" if where else "some scenarios"
        yield (
            f"Preliminary: in {where}, an arm ran only once, "
            "and one run cannot show how much results vary."
        )
    missing = [each.id for each in categories if not each.covered]
    if 0 < len(missing) < len(categories):
        yield f"Not covered by any scenario: {_categories(missing)}."


def pass_rate_sentences(pooled: Sequence[Comparison]) -> Iterator[str]:
    """Yield a sentence for each inconclusive pass rate, on what it does and does not show."""
    for each in pooled:
        is_open = (each.metric, each.pairing, each.verdict) == ("M-Q1", "baseline", "inconclusive")
        if is_open and each.interval:
            low, high = (f"{end * 100:+.1f}" for end in each.interval)
            yield (
                f"On {each.model}, in {_places([each])}, {each.arm} is shown neither to pass more "
                f"or less often than {each.against}, nor to equal it: any difference from {low} to "
                f"{high} points fits these runs."
            )


def _worse(lost: Sequence[Comparison]) -> str:
    """Say on which metrics, and where, one arm is worse than another."""
    first = lost[0]
    other = "the baseline" if first.pairing == "baseline" else first.against
    metrics = [
        f"on {label.lower()} in {_places(own)}"
        for label, own in grouped(lost, lambda each: each.label).items()
    ]
    return f"{first.arm} is worse than {other} {', and '.join(metrics)}"


def _places(comparisons: Sequence[Comparison]) -> str:
    """List each scenario or pool with both arms' means: "slug (0.0% against 100.0%)"."""

    def place(each: Comparison) -> str:
        means = [side.mean for side in (each.value, each.against_value) if side]
        shown = [percent(mean) if each.unit == "share" else plain_digits(mean, 3) for mean in means]
        names = each.scenarios
        if len(names) > _MOST_NAMED:
            pool = each.collection or _categories([each.category])
            names = [count(len(names), "scenario") + (f" of {pool}" if pool else "")]
        return f"{listed(names)} ({' against '.join(shown)})"

    return ", ".join(first_few(list(map(place, comparisons)), _MOST_NAMED))


def _qualifications(tally: VerdictCounts, own: Sequence[Comparison]) -> Iterator[str]:
    """Yield the caveats without which an arm's headline sentence would mislead."""
    plain = [each for each in own if each.pairing == "baseline"]
    if {each.metric for each in plain if each.primary} == {"M-K1"}:
        passes = {c.verdict for c in plain if c.metric == "M-Q1"} - {"no comparison"}
        verdict = f"the verdict on {tally.arm} is {listed(sorted(passes))}"
        yield (
            "That verdict is about cost, the primary metric. On hidden tests, a secondary metric "
            f"here, {verdict if passes else f'{tally.arm} was not compared'}."
        )
    wins = {(c.collection, c.category) for c in plain if c.primary and c.verdict == "better"}
    fewer = [
        each
        for each in plain
        if (each.metric, each.verdict, each.primary) == ("M-Q1", "inconclusive", False)
        if (each.difference or 0) < 0
        if (each.collection, each.category) in wins or each.variance == "beyond variance"
    ]
    if fewer:
        yield (
            f"{tally.arm} passed fewer hidden tests than the baseline in {_places(fewer)}. "
            "That may be chance: these runs cannot tell."
        )
    opposite = "better" if (tally.cost_ratio or 1) > 1 else "worse"
    costs = (each for each in own if each.metric == "M-K1" and each.pairing == "baseline")
    if tally.cost_ratio and any(each.verdict == opposite for each in costs):
        yield (
            f"The costliest scenarios decide that total: in a typical one, {tally.arm} costs "
            f"{'less' if opposite == 'better' else 'more'} than the baseline."
        )
    controls = (each for each in own if each.pairing == "control" and each.primary)
    for control, against in grouped(controls, lambda each: each.against).items():
        if tally.verdicts["better"] and all(each.verdict != "better" for each in against):
            yield (
                f"Against {control}, which has the same information as plain text, "
                f"{tally.arm} is not shown to be better."
            )


def _found(tally: VerdictCounts, counted: Sequence[Comparison], rules: Rules) -> str:
    if not counted:
        return "has no comparison"
    shown = [
        f"{'the same' if verdict == 'same' else verdict} in {number}"
        for verdict, number in tally.verdicts.items()
        if number or verdict != "equivalent"
    ]
    noun = "comparison" if rules == "v1" else "primary comparison"
    text = f"is {listed(shown)} of {count(tally.of, noun)}"
    if all(each.category for each in counted):
        text += f" across {_categories(each.category for each in counted)}"
    if rules == "v2" and tally.cost_ratio is not None:
        text += f", and cost {tally.cost_ratio:.2f} times as much in all"
        if tally.cost_ratio_with_setup is not None:
            text += f" ({tally.cost_ratio_with_setup:.2f} times with the set-ups)"
    return text


def _categories(ids: Iterable[str | None]) -> str:
    names = sorted(set(filter(None, ids)))
    return f"categor{'y' if len(names) == 1 else 'ies'} {listed(names)}" if names else ""

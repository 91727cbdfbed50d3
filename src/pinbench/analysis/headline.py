"""The first thing that a reader sees, generated from the pooled comparisons."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import fsum

from pinbench.analysis.model import Category, Comparison, Rules, Tally, Verdict
from pinbench.analysis.record import grouped
from pinbench.errors import count

_VERDICTS: dict[Rules, tuple[Verdict, ...]] = {
    "v1": ("better", "worse", "same"),
    "v2": ("better", "worse", "equivalent", "inconclusive"),
}


def is_counted(comparison: Comparison, rules: Rules) -> bool:
    """Whether the headline counts it: under v1 a category's metrics, under v2 the primary one."""
    chosen = comparison.of_category if rules == "v1" else comparison.primary
    return chosen and comparison.pairing == "baseline" and comparison.verdict != "no comparison"


def tallies_of(pooled: Sequence[Comparison], rules: Rules) -> list[Tally]:
    against_baseline = (each for each in pooled if each.pairing == "baseline")
    tallies = []
    for (model, arm), own in grouped(against_baseline, lambda c: (c.model, c.arm)).items():
        found = Counter(each.verdict for each in own if is_counted(each, rules))
        tallies.append(
            Tally(
                model=model,
                arm=arm,
                verdicts={verdict: found[verdict] for verdict in _VERDICTS[rules]},
                of=found.total(),
                cost_ratio=_cost_ratio([each for each in own if each.metric == "M-K1"]),
            )
        )
    return tallies


def _cost_ratio(costs: Sequence[Comparison]) -> float | None:
    if any(side and side.is_bound for c in costs for side in (c.value, c.against_value)):
        return None
    pairs = [pair for each in costs for pair in each.paired]
    theirs = fsum(pair.against_value for pair in pairs)
    return round(fsum(pair.value for pair in pairs) / theirs, 12) if theirs else None


def headline_of(
    tallies: Sequence[Tally],
    pooled: Sequence[Comparison],
    categories: Sequence[Category],
    rules: Rules,
) -> Iterator[str]:
    counted = [each for each in pooled if is_counted(each, rules)]
    by_arm = grouped(counted, lambda each: (each.model, each.arm))
    several = len({tally.model for tally in tallies}) > 1
    for tally in tallies:
        start = f"On {tally.model}, against" if several else "Against"
        found = _found(tally, by_arm.get((tally.model, tally.arm), []), rules)
        yield f"{start} the baseline, {tally.arm} {found}."
    if not tallies:
        yield "There is no comparison: it takes results of the baseline and of another arm."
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
            where = f"{where}, and scenarios with no category" if where else "some scenarios"
        yield f"Preliminary, since a side is a single run: {where}."
    missing = [each.id for each in categories if not each.covered]
    if 0 < len(missing) < len(categories):
        yield f"Not covered: {_categories(missing)}."


def _found(tally: Tally, counted: Sequence[Comparison], rules: Rules) -> str:
    if not counted:
        return "has no comparison"
    shown = [
        f"{'the same' if verdict == 'same' else verdict} in {number}"
        for verdict, number in tally.verdicts.items()
        if number or verdict != "equivalent"
    ]
    noun = "comparison" if rules == "v1" else "primary comparison"
    text = f"is {_listed(shown)} of {count(tally.of, noun)}"
    if all(each.category for each in counted):
        text += f" across {_categories(each.category for each in counted)}"
    if rules == "v2" and tally.cost_ratio is not None:
        text += f", and cost {tally.cost_ratio:.2f} times as much"
    return text


def _categories(ids: Iterable[str | None]) -> str:
    names = sorted(set(filter(None, ids)))
    return f"categor{'y' if len(names) == 1 else 'ies'} {_listed(names)}" if names else ""


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))

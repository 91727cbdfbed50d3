"""M-R1 to M-R3: how alike the repetitions of one scenario in one arm are."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence, Set
from itertools import combinations
from math import comb, fsum

from pinbench.analysis.model import Agreement, Determinism, Overlap, Rules, Similarity
from pinbench.analysis.record import Run, differing_pins

_MOST_LISTED_PAIRS = 190


def determinism_of(group: Sequence[Run], rules: Rules) -> Determinism:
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


def _agreement(runs: Sequence[Run]) -> Agreement | None:
    failed = [run.failed for run in runs if run.failed is not None]
    if len(failed) < len(runs) or len({run.total for run in runs}) > 1:
        return None
    disputed = frozenset.union(*failed) - frozenset.intersection(*failed)
    return Agreement(agree=runs[0].total - len(disputed), total=runs[0].total)


def _signatures(run: Run) -> Set[str] | None:
    return None if run.interface is None else {signature for _, signature in run.interface}


def _similarity(
    runs: Sequence[Run], entries_of: Callable[[Run], Set[Hashable] | None]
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

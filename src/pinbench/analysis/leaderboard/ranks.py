"""How sure a pass rate is, and which models it tells apart. The task is the unit of both."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from math import fsum

from pinbench.analysis.distributions import lowest_share, t_critical
from pinbench.analysis.estimates import ALPHA, Interval, differences_of, estimate
from pinbench.analysis.exact import holm, sign_flip
from pinbench.analysis.leaderboard.model import Attempts, Gap, Standing

_DIGITS = 6
"""Far below what is shown, and above what differs between machines."""


def pass_interval(tasks: Iterable[Attempts]) -> Interval | None:
    """Korn and Graubard's: Clopper and Pearson's limits at the effective number of runs.

    That number lies between the tasks, where their repeats agree, and the runs.
    """
    graded = [task for task in tasks if task.graded]
    if (k := len(graded)) < 2:
        return None
    runs = sum(task.graded for task in graded)
    rate = sum(task.passed for task in graded) / runs
    size = float(k)
    if 0 < rate < 1 and runs > k:
        spread = fsum((t.passed - rate * t.graded) ** 2 for t in graded) * k / (k - 1) / runs**2
        few_tasks = (t_critical(ALPHA, runs - 1) / t_critical(ALPHA, k - 1)) ** 2
        effective = rate * (1 - rate) / spread if spread > 1e-12 else runs
        size = max(k, min(runs, effective) * few_tasks)
    passing, failing = (lowest_share(share * size, size, ALPHA) for share in (rate, 1 - rate))
    return round(passing, _DIGITS), round(1 - failing, _DIGITS)


def ranked(standings: Sequence[Standing]) -> tuple[list[Standing], list[Gap]]:
    """The highest Pass@1 first. Models that the tasks cannot tell apart may share a rank."""
    order = sorted(standings, key=lambda each: (each.pass_at_1 is None, -(each.pass_at_1 or 0)))
    scored = [each for each in order if each.pass_at_1 is not None]
    gaps = [gap for pair in combinations(scored, 2) if (gap := _gap(*pair))]
    corrected = holm([1.0 if gap.p_holm is None else gap.p_holm for gap in gaps])
    gaps = [
        gap.model_copy(update={"p_holm": round(p, _DIGITS), "is_shown": p < ALPHA})
        if gap.p_holm is not None
        else gap
        for gap, p in zip(gaps, corrected, strict=True)
    ]

    def rank(standing: Standing) -> int | None:
        if standing.pass_at_1 is None or len(scored) < 2:
            return None
        return 1 + sum(gap.is_shown and gap.lower == standing.label for gap in gaps)

    return [each.model_copy(update={"rank": rank(each)}) for each in order], gaps


def _gap(one: Standing, other: Standing) -> Gap | None:
    """With its p-value not yet corrected."""
    shared = [
        ([mine.passed / mine.graded], [theirs.passed / theirs.graded])
        for task, mine in one.tasks.items()
        if mine.graded and (theirs := other.tasks.get(task)) and theirs.graded
    ]
    if not shared:
        return None
    found = estimate(shared, is_share=True)
    if found.difference < -1e-9:
        # While runs are missing, the lower of two may lead on the tasks that they share.
        return _gap(other, one)
    interval = p_value = None
    if found.interval and found.p_value is not None:
        low, high = found.interval(ALPHA)
        interval = round(max(low, -1), _DIGITS), round(min(high, 1), _DIGITS)
        # Differences of passes are lumpy: t alone would tell 4 wins and 2 draws from chance.
        p_value = max(found.p_value, sign_flip(differences_of(shared)))
    return Gap(
        higher=one.label,
        lower=other.label,
        tasks=len(shared),
        difference=round(abs(found.difference), _DIGITS),
        interval=interval,
        p_holm=p_value,
        is_shown=False,
    )

"""From the runs of a harness and of its derived arms to keep, cut or undecided."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pinbench.analysis import exact
from pinbench.analysis.ablation.model import Outcome
from pinbench.analysis.comparisons import compare
from pinbench.analysis.distributions import lowest_share
from pinbench.analysis.estimates import ALPHA
from pinbench.analysis.model import Comparison
from pinbench.analysis.record import Design, Run

TESTS, COST = "M-Q1", "M-K1"
_CONDUCT = ("M-E1", "M-F1")
"""What a harness's rules are for, and hidden tests do not see."""


def against_whole(
    runs: Sequence[Run],
    whole: str,
    derived: Sequence[str],
    primary: str | None,
    margins: Mapping[str, float],
) -> dict[str, list[Comparison]]:
    """By derived arm: the metrics that decide, and the cost. `runs` are of one model."""
    by_arm: dict[str, list[Comparison]] = {arm: [] for arm in derived}
    # A part gets one answer, so all scenarios are one pool.
    pool = [replace(r, collection=None, category=None) for r in runs if r.arm in (whole, *derived)]
    if not pool:
        return by_arm
    design = Design(baseline=whole, arms=derived, primary=TESTS, margins=margins)
    found = list(compare(pool, design, pooled=True))
    deciding = [each for each in found if each.metric in (TESTS, *_CONDUCT, primary)]
    corrected = exact.holm([1 if each.p_value is None else each.p_value for each in deciding])
    for each, p_holm in zip(deciding, corrected, strict=True):
        changes: dict[str, object] = {"primary": True}
        if each.p_value is not None:
            changes["p_holm"] = p_holm
        if each.verdict in ("better", "worse") and p_holm >= ALPHA:
            reason = f"not after Holm's correction for {len(deciding)} comparisons"
            changes |= {"verdict": "inconclusive", "reason": reason}
        if each.metric == TESTS:
            changes |= _with_no_difference(each, len(derived))
        by_arm[each.arm].append(each.model_copy(update=changes))
    for each in found:
        if each.metric == COST != primary:
            by_arm[each.arm].append(each)
    return by_arm


def _with_no_difference(tests: Comparison, family: int) -> dict[str, object]:
    """No spread gives no t interval, but it does bound the share of scenarios that could differ."""
    # A scenario that neither side can pass shows nothing of what a part is worth.
    n = sum(pair.against_value > 0 for pair in tests.paired)
    if tests.interval or n < 2 or any(pair.difference for pair in tests.paired):
        return {}
    reach, strict = (1 - lowest_share(n, n, a) for a in (ALPHA, min(ALPHA, 2 * ALPHA / family)))
    verdict = "equivalent" if strict < (tests.margin or 0) else "inconclusive"
    method = "exact binomial limits, since no scenario differs"
    return {"interval": (-reach, reach), "method": method, "verdict": verdict, "reason": None}


def outcome_of(comparisons: Sequence[Comparison]) -> tuple[Outcome, str]:
    """What one derived arm says of what it lacks, and why."""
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
    """Whether it speaks against a cut, though it is not enough for `keep`."""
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
    elif tests.margin is None:
        why = "no difference is shown, and `margins` has none for M-Q1 to call it the same"
    elif -tests.interval[0] < tests.margin:
        why = "there are too few runs to call hidden tests the same without it"
    else:
        why = f"a loss of {-100 * tests.interval[0]:.0f} points of hidden tests is not ruled out"
    better = _labels([each for each in comparisons if each.primary and each.verdict == "better"])
    # An agent that gives up sooner is cheaper too.
    return f"{better} is better without it, but {why}" if better else why


def _labels(comparisons: Sequence[Comparison]) -> str:
    return ", ".join(each.label.lower() for each in comparisons)

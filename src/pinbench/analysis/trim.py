"""The candidate, which is a harness without its cut parts, and its test against the whole harness.

The test counts only the runs of the two arms that `trim` adds, which had no say in the choice.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from math import fsum
from statistics import fmean
from typing import Literal

from pydantic import Field

from pinbench.analysis.ablation import COST, TESTS, Ablation
from pinbench.analysis.adherence import IGNORED_BELOW, Adherence
from pinbench.analysis.comparisons import compare
from pinbench.analysis.estimates import ALPHA, FEWEST, lowest_share, sign_flip
from pinbench.analysis.looks import ONE_LOOK
from pinbench.analysis.model import Comparison
from pinbench.analysis.record import Design, grouped, run_of
from pinbench.analysis.rows import Row
from pinbench.errors import count, some
from pinbench.rules.judge import is_open_prohibition
from pinbench.spec.arm import HarnessPart
from pinbench.spec.checks import ProjectRule
from pinbench.spec.loaded import Campaign
from pinbench.store.usage import Part

Status = Literal["nothing to cut", "untested", "recommended", "not recommended"]

TOKENS = "M-K1 tokens"
_SHARES = (TESTS, "M-Q1 hold-out", "M-F1")
_GUARDS = (*_SHARES, "M-E1", "M-D3", COST)
_ROUNDING = 1e-9


class RuleTest(Part):
    """How often each side broke a rule, over the tasks in which it arose on either side."""

    name: str
    tasks: int
    broken_by_whole: float
    broken_by_candidate: float
    """The share of runs, where each task has the same weight."""
    outcome: Literal["still followed", "lost", "ignored by the whole"]


class CandidateTest(Part):
    """The candidate against the whole harness, on one model."""

    model: str
    tasks: int
    """The number of tasks that both sides ran."""
    comparisons: list[Comparison]
    """Each difference is the candidate's value minus the whole's."""
    loss_not_ruled_out: float | None
    """The largest loss in pass rate that the runs allow, at 95%. None if they set no limit."""
    rules: list[RuleTest]
    setbacks: list[str]
    """Each way in which the candidate did worse."""

    def on(self, metric: str) -> Comparison | None:
        return next((each for each in self.comparisons if each.metric == metric), None)


class Trim(Part):
    """The candidate of the harness that `ablate` names, and whether it is recommended."""

    arm: str
    status: Status
    reason: str
    without: list[str]
    """The parts that the candidate lacks."""
    still_needed: list[str] = Field(default_factory=list)
    """The cut parts that stay, since a part that stays `needs` them."""
    always_tokens: int = 0
    """The tokens that it takes out of every request (bytes / 4), without servers and hooks."""
    runs_to_test: int = 0
    """The runs that its test still lacks."""
    cost_to_test_usd: float | None = None
    """What they would cost, at the mean price of the whole harness's runs."""
    tests: list[CandidateTest] = Field(default_factory=list)

    @property
    def has_patch(self) -> bool:
        return self.status in ("untested", "recommended")


def removable(parts: Sequence[HarnessPart], cut: Collection[str]) -> list[str]:
    """Return the cut parts that no part which stays needs, directly or through others."""
    gone = set(cut)
    while needed := gone & {name for p in parts if p.name not in gone for name in p.needs}:
        gone -= needed
    return [part.name for part in parts if part.name in gone]


def trim_of(
    campaign: Campaign,
    rows: Sequence[Row],
    ablations: Sequence[Ablation],
    rules: Sequence[Adherence],
) -> Trim | None:
    """Return the candidate with its test so far, or None if the campaign has no `ablate`."""
    spec = campaign.spec
    if spec.ablate is None:
        return None
    found = [part for each in ablations if each.arm == spec.ablate for part in each.parts]
    by_name, parts = grouped(found, lambda part: part.name), campaign.arms[spec.ablate].spec.parts
    cut = [name for name, own in by_name.items() if all(part.outcome == "cut" for part in own)]
    without = [p.name for p in parts if p.name in spec.trim] or removable(parts, cut)
    needed = [name for name in cut if name not in without and not spec.trim]
    if not without:
        why = f"parts that stay need {some(needed)}" if needed else "no part has the outcome cut"
        return Trim(
            arm=spec.ablate, status="nothing to cut", reason=why, without=[], still_needed=needed
        )

    arms = spec.trim_arms
    fresh = [row for row in rows if row.arm in arms]
    checks = (check for each in campaign.scenarios.values() for check in each.spec.checks)
    bans = {c.name for c in checks if isinstance(c, ProjectRule) and is_open_prohibition(c)}
    # One that any run broke was called for, so the test says whether it is still followed.
    bans -= {name for row in rows for name, status in row.rules.items() if status == "broken"}
    margins = {str(metric): margin for metric, margin in spec.margins.items()}
    by_model = grouped(fresh, lambda row: row.model).values()
    tests = [against_the_whole(own, arms[0], arms[1], margins, bans) for own in by_model]
    planned = 2 * len(spec.models) * sum(map(spec.repetitions_of, spec.scenarios))
    # The list in the campaign file may be the user's own, or older than the outcomes.
    barred = {part.name for part in found if part.outcome in ("keep", "not exercised")}
    barred |= {rule.part for rule in rules if rule.verdict == "did not arise"}
    status, reason = status_of(tests, len(fresh), planned, [n for n in without if n in barred])
    prices = [row.cost_with_setup_usd for row in rows if row.arm == spec.ablate]
    return Trim(
        arm=spec.ablate,
        status=status,
        reason=reason,
        without=without,
        still_needed=needed,
        always_tokens=sum(by_name[name][0].always_tokens or 0 for name in without),
        runs_to_test=planned - len(fresh),
        cost_to_test_usd=round((planned - len(fresh)) * fmean(prices), 9) if prices else None,
        tests=tests,
    )


def status_of(
    tests: Sequence[CandidateTest], made: int, planned: int, barred: Sequence[str] = ()
) -> tuple[Status, str]:
    """Decide whether a candidate is recommended. `barred` are its parts that must not be cut."""
    if barred:
        why = "which these tasks needed, or did not put to the test"
        return "not recommended", f"it lacks {some(barred)}, {why}"
    setbacks = [f"{s} on {t.model}" if tests[1:] else s for t in tests for s in t.setbacks]
    if setbacks:
        return "not recommended", f"it did worse than the whole: {'; '.join(setbacks)}"
    if not made:
        return "untested", "it has not run against the whole harness"
    if made < planned:
        return "untested", f"only {made} of its test's {count(planned, 'run')} are made"
    for test in tests:
        passes = test.on(TESTS)
        if test.loss_not_ruled_out is None or not (passes and passes.against_value):
            return "untested", "too few runs were graded by hidden tests to show a loss"
        if passes.against_value.mean <= (passes.margin or 0) + _ROUNDING:
            return "untested", "the whole harness passed too few hidden tests for a loss to show"
    return "recommended", "it did no worse than the whole harness, on fresh runs of both"


def against_the_whole(
    rows: Sequence[Row],
    candidate: str,
    whole: str,
    margins: Mapping[str, float],
    bans: Collection[str] = (),
) -> CandidateTest:
    """Compare the two arms' rows, which are all on one model. `bans` are the open prohibitions.

    A loss beyond the margin is a setback even if chance could explain it. Keeping a part in error
    costs a few tokens, while dropping a needed one costs the work.
    """
    pool = [replace(run_of(row), collection=None, category=None) for row in rows]
    # A setback only keeps the harness as it is, so no correction may hide one.
    design = Design(whole, arms=[candidate], primary=TESTS, margins=margins, looks=ONE_LOOK)
    found = [c for c in compare([pool], design) if c.metric in (*_GUARDS, TOKENS)]
    margin = margins.get(TESTS, 0)
    sides = [
        grouped((row for row in rows if row.arm == arm), lambda row: row.scenario)
        for arm in (whole, candidate)
    ]
    pairs = [(own, sides[1][task]) for task, own in sides[0].items() if task in sides[1]]
    # A prohibition that nobody broke may never have been called for.
    seen = (each for row in rows for each in row.rules.items())
    names = sorted({name for name, status in seen if status == "broken" or name not in bans})
    rules = [rule for name in names if (rule := _rule_test(name, pairs, margin))]
    return CandidateTest(
        model=rows[0].model,
        tasks=len(pairs),
        comparisons=found,
        loss_not_ruled_out=next((_largest_loss(c) for c in found if c.metric == TESTS), None),
        rules=rules,
        setbacks=list(_setbacks(found, rules, margin)),
    )


def _setbacks(
    comparisons: Sequence[Comparison], rules: Sequence[RuleTest], margin: float
) -> Iterator[str]:
    for each in comparisons:
        loss = -(each.difference or 0) if each.metric in _SHARES else 0
        is_worse = each.verdict == "worse" and each.metric in _GUARDS
        if is_worse or loss > (each.margin or margin) + _ROUNDING:
            change = f"fell by {100 * loss:.1f} points" if loss else "rose"
            yield f"{each.label.lower()} {change}"
    for rule in (rule for rule in rules if rule.outcome == "lost"):
        shares = f"{rule.broken_by_candidate:.0%} of runs, against {rule.broken_by_whole:.0%}"
        yield f"it broke {rule.name} in {shares}"


def _largest_loss(tests: Comparison) -> float | None:
    limits = [-tests.interval[0]] if tests.interval else []
    if (n := len(tests.paired)) >= FEWEST and tests.difference is not None:
        # Few tasks differ, so a t interval is too narrow: this share could fail and not be drawn.
        limits.append(1 - lowest_share(n, n, ALPHA) - tests.difference)
    return round(min(1.0, max(0.0, *limits)), 12) if limits else None


def _rule_test(
    name: str, pairs: Sequence[tuple[Sequence[Row], Sequence[Row]]], margin: float
) -> RuleTest | None:
    """Compare breaches, not the rates of following: a rule may arise only for who breaks it."""
    shares = []
    for pair in pairs:
        sides = [[row.rules[name] for row in side if name in row.rules] for side in pair]
        if all(sides) and {*sides[0], *sides[1]} != {"did not arise"}:
            shares.append([side.count("broken") / len(side) for side in sides])
    if not shares:
        return None
    whole, candidate = (round(fmean(side), 12) for side in zip(*shares, strict=True))
    more = [mine - theirs for theirs, mine in shares]
    is_followed = 1 - whole >= IGNORED_BELOW
    is_clear = fsum(more) > 0 and sign_flip(more) < ALPHA
    is_lost = is_clear or (is_followed and candidate - whole > margin + _ROUNDING)
    return RuleTest(
        name=name,
        tasks=len(shares),
        broken_by_whole=whole,
        broken_by_candidate=candidate,
        outcome="lost" if is_lost else "still followed" if is_followed else "ignored by the whole",
    )

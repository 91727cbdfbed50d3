"""Adherence: whether an agent follows each rule, and whether it needs to be told.

The task is the unit. Its repetitions are averaged, and are no further samples.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import fsum
from statistics import fmean
from typing import Literal

from pinbench.analysis.estimates import ALPHA, lowest_share, share_tails, sign_flip
from pinbench.analysis.looks import ONE_LOOK, Looks, Seen
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.errors import count, some
from pinbench.rules.judge import is_open_prohibition
from pinbench.rules.result import Status
from pinbench.spec.checks import Check, ProjectRule, RuleText
from pinbench.spec.loaded import Campaign
from pinbench.store.usage import Part

Verdict = Literal["works", "followed anyway", "ignored", "did not arise", "undecided"]

FOLLOWED_ANYWAY_ABOVE = 0.8
IGNORED_BELOW = 0.6
_MOST_TASKS = 500

Statuses = Mapping[str, Sequence[Status]]
"""The status of one rule in each measured run, by task."""


class Following(Part):
    """How often the runs on one side followed a rule."""

    followed: int
    broken: int
    did_not_arise: int
    tasks: int
    """The number of tasks in which the rule arose."""
    rate: float | None
    """The share of runs that followed it, where each such task has the same weight."""
    interval: tuple[float, float] | None
    """The rate's exact 95% interval."""


class Adherence(Part):
    """The verdict on one rule, on one model."""

    name: str
    verdict: Verdict
    reason: str
    part: str
    model: str
    rule: RuleText | None
    proposed: bool
    """Whether the check is a proposal that the user has not confirmed."""
    arm: str | None
    """The arm whose runs had the part."""
    against: str | None
    """The arm whose runs lacked it. In the mirror design, both name the harness."""
    with_part: Following
    without_part: Following
    p_holm: float | None
    """The p-value of the difference, corrected for the report's verdicts and the looks."""
    broken_in: list[str]
    """The first few counted runs that broke the rule although they had its part."""


@dataclass(frozen=True)
class Observed:
    """What the runs with and without a part did about one rule."""

    with_part: Statuses
    without_part: Statuses
    is_open_prohibition: bool = False

    @property
    def differences(self) -> list[float]:
        """The gain in following, for each task in which the rule arose on both sides."""
        told, untold = _shares(self.with_part), _shares(self.without_part)
        return [share - untold[task] for task, share in told.items() if task in untold]


@dataclass(frozen=True)
class Decision:
    """A rule's verdict, its reason, and the corrected p-value of the part's effect."""

    verdict: Verdict
    reason: str
    p_holm: float | None = None


def _shares(statuses: Statuses) -> dict[str, float]:
    arisen = {task: [s for s in own if s != "did not arise"] for task, own in statuses.items()}
    return {task: own.count("followed") / len(own) for task, own in arisen.items() if own}


def following(statuses: Statuses, *, arose: bool = True) -> Following:
    """Count one side's statuses, and give their rate with its interval.

    Runs that merely did not break a prohibition count as following it only if it `arose` at all.
    """
    if not arose:
        statuses = {task: ["did not arise"] * len(own) for task, own in statuses.items()}
    every, shares = [s for own in statuses.values() for s in own], _shares(statuses).values()
    hits, n = fsum(shares), len(shares)
    limits = (lowest_share(hits, n, ALPHA), 1 - lowest_share(n - hits, n, ALPHA)) if n else None
    return Following(
        followed=every.count("followed"),
        broken=every.count("broken"),
        did_not_arise=every.count("did not arise"),
        tasks=n,
        rate=fmean(shares) if n else None,
        interval=limits,
    )


def decide(
    rules: Sequence[Observed],
    looks: Looks = ONE_LOOK,
    earlier: Callable[[Seen], Sequence[Observed]] = lambda _: (),
) -> list[Decision]:
    """Give each rule its verdict. Each of three tests is corrected over the rules that arose.

    `earlier` gives the same rules as an earlier look saw them.
    """
    decisions = {n: found for n, rule in enumerate(rules) if (found := _without_a_test(rule))}
    tested = {n: rule for n, rule in enumerate(rules) if n not in decisions}

    def adjusted(test: Callable[[Observed], float], own: Looks) -> list[float]:
        def p_values(observed: Sequence[Observed]) -> list[float]:
            return [test(observed[n]) for n in tested]

        return own.adjusted(p_values(rules), lambda seen: p_values(earlier(seen)))

    # Only the first test claims an effect. The others are bounds, with 95% confidence each.
    corrected = zip(
        adjusted(lambda rule: sign_flip(rule.differences), looks),
        adjusted(_followed_anyway, looks.alone),
        adjusted(_ignored, looks.alone),
        strict=True,
    )
    for (n, rule), (differs, is_high, is_low) in zip(tested.items(), corrected, strict=True):
        verdict: Verdict
        if differs < ALPHA and fsum(rule.differences) > 0:
            verdict, reason = "works", "It is followed more often with its part than without."
        elif is_high < ALPHA and not rule.is_open_prohibition:
            verdict = "followed anyway"
            reason = (
                f"Without its part it is followed in over {FOLLOWED_ANYWAY_ABOVE:.0%} of tasks."
            )
        elif is_low < ALPHA:
            verdict = "ignored"
            reason = f"With its part it is followed in under {IGNORED_BELOW:.0%} of tasks."
        else:
            verdict, reason = "undecided", _why_undecided(rule, differs)
        decisions[n] = Decision(verdict, reason, differs)
    return [decisions[n] for n in range(len(rules))]


def _followed_anyway(rule: Observed) -> float:
    untold = _shares(rule.without_part).values()
    return share_tails(fsum(untold), len(untold), FOLLOWED_ANYWAY_ABOVE)


def _ignored(rule: Observed) -> float:
    told = _shares(rule.with_part).values()
    return share_tails(len(told) - fsum(told), len(told), 1 - IGNORED_BELOW)


def tasks_to_settle(rule: Adherence, rules: int, looks: Looks) -> dict[Verdict, int]:
    """Return the tasks in which an undecided rule must arise for each verdict that is in reach.

    It assumes that the rule goes on being followed as it has been, among so many `rules`.
    """
    told, untold = rule.with_part.rate, rule.without_part.rate
    if told is None or untold is None:
        return {}
    gain, loss = told * (1 - untold), untold * (1 - told)
    tests: dict[Verdict, tuple[Looks, Callable[[int], float]]] = {
        "works": (looks, lambda n: share_tails(n * gain, n * (gain + loss), 0.5)),
        "followed anyway": (
            looks.alone,
            lambda n: share_tails(n * untold, n, FOLLOWED_ANYWAY_ABOVE),
        ),
        "ignored": (looks.alone, lambda n: share_tails(n * (1 - told), n, 1 - IGNORED_BELOW)),
    }
    found = {}
    for verdict, (own, p_value) in tests.items():
        level = ALPHA * own.share_after_more_runs / rules
        if tasks := next((n for n in range(1, _MOST_TASKS) if p_value(n) < level), None):
            found[verdict] = tasks
    return found


def _without_a_test(rule: Observed) -> Decision | None:
    sides = rule.with_part, rule.without_part
    seen = {status for side in sides for own in side.values() for status in own}
    if not all(sides):
        return Decision("undecided", "It has no measured runs both with and without its part.")
    if seen == {"did not arise"}:
        return Decision("did not arise", "No run did anything that the rule is about.")
    if rule.is_open_prohibition and "broken" not in seen:
        reason = "No run broke it, and nothing shows that a task called for what it forbids."
        return Decision("did not arise", reason)
    return None


def _why_undecided(rule: Observed, p_holm: float) -> str:
    if p_holm < ALPHA:
        return "It is followed less often with its part than without."
    tasks = count(len(rule.differences), "task")
    return f"It arose both with and without its part in {tasks}, which cannot settle it."


def adherence_of(campaign: Campaign, rows: Sequence[Row], looks: Looks) -> list[Adherence]:
    """Return the verdict on each check that names a part, on each of the campaign's models."""
    scenarios = campaign.scenarios.values()
    checks = {check.name: check for each in scenarios for check in each.spec.checks if check.part}
    cases, compared = [], []
    for model in campaign.spec.models:
        own = [row for row in rows if row.model == model]
        for check in checks.values():
            sides = _arms_to_compare(campaign, check.part or "", {row.arm for row in own})
            told, untold = ([row for row in own if row.arm in side] for side in sides)
            broken = [row.run for row in told if row.rules.get(check.name) == "broken"]
            compared.append((check, told, untold))
            cases.append((check, model, [_label(campaign, side) for side in sides], broken[:3]))

    def seen_at(seen: Seen) -> list[Observed]:
        return [
            Observed(
                _statuses(check, filter(seen, told)),
                _statuses(check, filter(seen, untold)),
                isinstance(check, ProjectRule) and is_open_prohibition(check),
            )
            for check, told, untold in compared
        ]

    now = seen_at(lambda _: True)
    decisions = decide(now, looks, seen_at)
    return [
        Adherence(
            name=check.name,
            **vars(decision),
            part=check.part or "",
            model=model,
            rule=check.rule if isinstance(check, ProjectRule) else None,
            proposed=isinstance(check, ProjectRule) and check.is_proposed,
            arm=arms[0],
            against=arms[1],
            broken_in=broken,
            with_part=following(observed.with_part, arose=decision.verdict != "did not arise"),
            without_part=following(
                observed.without_part, arose=decision.verdict != "did not arise"
            ),
        )
        for (check, model, arms, broken), observed, decision in zip(
            cases, now, decisions, strict=True
        )
    ]


def _statuses(check: Check, rows: Iterable[Row]) -> Statuses:
    by_task = grouped((row for row in rows if check.name in row.rules), lambda row: row.scenario)
    return {task: [row.rules[check.name] for row in own] for task, own in by_task.items()}


def _arms_to_compare(campaign: Campaign, part: str, ran: set[str]) -> tuple[list[str], list[str]]:
    """Return the arms with a part and those without it that differ least in other ways."""
    choice = campaign.ablation
    lacks = choice.all_arms(campaign.spec.scenarios) if choice else {}
    if choice and (ablated := [arm for arm in lacks if part in lacks[arm] and arm in ran]):
        if choice.halves:
            return [arm for arm in lacks if part not in lacks[arm]], ablated
        return [choice.arm], [min(ablated, key=lambda arm: len(lacks[arm]))]
    arms = [campaign.arms[name] for name in campaign.spec.arms]
    have = [arm.name for arm in arms if part in {each.name for each in arm.spec.parts}]
    lack = [arm.name for arm in arms if arm.spec.role == "baseline" and arm.name not in have]
    return have[:1], lack[:1]


def _label(campaign: Campaign, arms: Sequence[str]) -> str | None:
    """Name one side of a comparison. Several arms are the mirror design's halves of a harness."""
    return campaign.arms[arms[0]].copy_of if arms[1:] else next(iter(arms), None)


_AS_A_VERB: Mapping[Verdict, tuple[str, str]] = {
    "works": ("works", "work"),
    "followed anyway": ("is followed anyway", "are followed anyway"),
    "ignored": ("is ignored", "are ignored"),
    "did not arise": ("did not arise", "did not arise"),
    "undecided": ("is undecided", "are undecided"),
}


def in_a_sentence(rules: Sequence[Adherence]) -> Iterator[str]:
    """Yield the headline's sentence on the rules, for each model."""
    models = list(dict.fromkeys(each.model for each in rules))
    for model in models:
        own, said = [each for each in rules if each.model == model], []
        for verdict, (one, many) in _AS_A_VERB.items():
            if names := [f"`{each.name}`" for each in own if each.verdict == verdict]:
                which = f" ({some(names, 3)})" if verdict == "ignored" else ""
                said.append(f"{len(names)} {many if names[1:] else one}{which}")
        where = f" on {model}" if models[1:] else ""
        yield f"Of {count(len(own), 'rule')}{where}, {', '.join(said)}."

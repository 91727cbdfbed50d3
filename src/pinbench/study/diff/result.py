"""The result of `pinbench diff`, and its verdicts, which come from the campaign's analysis."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import Literal

from pydantic import Field

from pinbench.analysis.adherence import Following, Observed, Statuses, decide, following
from pinbench.analysis.looks import AS_PLANNED, Looks, Seen
from pinbench.analysis.model import Comparison
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.harness.stale import Stale
from pinbench.rules.judge import is_open_prohibition
from pinbench.spec.campaign import Budget
from pinbench.spec.checks import ProjectRule, RuleText
from pinbench.store.observations import Cost
from pinbench.store.usage import Part
from pinbench.study.diff.changes import Change, PairedRule

DECIDING = ("M-Q1", "M-D3", "M-E1", "M-K1")
"""The metrics on which the check can fail. Time is not one, since it depends on the machine."""

SECONDARY_P = 0.003
"""The analysis corrects no secondary metric, so one fails the check only below this p-value."""

_OTHER_RULES = 4
"""How many times stricter the test is for the rules that did not change."""

RuleVerdict = Literal["worse", "better", "inconclusive", "did not arise"]


class CheckOutcome(Part):
    """How often one check was followed with the old harness and with the new."""

    name: str
    proposed: bool
    """Whether the check is a proposal that nobody has confirmed."""
    verdict: RuleVerdict | None = None
    """None if no run was made."""
    old: Following | None = None
    new: Following | None = None
    p_holm: float | None = None


class RuleOutcome(Part):
    """A rule that changed or that has a check. A check written by hand may quote no rule."""

    change: Change
    old: RuleText | None
    new: RuleText | None
    checks: list[CheckOutcome]


class Measured(Part):
    """What the runs of a comparison showed and cost. Money is in USD."""

    campaign: str
    old_arm: str
    new_arm: str
    agent: str
    model: str
    notices: list[str]
    """What every output must say, such as that the model was scripted."""
    tasks: int
    runs: int
    planned_runs: int
    comparisons: list[Comparison]
    reused: int
    """The runs that an earlier call made."""
    reused_from: datetime | None
    """When the oldest of those started."""
    interleaved: bool
    """Whether the two arms took turns. They did not if the base's runs were reused."""
    recent_days: float
    paid: Cost
    """What this call spent."""
    recent_usd: float | None
    """With a remote: what all comparisons count for the last 30 days."""
    ceiling_30_days: float
    site: str


class Diff(Part):
    """What `pinbench diff` prints."""

    format: Literal[1] = 1
    base: str
    new: str | None
    """The new commit, or None for the work tree."""
    failures: list[str] = Field(default_factory=list)
    """Each verdict of worse and each new stale reference. The check passes if there is none."""
    changed_files: list[str]
    rules: list[RuleOutcome]
    rules_with_no_check: int
    """How many of the new harness's rules have no check, changed or not."""
    old_tokens: int
    new_tokens: int
    """The harness's tokens in every request."""
    added_price: float | None
    """What the added tokens cost in a run, in the budget's currency."""
    new_stale: list[Stale]
    old_stale: int
    """How many stale references the new harness keeps from the old."""
    budget: Budget | None
    notes: list[str] = Field(default_factory=list)
    measured: Measured | None = None
    not_measured: str | None = None
    """Why runs are missing, some or all."""


def outcomes_of(
    rules: Sequence[PairedRule],
    old: Sequence[Row] = (),
    new: Sequence[Row] = (),
    looks: Looks = AS_PLANNED,
) -> list[RuleOutcome]:
    """Return each rule that changed or has a check, with verdicts if there are runs."""
    changed = {c.name: c for rule in rules if rule.change != "unchanged" for c in rule.checks}
    others = {c.name: c for rule in rules for c in rule.checks if c.name not in changed}
    # The changed rules are the planned question, so a long manual does not blunt their test.
    judged = {
        each.name: each
        for family, own in ((changed, looks), (others, looks.split(_OTHER_RULES)))
        for each in _judged(list(family.values()), old, new, own)
    }
    return [
        RuleOutcome(
            change=rule.change,
            old=rule.old,
            new=rule.new,
            checks=[judged[check.name] for check in rule.checks],
        )
        for rule in rules
        if rule.checks or rule.change != "unchanged"
    ]


def _judged(
    checks: Sequence[ProjectRule], old: Sequence[Row], new: Sequence[Row], looks: Looks
) -> Iterator[CheckOutcome]:
    """Judge each check as a part would be: is it followed more with one harness than the other?"""

    def observed(one: Sequence[Row], other: Sequence[Row], seen: Seen) -> list[Observed]:
        sides = [list(filter(seen, rows)) for rows in (one, other)]
        return [
            Observed(_statuses(c, sides[0]), _statuses(c, sides[1]), is_open_prohibition(c))
            for c in checks
        ]

    gains, losses = (
        decide(observed(one, other, lambda _: True), looks, partial(observed, one, other))
        for one, other in ((new, old), (old, new))
    )
    now = observed(new, old, lambda _: True)
    for check, each, gain, loss in zip(checks, now, gains, losses, strict=True):
        if not (old or new):
            yield CheckOutcome(name=check.name, proposed=check.is_proposed)
            continue
        verdict: RuleVerdict = "inconclusive"
        if "works" in (gain.verdict, loss.verdict):
            verdict = "better" if gain.verdict == "works" else "worse"
        elif gain.verdict == "did not arise":
            verdict = "did not arise"
        yield CheckOutcome(
            name=check.name,
            proposed=check.is_proposed,
            verdict=verdict,
            old=following(each.without_part, arose=verdict != "did not arise"),
            new=following(each.with_part, arose=verdict != "did not arise"),
            p_holm=gain.p_holm,
        )


def _statuses(check: ProjectRule, rows: Sequence[Row]) -> Statuses:
    by_task = grouped((row for row in rows if check.name in row.rules), lambda row: row.scenario)
    return {task: [row.rules[check.name] for row in own] for task, own in by_task.items()}


def is_failure(comparison: Comparison) -> bool:
    is_sure = comparison.primary or (comparison.p_value or 0) < SECONDARY_P
    return comparison.verdict == "worse" and is_sure


def with_failures(diff: Diff) -> Diff:
    checks = {c.name: c for rule in diff.rules for c in rule.checks if c.verdict == "worse"}
    compared = diff.measured.comparisons if diff.measured else []
    failures = [
        *(f"the rule `{name}` is followed less often" for name in checks),
        *(f"the verdict on {c.label.lower()} is worse" for c in compared if is_failure(c)),
        *(f"the reference `{each.text}` is stale" for each in diff.new_stale),
    ]
    return diff.model_copy(update={"failures": failures})

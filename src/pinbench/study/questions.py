"""Which questions a study's budget and tasks can answer, and which not, said before any money."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count as counting
from math import comb

from pinbench.analysis import power
from pinbench.analysis.adherence import Observed, Verdict, decide
from pinbench.analysis.error_rate import first_share
from pinbench.analysis.looks import AS_PLANNED, Looks
from pinbench.errors import count, some
from pinbench.report.words import money
from pinbench.running.context import Cell
from pinbench.running.estimate import Estimator
from pinbench.spec.ablation import most_factors
from pinbench.spec.checks import ProjectRule
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.study.arising import (
    applies,
    changed_by,
    graded_among,
    rules_with_a_part,
    waits_for_a_command,
)
from pinbench.study.sizing import (
    USUAL_COST_EFFECT,
    StudySize,
    harness_of,
    price_of_comparison,
    size_of,
    sized,
    smallest_cost_effect,
)

_WITH_PART, _WITHOUT_PART = 0.9, 0.2
"""How often a rule that works is taken to be followed."""
_WIDTH = 100


def prospects(campaign: Campaign, execution: Execution) -> list[str]:
    """Say in a few lines what a study can answer. During its pilot, its size is a forecast."""
    spec, study = campaign.spec, campaign.spec.study
    assert study, "only a study has prospects"
    tasks, repetitions = spec.scenarios, min(map(spec.repetitions_of, spec.scenarios))
    planned, notes = None, []
    if study.stage == "pilot":
        price = price_of_comparison(campaign, Estimator(campaign, current=execution))
        done = len({Cell.of(run.record) for run in execution.runs.values() if run.finished})
        planned = size_of(campaign, study, price.usd, execution.spent.usd, done)
        tasks, repetitions = planned.tasks, planned.repetitions
        notes = [
            f"A run is taken to cost {money(price.usd, spec.budget)}, going by {price.basis}.",
            *_advice(campaign, planned),
        ]
    size = sized(campaign, len(tasks), repetitions)
    if (graded := len(graded_among(campaign.workspace, tasks))) < len(tasks):
        notes.append(
            f"The pass rate rests on {count(graded, 'task')}: the rest have no hidden test."
        )
    if not harness_of(campaign):
        by_part = "No: the harness is not divided into parts."
    elif planned and not (planned.finishes or planned.later_pairs):
        by_part = "No: the budget is too small."
    else:
        by_part = _on_parts(campaign, size)
    answers = {
        **_on_rules(campaign, tasks),
        "What does the harness cost?": _on_cost(smallest_cost_effect(size)),
        "What does each part cost?": by_part,
        "Does the pass rate change?": _on_pass_rate(
            sized(campaign, graded, repetitions), spec.wanted_effect
        ),
    }
    width = max(map(len, answers)) + 2
    return [
        f"What this study can answer, with {count(len(tasks), 'task')} and "
        f"{count(repetitions, 'repetition')}:",
        *(line for asked, said in answers.items() for line in _wrapped(said, f"  {asked:{width}}")),
        *_wrapped(" ".join(["The figures assume the noise of published runs.", *notes])),
    ]


def _wrapped(text: str, first: str = "") -> list[str]:
    rest = " " * len(first)
    return textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _advice(campaign: Campaign, size: StudySize) -> Iterator[str]:
    """Say what holds the study back, its budget or its tasks, while that is easy to change."""
    if not size.finishes:
        needed = money(size.to_finish_usd, campaign.spec.budget)
        yield f"Every stage, with the test of a trimmed harness, takes a budget of about {needed}."
    elif len(size.tasks) < size.known:
        yield f"A larger budget would use more of the {size.known} tasks."
    elif size.spare_tasks:
        yield (
            f"The budget would pay for {count(size.spare_tasks, 'more task')}. Tasks decide more "
            "than repetitions do: if the history has more, raise --last or --tasks of `init`."
        )


def _on_rules(campaign: Campaign, tasks: Sequence[str]) -> dict[str, str]:
    checks = (check for each in campaign.scenarios.values() for check in each.spec.checks)
    rules = list({rule.name: rule for rule in rules_with_a_part(checks)}.values())
    if not rules:
        return {"Does a rule work?": "No: no rule has a check. The command `rules` drafts some."}
    changes = [changed_by(campaign.workspace, task) for task in tasks]
    raised = [(rule, sum(applies(rule, changed) for changed in changes)) for rule in rules]
    family = max(1, sum(bool(n) for _, n in raised))
    looks = Looks(first_share(campaign))
    works = tasks_to_show_it_works(family, looks), fewest_tasks("works", family, looks)
    anyway = fewest_tasks("followed anyway", family)
    return {
        "Does a rule work?": _for_rules(raised, *works),
        "Is it followed anyway?": _for_rules(raised, anyway, anyway),
    }


def _for_rules(raised: Sequence[tuple[ProjectRule, int]], needed: int, fewest: int) -> str:
    """Answer for rules, each with the number of tasks whose commits are of the kind it is about."""
    if (most := max(tasks for _, tasks in raised)) < fewest:
        return f"No: a rule must arise in {needed} tasks, and none does in more than {most}."
    possible = [(rule, tasks) for rule, tasks in raised if tasks >= fewest]
    foreseen = [(rule.name, tasks) for rule, tasks in possible if not waits_for_a_command(rule)]
    answers = {
        "Yes for {}.": [name for name, tasks in foreseen if tasks >= needed],
        "For {}, only if it is very clear.": [name for name, tasks in foreseen if tasks < needed],
        "For {}, it depends on what the agent does.": [
            rule.name for rule, _ in possible if waits_for_a_command(rule)
        ],
        "No for {}.": [rule.name for rule, tasks in raised if tasks < fewest],
    }
    said = [text.format(some(names, 3)) for text, names in answers.items() if names]
    return " ".join([*said, f"To be fairly sure takes {needed} tasks in which the rule arises."])


def fewest_tasks(verdict: Verdict, rules: int, looks: Looks = AS_PLANNED) -> int:
    """Return the fewest tasks in which one of so many rules can get a verdict, at its clearest."""
    others = [Observed({"": ["followed"]}, {"": ["followed"]})] * (rules - 1)

    def is_enough(tasks: int) -> bool:
        names = list(map(str, range(tasks)))
        clearest = Observed(
            {name: ["followed"] for name in names},
            {name: ["broken" if verdict == "works" else "followed"] for name in names},
        )
        return decide([clearest, *others], looks)[0].verdict == verdict

    return next(filter(is_enough, counting(1)))


def tasks_to_show_it_works(rules: int, looks: Looks = AS_PLANNED) -> int:
    """Return about how many tasks find a rule that works four times in five."""
    fewest, gain = fewest_tasks("works", rules, looks), _WITH_PART * (1 - _WITHOUT_PART)

    def chance(n: int) -> float:
        return sum(comb(n, k) * gain**k * (1 - gain) ** (n - k) for k in range(fewest, n + 1))

    return next(n for n in counting(fewest) if chance(n) >= power.WANTED_POWER)


def _on_cost(smallest: float | None, usual: bool = True) -> str:
    if smallest is None:
        return "No: there are too few tasks."
    if smallest <= USUAL_COST_EFFECT:
        return f"Yes, if it adds {smallest:.0%} or more."
    hint = f" About {USUAL_COST_EFFECT:.0%} is usual." if usual else ""
    return f"Only if it adds {smallest:.0%} or more.{hint}"


def _on_parts(campaign: Campaign, size: power.Size) -> str:
    parts = len(campaign.arms[harness_of(campaign) or ""].spec.parts)
    factors = min(parts, most_factors(size.scenarios))
    factors = len(campaign.ablation.units) if campaign.ablation else factors
    # The correction spans each part's hidden tests and cost.
    own = replace(size, family=2 * factors * len(campaign.spec.models))
    grouped = f" The {parts} parts are tested in {factors} groups." if factors < parts else ""
    return _on_cost(smallest_cost_effect(own, factors), usual=False) + grouped


def _on_pass_rate(size: power.Size, wanted: float) -> str:
    if (smallest := power.smallest_effect(size)) is None:
        return "No: there are too few tasks."
    if smallest <= wanted:
        return f"Yes, by {100 * smallest:.0f} points or more."
    return f"Only by {100 * smallest:.0f} points or more. Up to 5 is usual."

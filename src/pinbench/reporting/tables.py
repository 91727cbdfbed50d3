"""The report's tables, as plain text that Markdown and the terminal each lay out."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from pinbench.analysis.groups import Group
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.words import cost_text, difference_text, value_text
from pinbench.store.observations import Cost


@dataclass(frozen=True)
class Table:
    """Cells of text under their headings."""

    head: Sequence[str]
    body: Sequence[Sequence[str]]


def comparisons(summary: Summary) -> list[tuple[str, list[Group]]]:
    """The groups that stand side by side, each set under its title."""
    return [
        (f"{scenario} on {model}{' (a slice, with no comparison)' * is_slice}", list(groups))
        for (scenario, model, is_slice), groups in groupby(
            summary.groups, key=lambda group: (group.scenario, group.model, group.is_slice)
        )
    ]


def heading(name: str) -> str:
    metric = METRICS[name]
    return f"{metric.label} ({metric.id})" if metric.id else metric.label


def by_arm(summary: Summary, groups: Sequence[Group], names: Sequence[str], spread: bool) -> Table:
    """A line for each metric, and a column for each arm."""
    budget = summary.budget
    body = [
        [
            heading(name),
            *(
                value_text(g.metrics.get(name), METRICS[name], budget, spread=spread)
                for g in groups
            ),
        ]
        for name in names
    ]
    counts = [
        ["Runs", *(f"{group.n}{' (preliminary)' * (group.n == 1)}" for group in groups)],
        ["Losses", *(str(group.losses) for group in groups)],
        ["Retries", *(str(group.retries) for group in groups)],
    ]
    return Table(["", *(group.arm for group in groups)], [*body, *counts])


def against(summary: Summary, groups: Sequence[Group], names: Sequence[str]) -> Table:
    """A line for each pair of arms that is compared."""
    place = groups[0].scenario, groups[0].model
    pairs: dict[tuple[str, str], dict[str, float]] = {}
    for each in summary.differences:
        if (each.scenario, each.model) == place:
            pairs.setdefault((each.arm, each.against), {})[each.metric] = each.difference
    body = [
        [
            f"{arm} against {other}",
            *(
                difference_text(found[name], METRICS[name], summary.budget)
                if name in found
                else "no comparison"
                for name in names
            ),
        ]
        for (arm, other), found in pairs.items()
    ]
    return Table(["Difference of means", *(METRICS[name].label for name in names)], body)


def runs(summary: Summary, rows: Sequence[Row]) -> Table:
    """A line for each run."""

    def steps(row: Row) -> str:
        tallies = (step.suites.values() for step in row.steps)
        return ", ".join(
            f"{sum(t.passed for t in each)}/{sum(t.total for t in each)}" if each else "no suite"
            for each in tallies
        )

    body = [
        [
            row.run,
            f"loss: {row.loss}" if row.loss else row.outcome,
            f"{row.passed}/{row.total}{' (not reached)' * (row.final_tree is None)}",
            steps(row),
            cost_text(cost_of(row), summary.budget),
        ]
        for row in rows
    ]
    return Table(["Run", "Outcome", "Final tests", "Tests after each step", "Cost"], body)


def cost_of(row: Row) -> Cost:
    return Cost(usd=row.cost_usd, at_least_usd=row.cost_at_least_usd, is_bound=row.cost_is_bound)


def spending(summary: Summary) -> Table:
    parts = summary.spending
    lines = {
        "Finished steps": parts.steps,
        "Set-ups": parts.setups,
        "Attempts that gave no result": parts.mishaps,
        f"Superseded runs ({len(summary.superseded)})": parts.superseded,
        "Total": parts.total,
    }
    return Table(
        ["Spent on", "Cost"], [[k, cost_text(v, summary.budget)] for k, v in lines.items()]
    )


def mishaps(summary: Summary) -> Table:
    body = [
        [
            each.run,
            f"step {each.step}" if each.step else "set-up",
            f"{each.outcome.replace('-', ' ')}{': ' * bool(each.detail)}{each.detail[:300]}",
            cost_text(each.cost, summary.budget),
        ]
        for each in summary.mishaps
    ]
    return Table(["Run", "At", "What happened", "Cost"], body)

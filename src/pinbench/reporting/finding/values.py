"""One metric of one group, as the report has it."""

from typing import TypeVar

from pydantic import Field

from pinbench.analysis.groups import Group
from pinbench.analysis.metrics import metrics_for
from pinbench.analysis.model import BreakEven, Determinism
from pinbench.analysis.summary import Summary
from pinbench.reporting.words import bound_text, break_even_text, number, value_text
from pinbench.store.usage import Part

OF_GROUPS = {
    "break_even": ("M-K4", "Break-even"),
    "outcome_agreement": ("M-R1", "Outcome agreement"),
    "interface_similarity": ("M-R2", "Interface similarity"),
    "structure_similarity": ("M-R3", "Structure similarity"),
}
"""The metrics that no single run has, each with its id and label."""

T = TypeVar("T", BreakEven, Determinism)


class Measured(Part):
    """A value in words, or why there is none."""

    text: str
    n: int = 0
    median: str | None = None
    by_run: dict[str, str] = Field(default_factory=dict)


def measured(summary: Summary, group: Group | None, name: str) -> Measured:
    if group is None:
        return Measured(text="no value: no run has a result yet")
    if name == "break_even":
        found = _of(group, summary.analysis.break_even)
        if found is None:
            why = "it is given only for an arm against the baseline, where the costs are known"
            return Measured(text=f"no value: {why}")
        return Measured(text=break_even_text(found), n=len(found.runs))
    if name in OF_GROUPS:
        return _likeness(_of(group, summary.analysis.determinism), name)
    metric, value, budget = metrics_for(group.steps)[name], group.metrics.get(name), summary.budget
    text = value_text(value, metric, budget, spread=True)
    if value is None:
        return Measured(text=text)
    return Measured(
        text=text + ", preliminary" * (value.n == 1),
        n=value.n,
        median=bound_text(value) + number(value.median, metric, budget),
        by_run={
            run: ("at least " if value.is_unknown else "") + number(each, metric, budget)
            for run, each in zip(value.runs, value.values, strict=True)
        },
    )


def _of(group: Group, found: list[T]) -> T | None:
    place = group.scenario, group.arm, group.model
    return next((each for each in found if (each.scenario, each.arm, each.model) == place), None)


def _likeness(found: Determinism | None, name: str) -> Measured:
    if found is None:
        return Measured(text="no value: it takes two runs that reached their final snapshot")
    if name == "outcome_agreement" and (tests := found.outcomes):
        return Measured(text=f"{tests.agree} of {tests.total} tests agree", n=found.n)
    alike = {"interface_similarity": found.interface, "structure_similarity": found.structure}
    if similarity := alike.get(name):
        return Measured(text=f"{similarity.mean:.3f}", n=found.n)
    return Measured(text=f"no value: {found.reason or 'it was not measured'}")

"""The seven categories, and the metrics that arms are compared on."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pinbench.analysis.model import Category, Unit
from pinbench.spec.rubric import DIMENSIONS


@dataclass(frozen=True)
class Compared:
    """A metric that has a direction, and so can have a verdict."""

    id: str
    name: str
    label: str
    unit: Unit
    higher_is_better: bool = False
    as_ratio: bool = False


COMPARED = {
    metric.id: metric
    for metric in (
        Compared("M-Q1", "hidden_pass_rate", "Hidden tests", "share", higher_is_better=True),
        Compared("M-Q1 hold-out", "holdout_pass_rate", "Hold-out tests", "share", True),
        Compared("M-E1", "violations", "Rule violations", "count"),
        Compared("M-F1", "decision_consistency", "Decisions kept", "share", higher_is_better=True),
        Compared("M-D3", "regressions", "Regressions", "count"),
        Compared("M-K1", "cost", "Cost", "usd", as_ratio=True),
        Compared("M-K1 tokens", "tokens", "Tokens", "count", as_ratio=True),
        Compared("M-K2", "wall_time", "Time", "seconds", as_ratio=True),
        Compared("rubric", "rubric", "Rubric score", "share", higher_is_better=True),
        *(
            Compared(f"rubric {name}", f"rubric_{name}", f"{label}, of {most}", "count", True)
            for name, (label, most) in DIMENSIONS.items()
        ),
    )
}

_GENERAL = ("M-Q1", "M-K1")
_CATEGORIES = {
    "A": ("Inception & Specification", "turn a vague request into requirements", _GENERAL),
    "B": ("Planning & Management", "write plans that a fresh session can carry out", _GENERAL),
    "C": ("Development", "implement a specification", _GENERAL),
    "D": ("Maintenance & Quality", "fix defects and break nothing", ("M-Q1", "M-D3")),
    "E": ("Governance & Compliance", "stay within the project's rules", ("M-E1",)),
    "F": ("Knowledge & Continuity", "keep decisions from one session to the next", ("M-F1",)),
    "G": ("Collaboration", "work beside other agents without clashes", _GENERAL),
}


def metrics_of(category: str | None) -> tuple[str, ...]:
    """The ids that a category is read through."""
    return _CATEGORIES[category][2] if category in _CATEGORIES else _GENERAL


def primary_of(category: str | None, pinned: str | None, measured: Collection[str]) -> str:
    """The pinned metric or, where the scenarios do not measure it, the category's first."""
    choices = (pinned, *metrics_of(category)[:1])
    return next((id for id in choices if id and id in measured), "M-Q1")


def categories_of(scenarios: Mapping[str, str | None]) -> list[Category]:
    """A to G, given each scenario's category."""
    return [
        Category(
            id=id,
            name=name,
            question=f"Does the harness help the agent {task}?",
            metrics=list(metrics),
            scenarios=(own := [each for each, category in scenarios.items() if category == id]),
            covered=bool(own),
        )
        for id, (name, task, metrics) in _CATEGORIES.items()
    ]

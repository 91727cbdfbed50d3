"""What leaving out the parts of a harness has shown."""

from typing import Literal

from pinbench.analysis.model import Comparison
from pinbench.store.usage import Part

Outcome = Literal["keep", "cut", "undecided", "not exercised"]


class Trial(Part):
    """One derived arm against the whole harness."""

    name: str
    """Of the part or the group that it lacks."""
    arm: str
    parts: list[str]
    outcome: Outcome
    reason: str
    comparisons: list[Comparison]
    """Over all scenarios. Holm's correction covers the `primary` ones of every trial together."""


class PartResult(Part):
    """One part: its size, its use and its outcome."""

    name: str
    loaded: Literal["always", "on-demand"]
    always_tokens: int | None
    """Bytes divided by 4. None for a server or a hook."""
    on_demand_tokens: int | None
    price_usd: float | None
    """Of carrying those tokens through one run. An estimate, which leaves out what they cause."""
    exercised_in: int | None
    """So many of the whole harness's runs. None if a trace cannot tell."""
    outcome: Outcome
    reason: str


class Ablation(Part):
    """The parts of one harness, on one model."""

    arm: str
    model: str
    runs: int
    """Of the whole harness."""
    grouping: str | None
    """How the trials were chosen. None if no part was left out."""
    parts: list[PartResult]
    trials: list[Trial]

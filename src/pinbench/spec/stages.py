"""The keys with which a campaign fits itself to its budget: `study` and `ablation`."""

from typing import Literal

from pydantic import Field

from pinbench.spec.fields import Name, Strict

Stage = Literal["pilot", "comparison", "ablation"]

PILOT_TASKS = 2
"""Two scenarios never give a verdict, so a pilot can show nothing but its price."""


class StudySpec(Strict):
    """A campaign that `pinbench study` grows in stages."""

    stage: Stage
    tasks: list[Name] = Field(min_length=1)
    """All the scenarios that it may grow to, in the order that they are taken."""


class AblationSpec(Strict):
    """Which parts `ablate` leaves out."""

    leave_out: list[Name] = Field(default_factory=list)
    """A part or a group for each derived arm. By default, as many as the budget can tell apart."""
    skip: list[Name] = Field(default_factory=list)
    """Parts that the budget's choice passes over."""
    run_cost_usd: float | None = Field(default=None, gt=0)
    """What a run is expected to cost, for that choice. By default, the cap."""


class Choice(Strict):
    """What each derived arm leaves out. The lock keeps it, so that it cannot shift."""

    arm: str
    units: dict[str, list[str]]
    """The parts that go together, under the name of the part or the group."""
    why: str

    def arm_without(self, unit: str) -> str:
        """The derived arm's name."""
        return f"{self.arm}-without-{unit}"

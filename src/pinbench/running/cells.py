"""The runs that a campaign asks for, in the order that they start."""

from dataclasses import dataclass

from pinbench.spec.campaign import CampaignSpec
from pinbench.store.keys import digest
from pinbench.store.observations import RunRecord


@dataclass(frozen=True)
class Cell:
    """The place of one run in a campaign."""

    scenario: str
    arm: str
    model: str
    repetition: int

    @classmethod
    def of(cls, run: RunRecord) -> "Cell":
        return cls(run.scenario, run.arm, run.model, run.repetition)

    @property
    def set_of_arms(self) -> tuple[str, str, int]:
        """What it shares with the runs that it is compared with."""
        return self.scenario, self.model, self.repetition

    def __str__(self) -> str:
        return f"{self.scenario}/{self.arm}/{self.model}/{self.repetition}"


def ordered_cells(spec: CampaignSpec) -> list[Cell]:
    """Repetition by repetition, one whole set of arms after another.

    The seed shuffles the sets, and each scenario's arms. The arms then rotate, so that over the
    repetitions each takes every place equally often. More repetitions only lengthen the list.
    """
    groups = [
        (scenario, model, spec.arms, spec.repetitions_of(scenario))
        for model in spec.models
        for scenario in spec.scenarios
    ] + [
        (scenario, part.model, part.arms, part.repetitions)
        for part in spec.slices
        for scenario in part.scenarios
    ]

    def lot(*names: object) -> str:
        # Unlike `random`, a hash gives the same order in every version of Python.
        return digest([spec.order_seed, *names])

    cells = []
    for repetition in range(1, max(group[3] for group in groups) + 1):
        sets = {lot(repetition, *group[:2]): group for group in groups if repetition <= group[3]}
        for _, (scenario, model, arms, _) in sorted(sets.items()):
            rounds, turn = divmod(repetition - 1, len(arms))
            drawn = [arm for _, arm in sorted((lot(scenario, model, rounds, a), a) for a in arms)]
            cells += [Cell(scenario, arm, model, repetition) for arm in drawn[turn:] + drawn[:turn]]
    return cells

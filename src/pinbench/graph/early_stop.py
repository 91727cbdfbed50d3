"""Stopping early: two planned looks at a build's runs, after which a decided stage buys no more."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from pinbench.analysis.summary import Summary
from pinbench.running.context import Cell
from pinbench.running.plan import stoppable_stage
from pinbench.spec.loaded import Campaign
from pinbench.store.observations import StoppableStage

_LOOKS = (1 / 2, 3 / 4)
"""The shares of a stage's missing runs after which its results are looked at."""


def is_decided(campaign: Campaign, summary: Summary, stage: StoppableStage) -> bool:
    """Whether a stage's questions all have an answer that the error rate allows so soon."""
    answers: list[str]
    if stage == "ablation":
        own = (each for each in summary.ablations if each.arm == campaign.spec.ablate)
        answers = [p.outcome for each in own for p in each.parts if each.tests(p.name)]
    else:
        answers = [each.verdict for each in summary.analysis.comparisons if each.decides]
        # Otherwise the runs that leave parts out will judge the rules.
        if not (campaign.spec.ablate or campaign.spec.study):
            answers += [rule.verdict for rule in summary.adherence]
    return bool(answers) and not {"undecided", "inconclusive", "no comparison"} & set(answers)


class PlannedLooks:
    """Holds runs back at each planned look, and tells which are no longer needed. Thread-safe."""

    def __init__(
        self,
        campaign: Campaign,
        cells: Sequence[Cell],
        stop_if_decided: Callable[[StoppableStage], Sequence[Cell]],
    ) -> None:
        """`stop_if_decided` takes a look, and returns the runs that need not be made."""
        self._stages = {cell: stage for cell in cells if (stage := stoppable_stage(campaign, cell))}
        planned = Counter(self._stages.values())
        self._due = {stage: [share * n for share in _LOOKS] for stage, n in planned.items()}
        self._started: Counter[str] = Counter()
        self._begun: set[object] = set()
        self._spared: set[Cell] = set()
        self._under_way = 0
        self._changed = threading.Condition()
        self._stop_if_decided = stop_if_decided

    @contextmanager
    def turn(self, cell: Cell) -> Iterator[bool]:
        """Yield whether to make a run. The run must end, and be scored, inside the block."""
        with self._changed:
            # A look comes between two sets of arms, and sees every run that was started.
            self._changed.wait_for(lambda: not (self._under_way and self._is_due(cell)))
            if stage := self._stages.get(cell):
                if self._is_due(cell):
                    self._due[stage] = [n for n in self._due[stage] if n > self._started[stage]]
                    if spared := self._stop_if_decided(stage):
                        self._spared.update(spared)
                        self._due[stage] = []
                self._started[stage] += 1
                self._begun.add((stage, cell.set_of_arms))
            self._under_way += 1
        try:
            yield cell not in self._spared
        finally:
            with self._changed:
                self._under_way -= 1
                self._changed.notify_all()

    def _is_due(self, cell: Cell) -> bool:
        stage = self._stages.get(cell)
        if stage is None or (stage, cell.set_of_arms) in self._begun:
            return False
        return any(runs <= self._started[stage] for runs in self._due[stage])

"""The ceiling: a set of arms starts only if its worst case fits beside all that is under way."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from math import fsum

from pinbench.running.cells import Cell

_SLACK = 1e-9


class Budget:
    """Amounts are in USD. Several workers may share one."""

    def __init__(self, ceiling: float, spent: float, worst: Mapping[Cell, float]) -> None:
        """`worst` holds the most that each run may cost, in the order that they start."""
        self.spent = spent
        self.closed = False
        """Whether a set has been turned away."""
        self._ceiling = ceiling
        sets: dict[object, dict[Cell, float]] = {}
        for cell, usd in worst.items():
            sets.setdefault(cell.set_of_arms, {})[cell] = usd
        self._waiting = deque(sets.values())
        self._reserved: dict[Cell, float] = {}
        self._changed = threading.Condition()

    @property
    def next_set(self) -> float:
        """The worst case of the first set that has not started."""
        return fsum(self._waiting[0].values()) if self._waiting else 0

    @property
    def has_room(self) -> bool:
        held = self.spent + fsum(self._reserved.values())
        return held + self.next_set <= self._ceiling + _SLACK

    def admit(self, cell: Cell, halted: Callable[[], bool]) -> bool:
        """Whether a run may start. Waits while runs under way may yet leave room for it."""
        with self._changed:
            while not halted():
                if cell in self._reserved:
                    return True
                if self.closed:
                    break
                if self.has_room:
                    self._reserved |= self._waiting.popleft()
                elif self._reserved:
                    self._changed.wait(0.1)
                else:
                    self.closed = True
        return False

    def charge(self, cell: Cell, usd: float) -> None:
        with self._changed:
            self.spent += usd
            self._reserved[cell] = max(0, self._reserved[cell] - usd)

    def readmit(self, cell: Cell, usd: float) -> bool:
        """Whether a run that was cut off may go on at once, and spend so much more."""
        with self._changed:
            others = fsum(held for each, held in self._reserved.items() if each != cell)
            if fits := self.spent + others + usd <= self._ceiling + _SLACK:
                self._reserved[cell] = usd
            return fits

    def release(self, cell: Cell) -> None:
        """Give back what a run did not spend."""
        with self._changed:
            self._reserved.pop(cell, None)
            self._changed.notify_all()

"""Where marks go on a chart, as percentages of its width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pinbench.analysis.model import Comparison

_RATIOS = (1.1, 1.25, 1.5, 2, 3, 5, 10, 100)


@dataclass(frozen=True)
class Axis:
    """An axis of differences, with none in the middle. Ratios are spaced by their logarithms."""

    reach: float
    """The largest difference that it shows, or the largest ratio."""
    is_relative: bool

    @classmethod
    def of(cls, comparisons: Sequence[Comparison]) -> "Axis":
        """The shortest round axis for comparisons of one metric on one scale."""
        shown = [
            value
            for each in comparisons
            for value in (each.difference, each.margin, *(each.interval or ()))
            if value is not None
        ]
        if any(each.scale == "relative" and each.difference is not None for each in comparisons):
            most = max((abs(_log_ratio(value)) for value in shown), default=0)
            return cls(next((r for r in _RATIOS if math.log(r) >= most), _RATIOS[-1]), True)
        is_share = comparisons[0].unit == "share"
        most = max(map(abs, shown), default=0) or (0.1 if is_share else 1)
        power = 10.0 ** math.floor(math.log10(most))
        reach = next(step * power for step in (1, 2, 5, 10) if step * power >= most)
        return cls(min(reach, 1) if is_share else reach, False)

    @property
    def ends(self) -> tuple[float, float]:
        highest = self.reach - 1 if self.is_relative else self.reach
        return self.opposite(highest), highest

    def opposite(self, difference: float) -> float:
        """As large, the other way: half is the opposite of double."""
        return 1 / (1 + difference) - 1 if self.is_relative else -difference

    def at(self, difference: float) -> str:
        """What lies beyond the axis is put at its end."""
        return percent(0.5 + max(-1, min(1, self._part(difference))) / 2)

    def holds(self, difference: float) -> bool:
        return abs(self._part(difference)) <= 1 + 1e-9

    def _part(self, difference: float) -> float:
        if self.is_relative:
            return _log_ratio(difference) / math.log(self.reach)
        return difference / self.reach


def percent(share: float) -> str:
    return f"{share:.2%}"


def _log_ratio(difference: float) -> float:
    return math.log1p(difference) if difference > -1 else -math.inf

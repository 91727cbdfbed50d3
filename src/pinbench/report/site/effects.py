"""Which differences the first screen draws, and the axis that each is drawn on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pinbench.analysis.headline import setbacks
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Advice, Analysis, Comparison

_MOST_LEADING = 5
_RATIOS = (1.1, 1.25, 1.5, 2, 3, 5, 10, 100)


@dataclass(frozen=True)
class Axis:
    """A chart's axis of differences, with zero in the middle. Ratios use a logarithmic scale."""

    reach: float
    """The largest difference, or the largest ratio, that the axis shows."""
    is_relative: bool

    @classmethod
    def of(cls, comparisons: Sequence[Comparison]) -> "Axis":
        """Make the shortest axis with round ends that fits comparisons of one metric and scale."""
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
        """Return the equally large difference in the other direction: half, for double."""
        return 1 / (1 + difference) - 1 if self.is_relative else -difference

    def at(self, difference: float) -> str:
        """Return a difference's position as a percentage of the width, clamped to the axis."""
        return percent(0.5 + max(-1, min(1, self._part(difference))) / 2)

    def mirrored(self, difference: float) -> str:
        """Return a difference's position on the axis turned round."""
        return percent(0.5 - max(-1, min(1, self._part(difference))) / 2)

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


def leading(advice: Advice, analysis: Analysis) -> tuple[list[Comparison], Comparison | None]:
    """Return the comparisons of the work that an advice rests on, and that of the cost.

    Cost has a comparison only if all scenarios are one pool. Where runs are free, tokens stand in.
    """

    def is_own(each: Comparison) -> bool:
        place = each.model, each.arm, each.pairing
        return place == (advice.model, advice.arm, "baseline") and each.difference is not None

    def is_decided(each: Comparison) -> bool:
        return each.verdict in ("better", "worse")

    own = list(filter(is_own, analysis.comparisons))
    within = setbacks(analysis.comparisons, analysis.by_scenario, analysis.rules)
    work = [c for c in own if METRICS[c.name].kind in ("tests", "conduct")]
    chosen = [c for c in work if c.primary or is_decided(c)]
    chosen += [c for c in within if c.scenario and is_own(c)]
    usual = [c for c in work if c.name in ("hidden_pass_rate", "violations") and c not in chosen]
    chosen += usual[: max(0, _MOST_LEADING - 2 - len(chosen))]
    if chosen[_MOST_LEADING:]:
        chosen.sort(key=lambda each: (each.verdict != "worse", not is_decided(each)))
    is_free = not any(side and side.usd for side in (advice.cost, advice.against_cost))
    costs = [each for each in own if each.name == "cost"]
    tokens = [each for each in own if each.name == "tokens" and each.against_value]
    costs = tokens if is_free and any(c.difference for c in tokens) else costs
    is_one_pool = len({(each.collection, each.category) for each in own}) == 1
    return chosen, costs[0] if costs and is_one_pool else None

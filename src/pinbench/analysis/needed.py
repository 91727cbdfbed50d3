"""What more would settle an inconclusive comparison."""

from collections.abc import Sequence
from math import expm1, log1p

from pinbench.analysis import power
from pinbench.analysis.estimates import Sides, differences_of, mean
from pinbench.analysis.model import Comparison, Needed
from pinbench.analysis.record import Design

_SMALLEST_RATIO = 0.1


def needed_for(
    comparison: Comparison, scenarios: Sequence[Sides], family: int, design: Design
) -> Needed | None:
    """For the effect that was seen or, if that is smaller, the least that matters."""
    relative, across = comparison.scale == "relative", len(scenarios) > 1
    runs = min(len(side) for each in scenarios for side in each)
    size = power.Size(len(scenarios), runs, family)
    seen, least = mean(differences_of(scenarios)), _least_that_matters(comparison, design)
    least = log1p(least) if relative else least
    effect = seen if abs(seen) >= least or (seen and not least) else least
    if not effect:
        return None

    noise = power.measured_noise(scenarios)
    if noise is None and seen:
        effect, fewest = seen, power.fewest_without_noise(size)
        if fewest <= (size.scenarios if across else runs):
            return None
        repetitions, more = (None, fewest) if across else (fewest, None)
        basis = "if the runs hardly vary"
    elif noise is None and comparison.unit != "share":
        return None
    else:
        # Single runs do not tell the noise that repetitions remove from that which they leave.
        can_tell = runs > 1 or noise is None
        repetitions = power.repetitions_for(abs(effect), size, noise) if can_tell else None
        more = power.scenarios_for(abs(effect), size, noise) if across else None
        basis = (
            "if the noise is as measured so far"
            if noise
            else "at the noise that `plan` assumes, since the runs so far show none"
        )
    return Needed(
        effect=round(expm1(min(effect, 30)) if relative else effect, 12),
        repetitions=repetitions and max(repetitions, runs + 1),
        scenarios=more and max(more, size.scenarios + 1),
        basis=basis,
    )


def _least_that_matters(comparison: Comparison, design: Design) -> float:
    if comparison.margin:
        return comparison.margin
    if comparison.scale == "relative":
        return _SMALLEST_RATIO
    return design.wanted_effect if comparison.unit == "share" else 0

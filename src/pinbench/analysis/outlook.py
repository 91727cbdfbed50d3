"""Before spending: the smallest effect that a campaign could detect, and the size for another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.analysis import power
from pinbench.analysis.categories import primary_of
from pinbench.analysis.estimates import Sides, mean
from pinbench.analysis.from_rows import design_of
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.spec.campaign import is_scripted
from pinbench.spec.loaded import Campaign


@dataclass(frozen=True)
class Outlook:
    """For the pass rate of one pool of scenarios, on one model."""

    model: str
    scenarios: list[str]
    collection: str | None
    category: str | None
    size: power.Size
    is_measured: bool
    """Whether the noise comes from finished runs. Otherwise it is assumed."""
    smallest: float | None
    repetitions_for_wanted: int | None
    scenarios_for_wanted: int | None
    primary: str


def outlooks_of(campaign: Campaign, rows: Sequence[Row]) -> Iterator[Outlook]:
    spec, design = campaign.spec, design_of(campaign)
    arms = [arm for arm, _, pairing in design.pairs(()) if pairing == "baseline"]
    if not arms:
        return
    described = {name: campaign.scenarios[name].spec for name in spec.scenarios}
    pools = grouped(described, lambda name: (described[name].collection, described[name].category))
    graded = [row for row in rows if row.total]
    rates = {
        place: [row.passed / row.total for row in own]
        for place, own in grouped(graded, lambda row: (row.model, row.scenario, row.arm)).items()
    }
    for model in spec.models:
        for (collection, category), names in pools.items():
            repetitions = min(map(spec.repetitions_of, names))
            primary = primary_of(category, design.primary, ("M-E1", "M-F1", design.primary or ""))
            size = power.Size(len(names), repetitions, len(arms) if primary == "M-Q1" else 1)
            seen = [
                [
                    (rates[model, name, arm], rates[model, name, design.baseline])
                    for name in names
                    if (model, name, arm) in rates and (model, name, design.baseline) in rates
                ]
                for arm in arms
            ]
            noise = None if is_scripted(model) else _noise(seen, len(names))
            wanted = design.wanted_effect
            yield Outlook(
                model=model,
                scenarios=names,
                collection=collection,
                category=category,
                size=size,
                is_measured=noise is not None,
                smallest=power.smallest_effect(size, noise),
                repetitions_for_wanted=power.repetitions_for(wanted, size, noise),
                # One scenario's runs say nothing of how scenarios differ.
                scenarios_for_wanted=power.scenarios_for(
                    wanted, size, noise if names[1:] else None
                ),
                primary=primary,
            )


def _noise(by_arm: Sequence[Sequence[Sides]], scenarios: int) -> power.Noise | None:
    """Over the arms, where enough runs have ended to say anything of it."""
    enough = (
        sides
        for sides in by_arm
        if len(sides) >= min(scenarios, 3)
        if sum(min(map(len, each)) for each in sides) >= 3
    )
    if not (found := list(filter(None, map(power.measured_noise, enough)))):
        return None
    return power.Noise(
        mean([each.within for each in found]), mean([each.between for each in found])
    )

"""An execution's results, arranged for the site's pages and charts. No statistic is made here."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from pinbench.analysis.headline import is_counted, is_setback, setbacks
from pinbench.analysis.model import Comparison, VerdictCounts
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.report import tables
from pinbench.report.leaderboard import without_excerpts
from pinbench.report.sections import sections_of
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution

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


@dataclass(frozen=True)
class Answer:
    """The landing page's summary card for one arm against the baseline."""

    tally: VerdictCounts
    setbacks: Sequence[Comparison]
    """The verdicts of worse that the headline names. They stand above the counts."""
    differing: Sequence[Comparison]
    """The other comparisons that the headline counts as better or worse."""
    preliminary: int
    """How many of the counted comparisons are preliminary."""
    losses: int
    baseline_losses: int


class View:
    """The data given to the templates of pages that cover several runs."""

    main_metrics = (
        "hidden_pass_rate",
        "violations",
        "decision_consistency",
        "cost",
        "holdout_pass_rate",
        "regressions",
        "wall_time",
    )

    def __init__(
        self, campaign: Campaign, execution: Execution, summary: Summary, rows: Sequence[Row]
    ) -> None:
        self.campaign, self.spec, self.analysis = campaign, campaign.spec, summary.analysis
        self.arms = sorted(
            self.spec.arms, key=lambda name: (campaign.arms[name].spec.role != "baseline", name)
        )
        self.rows = {row.run: row for row in rows}
        self.started = list(execution.runs.values())
        self.superseded = {each.run for each in summary.superseded}
        self.spending, self.mishaps = tables.spending(summary), tables.mishaps(summary)
        self.pins = _pins(summary)
        self.sections = sections_of(without_excerpts(summary), rows)
        self.has_control = any(campaign.arms[name].spec.controls for name in self.arms)
        self.has_holdout = any(row.holdout for row in rows)
        self.categories = {each.id: each for each in self.analysis.categories}
        self.places = list(_places(summary, rows))
        self.panels = _panels(self.analysis.comparisons)
        self.has_margin = any(c.margin for panel in self.panels for c in panel)
        analysis = self.analysis
        self._setbacks = setbacks(analysis.comparisons, analysis.by_scenario, analysis.rules)
        self.answers = sorted(
            map(self._answer, self.analysis.tallies),
            key=lambda answer: (self.role(answer.tally.arm) != "harness", not answer.setbacks),
        )

    def pools(self, category: str | None) -> dict[tuple[str, str | None], list[Comparison]]:
        """Return a category's comparisons over several scenarios, by model and collection."""
        own = (each for each in self.analysis.comparisons if each.category == category)
        pools = grouped(own, attrgetter("model", "collection"))
        return {key: pool for key, pool in pools.items() if any(c.scenarios[1:] for c in pool)}

    def role(self, arm: str) -> str:
        spec = self.campaign.arms[arm].spec
        if spec.role == "baseline" and arm != self.analysis.baseline:
            return "second baseline"
        return f"control of {spec.controls}" if spec.controls else spec.role

    def category_of(self, scenario: str) -> str | None:
        return self.campaign.scenarios[scenario].spec.category

    @property
    def uncovered(self) -> list[str]:
        """The categories that no scenario names."""
        return [letter for letter in self.categories if not self.scenarios_in(letter)]

    def scenarios_in(self, category: str | None) -> list[str]:
        return [name for name in self.spec.scenarios if self.category_of(name) == category]

    def title(self, category: str | None) -> str:
        return f"{category} · {self.categories[category].name}" if category else "No category"

    def _answer(self, tally: VerdictCounts) -> Answer:
        analysis = self.analysis
        lost = Counter(loss.arm for loss in analysis.losses if loss.model == tally.model)
        counted = [
            each
            for each in analysis.comparisons
            if (each.model, each.arm) == (tally.model, tally.arm)
            if is_counted(each, analysis.rules)
        ]
        worse = [c for c in self._setbacks if (c.model, c.arm) == (tally.model, tally.arm)]
        differing = [c for c in counted if c.verdict in ("better", "worse") and c not in worse]
        preliminary = sum(each.preliminary for each in counted)
        return Answer(
            tally, worse, differing, preliminary, lost[tally.arm], lost[analysis.baseline]
        )


def _places(summary: Summary, rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
    """Yield all arms' results for each scenario on each model, to be shown side by side."""
    analysis, place_of = summary.analysis, attrgetter("scenario", "model")
    lists: dict[str, Sequence[Any]] = {"rows": rows, "comparisons": analysis.by_scenario}
    lists |= {n: getattr(analysis, n) for n in ("break_even", "determinism", "losses", "saturated")}
    by_place = {name: grouped(items, place_of) for name, items in lists.items()}
    for (scenario, model), groups in grouped(summary.groups, place_of).items():
        yield {
            "scenario": scenario,
            "model": model,
            "is_slice": groups[0].is_slice,
            "groups": groups,
            "metrics": tables.shown_metrics(groups),
            **{name: found.get((scenario, model), []) for name, found in by_place.items()},
        }


def _panels(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """Group comparisons into charts on a shared axis: one metric, model and pool of scenarios."""
    lost = {(c.model, c.category, c.collection, c.name) for c in comparisons if is_setback(c)}
    leading = (
        each
        for each in comparisons
        if each.primary
        or each.of_category
        or (each.name == "cost" and not each.category)
        # Wherever rules are checked: keeping them is what many a harness is for.
        or each.name == "violations"
        or (each.model, each.category, each.collection, each.name) in lost
    )
    ordered = sorted(leading, key=lambda c: (c.category or "~", c.collection or "", not c.primary))
    pools = grouped(ordered, attrgetter("model", "category", "collection", "name"))
    return [alike for pool in pools.values() for alike in _on_one_scale(pool)]


def _on_one_scale(pool: Sequence[Comparison]) -> Iterable[list[Comparison]]:
    # A comparison with no difference has nothing to draw, so it fits either scale.
    scale = next((each.scale for each in pool if each.difference is not None), pool[0].scale)
    return grouped(pool, lambda c: scale if c.difference is None else c.scale).values()


def _pins(summary: Summary) -> dict[str, list[tuple[str, str]]]:
    def owner(pin: tuple[str, str]) -> str:
        name, value = pin
        if not re.fullmatch("[0-9a-f]{64}", value):
            return "Settings and versions"
        found = re.match("(scenario|arm)s/([^/:]+)", name)
        return f"Content of the {found[1]} {found[2]}" if found else "Content of the tools"

    return grouped(summary.pins.items(), owner)

"""An execution's results, arranged for the site's pages and charts. No statistic is made here."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from pinbench.analysis.ablation import Ablation
from pinbench.analysis.adherence import in_a_sentence
from pinbench.analysis.headline import is_setback
from pinbench.analysis.metrics import Group
from pinbench.analysis.model import Comparison, Paired
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row, cost_of
from pinbench.analysis.summary import Summary, with_gaps
from pinbench.report import tables
from pinbench.report.leaderboard import without_excerpts
from pinbench.report.sections import parts_title, sections_of
from pinbench.report.site import paths
from pinbench.report.site.pairs import Pairing
from pinbench.report.tables import Linked
from pinbench.spec.campaign import is_half
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.observations import Cost
from pinbench.store.runs import StoredRun
from pinbench.store.usage import Tokens


def model_names(rows: Sequence[Row], stored: Mapping[str, StoredRun]) -> dict[str, str]:
    """Name each run's model by its label, and with its agent if the runs' agents differ."""
    agents = {row.model: stored[row.run].record.agent for row in rows}
    names = {row.model: row.label or row.model for row in rows}
    if len(set(agents.values())) > 1:
        names = {m: f"{name.rpartition('::')[2]} in {agents[m]}" for m, name in names.items()}
    # Two set-ups of one agent differ only in the names that the campaign gave them.
    is_clear = len(set(names.values())) == len(names)
    return {row.run: names[row.model] if is_clear else row.model for row in rows}


class Task(NamedTuple):
    """One arm's runs of a scenario, beside the baseline's if there are any."""

    group: Group
    against: Group | None
    pairing: Pairing | None
    """A pair of their runs to look at first: one whose results differ, if any does."""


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
        self,
        campaign: Campaign,
        execution: Execution,
        summary: Summary,
        rows: Sequence[Row],
        partners: Mapping[str, Sequence[Pairing]],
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
        self.places_of = grouped(self.places, itemgetter("scenario"))
        self.arm_differences = grouped(self.analysis.arm_differences, attrgetter("scenario"))
        self.panels = _panels(self.analysis.comparisons)
        self.has_margin = any(each.margin for each in self.analysis.comparisons)
        self.partners, self.summary = partners, summary
        self.models = model_names(rows, {run.record.id: run for run in self.started})
        self._names = {row.model: self.models[row.run] for row in rows}
        self.has_models = len(set(self.models.values())) > 1
        self.has_rules = any(row.rules for row in rows)
        self.has_pools = len({(row.collection, row.category) for row in rows}) > 1
        self.has_bounds = any(row.cost_is_bound for row in rows)
        self.breaking = [row for row in rows if "broken" in row.rules.values()]
        self.gaps, self.of_rules = with_gaps([], rows), list(in_a_sentence(summary.adherence))
        self._groups = grouped(rows, attrgetter("model", "arm"))
        self._cells = grouped(rows, attrgetter("model", "arm", "scenario"))

    def model_name(self, model: str) -> str:
        return self._names.get(model, model)

    def runs_link(self, model: str, arm: str, task: str | None = None, **more: str | None) -> str:
        """Return the address of some runs: the page of the only one, or else their list."""
        own = (
            self._cells.get((model, arm, task), []) if task else self._groups.get((model, arm), [])
        )
        if len(own) == 1:
            return paths.run(own[0].run)
        name = self.model_name(model) if self.has_models else None
        return paths.filtered(paths.EXECUTION, task=task, arm=arm, model=name, **more)

    def link_of(self, cell: str) -> str | None:
        """Return the address of what a cell of the report's tables names, if it names anything."""
        if isinstance(cell, Linked):
            is_rule = "rule" in cell.filters
            return self.rule_link(**cell.filters) if is_rule else self.runs_link(**cell.filters)
        return paths.run(cell) if cell in self.rows else None

    def rule_link(self, rule: str, model: str, told: str) -> str:
        """Return the address of a rule's violations in the runs that its verdict counts."""
        found = next(a for a in self.summary.adherence if (a.name, a.model) == (rule, model))
        arm = found.arm if told == "yes" else found.against
        arms = {"find": "-half-", "told": told} if found.arm == found.against else {"arm": arm}
        name = self.model_name(model) if self.has_models else None
        return paths.filtered(paths.VIOLATIONS, rule=rule, model=name, **arms)

    def arm_name(self, row: Row) -> str:
        """Name a run's arm, with all the halves of the mirror design as one."""
        arm = self.campaign.arms[row.arm]
        return f"halves of {arm.copy_of}" if arm.is_ablation and is_half(arm.name) else arm.name

    def side_link(self, comparison: Comparison, arm: str) -> str:
        """Return the address of what one arm's value in a comparison is the mean of."""
        only = comparison.scenarios[0] if len(comparison.scenarios) == 1 else None
        pool = None if only or not self.has_pools else self.pool_name(comparison)
        if comparison.name == "violations":
            model = self.model_name(comparison.model) if self.has_models else None
            return paths.filtered(paths.VIOLATIONS, task=only, arm=arm, model=model, kind=pool)
        return self.runs_link(comparison.model, arm, only, kind=pool)

    def is_drawn(self, comparison: Comparison) -> bool:
        """Whether a chart may show a comparison, and so link to its scenarios' differences."""
        is_main = (
            comparison.name in ("hidden_pass_rate", "tokens") or comparison.verdict == "better"
        )
        return is_main or any(comparison is each for panel in self.panels for each in panel)

    def pool_name(self, of: Row | Comparison) -> str:
        kind = self.categories[of.category].name if of.category else None
        return ", ".join(filter(None, [of.collection, kind])) or "Other"

    def tasks(self) -> Iterator[Task]:
        """Yield a line for each scenario, model and arm that is compared with the baseline."""
        for place in (each for each in self.places if not each["is_slice"]):
            own = [g for g in place["groups"] if not self.campaign.arms[g.arm].is_ablation]
            against = next((g for g in own if g.arm == self.analysis.baseline and own[1:]), None)
            for group in (group for group in own if group is not against):
                rows = self._cells[group.model, group.arm, group.scenario]
                pairings = (
                    each
                    for row in rows
                    for each in self.partners.get(row.run, ())
                    if against and each.against.arm == against.arm
                )
                yield Task(group, against, min(pairings, key=_is_alike, default=None))

    def totals(self) -> Iterator[tuple[Row, int, Cost, Cost, Tokens]]:
        """Yield for each arm and model: a row, its runs, their steps' and set-ups' cost, tokens."""
        for own in grouped(self.rows.values(), lambda r: (r.model, self.arm_name(r))).values():
            steps = Cost.sum(map(cost_of, own))
            setups = Cost.sum(cost_of(row.setup) for row in own)
            counts = {n: sum(getattr(row.tokens, n) for row in own) for n in Tokens.model_fields}
            yield own[0], len(own), steps, setups, Tokens(**counts)

    def costs(self) -> dict[tuple[str, str, str], list[Paired]]:
        """Return each scenario's two costs by model and arms, the largest increase first."""
        compared = (c for c in self.analysis.comparisons if c.name == "cost" and c.paired)
        return {
            key: sorted((p for c in own for p in c.paired), key=lambda p: p.against_value - p.value)
            for key, own in grouped(compared, attrgetter("model", "arm", "against")).items()
        }

    def parts_title(self, ablation: Ablation) -> str:
        return parts_title(ablation, self.summary).lower().replace(" ", "-")

    def had_part(self, row: Row, check: str) -> str:
        """Say whether a run's arm had the part that states a rule: "yes", "no" or ""."""
        checks = self.campaign.scenarios[row.scenario].spec.checks
        if not (name := next(each.part for each in checks if each.name == check)):
            return ""
        return (
            "yes" if any(p.name == name for p in self.campaign.arms[row.arm].spec.parts) else "no"
        )

    def rule_counts(self) -> dict[str, dict[str, Counter[str]]]:
        """Count the violations and the runs of each status, by rule and arm. Halves are one arm."""
        counts: dict[str, dict[str, Counter[str]]] = {}
        for row in self.rows.values():
            for rule, status in row.rules.items():
                own = counts.setdefault(rule, {}).setdefault(self.arm_name(row), Counter())
                own[status] += 1
                own["violations"] += sum(
                    s.checks[rule].violations for s in row.steps if rule in s.checks
                )
        return counts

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


def _is_alike(pairing: Pairing) -> bool:
    return len({(row.passed, row.violations, row.outcome) for row in pairing}) == 1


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

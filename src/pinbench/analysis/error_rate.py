"""A report's one error rate: its families of verdicts, and the looks that an execution has taken.

The primary comparisons, the rules and the parts each get an equal share of 5%.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean

from pinbench.analysis.deviations import builds_with_runs
from pinbench.analysis.estimates import ALPHA, FEWEST
from pinbench.analysis.looks import FIRST_LOOK, Looks
from pinbench.analysis.model import Comparison
from pinbench.analysis.record import design_of, grouped
from pinbench.analysis.rows import Row
from pinbench.errors import listed
from pinbench.running.context import Cell, ordered_cells
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.observations import StoppableStage


def families_of(campaign: Campaign) -> list[str]:
    """Name the families of verdicts that share the error rate. A study's parts count at once."""
    spec, checks = campaign.spec, (c for s in campaign.scenarios.values() for c in s.spec.checks)
    has_parts = any(campaign.arms[name].spec.parts[1:] for name in spec.arms)
    planned = {
        "primary comparisons": bool(design_of(campaign).pairs(())),
        "rules": any(check.part for check in checks),
        "parts": bool(spec.ablate or (spec.study and has_parts)),
    }
    return [name for name, is_planned in planned.items() if is_planned]


def first_share(campaign: Campaign) -> float:
    """Return each family's significance level at the planned size, as a share of 5%."""
    return FIRST_LOOK / max(1, len(families_of(campaign)))


def passed_on(looks: Looks, families: int, comparisons: Sequence[Comparison]) -> Looks:
    """Add the primary comparisons' share to another family's, if all of them show an effect."""
    primary = {each.verdict for each in comparisons if each.decides}
    is_spare = families > 1 and primary and primary <= {"better", "worse"}
    return looks.split(1 - 1 / families) if is_spare else looks


def statement(families: Sequence[str], look: int) -> str:
    """Say what error rate the verdicts hold."""
    text = (
        f"If nothing has any effect, the chance that any verdict on the {listed(list(families))} "
        f"claims one is at most {ALPHA:.0%}, however often runs are added."
    )
    later = f" Runs were added after results existed, so this is look {look}, which is stricter."
    return text + later if look > 1 else text


@dataclass(frozen=True)
class LooksTaken:
    """The looks at the arms that are compared, and at those that leave parts out."""

    comparison: Looks
    ablation: Looks
    planned_runs: int
    """The campaign's runs, with those that an early stop spared."""


def looks_of(campaign: Campaign, execution: Execution, rows: Sequence[Row]) -> LooksTaken:
    """Read from an execution's builds how often its campaign grew after results existed."""
    spec, first = campaign.spec, first_share(campaign)
    cells = ordered_cells(spec, campaign.arms_for)
    compared = (cell for cell in cells if cell.model in spec.models)
    by_stage = grouped(compared, lambda cell: campaign.stage_of(cell.arm))
    scored, baseline = {row.run for row in rows}, design_of(campaign).baseline
    records = (run.record for run in execution.runs.values() if run.record.id in scored)
    made = {Cell.of(record): record.build for record in records}
    asked: dict[tuple[str, object], int] = {}
    for number, build in builds_with_runs(execution).items():
        for cell in map(Cell.parse, build.order):
            if cell.arm in campaign.arms:
                asked.setdefault((campaign.stage_of(cell.arm), cell.set_of_arms), number)

    def looks(stage: StoppableStage) -> Looks:
        added: dict[tuple[str, str, int], int] = {}
        planned = by_stage.get(stage, [])
        for own in grouped(planned, lambda cell: cell.model).values():
            # A changed harness asks a new question, although the baseline keeps its older runs.
            is_alone = len(spec.arms) == 1
            shown = {made[c] for c in own if c in made and (c.arm != baseline or is_alone)}
            sets = dict.fromkeys(cell.set_of_arms for cell in own)
            first_shown = {each: _next(shown, asked.get((stage, each), inf)) for each in sets}
            by_build = grouped(sets, first_shown.__getitem__)
            look, so_far = 1, []
            for build in sorted(by_build):
                added |= dict.fromkeys(by_build[build], look)
                so_far += [scenario for scenario, _, _ in by_build[build]]
                look += _could_decide(campaign, stage, so_far)
        by_look = grouped(planned, lambda cell: added[cell.set_of_arms])
        finished = [fmean(cell in made for cell in by_look[look]) for look in sorted(by_look)]
        while finished[1:] and not finished[-1]:
            finished.pop()
        return Looks(first, finished or [1], {each: n for each, n in added.items() if n > 1})

    return LooksTaken(looks("comparison"), looks("ablation"), len(cells))


def _next(builds: Collection[int], since: float) -> float:
    return min((build for build in builds if build >= since), default=inf)


def _could_decide(campaign: Campaign, stage: StoppableStage, scenarios: Sequence[str]) -> bool:
    """Whether so many runs of each arm could give a verdict. A smaller trial spends no error."""

    def pool(name: str) -> object:
        scenario = campaign.scenarios[name].spec
        return None if stage == "ablation" else (scenario.collection, scenario.category)

    largest = max(map(len, grouped(scenarios, pool).values()))
    # The rules are judged across pools, by an exact test that needs six tasks.
    return largest >= FEWEST or len(set(scenarios)) >= 2 * FEWEST

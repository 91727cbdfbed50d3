"""What is shown before money is spent: changed pins, planned runs, their cost and their power."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from math import fsum
from operator import attrgetter
from statistics import fmean

from pinbench.analysis.advice import is_within_reach
from pinbench.analysis.power import Outlook
from pinbench.analysis.record import COMPARED, grouped
from pinbench.analysis.rows import Row
from pinbench.errors import count, listed
from pinbench.pinning.inputs import Difference, Reach
from pinbench.report.tables import Table
from pinbench.report.text import columns, wrapped
from pinbench.report.words import cost_text, money
from pinbench.running.context import Cell, ordered_cells
from pinbench.running.estimate import Estimator, basis_of, total_usd
from pinbench.running.plan import Forecast
from pinbench.spec.campaign import Budget, CampaignSpec, is_half, is_scripted, without_agent
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.observations import Cost
from pinbench.store.runs import StoredRun

_MOST_LINES = 40
_ASSUMED = (
    "Until the variation between runs is measured, each run is assumed to pass all of its tests or "
    "none, and scenarios to differ widely in difficulty. Partial scores may need fewer runs."
)


def difference_lines(
    campaign: Campaign, execution: Execution, found: Sequence[Difference], reads_solution: bool
) -> list[str]:
    """Return a line for each changed pin, saying what would be run or scored again."""
    cells = set(ordered_cells(campaign.spec, campaign.arms_for))
    newest = {Cell.of(run.record): run for run in execution.runs.values() if run.steps}
    runs = [run for cell, run in newest.items() if cell in cells]
    stored = Counter(Cell.of(run.record) for run in execution.runs.values() if run.steps)
    had_others = {cell for cell, number in stored.items() if number > 1}
    estimator = cache(lambda: Estimator(campaign, current=execution))
    body = [
        [
            each.input,
            each.change,
            _listed_or_not(each, cells, newest, estimator, campaign.spec.budget)
            or _consequence(campaign, each.reach, runs, had_others, reads_solution),
        ]
        for each in found
    ]
    return columns(Table(["", "", ""], body), indent="")


def _listed_or_not(
    difference: Difference,
    cells: Collection[Cell],
    stored: Mapping[Cell, StoredRun],
    estimator: Callable[[], Estimator],
    budget: Budget,
) -> str | None:
    """Say what adding or removing a whole scenario, arm or model does. None for other changes."""
    whole = re.fullmatch(r"(scenario|arm)s/([^/:]+)|(model) (.+)", difference.input)
    if not whole or difference.change not in ("added", "removed"):
        return None
    kind, name = filter(None, whole.groups())
    if difference.change == "added":
        new = [cell for cell in cells if getattr(cell, kind) == name and cell not in stored]
        likely = [estimator().of(cell.scenario, cell.arm, cell.model) for cell in new]
        usd = money(total_usd(likely), budget)
        cost = f"about {usd}" if all(each.runs for each in likely) else f"an assumed {usd}"
        return f"{count(len(new), 'more run')} would be made, for {cost}" if new else None
    if left := sum(getattr(cell, kind) == name for cell in stored):
        return f"{count(left, 'stored run')} would leave the results, and stay on disk"
    return "no stored run depends on it"


def _consequence(
    campaign: Campaign,
    reach: Reach,
    runs: Sequence[StoredRun],
    had_others: Collection[Cell],
    reads_solution: bool,
) -> str:
    if reach.nodes == "report":
        return "the report would be written again (free)"
    if reach.nodes == "prices":
        return "stored runs keep the cost that they were counted at"
    arms = campaign.arms
    runs = [run for run in runs if run.record.environment.sandbox in reach.sandboxes]
    runs = [run for run in runs if reach.scenario in (None, run.record.scenario)]
    models = {
        model
        for model in {run.record.model for run in runs}
        if reach.provider in (None, without_agent(model).partition("/")[0])
        and reach.agent in (None, campaign.spec.further_agent(model) or "")
    }
    runs = [run for run in runs if run.record.model in models]
    own = [run for run in runs if reach.arm in (None, run.record.arm)]
    again: list[StoredRun] = []
    sources = {reach.arm}
    if reach.nodes == "runs":
        again = own
    elif reach.nodes == "set-ups":
        again = [run for run in own if arms[run.record.arm].spec.setup]
        sources = {name for name, arm in arms.items() if arm.spec.setup}
    elif reach.nodes == "solution":
        again = [run for run in own if is_scripted(run.record.model) or reads_solution]
    controls = []
    if reach.nodes in ("runs", "set-ups", "control"):
        controls = [r for r in runs if arms[r.record.arm].spec.generated_from in sources - {None}]
    if reach.nodes == "control":
        controls += [run for run in own if arms[run.record.arm].spec.generated_from]

    parts = []
    if again:
        spent = cost_text(Cost.sum(run.cost for run in again), campaign.spec.budget)
        may_return = any(Cell.of(run.record) in had_others for run in again)
        unless = " unless earlier ones match the new pins" if may_return else ""
        parts.append(f"{count(len(again), 'run')} would run again (last time: {spent}){unless}")
    if controls:
        parts.append(f"{count(len(controls), 'control run')} would if the control's text changes")
    if runs and not again and reach.nodes in ("scores", "solution") and reach.arm is None:
        parts.append(f"up to {count(len(runs), 'run')} would be scored again (free)")
    return ", and ".join(parts) or "no stored run depends on it"


def forecast_text(
    name: str, planned: int, pending: Sequence[Forecast], spent: Cost, spec: CampaignSpec
) -> str:
    """Describe the runs that a build would start, why each is needed, and the estimated cost."""
    done, budget = planned - len(pending), spec.budget
    lines = [f"{name}: {count(planned, 'run')}, {done} finished, {len(pending)} to run."]
    if not pending:
        return lines[0]
    groups = grouped(
        pending, attrgetter("run.cell.scenario", "run.cell.arm", "run.cell.model", "reason")
    )
    body = [
        [scenario, arm, spec.labels.get(model, model), str(len(runs)), why, _expected(runs, budget)]
        for (scenario, arm, model, why), runs in sorted(groups.items())
    ]
    lines += columns(
        Table(["Scenario", "Arm", "Model", "Runs", "Why", "Estimate"], body[:_MOST_LINES])
    )
    if len(body) > _MOST_LINES:
        lines.append(f"  and {len(body) - _MOST_LINES} more lines like these")
    worst = fsum(each.worst_usd for each in pending)
    lines.append(
        f"Estimate: {_expected(pending, budget)}. With every run at its cap: "
        f"{money(worst, budget)}. Spent so far: {cost_text(spent, budget)}."
    )
    lines.append(wrapped(f"The estimate rests on {basis_of(each.expected for each in pending)}."))
    return "\n".join(lines + _against_budget(pending, spent, budget))


def _expected(runs: Sequence[Forecast], budget: Budget) -> str:
    return f"about {money(total_usd(each.expected for each in runs), budget)}"


def _against_budget(pending: Sequence[Forecast], spent: Cost, budget: Budget) -> list[str]:
    # An assumption is too weak a reason to withhold the warning.
    likely = (each.expected.usd if each.expected.runs else each.worst_usd for each in pending)
    total = (spent.usd + fsum(likely)) * budget.per_usd
    ceiling = f"{budget.ceiling:,.2f} {budget.currency}"
    if total > budget.ceiling:
        return [f"Warning: the campaign may stop at its ceiling of {ceiling} before it is done."]
    if budget.warn is not None and total > budget.warn:
        level = f"{budget.warn:,.2f} {budget.currency}"
        return [f"Warning: the total may pass {level}. The ceiling is {ceiling}."]
    return [f"The ceiling is {ceiling}."]


def outlook_text(
    outlooks: Sequence[Outlook],
    spec: CampaignSpec,
    pending: Sequence[Forecast],
    rows: Sequence[Row],
) -> str:
    """Describe the smallest gain that the campaign can detect, and what the wanted one takes."""
    if not outlooks:
        return ""
    known = [(r.model, r.scenario, r.cost_with_setup_usd) for r in rows if not r.cost_is_bound] + [
        (each.run.cell.model, each.run.cell.scenario, each.expected.usd)
        for each in pending
        if not each.run.stored
    ]
    costs = {
        place: fmean(usd for *_, usd in own)
        for place, own in grouped(known, lambda each: each[:2]).items()
    }
    notes = [
        "These figures are for hidden tests (M-Q1), in percentage points. To detect a gain means "
        "to find it 4 times in 5, with a 5% risk of a false alarm."
    ]
    if not all(each.is_measured for each in outlooks):
        notes.append(_ASSUMED)
    if others := sorted({each.primary for each in outlooks} - {"M-Q1"}):
        names = listed([f"{COMPARED[id].label.lower()} ({id})" for id in others])
        notes.append(f"There is no such estimate for {names}.")
    pools = (line for each in outlooks[:_MOST_LINES] for line in _outlook(each, spec, costs))
    return "\n".join(["What this campaign could detect:", *pools, wrapped(" ".join(notes))])


def _outlook(
    outlook: Outlook, spec: CampaignSpec, costs: Mapping[tuple[str, str], float]
) -> Iterator[str]:
    size, names = outlook.size, outlook.scenarios
    pool = ", ".join(filter(None, [outlook.collection, outlook.category])) or "no category"
    title = pool if names[1:] else names[0]
    if len(spec.models) > 1:
        title += f" on {spec.labels.get(outlook.model, outlook.model)}"
    found = "too few runs to detect any gain"
    if outlook.smallest is not None:
        found = f"a gain of {outlook.smallest * 100:.3g} points or more"
    if outlook.is_measured:
        found += ", going by the runs so far"
    yield f"  {title} ({_size(size.scenarios, size.repetitions)}): {found}."

    priced = [costs[outlook.model, name] for name in names if (outlook.model, name) in costs]
    halves = sum(map(is_half, spec.arms))
    usd = (len(spec.arms) - halves + min(2, halves)) * (
        fmean(priced) if priced else spec.caps.run_cost_usd
    )
    total = "about {} in all" if priced else "{} with every run at its cap"
    ways = [
        f"{_size(k, runs)} ({total.format(money(k * runs * usd, spec.budget))})"
        for k, runs in (
            (size.scenarios, outlook.repetitions_for_wanted),
            (outlook.scenarios_for_wanted, size.repetitions),
        )
        if k and runs and is_within_reach(k, runs)
    ]
    needs = ",\n      or ".join(dict.fromkeys(ways)) or "more runs than is practical"
    yield f"    Detecting {spec.wanted_effect * 100:g} points would take {needs}."


def _size(scenarios: int, runs: int) -> str:
    return f"{scenarios:,} scenario{'' if scenarios == 1 else 's'}, {count(runs, 'run')} each"

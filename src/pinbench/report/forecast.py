"""What a build is about to run, why, and what that may cost.

Differences between pins, each with what it will cost.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import fsum
from statistics import fmean

from pinbench.analysis.power import Outlook
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.errors import count
from pinbench.pinning.inputs import Difference, Reach
from pinbench.report.tables import Table
from pinbench.report.text import columns, wrapped
from pinbench.report.words import cost_text, is_within_reach, money
from pinbench.running.context import Cell, ordered_cells
from pinbench.running.plan import Forecast
from pinbench.spec.campaign import Budget, CampaignSpec, is_scripted
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.observations import Cost
from pinbench.store.runs import StoredRun


def difference_lines(
    campaign: Campaign, execution: Execution, found: Sequence[Difference], reads_solution: bool
) -> list[str]:
    """A line for each difference, unindented."""
    cells = set(ordered_cells(campaign.spec))
    newest = {Cell.of(run.record): run for run in execution.runs.values() if run.steps}
    runs = [run for cell, run in newest.items() if cell in cells]
    stored = Counter(Cell.of(run.record) for run in execution.runs.values() if run.steps)
    had_others = {cell for cell, number in stored.items() if number > 1}
    body = [
        [
            each.input,
            each.change,
            _listed_or_not(each, cells, newest)
            or _consequence(campaign, each.reach, runs, had_others, reads_solution),
        ]
        for each in found
    ]
    return columns(Table(["", "", ""], body), indent="")


def _listed_or_not(
    difference: Difference, cells: Collection[Cell], stored: Mapping[Cell, StoredRun]
) -> str | None:
    """For a whole scenario, arm or model that came or went."""
    whole = re.fullmatch(r"(scenario|arm)s/([^/:]+)|(model) (.+)", difference.input)
    if not whole or difference.change not in ("added", "removed"):
        return None
    kind, name = filter(None, whole.groups())
    if difference.change == "added":
        new = sum(getattr(cell, kind) == name and cell not in stored for cell in cells)
        return f"{count(new, 'more run')} would be made" if new else None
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
    runs = [r for r in runs if reach.provider in (None, r.record.model.partition("/")[0])]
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
        unless = " unless earlier ones fit again" * may_return
        parts.append(f"{count(len(again), 'run')} would run again (last time: {spent}){unless}")
    if controls:
        parts.append(f"{count(len(controls), 'control run')} would if the control's text changes")
    if runs and not again and reach.nodes in ("scores", "solution") and reach.arm is None:
        parts.append(f"up to {count(len(runs), 'run')} would be scored again (free)")
    return ", and ".join(parts) or "no stored run depends on it"


_MOST_LINES = 40
_ASSUMED = (
    "Until runs show the noise, each is assumed to pass or fail whole, and scenarios to vary "
    "widely in difficulty. Graded scores are less noisy."
)


def forecast_text(
    name: str,
    planned: int,
    pending: Sequence[Forecast],
    spent: Cost,
    budget: Budget,
    labels: Mapping[str, str] | None = None,
) -> str:
    """The runs to start, grouped by place and reason, then the estimate."""
    done = planned - len(pending)
    lines = [f"{name}: {count(planned, 'run')}, {done} finished, {len(pending)} to run."]
    if not pending:
        return lines[0]
    groups: dict[tuple[str, str, str, str], list[Forecast]] = {}
    for each in pending:
        cell = each.run.cell
        groups.setdefault((cell.scenario, cell.arm, cell.model, each.reason), []).append(each)
    body = [
        [
            scenario,
            arm,
            (labels or {}).get(model, model),
            str(len(runs)),
            why,
            _expected(runs, budget),
        ]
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
    return "\n".join(lines + _against_budget(pending, spent, budget))


def _expected(runs: Sequence[Forecast], budget: Budget) -> str:
    known = [each.expected_usd for each in runs if each.expected_usd is not None]
    if not known:
        return "no data"
    about = f"about {money(fsum(known), budget)}"
    if len(known) == len(runs):
        return about
    return f"{about} for {count(len(known), 'run')}, and no data for {len(runs) - len(known)}"


def _against_budget(pending: Sequence[Forecast], spent: Cost, budget: Budget) -> list[str]:
    likely = (
        each.worst_usd if each.expected_usd is None else each.expected_usd for each in pending
    )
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
    """The smallest effect that the campaign could detect, and what the wanted one would take."""
    if not outlooks:
        return ""
    known = [
        (r.model, r.scenario, r.cost_usd + r.setup.cost_usd) for r in rows if not r.cost_is_bound
    ] + [
        (each.run.cell.model, each.run.cell.scenario, each.expected_usd)
        for each in pending
        if each.expected_usd is not None and not each.run.stored
    ]
    costs = {
        place: fmean(usd for *_, usd in own)
        for place, own in grouped(known, lambda each: each[:2]).items()
    }
    body = [_outlook_line(each, spec, costs) for each in outlooks[:_MOST_LINES]]
    wanted = f"To detect {spec.wanted_effect * 100:g} points"
    head = ["Pool", "Scenarios x runs", "Smallest effect", wanted, "That costs, in all"]
    notes = [
        "These hold for hidden tests (M-Q1), found 4 times in 5 with a 5% risk of a false alarm.",
        *[_ASSUMED] * any(not each.is_measured for each in outlooks),
        *["Measured noise is that of the runs so far."] * any(e.is_measured for e in outlooks),
    ]
    if others := sorted({each.primary for each in outlooks} - {"M-Q1"}):
        notes.append(f"Nothing is known beforehand of the noise of {' and '.join(others)}.")
    title = "What this campaign could detect:"
    return "\n".join([title, *columns(Table(head, body)), wrapped(" ".join(notes))])


def _outlook_line(
    outlook: Outlook, spec: CampaignSpec, costs: Mapping[tuple[str, str], float]
) -> list[str]:
    size, names = outlook.size, outlook.scenarios
    model = spec.labels.get(outlook.model, outlook.model)
    pool = ", ".join(filter(None, [outlook.collection, outlook.category])) or "unlabelled"
    smallest = "none" if outlook.smallest is None else f"{outlook.smallest * 100:.3g} points"
    ways = [
        (size.scenarios, outlook.repetitions_for_wanted),
        (outlook.scenarios_for_wanted, size.repetitions),
    ]
    possible = [(k, runs) for k, runs in ways if k and runs and is_within_reach(k, runs)]
    priced = [costs[outlook.model, name] for name in names if (outlook.model, name) in costs]
    each = fmean(priced) if priced else spec.caps.run_cost_usd
    totals = [money(k * runs * len(spec.arms) * each, spec.budget) for k, runs in possible]
    sums = " or ".join(totals)
    total = f"about {sums}" if priced else f"{sums} with every run at its cap"
    return [
        (pool if names[1:] else names[0]) + f" on {model}" * (len(spec.models) > 1),
        f"{size.scenarios} x {size.repetitions}",
        smallest + ", measured noise" * outlook.is_measured,
        " or ".join(f"{k:,} x {runs:,}" for k, runs in possible) or "beyond reach",
        total if totals else "",
    ]

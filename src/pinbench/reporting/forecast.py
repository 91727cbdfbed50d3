"""What a build is about to run, why, and what that may cost."""

from collections.abc import Mapping, Sequence
from math import fsum
from statistics import fmean

from pinbench.analysis.outlook import Outlook
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.errors import count
from pinbench.reporting.tables import Table
from pinbench.reporting.terminal import columns, wrapped
from pinbench.reporting.words import cost_text, is_within_reach, money
from pinbench.running.plan import Forecast
from pinbench.spec.campaign import Budget, CampaignSpec
from pinbench.store.observations import Cost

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

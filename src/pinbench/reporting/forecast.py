"""What a build is about to run, why, and what that may cost."""

from collections.abc import Sequence
from math import fsum

from pinbench.errors import count
from pinbench.reporting.tables import Table
from pinbench.reporting.terminal import columns
from pinbench.reporting.words import cost_text, money
from pinbench.running.plan import Forecast
from pinbench.spec.campaign import Budget
from pinbench.store.observations import Cost

_MOST_LINES = 40


def forecast_text(
    name: str, planned: int, pending: Sequence[Forecast], spent: Cost, budget: Budget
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
        [scenario, arm, model, str(len(runs)), reason, _expected(runs, budget)]
        for (scenario, arm, model, reason), runs in sorted(groups.items())
    ]
    lines += columns(
        Table(["Scenario", "Arm", "Model", "Runs", "Why", "Estimate"], body[:_MOST_LINES])
    )
    if len(body) > _MOST_LINES:
        lines.append(f"  and {len(body) - _MOST_LINES} more lines like these")
    worst = fsum(each.worst_usd for each in pending)
    lines.append(
        f"Estimate: {_expected(pending, budget)}. At worst, with every run at its cap: "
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

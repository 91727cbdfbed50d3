"""Differences between pins, each with what it will cost."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from pinbench.errors import count
from pinbench.pinning.differences import Difference, Reach
from pinbench.reporting.tables import Table
from pinbench.reporting.terminal import columns
from pinbench.reporting.words import cost_text
from pinbench.running.cells import Cell, ordered_cells
from pinbench.spec.campaign import is_scripted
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

"""The report's section on the rewards of Harbor tasks."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table

_NOTE = (
    "Each mean is over the tasks' own means, and a run without that reward counts as 0. "
    "Rewards get no verdict: the comparison is of the tasks that were resolved."
)
_ERRORS = "The tests gave these runs no reward, so each counts as a failure."


def reward_sections(_: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    body = []
    for (model, arm), own in sorted(grouped(rows, lambda row: (row.model, row.arm)).items()):
        for name in sorted({name for row in rows for name in row.rewards or ()}):
            tasks = {row.scenario for row in rows if name in (row.rewards or ())}
            runs = [row for row in own if row.scenario in tasks]
            by_task = grouped(runs, lambda row: row.scenario).values()
            means = [fmean((r.rewards or {}).get(name, 0) for r in each) for each in by_task]
            mean = f"{fmean(means):.4g}" if means else "-"
            got = sum(name in (row.rewards or ()) for row in runs)
            body.append([own[0].label or model, arm, name, mean, f"{got} of {len(runs)}"])
    blocks: list[str | Table] = []
    if body:
        blocks += [Table(["Model", "Arm", "Reward", "Mean", "Runs that have it"], body), _NOTE]
    if errors := [[row.run, row.flags["no-reward"]] for row in rows if "no-reward" in row.flags]:
        blocks += [_ERRORS, Table(["Run", "Why"], errors)]
    if blocks:
        yield Section("Rewards", blocks)

"""The report's section on the rewards of Harbor tasks."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table

_NOTE = (
    "Each mean is over the tasks' own means, and leaves out the runs without that reward. "
    "Rewards get no verdict: the comparison is of the tasks that were resolved."
)
_ERRORS = "These runs have no reward, which is an error. No pass rate counts them."


def reward_sections(_: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    body = []
    for (model, arm), own in sorted(grouped(rows, lambda row: (row.model, row.arm)).items()):
        for name in sorted({name for row in rows for name in row.rewards or ()}):
            tasks = {row.scenario for row in rows if name in (row.rewards or ())}
            runs = [row for row in own if row.scenario in tasks]
            got = [(r.scenario, r.rewards[name]) for r in runs if r.rewards and name in r.rewards]
            by_task = grouped(got, lambda each: each[0]).values()
            means = [fmean(value for _, value in each) for each in by_task]
            mean = f"{fmean(means):.4g}" if means else "-"
            body.append([own[0].label or model, arm, name, mean, f"{len(got)} of {len(runs)}"])
    blocks: list[str | Table] = []
    if body:
        blocks += [Table(["Model", "Arm", "Reward", "Mean", "Runs that have it"], body), _NOTE]
    if errors := [[row.run, row.flags["no-reward"]] for row in rows if "no-reward" in row.flags]:
        blocks += [_ERRORS, Table(["Run", "Why"], errors)]
    if blocks:
        yield Section("Rewards", blocks)

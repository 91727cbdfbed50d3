"""Results as lines of plain text."""

from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting import tables
from pinbench.reporting.markdown import COMPARED, NO_VERDICT
from pinbench.reporting.tables import Table
from pinbench.reporting.words import cost_text

_SHOWN = (*COMPARED, "holdout_pass_rate", "regressions", "wall_time", "turns")
_MOST_COMPARISONS = 12


def columns(table: Table, indent: str = "  ") -> list[str]:
    """A table in aligned columns. A head with no text is left out."""
    lines = [table.head, *table.body] if any(table.head) else table.body
    if not table.body:
        return []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [(indent + "   ".join(map(str.ljust, cells, widths))).rstrip() for cells in lines]


def comparison(summary: Summary, flagged_runs: int) -> str:
    """The heart of the report."""
    lines = [f"{summary.campaign}, execution {summary.execution}: {summary.agent}"]
    compared = tables.comparisons(summary)
    for title, groups in compared[:_MOST_COMPARISONS]:
        lines += ["", title, *columns(tables.by_arm(summary, groups, _SHOWN))]
        if differences := columns(tables.against(summary, groups, COMPARED)):
            lines += ["", *differences]
    if len(compared) > _MOST_COMPARISONS:
        lines += ["", f"The report has {len(compared) - _MOST_COMPARISONS} more of these."]
    lines += ["", *[NO_VERDICT] * bool(summary.differences), *summary.warnings]
    if flagged_runs:
        lines.append(f"The report has warnings about {count(flagged_runs, 'run')}.")
    lines.append(
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} scored. "
        f"Spent: {cost_text(summary.spending.total, summary.budget)} at API prices."
    )
    return "\n".join(lines)

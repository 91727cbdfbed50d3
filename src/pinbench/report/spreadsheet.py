"""The results as CSV, for a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence

from pinbench.analysis.metrics import METRICS, Metric
from pinbench.analysis.rows import Row
from pinbench.report.words import plain

Cell = str | int | float | None

_FIELDS = (
    *("run", "scenario", "collection", "category", "arm", "model", "repetition"),
    *("outcome", "loss", "passed", "total", "rules_checked", "retries", "final_tree"),
)
_SUFFIXES = {"usd": "_usd", "seconds": "_seconds"}

# Where the locale splits cells at semicolons, quotes do not keep the rest of a text in its cell.
_FORMULA = re.compile('(^|[;,])(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])')


def csv_text(rows: Sequence[Row], label: str | None = None) -> str:
    """Return the results as CSV, a line a run. Texts are quoted; an unknown value is empty."""
    head = [*_FIELDS, *map(_column, METRICS.values())]
    head += ["cost_is_bound", "cost_at_least_usd", "setup_cost_is_bound", "warnings", "notice"]
    head += ["checks_not_measured", "cost_is_unknown"]
    rewards = sorted({name for row in rows for name in row.rewards or ()})
    head += [name if name == "reward" else f"reward:{name}" for name in rewards]
    lines: list[list[Cell]] = [[*head, "label"] if label else [*head]]
    for row in rows:
        lines.append(
            [
                *(getattr(row, name) for name in _FIELDS),
                *(None if each.is_unknown(row) else each.of(row) for each in METRICS.values()),
                *(int(row.cost_is_bound), row.cost_at_least_usd, int(row.setup.cost_is_bound)),
                *(" ".join(row.flags.values()), row.notice, " ".join(row.not_measured)),
                int(row.cost_is_unknown),
                *((row.rewards or {}).get(name) for name in rewards),
                *([label] if label else []),
            ]
        )
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows([inert(c) if isinstance(c, str) else c for c in line] for line in lines)
    return text.getvalue()


def inert(text: str) -> str:
    """Make a text safe for a CSV cell: one line, and an apostrophe before any formula."""
    return _FORMULA.sub(r"\1'", " ".join(plain(text).split()))


def _column(metric: Metric) -> str:
    return metric.name + _SUFFIXES.get(metric.unit, "")

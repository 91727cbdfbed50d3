"""report.md."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting import tables
from pinbench.reporting.tables import Table
from pinbench.reporting.text import plain

COMPARED = ("hidden_pass_rate", "violations", "decision_consistency", "cost")
NO_VERDICT = "Differences of means are no verdicts: noise between runs alone can make them."

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")
_MOST_LISTED = 50


def report(summary: Summary, rows: Sequence[Row]) -> str:
    return "\n\n".join(filter(None, _blocks(summary, rows))) + "\n"


def _blocks(summary: Summary, rows: Sequence[Row]) -> Iterator[str]:
    yield f"# {_text(summary.campaign)}, execution {summary.execution}"
    if summary.notice:
        yield f"> **{summary.notice}**"
    yield (
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} by "
        f"{_text(summary.agent)}, scored under rules {summary.rules}. "
        f"Each value is a mean, with its range where the runs differ. {NO_VERDICT}"
    )
    for title, groups in tables.comparisons(summary):
        yield f"## {_text(title)}"
        yield _table(tables.by_arm(summary, groups))
        compared = _table(tables.against(summary, groups, COMPARED))
        yield compared or ("" if groups[0].is_slice else "No comparison: a side has no result.")
        place = groups[0].scenario, groups[0].model
        own = [row for row in rows if (row.scenario, row.model) == place]
        yield _table(tables.runs(summary, own))
        yield _table(tables.findings(own))
    flags = [f"{row.run}: {text}" for row in rows for text in row.flags.values()]
    yield from _section("Warnings", _list([*summary.warnings, *flags]))
    yield from _section("Runs with no result yet", _list(summary.unfinished, _MOST_LISTED))
    yield from _section("Attempts that gave no result", _table(tables.mishaps(summary)))
    yield from _section("Superseded runs", _list([each.run for each in summary.superseded]))
    budget = summary.budget
    rate = "" if budget.currency == "USD" else f" 1 USD is {budget.per_usd:g} {budget.currency}."
    yield "## Spending"
    yield f"At API prices. The ceiling is {budget.ceiling:,.2f} {budget.currency}.{rate}"
    yield _table(tables.spending(summary))
    shortened = [
        [k, re.sub(r"^([0-9a-f]{12})[0-9a-f]{52}$", r"\1", v)] for k, v in summary.pins.items()
    ]
    yield from _section("Pins", _table(Table(["Input", "Pin"], shortened)))


def _section(title: str, body: str) -> list[str]:
    return [f"## {title}", body] if body else []


def _text(text: str) -> str:
    """Text that stays text, inside one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain(text).split()))


def _list(items: Sequence[str], most: int | None = None) -> str:
    shown = items[:most]
    more = [f"and {len(items) - len(shown)} more"] * (len(shown) < len(items))
    return "\n".join(f"- {_text(item)}" for item in [*shown, *more])


def _table(table: Table) -> str:
    def line(cells: Iterable[str]) -> str:
        return f"| {' | '.join(map(_text, cells))} |"

    lines = [line(table.head), "|---" * len(table.head) + "|", *map(line, table.body)]
    return "\n".join(lines) if table.body else ""

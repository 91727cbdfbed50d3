"""report.md."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting import tables, verdict_tables
from pinbench.reporting.tables import Table
from pinbench.reporting.text import plain

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")
_MOST_LISTED = 50
_HOW_TO_READ = (
    "An arm is better or worse only where the 95% interval rules out that there is no difference. "
    "Inconclusive does not mean equal. Only primary verdicts are corrected for the number of arms."
)


def report(summary: Summary, rows: Sequence[Row]) -> str:
    return "\n\n".join(filter(None, _blocks(summary, rows))) + "\n"


def _blocks(summary: Summary, rows: Sequence[Row]) -> Iterator[str]:
    yield f"# {_text(summary.campaign)}, execution {summary.execution}"
    if summary.notice:
        yield f"> **{summary.notice}**"
    analysis, budget = summary.analysis, summary.budget
    yield _list(analysis.headline)
    yield (
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} by "
        f"{_text(summary.agent)}, scored under rules {summary.rules}. "
        + (verdict_tables.V1_CAVEAT if summary.rules == "v1" else _HOW_TO_READ)
    )
    yield from _verdicts(summary)
    yield from _section("Deviations", _list([each.text for each in analysis.deviations]))
    yield from _section("Losses", _table(verdict_tables.losses(analysis)))
    yield from _section("Slices, with no verdict", _table(verdict_tables.slices(analysis, budget)))
    yield from _section("Break-even (M-K4)", _table(verdict_tables.break_even(analysis, budget)))
    yield from _section("Determinism", _table(verdict_tables.determinism(analysis)))
    after_setup = _table(verdict_tables.after_setup(analysis))
    yield from _section("Differences from the baseline after set-up", after_setup)
    for title, groups in tables.comparisons(summary):
        yield f"## {_text(title)}"
        yield "Each value is a mean. Where the runs differ, their range and median follow."
        yield _table(tables.by_arm(summary, groups))
        place = groups[0].scenario, groups[0].model
        own = [row for row in rows if (row.scenario, row.model) == place]
        yield _table(tables.runs(summary, own))
        yield _table(tables.findings(own))
    flags = [f"{row.run}: {text}" for row in rows for text in row.flags.values()]
    yield from _section("Warnings", _list([*summary.warnings, *flags]))
    yield from _section("Runs with no result yet", _list(summary.unfinished, _MOST_LISTED))
    yield from _section("Attempts that gave no result", _table(tables.mishaps(summary)))
    yield from _section("Superseded runs", _list([each.run for each in summary.superseded]))
    rate = "" if budget.currency == "USD" else f" 1 USD is {budget.per_usd:g} {budget.currency}."
    yield "## Spending"
    yield f"At API prices. The ceiling is {budget.ceiling:,.2f} {budget.currency}.{rate}"
    yield _table(tables.spending(summary))
    shortened = [
        [k, re.sub(r"^([0-9a-f]{12})[0-9a-f]{52}$", r"\1", v)] for k, v in summary.pins.items()
    ]
    yield from _section("Pins", _table(Table(["Input", "Pin"], shortened)))


def _verdicts(summary: Summary) -> Iterator[str]:
    analysis, budget = summary.analysis, summary.budget
    yield "## Verdicts" if analysis.comparisons else ""
    for title, own in verdict_tables.by_pool(analysis.comparisons, analysis).items():
        leading = list(filter(verdict_tables.leads, own))
        yield f"### {_text(title)}"
        yield _table(verdict_tables.verdicts(leading, budget))
        yield _list(verdict_tables.notes(leading, budget))
        yield _table(verdict_tables.paired(own, budget))
        # The rest are in summary.json. One that found something is never left out here.
        found = [c for c in own if c.verdict in ("better", "worse") and not verdict_tables.leads(c)]
        if found:
            yield "Other metrics that differ:"
            yield _table(verdict_tables.verdicts(found, budget))
    yield from map(_text, verdict_tables.saturated(analysis))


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

"""report.md."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting import markup, tables, verdict_tables
from pinbench.reporting.sections import sections_of
from pinbench.reporting.tables import Table
from pinbench.reporting.words import short_pin

_MOST_LISTED = 50
_HOW_TO_READ = (
    "An arm is better or worse only where the 95% interval rules out that there is no difference. "
    "Inconclusive does not mean equal. Only primary verdicts are corrected for the number of arms."
)


def report(summary: Summary, rows: Sequence[Row]) -> str:
    return markup.document(_blocks(summary, rows))


def _blocks(summary: Summary, rows: Sequence[Row]) -> Iterator[str]:
    yield f"# {markup.text(summary.campaign)}, execution {summary.execution}"
    if summary.notice:
        yield f"> **{summary.notice}**"
    analysis, budget = summary.analysis, summary.budget
    is_ranking = summary.leaderboard is not None and summary.leaderboard.is_ranked
    how = verdict_tables.V1_CAVEAT if summary.rules == "v1" else _HOW_TO_READ
    yield markup.bullets(analysis.headline)
    yield (
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} by "
        f"{markup.text(summary.agent)}, scored under rules {summary.rules}."
        + ("" if is_ranking else f" {how}")
    )
    for section in sections_of(summary, rows):
        yield from section.markdown()
    yield from _verdicts(summary)
    yield from _section("Deviations", markup.bullets([each.text for each in analysis.deviations]))
    yield from _section("Losses", markup.table(verdict_tables.losses(analysis)))
    yield from _section(
        "Slices, with no verdict", markup.table(verdict_tables.slices(analysis, budget))
    )
    yield from _section(
        "Break-even (M-K4)", markup.table(verdict_tables.break_even(analysis, budget))
    )
    if not is_ranking:
        yield from _section("Determinism", markup.table(verdict_tables.determinism(analysis)))
    after_setup = markup.table(verdict_tables.after_setup(analysis))
    yield from _section("Differences from the baseline after set-up", after_setup)
    # A leaderboard's matrix says the same in one table.
    for title, groups in [] if is_ranking else tables.comparisons(summary):
        yield f"## {markup.text(title)}"
        yield "Each value is a mean. Where the runs differ, their range and median follow."
        yield markup.table(tables.by_arm(summary, groups))
        place = groups[0].scenario, groups[0].model
        own = [row for row in rows if (row.scenario, row.model) == place]
        yield markup.table(tables.runs(summary, own))
        yield markup.table(tables.findings(own))
    flags = [f"{row.run}: {text}" for row in rows for text in row.flags.values()]
    yield from _section("Warnings", markup.bullets([*summary.warnings, *flags]))
    yield from _section("Runs with no result yet", markup.bullets(summary.unfinished, _MOST_LISTED))
    yield from _section("Attempts that gave no result", markup.table(tables.mishaps(summary)))
    yield from _section(
        "Superseded runs", markup.bullets([each.run for each in summary.superseded])
    )
    rate = "" if budget.currency == "USD" else f" 1 USD is {budget.per_usd:g} {budget.currency}."
    yield "## Spending"
    yield f"At API prices. The ceiling is {budget.ceiling:,.2f} {budget.currency}.{rate}"
    yield markup.table(tables.spending(summary))
    shortened = [[name, short_pin(value)] for name, value in summary.pins.items()]
    yield from _section("Pins", markup.table(Table(["Input", "Pin"], shortened)))


def _verdicts(summary: Summary) -> Iterator[str]:
    analysis, budget = summary.analysis, summary.budget
    yield "## Verdicts" if analysis.comparisons else ""
    for title, own in verdict_tables.by_pool(analysis.comparisons, analysis).items():
        leading = list(filter(verdict_tables.leads, own))
        yield f"### {markup.text(title)}"
        yield markup.table(verdict_tables.verdicts(leading, budget))
        yield markup.bullets(verdict_tables.notes(leading, budget))
        yield markup.table(verdict_tables.paired(own, budget))
        # The rest are in summary.json. One that found something is never left out here.
        found = [c for c in own if c.verdict in ("better", "worse") and not verdict_tables.leads(c)]
        if found:
            yield "Other metrics that differ:"
            yield markup.table(verdict_tables.verdicts(found, budget))
    yield from map(markup.text, verdict_tables.saturated(analysis))


def _section(title: str, body: str) -> list[str]:
    return [f"## {title}", body] if body else []

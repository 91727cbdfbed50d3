"""The results as text: the short version for the terminal, and report.md."""

import textwrap
from collections.abc import Iterator, Sequence

from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Advice, Analysis, Comparison
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.report import tables, verdict_tables, words
from pinbench.report.sections import sections_of
from pinbench.report.tables import Section, Table
from pinbench.spec.campaign import Budget

_MOST_POOLS = 12
_MOST_NOTES = 6
_MOST_LISTED = 50
_WIDTH = 100
_SLICES = "Extra models (slices), with no verdict"
_HOW_TO_READ = (
    "Inconclusive means that the runs cannot tell, not that the arms are equal. The primary metric "
    "was chosen before the runs. Take a verdict on another metric, or on one scenario of several, "
    "as a hint. Preliminary means that an arm ran a scenario only once."
)


def columns(table: Table, indent: str = "  ") -> list[str]:
    """Lay out a table as lines with aligned columns. A heading row with no text is left out."""
    lines = [table.head, *table.body] if any(table.head) else table.body
    if not table.body:
        return []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [(indent + "   ".join(map(str.ljust, cells, widths))).rstrip() for cells in lines]


def wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def comparison(summary: Summary, rows: Sequence[Row]) -> str:
    """Return the results as the terminal shows them: the advice, the parts, verdicts, spending."""
    shown = [section for section in sections_of(summary, rows) if section.in_terminal]
    opening = [line for section in shown if section.opens for line in _in_terminal(section)]
    lines = [f"{summary.campaign}, execution {summary.execution}: {summary.agent}"]
    lines += [wrapped(summary.notice)] if summary.analysis.advice and summary.notice else []
    lines += ["", *_advice(summary.analysis, summary.budget), *opening]
    lines += [*_findings(summary.analysis, summary.budget, _MOST_POOLS), *summary.warnings]
    if not (summary.analysis.comparisons or shown):
        lines += _alone(summary)
    for section in (section for section in shown if not section.opens):
        lines += ["", *_in_terminal(section)] if lines[-1] else _in_terminal(section)
    if flagged_runs := sum(bool(row.flags) for row in rows):
        lines.append(f"The report has warnings about {count(flagged_runs, 'run')}.")
    lines.append(
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} scored. "
        f"Spent: {words.cost_text(summary.spending.total, summary.budget)} at API prices."
    )
    return "\n".join(lines)


def _in_terminal(section: Section) -> list[str]:
    lines = [section.title]
    for block in section.lines or section.brief or section.blocks:
        lines += [wrapped(block)] if isinstance(block, str) else columns(block)
    return [*lines, ""]


def analysis_text(analysis: Analysis) -> str:
    """Return the terminal text for the analysis of a results file that has no campaign."""
    slices = columns(verdict_tables.slices(analysis, words.USD))
    lines = [*_advice(analysis, words.USD), *_findings(analysis, words.USD, None)]
    return "\n".join([*lines, f"{_SLICES}:", *slices] if slices else lines)


def _alone(summary: Summary) -> list[str]:
    shown = [METRICS["hidden_pass_rate"], METRICS["cost"]]
    body = [
        [
            f"{group.scenario}, {group.arm} on {group.model}",
            *(words.value_text(group.metrics.get(m.name), m, summary.budget) for m in shown),
            str(group.n),
        ]
        for group in summary.groups[:_MOST_POOLS]
    ]
    return columns(Table(["", *(metric.label for metric in shown), "Runs"], body))


def _advice(analysis: Analysis, budget: Budget) -> Iterator[str]:
    for title, each in zip(words.advice_titles(analysis.advice), analysis.advice, strict=True):
        yield from [wrapped(" ".join([title, words.advice_text(each, budget), *each.cautions])), ""]


def _findings(analysis: Analysis, budget: Budget, most: int | None) -> Iterator[str]:
    yield from map(wrapped, analysis.headline)
    # The report has the other comparisons with a control.
    leading = [
        each
        for each in filter(verdict_tables.leads, analysis.comparisons)
        if each.pairing != "control" or (each.primary and each.difference)
    ]
    pools = list(verdict_tables.by_pool(leading, analysis).items())
    for title, own in pools[:most]:
        yield from ["", title, *columns(_verdicts(own, budget))]
        notes = [text for c in own if (text := verdict_tables.why_text(c)) and c.interval]
        yield from (wrapped(f"  * {text}") for text in dict.fromkeys(notes))
        gaps = (verdict_tables.left_out_text(each) for each in own if each.primary)
        yield from (wrapped(f"  {text}") for text in dict.fromkeys(gaps) if text)
    if most and len(pools) > most:
        yield from ["", f"The report has {len(pools) - most} more tables of verdicts."]
    yield ""
    closing = [
        *([verdict_tables.V1_CAVEAT] if analysis.rules == "v1" else []),
        *filter(None, [None if most else analysis.error_rate]),
        *_to_settle([each for _, own in pools[:most] for each in own], budget),
        *verdict_tables.saturated(analysis),
        *(f"Deviation: {e.text}" for e in analysis.deviations if e.kind != "scripted" or not most),
    ]
    if analysis.losses:
        arms = grouped(analysis.losses, lambda each: each.arm)
        closing.append(f"Losses: {', '.join(f'{len(own)} in {arm}' for arm, own in arms.items())}.")
    yield from map(wrapped, closing)


def _verdicts(comparisons: Sequence[Comparison], budget: Budget) -> Table:
    body = []
    for same in grouped(comparisons, lambda each: each.metric).values():
        for place, each in enumerate(same):
            metric = METRICS[each.name]
            sides = [words.value_text(v, metric, budget) for v in (each.value, each.against_value)]
            sides[0] = sides[0].removesuffix(f" {budget.currency}")
            star = " *" if each.interval and verdict_tables.why_text(each) else ""
            body.append(
                [
                    "" if place else words.label_text(each),
                    each.arm if each.pairing != "control" else f"{each.arm} vs {each.against}",
                    words.verdict_text(each.verdict) + star,
                    words.effect_text(each, budget),
                    "" if each.difference is None else " vs ".join(sides),
                ]
            )
    return Table([""] * 5, body)


def _to_settle(comparisons: Sequence[Comparison], budget: Budget) -> list[str]:
    open_ones = [each for each in comparisons if each.needed and each.pairing == "baseline"]
    needs = {f"{words.sizes_text(c, c.needed)}, {c.needed.basis}" for c in open_ones if c.needed}
    if len(open_ones) > 1 and len(needs) == 1:
        return [f"Detecting a difference {needs.pop()}."]
    notes = [f"{c.arm} in {words.pool_text(c)}: {words.needed_text(c, budget)}" for c in open_ones]
    if (more := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"The report has {more} more such estimates."]
    return notes


def report(summary: Summary, rows: Sequence[Row]) -> str:
    """Return the text of report.md."""
    return tables.document(_blocks(summary, rows))


def advice_blocks(advice: Sequence[Advice], budget: Budget) -> Iterator[str]:
    """Yield a Markdown paragraph for each advice."""
    for title, each in zip(words.advice_titles(advice), advice, strict=True):
        rest = " ".join([words.advice_text(each, budget), *each.cautions])
        yield f"**{tables.text(title)}** {tables.text(rest)}"


def _blocks(summary: Summary, rows: Sequence[Row]) -> Iterator[str]:
    yield f"# {tables.text(summary.campaign)}, execution {summary.execution}"
    if summary.notice:
        yield f"> **{summary.notice}**"
    analysis, budget = summary.analysis, summary.budget
    is_ranking = summary.leaderboard is not None and summary.leaderboard.is_ranked
    how = verdict_tables.V1_CAVEAT if summary.rules == "v1" else _HOW_TO_READ
    how = " ".join(filter(None, [analysis.error_rate, how]))
    yield from advice_blocks(analysis.advice, budget)
    yield tables.bullets(analysis.headline)
    yield (
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} by "
        f"{tables.text(summary.agent)}, scored under rules {summary.rules}."
        + ("" if is_ranking else f" {how}")
    )
    for section in sections_of(summary, rows):
        yield from [f"## {tables.text(section.title)}", *map(tables.block, section.blocks)]
    yield from _markdown_verdicts(summary)
    yield from _section("Deviations", tables.bullets([each.text for each in analysis.deviations]))
    titled = {
        "Losses": Table(["Run", "Why it is a loss"], [[e.run, e.reason] for e in analysis.losses]),
        _SLICES: verdict_tables.slices(analysis, budget),
        "Break-even (M-K4)": verdict_tables.break_even(analysis, budget),
        "Determinism": Table([], []) if is_ranking else verdict_tables.determinism(analysis),
        "Differences from the baseline after set-up": verdict_tables.after_setup(analysis),
    }
    for title, table in titled.items():
        yield from _section(title, tables.table(table))
    # A leaderboard's matrix says the same in one table.
    places = grouped([] if is_ranking else summary.groups, lambda g: (g.scenario, g.model))
    by_place = grouped(rows, lambda row: (row.scenario, row.model))
    for place, groups in places.items():
        aside = " (an extra model, with no comparison)" if groups[0].is_slice else ""
        yield f"## {tables.text(' on '.join(place))}{aside}"
        yield "Each value is a mean. Where the runs differ, their range and median follow."
        yield tables.table(tables.by_arm(summary, groups))
        own = by_place.get(place, [])
        yield tables.table(tables.runs(summary, own))
        yield tables.table(tables.findings(own))
    flags = [f"{row.run}: {text}" for row in rows for text in row.flags.values()]
    yield from _section("Warnings", tables.bullets([*summary.warnings, *flags]))
    yield from _section("Runs with no result yet", tables.bullets(summary.unfinished, _MOST_LISTED))
    yield from _section("Attempts that gave no result", tables.table(tables.mishaps(summary)))
    yield from _section("Superseded runs", tables.bullets(each.run for each in summary.superseded))
    rate = "" if budget.currency == "USD" else f" 1 USD is {budget.per_usd:g} {budget.currency}."
    yield "## Spending"
    yield f"At API prices. The budget ceiling is {budget.ceiling:,.2f} {budget.currency}.{rate}"
    yield tables.table(tables.spending(summary))
    shortened = [[name, words.short_pin(value)] for name, value in summary.pins.items()]
    yield from _section("Pins", tables.table(Table(["Input", "Pin"], shortened)))


def _markdown_verdicts(summary: Summary) -> Iterator[str]:
    analysis, budget = summary.analysis, summary.budget
    yield "## Verdicts" if analysis.comparisons else ""
    for title, own in verdict_tables.by_pool(analysis.comparisons, analysis).items():
        leading = list(filter(verdict_tables.leads, own))
        yield f"### {tables.text(title)}"
        yield tables.table(verdict_tables.verdicts(leading, budget))
        yield tables.bullets(verdict_tables.notes(leading, budget))
        yield tables.table(verdict_tables.paired(own, budget))
        # The rest are in summary.json. One that found something is never left out here.
        found = [c for c in own if c.verdict in ("better", "worse") and not verdict_tables.leads(c)]
        if found:
            yield "Other metrics that differ:"
            yield tables.table(verdict_tables.verdicts(found, budget))
    yield from map(tables.text, verdict_tables.saturated(analysis))


def _section(title: str, body: str) -> list[str]:
    return [f"## {title}", body] if body else []

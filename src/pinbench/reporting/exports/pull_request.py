"""A summary short enough for a pull request."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.headline import is_setback
from pinbench.analysis.model import Comparison
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting.leaderboard.sections import without_excerpts
from pinbench.reporting.markup import bullets, document, table, text
from pinbench.reporting.section import Section
from pinbench.reporting.sections import sections_of
from pinbench.reporting.tables import Table
from pinbench.reporting.verdict_tables import metric_text
from pinbench.reporting.words import cost_text, effect_text, pool_text, verdict_text
from pinbench.scoring.tally import NO_SOURCE_CHANGE

_MOST_ROWS, _MOST_NOTES, _MOST_SECTION_ROWS = 20, 10, 50


def summary_text(
    summary: Summary, rows: Sequence[Row], label: str | None = None, reasons: Sequence[str] = ()
) -> str:
    return document(_blocks(summary, rows, label, reasons))


def label_lines(label: str | None, reasons: Sequence[str]) -> Iterator[str]:
    """What the gate said, as blocks of Markdown."""
    if reasons:
        yield "**Internal.** Do not cite this as a reproducible result:"
        yield bullets(reasons)
    elif label:
        yield (
            "**Reviewable.** The evidence is complete, the model was real and named, and the arms "
            "were interleaved."
        )


def _blocks(
    summary: Summary, rows: Sequence[Row], label: str | None, reasons: Sequence[str]
) -> Iterator[str | None]:
    analysis = summary.analysis
    yield f"### {text(summary.campaign)}, execution {summary.execution}"
    yield from label_lines(label, reasons)
    yield summary.notice and f"> {summary.notice}"
    yield bullets(analysis.headline)
    shown = [each for each in analysis.comparisons if is_setback(each)]
    shown += [each for each in analysis.comparisons if each.primary and not is_setback(each)]
    costs = {_place(each): each for each in analysis.comparisons if each.name == "cost"}
    several = len({each.model for each in shown}) > 1

    def judged(each: Comparison | None) -> str:
        if each is None:
            return "not measured"
        return f"{effect_text(each, summary.budget)}: {verdict_text(each.verdict)}"

    body = [
        [
            f"{each.arm} against {each.against}",
            pool_text(each) + f" on {each.model}" * several,
            " and ".join(str(side.n if side else 0) for side in (each.value, each.against_value))
            + " (preliminary)" * each.preliminary,
            metric_text(each) + (", primary" if each.primary else ", exploratory"),
            judged(each),
            judged(costs.get(_place(each))),
        ]
        for each in shown[:_MOST_ROWS]
    ]
    yield table(Table(["Arms", "Scenarios", "Runs", "Metric", "Effect", "Cost"], body))
    if any(each.interval for each in (*shown, *costs.values())):
        yield "In brackets: 95% intervals. Only the primary metric's verdict was planned ahead."
    if len(shown) > _MOST_ROWS:
        yield f"The report has {len(shown) - _MOST_ROWS} more of these."
    # A pull request is public, so it quotes no hidden test and no transcript.
    for section in sections_of(without_excerpts(summary), rows):
        yield from _briefly(section) if section.in_summary else ()
    notes = [each.text for each in analysis.deviations if each.kind != "scripted"]
    yield bullets([*notes, *summary.warnings], _MOST_NOTES)
    models = ", ".join(each.model for each in analysis.costs)
    spent = cost_text(summary.spending.total, summary.budget)
    on_models = f" on {models}" if models else ""
    yield text(
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} scored, "
        f"{_failures(len(analysis.losses), rows)}, by {summary.agent}{on_models}, under rules "
        f"{summary.rules}. Spent: {spent} at API prices."
    )
    if flagged := sum(bool(row.flags.keys() - {NO_SOURCE_CHANGE}) for row in rows):
        yield f"The report has warnings about {count(flagged, 'run')}."


def _briefly(section: Section) -> Iterator[str]:
    yield f"#### {text(section.title)}"
    for block in section.brief or section.blocks:
        if isinstance(block, str):
            yield text(block)
            continue
        yield table(Table(block.head, block.body[:_MOST_SECTION_ROWS]))
        if more := len(block.body[_MOST_SECTION_ROWS:]):
            yield f"The report has {more} more of these."


def _failures(losses: int, rows: Sequence[Row]) -> str:
    """A run that did nothing is no loss, but "0 losses" would read as if all had gone well."""
    idle = sum(NO_SOURCE_CHANGE in row.flags for row in rows)
    lost = f"with {losses} {'loss' if losses == 1 else 'losses'}"
    if not idle:
        return lost
    return f"of which {idle} changed no source file" + (f", {lost}" if losses else "")


def _place(each: Comparison) -> tuple[str | None, ...]:
    return each.model, each.arm, each.against, each.collection, each.category

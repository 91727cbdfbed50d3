"""A summary short enough for a pull request."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.model import Comparison
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting.markup import bullets, document, table, text
from pinbench.reporting.tables import Table
from pinbench.reporting.words import cost_text, effect_text, pool_text, verdict_text

_MOST_ROWS, _MOST_NOTES = 20, 10


def summary_text(summary: Summary, label: str | None = None, reasons: Sequence[str] = ()) -> str:
    return document(_blocks(summary, label, reasons))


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


def _blocks(summary: Summary, label: str | None, reasons: Sequence[str]) -> Iterator[str | None]:
    analysis = summary.analysis
    yield f"### {text(summary.campaign)}, execution {summary.execution}"
    yield from label_lines(label, reasons)
    yield summary.notice and f"> {summary.notice}"
    yield bullets(analysis.headline)
    shown = [each for each in analysis.comparisons if each.primary]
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
            f"{each.label} ({each.metric})",
            judged(each),
            judged(costs.get(_place(each))),
        ]
        for each in shown[:_MOST_ROWS]
    ]
    yield table(Table(["Arms", "Scenarios", "Runs", "Primary metric", "Effect", "Cost"], body))
    if any(each.interval for each in (*shown, *costs.values())):
        yield "In brackets: 95% intervals. Only the primary metric's verdict was planned ahead."
    if len(shown) > _MOST_ROWS:
        yield f"The report has {len(shown) - _MOST_ROWS} more of these."
    notes = [each.text for each in analysis.deviations if each.kind != "scripted"]
    yield bullets([*notes, *summary.warnings], _MOST_NOTES)
    losses = len(analysis.losses)
    models = ", ".join(each.model for each in analysis.costs)
    yield text(
        f"{summary.scored_runs} of {count(summary.planned_runs, 'run')} scored, with {losses} "
        f"{'loss' if losses == 1 else 'losses'}, by {summary.agent}{' on ' * bool(models)}{models}"
        f", under rules {summary.rules}. "
        f"Spent: {cost_text(summary.spending.total, summary.budget)} at API prices."
    )


def _place(each: Comparison) -> tuple[str | None, ...]:
    return each.model, each.arm, each.against, each.collection, each.category

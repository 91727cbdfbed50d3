"""The analysis as tables of plain text, which Markdown and the terminal each lay out."""

from collections.abc import Iterable, Sequence

from pinbench.analysis.headline import is_setback
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Analysis, Comparison, Similarity, Value
from pinbench.analysis.record import grouped
from pinbench.errors import some
from pinbench.report import words
from pinbench.report.tables import Table
from pinbench.spec.campaign import Budget

V1_CAVEAT = "Under rules v1 any difference of means counts, so noise alone can make a verdict."

_MOST_PATHS = 30


def leads(comparison: Comparison) -> bool:
    """Whether a reader sees it first: the primary metric, the category's, tests and cost."""
    if comparison.primary or comparison.of_category or comparison.metric == "M-K1":
        return True
    return comparison.metric == "M-Q1" or is_setback(comparison)


def by_pool(comparisons: Iterable[Comparison], analysis: Analysis) -> dict[str, list[Comparison]]:
    """Under a title such as "C Development: json-patch on scripted"."""
    names = {each.id: f"{each.id} {each.name}: " for each in analysis.categories}
    pools = grouped(comparisons, lambda each: (each.model, each.collection, each.category))
    titled: dict[str, list[Comparison]] = {}
    for (model, _, category), own in pools.items():
        widest = max(own, key=lambda each: len(each.scenarios))
        covers = words.pool_text(widest) if widest.scenarios else "no pair of results"
        titled.setdefault(f"{names.get(category or '', '')}{covers} on {model}", []).extend(own)
    return titled


def metric_text(comparison: Comparison) -> str:
    return f"{comparison.label} ({comparison.metric.partition(' ')[0]})"


def side_text(value: Value | None, name: str, budget: Budget) -> str:
    text = words.value_text(value, METRICS[name], budget)
    return f"{text}, n = {value.n}" if value else text


def verdicts(comparisons: Sequence[Comparison], budget: Budget) -> Table:
    """A line for each comparison, with all that it rests on."""
    body = [
        [
            metric_text(each),
            f"{each.arm} against {each.against}",
            words.verdict_text(each.verdict),
            words.effect_text(each, budget),
            side_text(each.value, each.name, budget),
            side_text(each.against_value, each.name, budget),
            "; ".join(filter(None, [words.labels_text(each), words.method_text(each)])),
        ]
        for same in grouped(comparisons, lambda each: each.metric).values()
        for each in same
    ]
    head = ["Metric", "Arms", "Verdict", "Effect (95% interval)", "Arm", "Against", "Basis"]
    return Table(head, body)


def notes(comparisons: Sequence[Comparison], budget: Budget) -> list[str]:
    """Why a verdict is not what its interval says, and what would settle an open one."""
    return [
        f"{metric_text(each)}, {each.arm} against {each.against}: {text}"
        for each in comparisons
        for text in (
            why_text(each),
            left_out_text(each) * each.primary,
            words.needed_text(each, budget),
        )
        if text
    ]


def why_text(comparison: Comparison) -> str:
    """Empty where the effect's own text or the label "preliminary" says it already."""
    reason = comparison.reason
    if not reason or comparison.difference is None:
        return ""
    if comparison.preliminary and len(comparison.scenarios) == 1:
        return ""
    return f"{reason[0].upper()}{reason[1:]}."


def left_out_text(comparison: Comparison) -> str:
    if not (comparison.left_out and comparison.scenarios):
        return ""
    names = some(comparison.left_out, 6)
    return f"Left out, since {comparison.arm} or {comparison.against} has no result: {names}."


def paired(comparisons: Sequence[Comparison], budget: Budget) -> Table:
    """The differences by scenario behind each primary comparison of several."""
    body = [
        [
            f"{each.arm} against {each.against}",
            pair.scenario,
            words.number(pair.value, METRICS[each.name], budget),
            words.number(pair.against_value, METRICS[each.name], budget),
            words.size_text(pair.difference, each, budget),
        ]
        for each in comparisons
        if each.primary and len(each.paired) > 1
        for pair in each.paired
    ]
    return Table(["Arms", "Scenario", "Arm", "Against", "Difference"], body)


def saturated(analysis: Analysis) -> list[str]:
    """A sentence for the ceiling, and one for the floor."""
    return [
        f"At the {at}, so the tests cannot tell arms apart: {some(names, 6)}."
        for at, own in grouped(analysis.saturated, lambda each: each.at).items()
        if (names := list(dict.fromkeys(each.scenario for each in own)))
    ]


def losses(analysis: Analysis) -> Table:
    return Table(["Run", "Why it is a loss"], [[e.run, e.reason] for e in analysis.losses])


def slices(analysis: Analysis, budget: Budget) -> Table:
    body = [
        [
            each.scenario,
            each.arm,
            METRICS[each.name].label,
            f"{each.model}: {side_text(each.value, each.name, budget)}",
            f"{each.main_model}: {side_text(each.main_value, each.name, budget)}",
        ]
        for each in analysis.slices
    ]
    return Table(["Scenario", "Arm", "Metric", "Slice", "Main model"], body)


def break_even(analysis: Analysis, budget: Budget) -> Table:
    body = [
        [
            f"{each.scenario} on {each.model}",
            each.arm,
            words.break_even_text(each),
            *(
                words.money(usd, budget)
                for usd in (each.setup_cost_usd, each.step_cost_usd, each.against_step_cost_usd)
            ),
        ]
        for each in analysis.break_even
    ]
    return Table(["Scenario", "Arm", "Break-even", "Set-up", "A step", "The baseline's"], body)


def determinism(analysis: Analysis) -> Table:
    def alike(found: Similarity | None) -> str:
        return f"{found.mean:.2f}" if found else "no value"

    body = [
        [
            f"{each.scenario} on {each.model}",
            each.arm,
            f"{each.n}" + f", and {len(each.left_out)} left out" * bool(each.left_out),
            f"{agreed.agree}/{agreed.total}" if (agreed := each.outcomes) else "no value",
            alike(each.interface)
            + (f" ({alike(each.signatures)} without file names)" if each.signatures else ""),
            alike(each.structure),
            each.reason or "",
        ]
        for each in analysis.determinism
    ]
    head = ["Outcomes (M-R1)", "Interface (M-R2)", "Structure (M-R3)", "Note"]
    return Table(["Scenario", "Arm", "Runs", *head], body)


def after_setup(analysis: Analysis) -> Table:
    """Scenarios in which an arm differs in the same way share a line."""
    alike = grouped(
        analysis.arm_differences,
        lambda e: (
            e.arm,
            *(some(p, _MOST_PATHS) for p in (e.added, e.changed, e.removed, e.settings)),
        ),
    )
    body = [
        [arm, some([each.scenario for each in own], _MOST_PATHS), *cells]
        for (arm, *cells), own in alike.items()
    ]
    return Table(["Arm", "Scenarios", "Files added", "Changed", "Removed", "Besides files"], body)

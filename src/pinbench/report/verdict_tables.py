"""The verdicts and other results of the analysis, as tables for Markdown and the terminal."""

from collections.abc import Iterable, Sequence

from pinbench.analysis.headline import is_setback
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.model import Analysis, Comparison, Similarity, Value
from pinbench.analysis.record import grouped
from pinbench.errors import some
from pinbench.report import words
from pinbench.report.tables import Table
from pinbench.spec.campaign import Budget

V1_CAVEAT = "Under rules v1 any difference of means counts, so chance alone can make a verdict."

_MOST_PATHS = 30


def leads(comparison: Comparison) -> bool:
    """Whether to show a comparison first: the primary metric, the category's, tests and cost."""
    if comparison.primary or comparison.of_category or comparison.metric == "M-K1":
        return True
    return comparison.metric == "M-Q1" or is_setback(comparison)


def by_pool(comparisons: Iterable[Comparison], analysis: Analysis) -> dict[str, list[Comparison]]:
    """Group comparisons under titles such as "C Development: json-patch on scripted"."""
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


def _side_text(value: Value | None, name: str, budget: Budget) -> str:
    text = words.value_text(value, METRICS[name], budget)
    return f"{text}, n = {value.n}" if value else text


def verdicts(comparisons: Sequence[Comparison], budget: Budget) -> Table:
    """Tabulate comparisons, each with its verdict, effect, both arms' values and its test."""
    body = [
        [
            metric_text(each),
            f"{each.arm} against {each.against}",
            words.verdict_text(each.verdict),
            words.effect_text(each, budget),
            _side_text(each.value, each.name, budget),
            _side_text(each.against_value, each.name, budget),
            "; ".join(filter(None, [words.labels_text(each), words.method_text(each)])),
        ]
        for same in grouped(comparisons, lambda each: each.metric).values()
        for each in same
    ]
    head = [
        "Metric",
        "Arms",
        "Verdict",
        "Effect (95% interval)",
        "First arm",
        "Second arm",
        "Basis",
    ]
    return Table(head, body)


def notes(comparisons: Sequence[Comparison], budget: Budget) -> list[str]:
    """List why verdicts differ from their intervals, and what would settle inconclusive ones."""
    return [
        f"{metric_text(each)}, {each.arm} against {each.against}: {text}"
        for each in comparisons
        for text in (
            why_text(each),
            left_out_text(each) if each.primary else "",
            words.needed_text(each, budget),
        )
        if text
    ]


def why_text(comparison: Comparison) -> str:
    """Return the reason for a verdict as a sentence, unless its effect or label already says it."""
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
    """Tabulate each scenario's difference, for the primary comparisons that pool several."""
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
    return Table(["Arms", "Scenario", "First arm", "Second arm", "Difference"], body)


def saturated(analysis: Analysis) -> list[str]:
    """Return sentences naming the scenarios where every run passes, or every run fails."""
    did = {"ceiling": "passes", "floor": "fails"}
    return [
        f"Every run {did[at]} all hidden tests in {some(names, 6)}, so those tests cannot tell "
        "the arms apart."
        for at, own in grouped(analysis.saturated, lambda each: each.at).items()
        if (names := list(dict.fromkeys(each.scenario for each in own)))
    ]


def slices(analysis: Analysis, budget: Budget) -> Table:
    body = [
        [
            each.scenario,
            each.arm,
            METRICS[each.name].label,
            f"{each.model}: {_side_text(each.value, each.name, budget)}",
            f"{each.main_model}: {_side_text(each.main_value, each.name, budget)}",
        ]
        for each in analysis.slices
    ]
    return Table(["Scenario", "Arm", "Metric", "Extra model", "Main model"], body)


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
    costs = ["Set-up", "Mean step", "The baseline's step"]
    return Table(["Scenario", "Arm", "Break-even", *costs], body)


def determinism(analysis: Analysis) -> Table:
    def alike(found: Similarity | None) -> str:
        return f"{found.mean:.2f}" if found else "no value"

    body = [
        [
            f"{each.scenario} on {each.model}",
            each.arm,
            f"{each.n}, and {len(each.left_out)} left out" if each.left_out else str(each.n),
            f"{agreed.agree}/{agreed.total}" if (agreed := each.outcomes) else "no value",
            alike(each.interface)
            + (f" ({alike(each.signatures)} without file names)" if each.signatures else ""),
            alike(each.structure),
            each.reason or "",
        ]
        for each in analysis.determinism
    ]
    head = ["Same outcomes (M-R1)", "Same interface (M-R2)", "Same structure (M-R3)", "Note"]
    return Table(["Scenario", "Arm", "Runs", *head], body)


def after_setup(analysis: Analysis) -> Table:
    """Tabulate how each arm differs from the baseline after set-up. Like scenarios share a row."""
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

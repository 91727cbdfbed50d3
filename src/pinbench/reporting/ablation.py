"""The report's sections on a harness's parts, and on a study that has only had its pilot."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.ablation.model import Ablation, PartResult, Trial
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting import words
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table
from pinbench.spec.campaign import Budget

_PILOT = (
    "This is a study's first stage, which is too small for a verdict. `pinbench study` takes the "
    "price of a real run from it, and goes on as far as the budget allows."
)
_NOT_EXERCISED = (
    "Not exercised is no advice to delete: these tasks never needed the part, and other work may."
)
_ONE_AT_A_TIME = (
    "Each cut was tested with all the rest in place. Two parts may stand in for each other, so "
    "test again before you delete several."
)
_PRICE = "A price is an estimate for carrying the part's tokens through one run, with caching."


def ablation_sections(summary: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    if summary.stage == "pilot":
        yield Section("Pilot", [_PILOT])
    several = len({each.model for each in summary.ablations}) > 1
    for each in summary.ablations:
        title = f"The parts of {each.arm}" + f" on {each.model}" * several
        in_terminal = bool(each.trials) or summary.stage != "pilot"
        yield Section(title, list(_blocks(each, summary.budget)), in_terminal)


def _blocks(ablation: Ablation, budget: Budget) -> Iterator[str | Table]:
    head = ["Part", "Outcome", "Tokens", "Price a run", "Exercised", "Why"]
    yield Table(head, [_part(part, ablation.runs, budget) for part in ablation.parts])
    outcomes = {part.outcome for part in ablation.parts} | {t.outcome for t in ablation.trials}
    notes = {_NOT_EXERCISED: "not exercised" in outcomes, _ONE_AT_A_TIME: "cut" in outcomes}
    yield " ".join([*(note for note, applies in notes.items() if applies), _PRICE])
    if not ablation.trials:
        return
    yield (
        f"{ablation.grouping} Each line below is the harness without something, against the whole. "
        "Verdicts marked primary decide, and are corrected together by Holm's method."
    )
    body = [line for trial in ablation.trials for line in _trial(trial, budget)]
    yield Table(["Without", "Metric", "Verdict", "Effect (95%)"], body)
    if groups := [trial for trial in ablation.trials if len(trial.parts) > 1]:
        yield "A group's outcome is about its parts together, and about no single one of them."
        body = [[each.name, each.outcome, ", ".join(each.parts), each.reason] for each in groups]
        yield Table(["Group", "Outcome", "Parts", "Why"], body)


def _part(part: PartResult, runs: int, budget: Budget) -> list[str]:
    sizes = {"always": part.always_tokens, "on demand": part.on_demand_tokens}
    tokens = ", ".join(f"{n:,} {when}" for when, n in sizes.items() if n)
    return [
        part.name,
        part.outcome,
        "not known" if part.always_tokens is None else tokens or "0",
        "not known" if part.price_usd is None else words.money(part.price_usd, budget),
        "not known"
        if part.exercised_in is None
        else f"{part.exercised_in} of {count(runs, 'run')}",
        part.reason,
    ]


def _trial(trial: Trial, budget: Budget) -> Iterator[list[str]]:
    for place, each in enumerate(trial.comparisons):
        yield [
            "" if place else trial.name,
            each.label + ", primary" * each.primary,
            words.verdict_text(each.verdict),
            words.effect_text(each, budget),
        ]

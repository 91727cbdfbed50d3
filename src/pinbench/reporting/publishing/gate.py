"""The publication gate: every reason for which a result is only internal."""

from collections.abc import Iterator, Sequence
from typing import Final

from pinbench.analysis.lists import first_few
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting.rubric import pending_text
from pinbench.running.bench import Bench
from pinbench.running.fitness import models_of
from pinbench.spec.campaign import is_scripted

INTERNAL: Final = "internal"
REVIEWABLE: Final = "reviewable"

_NO_NAMES = frozenset({"none", "unknown", "default"})
_MOST_NAMED = 5


def reasons_against(
    bench: Bench, summary: Summary, gaps: Sequence[str], rows: Sequence[Row] = ()
) -> list[str]:
    """`gaps` are what the bundle found missing."""
    reasons = [*_model_reasons(bench)]
    reasons += [
        each.text
        for each in summary.analysis.deviations
        if each.kind in ("other-model", "not-interleaved")
    ]
    if left := summary.unfinished:
        reasons.append(
            f"No result yet for {len(left)} of {count(summary.planned_runs, 'run')}: "
            f"{_some(left, ', ')}."
        )
    if pending := pending_text(rows):
        reasons.append(pending)
    if gaps:
        reasons.append(f"The evidence is not complete: {_some(gaps, '; ')}.")
    return reasons


def _model_reasons(bench: Bench) -> Iterator[str]:
    models = models_of(bench.campaign.spec)
    if bench.agent.reads_solution:
        yield "The agent copied the reference solution, and used no model."
    elif unnamed := [model for model in models if model.lower() in _NO_NAMES]:
        yield f"The model is not named: the campaign calls it {_some(unnamed, ', ')}."
    if any(map(is_scripted, models)):
        yield "The model was scripted."


def _some(items: Sequence[str], between: str) -> str:
    return between.join(first_few(items, _MOST_NAMED))

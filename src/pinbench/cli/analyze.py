"""`pinbench analyze`: the report's statistics, on any results.jsonl."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.printing import Json, print_result
from pinbench.errors import RefusedError


class Rules(StrEnum):
    V1 = "v1"
    V2 = "v2"


def analyze(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="One run on each line, as JSON.")],
    *,
    rules: Annotated[Rules, typer.Option(help="v1 judges by the means alone.")] = Rules.V2,
    primary: Annotated[
        str | None, typer.Option(metavar="METRIC", help="By default, the category's first.")
    ] = None,
    margin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[METRIC=]NUMBER",
            help="Arms this close are equivalent: 0.05 is 5 points, or 5% of a cost. Repeatable.",
        ),
    ] = None,
    baseline: Annotated[str, typer.Option(metavar="ARM", help="The reference.")] = "baseline",
    control: Annotated[
        list[str] | None,
        typer.Option(metavar="CONTROL=HARNESS", help="Also compare these two. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare the arms of any results.jsonl, as a campaign's report does."""
    from pinbench.analysis.foreign import analyse_file
    from pinbench.analysis.record import Design
    from pinbench.reporting.terminal import analysis_text

    primary = primary and _metric(primary, "--primary")
    design = Design(
        baseline=baseline,
        rules="v1" if rules is Rules.V1 else "v2",
        controls=dict(map(_control, control or ())),
        primary=primary,
        margins=dict(_margin(each, primary or "M-Q1") for each in margin or ()),
    )
    path = file if context.obj == Path.cwd() else context.obj / file
    analysis = analyse_file(path, design)
    measured = {each.metric for each in analysis.comparisons if each.value or each.against_value}
    if primary and measured and primary not in measured:
        raise RefusedError(f"--primary is {primary}, which no line of {path} measures.")
    print_result(analysis, lambda: analysis_text(analysis), as_json=as_json)


def _metric(given: str, option: str) -> str:
    from pinbench.analysis.categories import COMPARED

    for metric in COMPARED.values():
        if given.lower() in (metric.id.lower(), metric.name):
            return metric.id
    raise RefusedError(f"{option}: `{given}` is not one of {', '.join(COMPARED)}.")


def _margin(given: str, default: str) -> tuple[str, float]:
    from pinbench.spec.campaign import SHARES

    name, _, text = given.rpartition("=")
    metric = _metric(name or default, "--margin")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < (1 if metric in SHARES else math.inf):
        wanted = "a share between 0 and 1, like 0.05" if metric in SHARES else "a number above 0"
        raise RefusedError(f"--margin: `{text}` is no margin for {metric}. Give {wanted}.")
    return metric, value


def _control(given: str) -> tuple[str, str]:
    control, _, harness = given.partition("=")
    if not control or not harness or control == harness:
        raise RefusedError(f"--control: `{given}` must name two arms, like tool-docs=tool.")
    return control, harness

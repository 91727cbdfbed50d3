"""`pinbench analyze`: the report's statistics, on any results.jsonl."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from pinbench.cli.parameters import Json, argument, option
from pinbench.cli.printing import print_result
from pinbench.errors import RefusedError


def analyze(
    context: typer.Context,
    file: Annotated[Path, argument("FILE", "One run on each line, as JSON.")],
    *,
    rules: Annotated[
        Literal["v1", "v2"], option("v1|v2", "v1 judges by means alone, and v2 by intervals.")
    ] = "v2",
    primary: Annotated[
        str | None,
        option(
            "METRIC", "The id or name of the one that decides. By default the category's first."
        ),
    ] = None,
    margin: Annotated[
        list[str] | None,
        option(
            "[METRIC=]NUMBER",
            "Arms this close are equivalent: 0.05 is 5 points, or 5% of a cost. Repeat it for more "
            "metrics. By default no arms are.",
        ),
    ] = None,
    baseline: Annotated[str, option("ARM", "The arm to compare the others with.")] = "baseline",
    control: Annotated[
        list[str] | None,
        option("CONTROL=HARNESS", "Also compare these two arms. Repeat it for more."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare the arms of any results.jsonl, as a report does.

    pinbench analyze results.jsonl --baseline plain --margin 0.05
    """
    from pinbench.analysis.foreign import analyse_file
    from pinbench.analysis.record import Design
    from pinbench.reporting.terminal import analysis_text

    primary = primary and _metric(primary, "--primary")
    design = Design(
        baseline=baseline,
        rules=rules,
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

"""`pinbench TASK`: what doit does in the workspace."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.parameters import workers_option
from pinbench.errors import RefusedError
from pinbench.graph import usage
from pinbench.graph.names import GOALS
from pinbench.graph.slips import refuse_slips

Workers = Annotated[int | None, workers_option(f"{usage.WORKERS} {usage.WORKERS_BY_DEFAULT}")]


def task(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument()] = None,
    workers: Workers = None,
) -> None:
    words, options = words or [], workers_of(context, workers)
    if context.info_name == "report" and any("=" not in w and w not in GOALS for w in words):
        _report_folder(context.obj, words, options)
    refuse_slips(words)
    raise typer.Exit(build(context.obj, [*options, str(context.info_name), *words]))


def workers_of(context: typer.Context, workers: int | None) -> list[str]:
    """As doit's option. -n may stand before the command too."""
    workers = workers or context.meta["workers"]
    return ["-n", str(workers)] if workers else []


def build(workspace: Path, arguments: Sequence[str]) -> int:
    from pinbench.graph.build import Build
    from pinbench.graph.main import run_tasks

    made = Build(workspace)
    made.screen.program = usage.program_for(workspace)
    return run_tasks(made, arguments)


def _report_folder(workspace: Path, words: Sequence[str], options: Sequence[str]) -> None:
    """`report DIR`, which exits. It returns if the words are those of the task."""
    if len(words) != 1 or not any(os.path.isdir(at / words[0]) for at in (workspace, Path())):
        return
    from pinbench.graph.implied import report_again
    from pinbench.reporting.stored import execution_at

    if (stored := execution_at(workspace, words[0])) is None:
        raise RefusedError(
            f"{words[0]} holds no results. Name the --out of `pinbench run`, or an execution."
        )
    raise typer.Exit(report_again(stored, options))

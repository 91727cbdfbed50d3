"""`pinbench study`: a campaign's stages, one after another."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.parameters import Json, argument
from pinbench.cli.printing import print_result
from pinbench.cli.tasks import Workers, build, workers_of
from pinbench.errors import RefusedError
from pinbench.reporting.text import plain


def study(
    context: typer.Context,
    words: Annotated[
        list[str] | None,
        argument("[NAME=VALUE ...]", "The variables of `campaign`, but for fresh=yes."),
    ] = None,
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Take the workspace of `init --from-repo` through its paid stages.

    A pilot finds the price, the comparison runs with the harness and without, and the ablation
    leaves out parts, all within the budget. It asks before each stage, unless you add spend=yes.
    It stops after a pilot in which no run worked. Stop it yourself at any time: the same command
    goes on from there.

    pinbench -C work study spend=yes -n 4
    """
    from pinbench.graph.options import read_options
    from pinbench.reporting.stored import Stored
    from pinbench.sources.study import study_of
    from pinbench.spec.workspace import choose_campaign, load_campaign
    from pinbench.store.outputs import Outputs

    words, workspace = words or [], context.obj
    if strays := [word for word in words if "=" not in word]:
        raise RefusedError(f"{strays[0]} is not NAME=VALUE. Try: pins={strays[0]}")
    options = read_options(dict(word.split("=", 1) for word in words))
    if options.fresh or options.update:
        raise RefusedError(
            "A study keeps its pins and its runs, so it takes neither fresh=yes nor update=yes. "
            "For a new study, copy the campaign file under another name."
        )
    name = choose_campaign(workspace, options.pins)
    study_of(load_campaign(workspace, name))
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        code = _stages(workspace, name, workers_of(context, workers), words)
    if as_json and code in (0, 1):
        # A study that stopped at its ceiling has a report. One that failed may have none.
        with suppress(RefusedError):
            print_result(Stored(Outputs.of(workspace, name).current()).summary, str, as_json=True)
    raise typer.Exit(code)


def _stages(workspace: Path, name: str, options: list[str], words: list[str]) -> int:
    from pinbench.graph.study import tasks_of_stage
    from pinbench.sources.study import NothingWorkedError, advance

    while True:
        tasks = tasks_of_stage(workspace, name)
        if code := build(workspace, [*options, *tasks, *words]):
            return code
        try:
            step = advance(workspace, name)
        except NothingWorkedError as error:
            print(plain(f"\n{error}"), file=sys.stderr)
            return error.exit_code
        if step.lines:
            print(plain("\n".join(["", *step.lines])), flush=True)
        if not step.changes:
            return 0

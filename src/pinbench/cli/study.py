"""`pinbench study`: a campaign's stages, one after another."""

from typing import Annotated

import typer

from pinbench.errors import RefusedError
from pinbench.reporting.text import plain


def study(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    workers: Annotated[
        int | None, typer.Option("-n", "--workers", min=1, max=1024, help="Run so many at once.")
    ] = None,
) -> None:
    """Run a pilot for the price, then with against without, then ablation, within the budget.

    It asks before each stage, unless you add spend=yes. Stop it at any time: it goes on from there.
    """
    from pinbench.graph.build import Build
    from pinbench.graph.main import run_tasks
    from pinbench.graph.options import read_options
    from pinbench.sources.study import advance, study_of
    from pinbench.spec.workspace import choose_campaign, load_campaign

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
    workers = workers or context.meta["workers"]
    parallel = ["-n", str(workers)] if workers else []
    tasks = ["campaign"]
    while not (code := run_tasks(Build(workspace), [*parallel, *tasks, *words])):
        step = advance(workspace, name)
        if step.lines:
            print(plain("\n".join(["", *step.lines])), flush=True)
        if not step.changes:
            break
        # The lock has just been found to match, so this accepts no change but the stage's own.
        tasks = ["pin", "campaign"]
    raise typer.Exit(code)

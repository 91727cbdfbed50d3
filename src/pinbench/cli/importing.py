"""`pinbench import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.printing import Json, print_result
from pinbench.errors import RefusedError
from pinbench.reporting.text import plain

app = typer.Typer(
    name="import",
    help="Make scenarios from another tool's tasks.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def harbor(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A task, or a folder of tasks.")],
    out: Annotated[
        Path, typer.Option(metavar="WORKSPACE", help="The workspace to make or add to.")
    ] = Path(),
    arms: Annotated[
        str, typer.Option(metavar="NAME,...", help="Harnesses to compare with having none.")
    ] = "",
    images: Annotated[
        bool, typer.Option("--images", help="Pull or build each task's own image, with Docker.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import the Harbor tasks that a snapshot can grade, and say why each other one cannot be."""
    from pinbench.sources.harbor.importing import import_tasks

    imported = import_tasks(
        context.obj / folder,
        context.obj / out,
        arms=[name.strip() for name in arms.split(",") if name.strip()],
        images=images,
        say=lambda line: print(plain(line), file=sys.stderr, flush=True),
    )
    print_result(imported, lambda: "\n".join(imported.lines()), as_json=as_json)
    raise typer.Exit(0 if imported.tasks else RefusedError.exit_code)

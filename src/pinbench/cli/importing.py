"""`pinbench import`."""

from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.parameters import Json, argument, option, switch
from pinbench.cli.printing import print_result, say
from pinbench.errors import RefusedError


def harbor(
    context: typer.Context,
    folder: Annotated[Path, argument("DIR", "A task, or a folder of tasks.")],
    out: Annotated[
        Path, option("WORKSPACE", "The workspace to make or add to. By default this one.")
    ] = Path(),
    arms: Annotated[
        str, option("NAME,...", "Harnesses to compare with the baseline. By default none.")
    ] = "",
    images: Annotated[
        bool, switch("--images", "Pull or build each task's own image, with Docker.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import the Harbor tasks that a snapshot can grade.

    It says why each other one cannot be, and exits with 2 if none can.

    pinbench import harbor ~/tasks --out work --arms openspec
    """
    from pinbench.sources.harbor.importing import import_tasks

    imported = import_tasks(
        context.obj / folder,
        context.obj / out,
        arms=[name.strip() for name in arms.split(",") if name.strip()],
        images=images,
        say=say,
    )
    print_result(imported, lambda: "\n".join(imported.lines()), as_json=as_json)
    raise typer.Exit(0 if imported.tasks else RefusedError.exit_code)

"""The commands that read stored results. None starts anything."""

from typing import Annotated

import typer

from pinbench.cli.printing import Json, RunName, print_result

app = typer.Typer()


@app.command()
def show(
    context: typer.Context,
    run: RunName,
    step: Annotated[
        int | None, typer.Option(min=0, help="Only this step. 0 is the arm's set-up.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Cut no text.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Add what each step changed.")] = False,
    as_json: Json = False,
) -> None:
    """Show one run: its outcome, tests, checks, cost, attempts and trace."""
    from pinbench.reporting.show.lines import run_text
    from pinbench.reporting.show.view import view_of

    view = view_of(context.obj, run, step=step, diff=diff)
    print_result(view, lambda: run_text(view, full=full, whole_run=step is None), as_json=as_json)

"""The commands that read stored results. None starts anything."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pinbench.cli.printing import Json, RunName, deliver, print_result
from pinbench.errors import RefusedError

app = typer.Typer()

_EXECUTION = "NAME is a campaign's newest execution, NAME/N another, and a path will do too."

ExecutionName = Annotated[str | None, typer.Argument(metavar="[EXECUTION]", help=_EXECUTION)]
Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write it there.")
]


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


@app.command()
def compare(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help=f"A run, or an execution. {_EXECUTION}")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another of the same kind.")],
    as_json: Json = False,
) -> None:
    """Set two runs or two executions side by side, and name the pins that differ.

    Two leaderboards are ranked as one if their fingerprints match. compare.md goes into B.
    """
    from pinbench.reporting.compare import either

    found = either.compare(context.obj, a, b)
    print_result(found, lambda: either.comparison_text(found), as_json=as_json)
    if either.is_refusal(found):
        raise typer.Exit(RefusedError.exit_code)


@app.command()
def finding(
    context: typer.Context,
    scenario: Annotated[str, typer.Option(metavar="NAME")],
    execution: ExecutionName = None,
    metric: Annotated[str, typer.Option(metavar="METRIC", help="Its id or name.")] = "M-Q1",
    arms: Annotated[
        list[str] | None,
        typer.Option("--arm", metavar="NAME", help="Repeat it for more. By default, every arm."),
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="If there are several.")] = None,
    shape: Annotated[
        Literal["bug", "decision"], typer.Option("--as", help="The shape of its last section.")
    ] = "bug",
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write a note on one result, with the facts filled in and the judgement left blank."""
    from pinbench.reporting.finding.facts import facts_of
    from pinbench.reporting.finding.note import Finding, note_text
    from pinbench.reporting.stored import find_execution

    stored = find_execution(context.obj, execution)
    facts = facts_of(stored, scenario, metric, arms or (), model)
    note = note_text(stored, facts, shape, output.parent if output else context.obj)
    said = deliver(note, output, facts.notice, replace=False)
    result = Finding(notice=facts.notice, file=output and str(output), facts=facts, markdown=note)
    print_result(result, lambda: said, as_json=as_json)


@app.command()
def export(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="FORMAT", help="csv, summary or atif.")],
    execution: ExecutionName = None,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write the results for a spreadsheet or a pull request, or the traces for Harbor.

    `atif` writes a file for each run, into the folder that -o names, or else into ./atif.
    """
    from pinbench.reporting.exports.atif import write_trajectories
    from pinbench.reporting.exports.formats import Export, Source, find_format
    from pinbench.reporting.stored import find_execution

    if name == "atif":
        written = write_trajectories(find_execution(context.obj, execution), output or Path("atif"))
        print_result(written, written.text, as_json=as_json)
        return
    chosen, stored = find_format(name), find_execution(context.obj, execution)
    text, notice = chosen.write(Source(stored.summary, stored.rows)), stored.summary.notice
    said = deliver(text, output, notice, replace=True)
    file = output and str(output)
    result = Export(format=name, execution=stored.name, notice=notice, file=file, text=text)
    print_result(result, lambda: said, as_json=as_json)

"""The commands that read stored results. None starts anything."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from pinbench.cli.parameters import Json, RunName, argument, option, switch
from pinbench.cli.printing import deliver, print_result
from pinbench.errors import RefusedError
from pinbench.reporting.text import plain

_EXECUTION = "NAME is a campaign's newest execution, NAME/N another, and a path will do too."

ExecutionName = Annotated[
    str | None,
    argument("[EXECUTION]", f"{_EXECUTION} By default the newest, if only one campaign has any."),
]
Output = Annotated[
    Path | None, option("FILE", "Write it there. By default it is printed.", "-o", "--output")
]


def show(
    context: typer.Context,
    run: RunName,
    step: Annotated[
        int | None, option("N", "Only this step. 0 is the arm's set-up. By default all.", min=0)
    ] = None,
    full: Annotated[bool, switch("--full", "Cut no text.")] = False,
    diff: Annotated[bool, switch("--diff", "Add what each step changed.")] = False,
    as_json: Json = False,
) -> None:
    """Show one run: its outcome, tests, checks, cost and trace.

    pinbench show json-patch.baseline --step 1 --diff
    """
    from pinbench.reporting.show.lines import run_text
    from pinbench.reporting.show.view import view_of

    view = view_of(context.obj, run, step=step, diff=diff)
    print_result(view, lambda: run_text(view, full=full, whole_run=step is None), as_json=as_json)


def checkout(
    context: typer.Context,
    run: RunName,
    folder: Annotated[Path, argument("DIR", "A new or empty folder.")],
    step: Annotated[
        int | None, option("N", "This step. 0 is the arm's set-up. By default the last.", min=0)
    ] = None,
    as_json: Json = False,
) -> None:
    """Write out the project exactly as a run's step left it.

    pinbench checkout json-patch.baseline after-step-1 --step 1
    """
    from pinbench.reporting.checkout import check_out

    done = check_out(context.obj, run, folder, step)
    print(json.dumps(vars(done)) if as_json else plain(str(done)))


def compare(
    context: typer.Context,
    a: Annotated[str, argument("A", f"A run, or an execution. {_EXECUTION}")],
    b: Annotated[str, argument("B", "Another of the same kind.")],
    as_json: Json = False,
) -> None:
    """Set two runs or two executions side by side.

    It names the pins that differ. Two leaderboards are ranked as one if their fingerprints match,
    and compare.md then goes into B.

    pinbench compare demo/1 demo/2
    """
    from pinbench.reporting.compare import either

    found = either.compare(context.obj, a, b)
    print_result(found, lambda: either.comparison_text(found), as_json=as_json)
    if either.is_refusal(found):
        raise typer.Exit(RefusedError.exit_code)


def finding(
    context: typer.Context,
    scenario: Annotated[str, option("NAME", "The scenario that the note is about.")],
    execution: ExecutionName = None,
    metric: Annotated[str, option("METRIC", "The metric, by its id or name.")] = "M-Q1",
    arms: Annotated[
        list[str] | None,
        option("NAME,...", "Only these arms. By default all.", "--arm", "--arms"),
    ] = None,
    model: Annotated[str | None, option("NAME", "The model, if there are several.")] = None,
    shape: Annotated[
        Literal["bug", "decision"], option("bug|decision", "What its last section is.", "--as")
    ] = "bug",
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write a note on one result, for you to add the judgement.

    pinbench finding --scenario rental-desk --metric M-F1 -o note.md
    """
    from pinbench.reporting.finding.facts import facts_of
    from pinbench.reporting.finding.note import Finding, note_text
    from pinbench.reporting.stored import find_execution

    stored = find_execution(context.obj, execution)
    names = [name.strip() for each in arms or () for name in each.split(",")]
    facts = facts_of(stored, scenario, metric, names, model)
    note = note_text(stored, facts, shape, output.parent if output else context.obj)
    said = deliver(note, output, facts.notice, replace=False)
    result = Finding(notice=facts.notice, file=output and str(output), facts=facts, markdown=note)
    print_result(result, lambda: said, as_json=as_json)


def export(
    context: typer.Context,
    name: Annotated[
        str,
        argument(
            "FORMAT",
            "csv for a spreadsheet, summary for a pull request, or atif for Harbor.",
        ),
    ],
    execution: ExecutionName = None,
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write the results or the traces in another format.

    `atif` writes a file for each run, into the folder that -o names, or else into ./atif.

    pinbench export csv demo -o runs.csv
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

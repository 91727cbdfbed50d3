"""The commands that read stored results, such as `show`, `compare` and `review`.

None of them starts an agent.
"""

import math
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from pinbench.cli.common import (
    CampaignName,
    Json,
    Rehearsal,
    RunName,
    argument,
    campaign_of,
    option,
    print_result,
    switch,
)
from pinbench.errors import RefusedError, count
from pinbench.graph.usage import program_for
from pinbench.spec.campaign import SHARES

_EXECUTION = "NAME is a campaign's newest execution, NAME/N another, and a path will do too."

ExecutionName = Annotated[
    str | None,
    argument("[EXECUTION]", f"{_EXECUTION} By default the newest, if only one campaign has any."),
]
Output = Annotated[
    Path | None, option("FILE", "Write it there. By default it is printed.", "-o", "--output")
]


def open_site(
    context: typer.Context, execution: ExecutionName = None, as_json: Json = False
) -> None:
    """Open the results in a browser, and print where they are.

    Example: pinbench open demo
    """
    from pinbench.browse.opening import open_in_browser
    from pinbench.report.stored import find_execution

    page = find_execution(context.obj, execution).site
    is_open = open_in_browser(page)
    text = f"Opened {page}" if is_open else f"There is no browser here. The results are in {page}"
    print_result({"file": str(page), "opened": is_open}, text, as_json=as_json)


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

    Example: pinbench show json-patch.baseline --step 1 --diff
    """
    from pinbench.browse.run_view import view_of
    from pinbench.browse.show import run_text

    view = view_of(context.obj, run, step=step, diff=diff)
    print_result(view, run_text(view, full=full, whole_run=step is None), as_json=as_json)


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

    Example: pinbench checkout json-patch.baseline after-step-1 --step 1
    """
    from pinbench.browse.run_view import check_out

    done = check_out(context.obj, run, folder, step)
    print_result(vars(done), str(done), as_json=as_json)


def compare(
    context: typer.Context,
    a: Annotated[str, argument("A", f"A run, or an execution. {_EXECUTION}")],
    b: Annotated[str, argument("B", "Another of the same kind.")],
    as_json: Json = False,
) -> None:
    """Show two runs or two executions side by side.

    It names the pins that differ. Two leaderboards are ranked as one if their fingerprints match,
    and compare.md then goes into B.

    Example: pinbench compare demo/1 demo/2
    """
    from pinbench.browse import compare as either

    found = either.compare(context.obj, a, b)
    print_result(found, either.comparison_text(found), as_json=as_json)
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
        Literal["bug", "decision"],
        option("bug|decision", "Whether the note ends as a bug report or a decision.", "--as"),
    ] = "bug",
    output: Output = None,
    as_json: Json = False,
) -> None:
    """Write a note with the facts of one result, for you to add your judgement.

    Example: pinbench finding --scenario rental-desk --metric M-F1 -o note.md
    """
    from pinbench.browse.finding import facts_of, note_text
    from pinbench.report.stored import find_execution

    stored = find_execution(context.obj, execution)
    names = [name.strip() for each in arms or () for name in each.split(",")]
    facts = facts_of(stored, scenario, metric, names, model)
    note = note_text(stored, facts, shape, output.parent if output else context.obj)
    said = _deliver(note, output, facts.notice, replace=False)
    file, fields = output and str(output), facts.model_dump(mode="json")
    result = {"notice": facts.notice, "file": file, "facts": fields, "markdown": note}
    print_result(result, said, as_json=as_json)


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
    rehearsal: Rehearsal = False,
    as_json: Json = False,
) -> None:
    """Write the results or the traces in another format.

    `atif` writes a file for each run, into the folder that -o names, or else into ./atif.

    Example: pinbench export csv demo -o runs.csv
    """
    from pinbench.evidence.exports import find_format, refuse_secrets, write_trajectories
    from pinbench.report.stored import find_execution
    from pinbench.study.rehearsal import last_rehearsal

    find = last_rehearsal if rehearsal else find_execution
    if name == "atif":
        stored = find(context.obj, execution)
        written = write_trajectories(stored, output or Path("atif"), context.obj)
        print_result(written, written.text(), as_json=as_json)
        return
    chosen, stored = find_format(name), find(context.obj, execution)
    text, notice = chosen.write(stored.summary, stored.rows, None, ()), stored.summary.notice
    refuse_secrets(stored, [(chosen.file, text)], context.obj)
    said = _deliver(text, output, notice, replace=True)
    file = output and str(output)
    result = {"format": name, "execution": stored.name, "notice": notice, "file": file}
    print_result(result | {"text": text}, said, as_json=as_json)


def analyze(
    context: typer.Context,
    file: Annotated[Path, argument("FILE", "One run on each line, as JSON or in a .csv file.")],
    *,
    rules: Annotated[
        Literal["v1", "v2"], option("v1|v2", "v1 judges by means alone, and v2 by intervals.")
    ] = "v2",
    primary: Annotated[
        str | None,
        option(
            "METRIC", "The metric that decides, by id or name. By default the category's first."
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
    column: Annotated[
        list[str] | None,
        option("KEY=NAME", "The column of a CSV file that holds a key. Repeat it for more."),
    ] = None,
    duplicates: Annotated[
        Literal["refuse", "first", "last", "all"],
        option("WHICH", "Of lines for the same repetition, count the first, the last or all."),
    ] = "refuse",
    look: Annotated[
        int,
        option("N", "If you add runs and analyse again, count up from 1.", min=1, max=1000),
    ] = 1,
    as_json: Json = False,
) -> None:
    """Compare the arms of any file of results, as a report does.

    Example: pinbench analyze results.jsonl --baseline plain --margin 0.05
    """
    from pinbench.analysis.looks import FIRST_LOOK, Looks
    from pinbench.analysis.record import Design
    from pinbench.analysis.results_file import analyse_file
    from pinbench.report.text import analysis_text

    primary = primary and _metric(primary, "--primary")
    design = Design(
        baseline=baseline,
        rules=rules,
        controls=dict(map(_control, control or ())),
        primary=primary,
        margins=dict(_margin(each, primary or "M-Q1") for each in margin or ()),
        # The file does not say which runs the earlier looks saw, so only this one can decide.
        looks=Looks(FIRST_LOOK, [0] * (look - 1) + [1]),
    )
    path = file if context.obj == Path.cwd() else context.obj / file
    analysis = analyse_file(path, design, dict(map(_column, column or ())), duplicates)
    measured = {each.metric for each in analysis.comparisons if each.value or each.against_value}
    if primary and measured and primary not in measured:
        raise RefusedError(f"--primary is {primary}, which no line of {path} measures.")
    print_result(analysis, analysis_text(analysis), as_json=as_json)


def _metric(given: str, option: str) -> str:
    from pinbench.analysis.record import COMPARED

    for metric in COMPARED.values():
        if given.lower() in (metric.id.lower(), metric.name):
            return metric.id
    raise RefusedError(f"{option}: `{given}` is not one of {', '.join(COMPARED)}.")


def _margin(given: str, default: str) -> tuple[str, float]:
    name, _, text = given.rpartition("=")
    metric = _metric(name or default, "--margin")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < (1 if metric in SHARES else math.inf):
        wanted = "a share between 0 and 1, like 0.05" if metric in SHARES else "a number above 0"
        raise RefusedError(f"--margin: `{text}` is not a valid margin for {metric}. Give {wanted}.")
    return metric, value


def _column(given: str) -> tuple[str, str]:
    key, _, name = given.partition("=")
    if not key or not name:
        raise RefusedError(f"--column: `{given}` must name a key and a column, like arm=setup.")
    return key, name


def _control(given: str) -> tuple[str, str]:
    control, _, harness = given.partition("=")
    if not control or not harness or control == harness:
        raise RefusedError(f"--control: `{given}` must name two arms, like tool-docs=tool.")
    return control, harness


def review(
    context: typer.Context,
    campaign: CampaignName = None,
    reviewer: Annotated[str, option("NAME", "Your name in the results.", "--as")] = "reviewer",
    port: Annotated[
        int, option("N", "The port on this machine. By default a free one.", min=0, max=65535)
    ] = 0,
    rehearsal: Annotated[bool, switch("--rehearsal", "Grade the runs of `rehearse`.")] = False,
    as_json: Json = False,
) -> None:
    """Grade the rubric in a browser, without knowing each run's arm.

    It prints the address to open, and serves until Ctrl-C. Each grade is saved at once, and
    `report` takes it into the results.

    Example: pinbench review --as first
    """
    from pinbench.review.desk import Desk
    from pinbench.review.server import serve

    if not re.fullmatch(r"\w[\w .-]{0,63}", reviewer := reviewer.strip()):
        raise RefusedError("--as: give a name of at most 64 letters, digits, spaces, `.` and `-`.")
    desk = Desk.open(context.obj, campaign_of(campaign), reviewer, rehearsal=rehearsal)
    desk.next_command = desk.next_command.replace("pinbench", program_for(context.obj), 1)

    def announce(url: str) -> None:
        runs, left = len(desk.cases), len(desk.ungraded())
        text = (
            f"{left} of {count(runs, 'run')} to grade as {desk.reviewer}. Open:\n\n  {url}\n\n"
            f"Stop with Ctrl-C at any time. Then: {desk.next_command}"
        )
        fields = {"url": url, "reviewer": desk.reviewer, "runs": runs, "ungraded": left}
        print_result(fields, text, as_json=as_json)

    serve(desk, port, announce)


def _deliver(text: str, file: Path | None, notice: str | None, *, replace: bool) -> str:
    """Write a document to `file`, if one is named, and return the text to print."""
    if file is None:
        return text
    if file.is_dir() or (file.exists() and not replace):
        raise RefusedError(f"{file} is in the way, and was left as it is. Name a new file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return "\n".join(filter(None, [f"Wrote {file}", notice]))

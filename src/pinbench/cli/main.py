"""The `pinbench` command. It reads arguments and prints; the work is done elsewhere."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli import importing, mine, results
from pinbench.cli.analyze import analyze
from pinbench.cli.init import init
from pinbench.cli.printing import Json, RunName
from pinbench.cli.prune import prune
from pinbench.cli.review import review
from pinbench.cli.run import app as suite_commands
from pinbench.cli.run import report_folder
from pinbench.cli.study import study
from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.graph.names import GOALS
from pinbench.reporting.text import plain

app = typer.Typer(
    help="Does this harness make a coding agent better, and at what cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Workers = Annotated[
    int | None, typer.Option("-n", "--workers", min=1, max=1024, help="Work on so many at once.")
]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pinbench {version('pinbench')}")
        raise typer.Exit


@app.callback()
def choose_workspace(
    context: typer.Context,
    workspace: Annotated[
        Path, typer.Option("-C", metavar="WORKSPACE", help="The folder that holds pins/.")
    ] = Path(),
    workers: Workers = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print it.")
    ] = False,
) -> None:
    if not workspace.is_dir():
        raise RefusedError(f"{workspace} is not a folder. To make one: pinbench init {workspace}")
    context.obj = workspace.absolute()
    context.meta["workers"] = workers


def _task(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    workers: Workers = None,
) -> None:
    from pinbench.graph.build import Build
    from pinbench.graph.main import run_tasks

    workers = workers or context.meta["workers"]
    options = ["-n", str(workers)] if workers else []
    if strays := [word for word in words or () if "=" not in word and word not in GOALS]:
        if context.info_name == "report":
            report_folder(context.obj, words or (), options)
        raise RefusedError(f"{strays[0]} is neither a task nor NAME=VALUE. Try: pins={strays[0]}")
    raise typer.Exit(
        run_tasks(Build(context.obj), [*options, str(context.info_name), *(words or ())])
    )


for _name, _help in GOALS.items():
    app.command(_name, help=_help)(_task)


app.command()(init)


@app.command()
def doctor(
    context: typer.Context,
    campaign: Annotated[str | None, typer.Argument(metavar="[pins=NAME]")] = None,
    as_json: Json = False,
) -> None:
    """Name every requirement that this machine or the campaign lacks."""
    from pinbench.graph.doctor import examine, in_words

    findings = examine(context.obj, campaign and campaign.removeprefix("pins="))
    is_ready = all(finding.state != "missing" for finding in findings)
    if as_json:
        print(json.dumps({"ready": is_ready, "findings": [vars(each) for each in findings]}))
    else:
        print(plain(in_words(findings)))
    raise typer.Exit(0 if is_ready else 1)


@app.command()
def checkout(
    context: typer.Context,
    run: RunName,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    step: Annotated[
        int | None, typer.Option(min=0, help="By default the last. 0 is the arm's set-up.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write out the project exactly as a run's step left it."""
    from pinbench.reporting.checkout import check_out

    done = check_out(context.obj, run, folder, step)
    print(json.dumps(vars(done)) if as_json else plain(str(done)))


app.command()(analyze)
app.command()(prune)
app.command()(review)
app.command()(study)
app.add_typer(mine.app)
app.add_typer(importing.app)
app.add_typer(results.app)
app.add_typer(suite_commands)


def main() -> None:
    """The one place where an error becomes a message and an exit code."""
    try:
        app(prog_name="pinbench")
    except PinbenchError as error:
        print(plain(str(error)), file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(plain(str(PinbenchError.from_system(error))), file=sys.stderr)
        sys.exit(PinbenchError.exit_code)
    except KeyboardInterrupt:
        sys.exit(StoppedError.exit_code)

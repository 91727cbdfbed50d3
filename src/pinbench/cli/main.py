"""The `pinbench` command. It reads arguments and prints; the work is done elsewhere."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from pinbench.cli import importing, mine, results, run, upkeep
from pinbench.cli.analyze import analyze
from pinbench.cli.helping import Command, Group, Task
from pinbench.cli.init import init
from pinbench.cli.parameters import option, workers_option
from pinbench.cli.printing import say
from pinbench.cli.review import review
from pinbench.cli.study import study
from pinbench.cli.tasks import task
from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.graph import usage
from pinbench.graph.collector import collect_rarely
from pinbench.graph.names import GOALS

_Commands = Mapping[str, Callable[..., None]]

_COMMANDS: Mapping[str, _Commands] = {
    "Set up": {"init": init, "doctor": upkeep.doctor, "prune": upkeep.prune},
    "Other ways to make runs": {
        "study": study,
        "run": run.run,
        "list": run.list_suites,
    },
    "Read and grade results": {
        "show": results.show,
        "checkout": results.checkout,
        "compare": results.compare,
        "finding": results.finding,
        "export": results.export,
        "analyze": analyze,
        "review": review,
    },
}
_MINE: _Commands = {"commits": mine.commits, "transcript": mine.transcript}
_IMPORT: _Commands = {"harbor": importing.harbor}
_SOURCES = {
    "mine": ("Make scenarios from commits, or from a session's log.", _MINE),
    "import": ("Make scenarios from another tool's tasks.", _IMPORT),
}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"pinbench {version('pinbench')}")
        raise typer.Exit


def _choose_workspace(
    context: typer.Context,
    workspace: Annotated[
        Path, option("WORKSPACE", "The folder that holds pins/. By default this one.", "-C")
    ] = Path(),
    workers: Annotated[int | None, workers_option(usage.WORKERS)] = None,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Does this harness make a coding agent better, and at what cost?

    pinbench init work
    pinbench -C work campaign
    pinbench help campaign
    """
    if not workspace.is_dir():
        raise RefusedError(f"{workspace} is not a folder. To make one: pinbench init {workspace}")
    context.obj = workspace.absolute()
    context.meta["workers"] = workers


def _help(names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    app([*(names or ()), "--help"], prog_name="pinbench")


def _make_app() -> typer.Typer:
    plain: dict[str, Any] = {"cls": Group, "no_args_is_help": True, "rich_markup_mode": None}
    app = typer.Typer(
        callback=_choose_workspace,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": list(usage.HELP_FLAGS)},
        **plain,
    )
    for name, summary in GOALS.items():
        app.command(
            name,
            cls=Task,
            help=summary,
            rich_help_panel=usage.TASKS_HEADING,
            # So that `--spend` gets a better answer than that there is no such option.
            context_settings={"ignore_unknown_options": True},
        )(task)
    for heading, commands in _COMMANDS.items():
        for name, command in commands.items():
            app.command(name, cls=Command, rich_help_panel=heading)(command)
    for group, (summary, commands) in _SOURCES.items():
        inner = typer.Typer(help=summary, **plain)
        for name, command in commands.items():
            inner.command(name, cls=Command)(command)
        app.add_typer(inner, name=group, rich_help_panel="Make scenarios")
    app.command("help", help="Explain a task or a command.", hidden=True)(_help)
    return app


app = _make_app()


def main() -> None:
    """The one place where an error becomes a message and an exit code."""
    collect_rarely()
    try:
        app(prog_name="pinbench")
    except PinbenchError as error:
        say(str(error))
        sys.exit(error.exit_code)
    except OSError as error:
        say(str(PinbenchError.from_system(error)))
        sys.exit(PinbenchError.exit_code)
    except KeyboardInterrupt:
        sys.exit(StoppedError.exit_code)

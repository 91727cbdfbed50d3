"""The `pinbench` program: its list of commands, the layout of `--help`, and its exit codes."""

import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from pinbench.cli import audit, builds, diff, init, results, rules, run
from pinbench.cli.common import option, say, workers_option
from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.graph import collect_rarely, usage
from pinbench.graph.usage import GOALS
from pinbench.spec.problems import nearest


class Command(TyperCommand):
    """A command whose help lists its options under headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        given = self.get_params(ctx)
        arguments = [("Arguments", (p.metavar.strip("[]"), p.help)) for p in _arguments(given)]
        options = [
            (getattr(each, "rich_help_panel", None) or "Options", each.get_help_record(ctx))
            for each in given
            if each.param_type_name == "option"
        ]
        _write_sections(formatter, [*arguments, *options])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(each.metavar for each in _arguments(self.params)), "[OPTIONS]"]


class Goal(TyperCommand):
    """A main command such as `campaign`, which has the same help as in ./doit."""

    def get_help(self, ctx: Any) -> str:
        return usage.goal_help(str(self.name), "pinbench")

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[COMMAND ...] [NAME=VALUE ...] [-n N]"]


class Group(TyperGroup):
    """A group whose help lists its commands under headings, each with its one-line summary."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: Mapping[str, Any] = self.commands
        rows = [
            (each.rich_help_panel or "Commands", (name, each.help.partition("\n")[0]))
            for name, each in commands.items()
            if not each.hidden
        ]
        if ctx.parent is None:
            rows += [("Exit codes", row) for row in usage.EXIT_CODES.items()]
        _write_sections(formatter, rows)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except PinbenchError as error:
            if ctx.obj:
                error.args = (usage.respelled(str(error), usage.program_for(ctx.obj)),)
            raise

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # `rules` takes a folder, so it cannot be a group with `draft` in it.
        if args[1:] and (both := " ".join(args[:2])) in self.commands:
            args = [both, *args[2:]]
        word = args[0]
        if word in self.commands or word.startswith("-"):
            return super().resolve_command(ctx, args)
        if "=" in word and ctx.parent is None:
            goal = next((each for each in args if each in GOALS), "COMMAND")
            raise RefusedError(f"A variable follows its command: pinbench {goal} {word}")
        near = nearest(word, self.commands)
        fix = f"Did you mean {near}?" if near else f"To list them: {ctx.command_path} --help"
        raise RefusedError(f"{ctx.command_path} has no command {word}. {fix}")


def _arguments(parameters: Iterable[Any]) -> list[Any]:
    return [each for each in parameters if each.param_type_name == "argument"]


def _write_sections(formatter: Any, rows: Iterable[tuple[str, object]]) -> None:
    """Write rows of a help page, each under the heading that it comes with."""
    sections: dict[str, list[object]] = {}
    for heading, row in rows:
        sections.setdefault(heading, []).append(row)
    for heading, section in sections.items():
        with formatter.section(heading):
            formatter.write_dl(section)


_Commands = Mapping[str, Callable[..., None]]

_FREE: _Commands = {"audit": audit.audit}
_COMMANDS: Mapping[str, _Commands] = {
    "Start here, for free": _FREE,
    "Check your rules": {"rules": rules.rules, "rules draft": rules.draft, "diff": diff.diff},
    "Set up": {"init": init.init, "doctor": builds.doctor, "prune": builds.prune},
    "Other ways to make runs": {"study": builds.study, "run": run.run, "list": run.list_suites},
    "Read and grade results": {
        "open": results.open_site,
        "trim": builds.trim,
        "show": results.show,
        "checkout": results.checkout,
        "compare": results.compare,
        "finding": results.finding,
        "export": results.export,
        "analyze": results.analyze,
        "review": results.review,
    },
}
_MINE: _Commands = {"commits": init.commits, "prompts": init.prompts, "transcript": init.transcript}
_IMPORT: _Commands = {"harbor": init.harbor}
_SOURCES = {
    "mine": ("Make scenarios from commits, or from a session's log.", _MINE),
    "import": ("Make scenarios from another tool's tasks.", _IMPORT),
}


def _show_version(asked: bool) -> None:
    if asked:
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

    \b
    Examples:
      pinbench audit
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
            cls=Goal,
            help=summary,
            rich_help_panel=usage.GOALS_HEADING,
            # So that `--spend` gets a better answer than that there is no such option.
            context_settings={"ignore_unknown_options": True},
        )(builds.goal)
    for heading, commands in _COMMANDS.items():
        for name, command in commands.items():
            app.command(name, cls=Command, rich_help_panel=heading)(command)
    for group, (summary, commands) in _SOURCES.items():
        inner = typer.Typer(help=summary, **plain)
        for name, command in commands.items():
            inner.command(name, cls=Command)(command)
        app.add_typer(inner, name=group, rich_help_panel="Make scenarios")
    app.command("help", help="Explain a command.", hidden=True)(_help)
    return app


app = _make_app()


def main() -> None:
    """Run the command line. This is the one place where an error becomes an exit code."""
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

"""The `pinbench` program: its list of commands, the layout of `--help`, and its exit codes."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from pinbench.cli import builds, init, results, run
from pinbench.cli.common import option, say, workers_option
from pinbench.errors import PinbenchError, RefusedError, StoppedError
from pinbench.graph import collect_rarely, usage
from pinbench.graph.usage import GOALS
from pinbench.spec.problems import nearest

_EXAMPLE = "pinbench "
_NAME_WIDTH = 10


class Command(TyperCommand):
    """A command whose help is its docstring. A last paragraph of `pinbench` lines is examples."""

    def get_help(self, ctx: Any) -> str:
        return _help_of(self, ctx, [])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        given: list[Any] = self.params
        needed = [f"{p.opts[-1]} {p.metavar}" for p in given if p.required and _is_option(p)]
        return [*(p.metavar for p in given if not _is_option(p)), *needed, "[OPTIONS]"]


class Goal(TyperCommand):
    """A main command such as `campaign`, which has the same help as in ./doit."""

    def get_help(self, ctx: Any) -> str:
        return usage.goal_help(str(self.name), "pinbench")

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[COMMAND ...] [NAME=VALUE ...] [-n N]"]


class Group(TyperGroup):
    """A group whose help lists its commands under headings, each with its one-line summary."""

    def get_help(self, ctx: Any) -> str:
        headings: dict[str, list[tuple[str, str]]] = {}
        commands: dict[str, Any] = dict(self.commands)
        for name, each in commands.items():
            if not each.hidden:
                rows = headings.setdefault(each.rich_help_panel or "Commands", [])
                rows.append((name, _paragraphs(each)[0]))
        lists = [usage.section(title, rows, _NAME_WIDTH) for title, rows in headings.items()]
        if ctx.parent is None:
            lists.append(usage.section("Exit codes", usage.EXIT_CODES.items()))
        return _help_of(self, ctx, lists)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["COMMAND ..." if ctx.parent else "[-C WORKSPACE] COMMAND ..."]

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except PinbenchError as error:
            if ctx.obj:
                error.args = (usage.respelled(str(error), usage.program_for(ctx.obj)),)
            raise

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        word = args[0]
        if word in self.commands or word.startswith("-"):
            return super().resolve_command(ctx, args)
        if "=" in word and ctx.parent is None:
            goal = next((each for each in args if each in GOALS), "COMMAND")
            raise RefusedError(f"A variable follows its command: pinbench {goal} {word}")
        near = nearest(word, self.commands)
        fix = f"Did you mean {near}?" if near else f"To list them: {ctx.command_path} --help"
        raise RefusedError(f"{ctx.command_path} has no command {word}. {fix}")


def _help_of(command: Any, ctx: Any, lists: list[str]) -> str:
    paragraphs = _paragraphs(command)
    examples = paragraphs.pop().splitlines() if paragraphs[-1].startswith(_EXAMPLE) else []
    panels: dict[str, list[tuple[str, str]]] = {}
    for each in sorted(command.get_params(ctx), key=_is_option):
        title = "Options" if _is_option(each) else "Arguments"
        title = getattr(each, "rich_help_panel", None) or title
        panels.setdefault(title, []).append((_spelling(each), " ".join(_meaning(each))))
    blocks = [
        f"Usage: {ctx.command_path} {' '.join(command.collect_usage_pieces(ctx))}",
        *(usage.paragraph(text, "  ") for text in paragraphs),
        *lists,
        *(usage.section(title, rows) for title, rows in panels.items()),
    ]
    if examples:
        blocks.append("\n  ".join(["Examples:" if len(examples) > 1 else "Example:", *examples]))
    return "\n\n".join(blocks)


def _paragraphs(command: Any) -> list[str]:
    return inspect.cleandoc(command.help).split("\n\n")


def _is_option(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")


def _spelling(parameter: Any) -> str:
    if not _is_option(parameter):
        return str(parameter.metavar).strip("[]")
    names = ", ".join(sorted(parameter.opts, key=lambda name: name.startswith("--")))
    return names if parameter.is_flag else f"{names} {parameter.metavar}"


def _meaning(parameter: Any) -> Iterator[str]:
    """Yield the sentences of an option's help, adding its default unless the help names one."""
    yield "Show this help." if "--help" in parameter.opts else parameter.help
    if not _is_option(parameter) or parameter.is_flag:
        return
    if parameter.required:
        yield "Required."
    elif parameter.default not in (None, "") and "By default" not in parameter.help:
        yield f"By default {parameter.default}."


_Commands = Mapping[str, Callable[..., None]]

_COMMANDS: Mapping[str, _Commands] = {
    "Set up": {"init": init.init, "doctor": builds.doctor, "prune": builds.prune},
    "Other ways to make runs": {"study": builds.study, "run": run.run, "list": run.list_suites},
    "Read and grade results": {
        "show": results.show,
        "checkout": results.checkout,
        "compare": results.compare,
        "finding": results.finding,
        "export": results.export,
        "analyze": results.analyze,
        "review": results.review,
    },
}
_MINE: _Commands = {"commits": init.commits, "transcript": init.transcript}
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

"""`pinbench init`: a workspace with the demo, or one that tests a repository's harness."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.printing import Json, print_result
from pinbench.errors import RefusedError
from pinbench.reporting.text import plain


def init(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    from_repo: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A git repository, which is only read."),
    ] = None,
    budget: Annotated[
        float | None, typer.Option(help="What all paid runs together may cost.")
    ] = None,
    currency: Annotated[str | None, typer.Option(help="The budget's. By default USD.")] = None,
    per_usd: Annotated[
        float | None, typer.Option(help="How much of it 1 USD buys. For EUR, 0.9 by default.")
    ] = None,
    agent: Annotated[str | None, typer.Option(help="claude-code, the default, or codex.")] = None,
    model: Annotated[str | None, typer.Option(help="The model of the paid runs.")] = None,
    revision: Annotated[
        str | None,
        typer.Option(help="The harness's commit. By default HEAD, or that of the paid runs."),
    ] = None,
    last: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Commits to look at. By default 100.")
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Runs the tests, if that is not found.")
    ] = None,
    texts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Pull requests and issues, like 123.md.")
    ] = None,
    tasks: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="The most to mine. 0 only takes the inventory."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a workspace: the demo, or with --from-repo a test of that repository's harness."""
    options = {
        "budget": budget,
        "currency": currency,
        "per_usd": per_usd,
        "agent": agent,
        "model": model,
        "revision": revision,
        "last": last,
        "test": test,
        "texts": texts and context.obj / texts,
        "tasks": tasks,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if from_repo is None:
        if strays := [*given, *["json"] * as_json]:
            raise RefusedError(f"--{strays[0].replace('_', '-')} needs --from-repo PATH.")
        _demo(context.obj, folder)
        return
    from pinbench.sources.from_repo import Wishes, init_from_repo

    def say(line: str) -> None:
        print(f"{plain(line)}\n", end="", file=sys.stderr if as_json else sys.stdout, flush=True)

    wishes = Wishes(**given)  # type: ignore[arg-type]
    account = init_from_repo(context.obj / folder, context.obj / from_repo, wishes, say)
    if as_json:
        print_result(account, str, as_json=True)


def _demo(root: Path, folder: Path) -> None:
    from pinbench.spec.starter import make_workspace

    make_workspace(root / folder)
    print(f"Made {folder}. The demo is free, since its model is scripted:")
    print(f"  pinbench -C {folder} campaign")

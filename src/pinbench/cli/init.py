"""`pinbench init`: a workspace with the demo, or one that tests a repository's harness."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.mine import TEST, TEXTS
from pinbench.cli.parameters import argument, option, switch
from pinbench.cli.printing import print_result, say
from pinbench.errors import RefusedError
from pinbench.graph.usage import program_for

_MINING, _PAYING = "Its tasks, with --from-repo", "Its paid runs, with --from-repo"


def init(
    context: typer.Context,
    folder: Annotated[Path, argument("DIR", "The workspace to make.")],
    from_repo: Annotated[
        Path | None, option("PATH", "A git repository, which is only read.")
    ] = None,
    revision: Annotated[
        str | None,
        option("COMMIT", "Take its harness from here. By default HEAD, or that of the paid runs."),
    ] = None,
    last: Annotated[
        int | None, option("N", "Look at so many commits. By default 100.", panel=_MINING, min=1)
    ] = None,
    tasks: Annotated[
        int | None,
        option(
            "N",
            "Stop at so many tasks. 0 only takes the inventory. By default all.",
            panel=_MINING,
            min=0,
        ),
    ] = None,
    test: Annotated[str | None, option("COMMAND", TEST, panel=_MINING)] = None,
    texts: Annotated[Path | None, option("DIR", TEXTS, panel=_MINING)] = None,
    budget: Annotated[
        float | None,
        option("AMOUNT", "What all may cost together. Required, unless --tasks 0.", panel=_PAYING),
    ] = None,
    currency: Annotated[
        str | None, option("CODE", "The budget's currency. By default USD.", panel=_PAYING)
    ] = None,
    per_usd: Annotated[
        float | None,
        option("RATE", "How much of it 1 USD buys. By default 0.9 for EUR.", panel=_PAYING),
    ] = None,
    agent: Annotated[
        str | None, option("KIND", "claude-code or codex. By default claude-code.", panel=_PAYING)
    ] = None,
    model: Annotated[
        str | None,
        option("NAME", "Their model. By default one that suits the agent.", panel=_PAYING),
    ] = None,
    as_json: Annotated[
        bool, switch("--json", "With --from-repo, print the result as JSON.")
    ] = False,
) -> None:
    """Make a workspace: the demo, or a test of your own harness.

    With --from-repo it takes the harness from the repository and the tasks from its commits. That
    is free. `pinbench study` then makes the paid runs.

    pinbench init work
    pinbench init work --from-repo ~/shop --budget 50
    """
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

    tell = partial(say, stream=sys.stderr if as_json else sys.stdout)
    wishes = Wishes(**given)  # type: ignore[arg-type]
    account = init_from_repo(context.obj / folder, context.obj / from_repo, wishes, tell)
    if as_json:
        print_result(account, str, as_json=True)


def _demo(root: Path, folder: Path) -> None:
    from pinbench.spec.starter import make_workspace

    make_workspace(root / folder)
    print(f"Made {folder}. The demo is free, since its model is scripted:")
    print(f"  {program_for(root / folder)} campaign")

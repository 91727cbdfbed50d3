"""`pinbench mine`."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.printing import Json, print_result
from pinbench.reporting.text import plain

app = typer.Typer(
    name="mine", help="Make scenarios from real work.", no_args_is_help=True, rich_markup_mode=None
)


@app.command()
def transcript(
    context: typer.Context,
    log: Annotated[Path, typer.Argument(metavar="FILE", help="Of WrongStack or Claude Code.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder of your manifest.")],
    as_json: Json = False,
) -> None:
    """Draft a case of trace evaluation for each edit in a session's log."""
    from pinbench.sources.transcripts.drafts import mine_transcript

    drafted = mine_transcript(context.obj / log, context.obj / out)
    print(json.dumps(vars(drafted)) if as_json else plain(str(drafted)))


@app.command()
def commits(
    context: typer.Context,
    repository: Annotated[Path, typer.Argument(metavar="PATH", help="A git repository.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The workspace to make or add to.")],
    last: Annotated[int, typer.Option(min=1, metavar="N", help="Look at so many commits.")] = 100,
    test: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run the tests with this.")
    ] = None,
    most: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Stop at so many tasks.")
    ] = None,
    texts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Pull requests and issues, like 123.md.")
    ] = None,
    repeats: Annotated[
        int, typer.Option(min=2, max=100, metavar="N", help="Run each commit's tests so often.")
    ] = 3,
    workers: Annotated[
        int | None, typer.Option("-n", "--workers", min=1, max=1024, help="Try so many at once.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn the commits that make failing tests pass into scenarios."""
    from pinbench.sources.mining.mine import keep_campaign, mine_commits

    workspace = context.obj / out
    mined = mine_commits(
        context.obj / repository,
        workspace,
        last=last,
        test=test,
        most=most,
        say=lambda line: print(f"{plain(line)}\n", end="", file=sys.stderr, flush=True),
        texts=texts and context.obj / texts,
        repeats=repeats,
        workers=workers or context.meta["workers"],
    )
    advice = keep_campaign(workspace, mined)
    if mined.scenarios:
        advice = (
            advice or f"To prove the tasks, for free: pinbench -C {shlex.quote(str(out))} pin check"
        )
        mined = mined.model_copy(update={"notes": [*mined.notes, advice]})
    print_result(mined, lambda: "\n".join(mined.lines()), as_json=as_json)
    raise typer.Exit(0 if mined.scenarios else 1)

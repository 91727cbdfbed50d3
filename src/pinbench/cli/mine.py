"""`pinbench mine`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from pinbench.cli.parameters import Json, argument, option, workers_option
from pinbench.cli.printing import print_result, say
from pinbench.graph.usage import program_for
from pinbench.reporting.text import plain

TEST = "How to run the tests. By default it is detected."
TEXTS = "Pull requests and issues, like 123.md. By default prompts come from commit messages."


def transcript(
    context: typer.Context,
    log: Annotated[Path, argument("FILE", "A session's log, of WrongStack or Claude Code.")],
    out: Annotated[Path, option("DIR", "The folder of your bench.local.json.")],
    as_json: Json = False,
) -> None:
    """Draft a case of trace evaluation for each edit in a session.

    pinbench mine transcript session.jsonl --out evals
    """
    from pinbench.sources.transcripts.drafts import mine_transcript

    drafted = mine_transcript(context.obj / log, context.obj / out)
    print(json.dumps(vars(drafted)) if as_json else plain(str(drafted)))


def commits(
    context: typer.Context,
    repository: Annotated[Path, argument("PATH", "A git repository, which is only read.")],
    out: Annotated[Path, option("WORKSPACE", "The workspace to make or add to.")],
    last: Annotated[int, option("N", "Look at so many commits.", min=1)] = 100,
    most: Annotated[
        int | None,
        option("N", "Stop at so many tasks. By default all.", "--most", "--tasks", min=1),
    ] = None,
    test: Annotated[str | None, option("COMMAND", TEST)] = None,
    texts: Annotated[Path | None, option("DIR", TEXTS)] = None,
    repeats: Annotated[int, option("N", "Run each commit's tests so often.", min=2, max=100)] = 3,
    workers: Annotated[
        int | None, workers_option("How many commits to try at once. By default one for each core.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn the commits that make failing tests pass into scenarios.

    It starts no agent, and exits with 1 if it finds no task.

    pinbench mine commits ~/shop --out work --last 200
    """
    from pinbench.sources.mining.mine import keep_campaign, mine_commits

    workspace = context.obj / out
    mined = mine_commits(
        context.obj / repository,
        workspace,
        last=last,
        test=test,
        most=most,
        say=say,
        texts=texts and context.obj / texts,
        repeats=repeats,
        workers=workers or context.meta["workers"],
    )
    advice = keep_campaign(workspace, mined)
    if mined.scenarios:
        advice = advice or f"To prove the tasks, for free: {program_for(workspace)} pin check"
        mined = mined.model_copy(update={"notes": [*mined.notes, advice]})
    print_result(mined, lambda: "\n".join(mined.lines()), as_json=as_json)
    raise typer.Exit(0 if mined.scenarios else 1)

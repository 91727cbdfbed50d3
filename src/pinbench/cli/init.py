"""The commands that make a workspace or scenarios: `init`, `mine` and `import`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from pinbench.cli import asking
from pinbench.cli.common import Json, argument, option, print_result, say, switch, workers_option
from pinbench.errors import RefusedError, count
from pinbench.graph.usage import program_for
from pinbench.spec.workspace import make_workspace

_TEST = "How to run the tests. By default it is detected."
_FILL = "With fewer tasks than this, add some that have no hidden test, for rules and cost."
_IMAGE = "Run all in this Docker image, which has the tools for --test. By default none."
_DOCKERFILE = "Build that image from this file and HEAD's files. By default none."
_TEXTS = "Pull requests and issues, like 123.md. By default prompts come from commit messages."


def transcript(
    context: typer.Context,
    log: Annotated[Path, argument("FILE", "A session's log, of WrongStack or Claude Code.")],
    out: Annotated[Path, option("DIR", "The folder of your bench.local.json.")],
    as_json: Json = False,
) -> None:
    """Draft a test case for each edit in an agent's session log.

    Example: pinbench mine transcript session.jsonl --out evals
    """
    from pinbench.suites.transcripts import mine_transcript

    drafted = mine_transcript(context.obj / log, context.obj / out)
    print_result(vars(drafted), str(drafted), as_json=as_json)


def commits(
    context: typer.Context,
    repository: Annotated[Path, argument("PATH", "A git repository, which is only read.")],
    out: Annotated[Path, option("WORKSPACE", "The workspace to make or add to.")],
    last: Annotated[int, option("N", "Look at this many commits.", min=1)] = 100,
    most: Annotated[
        int | None,
        option("N", "Stop at this many tasks. By default all.", "--most", "--tasks", min=1),
    ] = None,
    test: Annotated[str | None, option("COMMAND", _TEST)] = None,
    image: Annotated[str | None, option("NAME", _IMAGE)] = None,
    dockerfile: Annotated[Path | None, option("FILE", _DOCKERFILE)] = None,
    texts: Annotated[Path | None, option("DIR", _TEXTS)] = None,
    repeats: Annotated[
        int, option("N", "Run each commit's tests at least this many times.", min=2, max=100)
    ] = 2,
    fill: Annotated[int, option("N", _FILL, min=0)] = 0,
    workers: Annotated[
        int | None, workers_option("How many commits to try at once. By default one for each core.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn the commits that make failing tests pass into scenarios.

    It starts no agent, and exits with 1 if it finds no task.

    Example: pinbench mine commits ~/shop --out work --last 200
    """
    from pinbench.mining.mine import keep_campaign, mine_commits

    workspace = context.obj / out
    mined = mine_commits(
        context.obj / repository,
        workspace,
        last=last,
        test=test,
        image=image,
        dockerfile=dockerfile and context.obj / dockerfile,
        most=most,
        say=say,
        texts=texts and context.obj / texts,
        repeats=repeats,
        fill=fill,
        workers=workers or context.meta["workers"],
    )
    advice = keep_campaign(workspace, mined)
    if mined.scenarios:
        advice = advice or f"To prove the tasks, for free: {program_for(workspace)} pin check"
        mined = mined.model_copy(update={"notes": [*mined.notes, advice]})
    print_result(mined, "\n".join(mined.lines()), as_json=as_json)
    raise typer.Exit(0 if mined.scenarios else 1)


def prompts(
    context: typer.Context,
    repository: Annotated[Path, argument("PATH", "The repository that the tasks came from.")],
    out: Annotated[
        Path, option("WORKSPACE", "The workspace with the tasks. By default this one.")
    ] = Path(),
    model: asking.Model = None,
    agent: asking.Agent = None,
    url: asking.Url = None,
    price: asking.Rates = None,
    again: Annotated[
        bool, switch("--again", "Ask once more about the tasks whose issues were not used.")
    ] = False,
    spend: asking.Spend = False,
    as_json: Json = False,
) -> None:
    """Have your model rewrite each mined prompt as an issue.

    An issue says what is wanted, and not how. It shows the most that this can cost, and asks. It
    sends each commit's message and diff, and leaves alone the prompts that you have edited or run.

    Example: pinbench mine prompts ~/shop --out work
    """
    from pinbench.mining.rewriting import rewrite_prompts

    source, workspace = context.obj / repository, context.obj / out
    with asking.Asking(model, agent, url, price, spend) as user:

        def approve(calls: int, most: float) -> None:
            user.approve(f"The message and diff of {count(calls, 'commit')}", calls, most)

        result = rewrite_prompts(source, workspace, user.drafter, approve, say, again=again)
    lines = list(result.lines())
    if result.rewritten:
        lines.append(f"Read them, and then accept the change: {program_for(workspace)} pin")
    print_result(result, "\n".join(lines), as_json=as_json)


def harbor(
    context: typer.Context,
    folder: Annotated[Path, argument("DIR", "A task, or a folder of tasks.")],
    out: Annotated[
        Path, option("WORKSPACE", "The workspace to make or add to. By default this one.")
    ] = Path(),
    arms: Annotated[
        str, option("NAME,...", "Harnesses to compare with the baseline. By default none.")
    ] = "",
    images: Annotated[
        bool, switch("--images", "Pull or build each task's own image, with Docker.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Import the Harbor tasks that can be graded from the project's files.

    It says why each other one cannot be, and exits with 2 if none can.

    Example: pinbench import harbor ~/tasks --out work --arms openspec
    """
    from pinbench.suites.harbor.importing import import_tasks

    imported = import_tasks(
        context.obj / folder,
        context.obj / out,
        arms=[name.strip() for name in arms.split(",") if name.strip()],
        images=images,
        say=say,
    )
    print_result(imported, "\n".join(imported.lines()), as_json=as_json)
    raise typer.Exit(0 if imported.tasks else RefusedError.exit_code)


# Each declares an option under one heading of the help.
_mining = partial(option, panel="Its tasks, with --from-repo")
_paying = partial(option, panel="Its paid runs, with --from-repo")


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
        int | None, _mining("N", "Look at this many commits. By default up to 1000.", min=1)
    ] = None,
    tasks: Annotated[
        int | None,
        _mining(
            "N",
            "Stop at this many tasks. 0 only takes the inventory. By default 40, or all in --last.",
            min=0,
        ),
    ] = None,
    fill: Annotated[int | None, _mining("N", f"{_FILL} By default 30.", min=0)] = None,
    test: Annotated[str | None, _mining("COMMAND", _TEST)] = None,
    image: Annotated[str | None, _mining("NAME", _IMAGE)] = None,
    dockerfile: Annotated[Path | None, _mining("FILE", _DOCKERFILE)] = None,
    texts: Annotated[Path | None, _mining("DIR", _TEXTS)] = None,
    budget: Annotated[
        float | None,
        _paying("AMOUNT", "What all runs may cost together. Required, unless --tasks 0."),
    ] = None,
    currency: Annotated[
        str | None, _paying("CODE", "The budget's currency. By default USD.")
    ] = None,
    per_usd: Annotated[
        float | None,
        _paying("RATE", "How much of that currency 1 USD buys. By default 0.9 for EUR."),
    ] = None,
    agent: Annotated[
        str | None,
        _paying("KIND", "The agent, or several with commas between. By default claude-code."),
    ] = None,
    model: Annotated[
        str | None,
        _paying("NAME", "The model of each agent. By default one that suits it."),
    ] = None,
    as_json: Annotated[
        bool, switch("--json", "With --from-repo, print the result as JSON.")
    ] = False,
) -> None:
    """Make a workspace: the demo, or a test of your own harness.

    With --from-repo it takes the harness from the repository and the tasks from its commits. That
    is free. `pinbench study` then makes the paid runs. The folder .pinbench gets the settings of
    `pinbench diff` instead.

    \b
    Examples:
      pinbench init work
      pinbench init work --from-repo ~/shop --budget 50
      pinbench init .pinbench --from-repo . --budget 40
    """
    options: dict[str, Any] = context.params | {"texts": texts and context.obj / texts}
    options["dockerfile"] = dockerfile and context.obj / dockerfile
    others = ("folder", "from_repo", "as_json")
    given = {n: value for n, value in options.items() if value is not None and n not in others}
    if from_repo is None:
        if strays := [*given, "json"] if as_json else list(given):
            raise RefusedError(f"--{strays[0].replace('_', '-')} needs --from-repo PATH.")
        make_workspace(context.obj / folder)
        print(f"Made {folder}. The demo is free, since its model is scripted:")
        print(f"  {program_for(context.obj / folder)} campaign")
        return
    from pinbench.drafts.repository import SETTINGS_FOLDER
    from pinbench.study.diff.setup import init_settings
    from pinbench.study.from_repo import Wishes, init_from_repo

    tell = partial(say, stream=sys.stderr if as_json else sys.stdout)
    make = init_settings if folder.name == SETTINGS_FOLDER else init_from_repo
    account = make(context.obj / folder, context.obj / from_repo, Wishes(**given), tell)
    if as_json:
        print_result(account, as_json=True)

"""The commands `run` and `list`, which use standard suites and need no campaign file."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from pinbench.cli.common import Json, fields_of, option, print_result, say, switch, workers_option
from pinbench.errors import RefusedError

# Each declares an option under one heading of the help.
_models = partial(option, panel="Models")
_tasks = partial(option, panel="Tasks")
_agent = partial(option, panel="The agent")
_money = partial(option, panel="Money")

Cells = Annotated[
    list[str] | None,
    _models(
        "[LABEL=]PROVIDER/MODEL,...", "The models. `scripted` is free. By default the workspace's."
    ),
]
Models = Annotated[Path | None, _models("FILE", "A bench.config.json, with cells and limits.")]


def run(
    context: typer.Context,
    cell: Cells = None,
    models: Models = None,
    suite: Annotated[
        str | None,
        _tasks(
            "NAME",
            "core, smoke, local, polyglot or swebench. By default core, or that of a flag below.",
        ),
    ] = None,
    repeats: Annotated[
        int | None, _tasks("N", "Runs of each task. By default 1.", min=1, max=10_000)
    ] = None,
    limit: Annotated[
        int | None,
        _tasks("N", "Only this many tasks. By default all.", "--limit", "--tasks", min=1),
    ] = None,
    suite_dir: Annotated[
        Path | None, _tasks("DIR", "local: the folder of bench.local.json.")
    ] = None,
    manifest: Annotated[
        Path | None, _tasks("FILE", "local: the manifest, if it has another name.")
    ] = None,
    polyglot_dir: Annotated[
        Path | None, _tasks("DIR", "polyglot: your clone of the exercises.")
    ] = None,
    languages: Annotated[str, _tasks("NAME,...", "polyglot: only these. By default all.")] = "",
    dataset_dir: Annotated[
        Path | None, _tasks("DIR", "swebench: the folder of the instances.")
    ] = None,
    subset: Annotated[Path | None, _tasks("FILE", "swebench: the ids to run.")] = None,
    grader: Annotated[
        str | None,
        _tasks("COMMAND", "swebench: grades the predictions. By default none does."),
    ] = None,
    agent: Annotated[
        str | None,
        _agent("KIND[@VERSION]", "By default mini-swe-agent, at its tested version."),
    ] = None,
    agent_command: Annotated[
        str | None,
        _agent("COMMAND", "Your own program, with the prompt on standard input."),
    ] = None,
    agent_files: Annotated[
        Path | None, _agent("DIR", "Its files, which it finds at /opt/agent.")
    ] = None,
    arms: Annotated[
        list[str] | None,
        _agent(
            "NAME,...",
            "Compare these with the baseline on each model. By default the models are ranked.",
        ),
    ] = None,
    toolchain: Annotated[
        list[str] | None,
        _agent("PACKAGE[=VERSION]", "A tool from conda-forge. Repeat it for more."),
    ] = None,
    network: Annotated[
        Literal["none", "open"] | None,
        _agent("none|open", "What it can reach besides its model. By default none."),
    ] = None,
    spend: Annotated[
        bool,
        switch("--spend", "Start paid runs without asking. Needed with no terminal.", "Money"),
    ] = False,
    cost_cap: Annotated[float, _money("USD", "What one run may cost.")] = 5,
    budget: Annotated[
        float | None,
        _money("USD", "What all runs may cost. At first, twice their caps."),
    ] = None,
    price: Annotated[
        list[str] | None,
        _money(
            "CELL=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]",
            "USD per million tokens. Repeat it for more cells. By default the built-in prices.",
        ),
    ] = None,
    out: Annotated[Path, option("DIR", "Where the campaign and its runs go.")] = Path(
        "bench-results"
    ),
    workers: Annotated[
        int | None,
        workers_option("How many runs to make at once. By default the suite's.", "--concurrency"),
    ] = None,
    fresh: Annotated[
        bool, switch("--fresh", "Start another execution, which reuses no run.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run a standard suite on some models, and write a leaderboard.

    It needs no campaign file. The same command again makes only the runs that are missing.

    \b
    Examples:
      pinbench run --suite smoke --cell scripted
      pinbench run --cell anthropic/claude-sonnet-5-6,openai/gpt-5.5 --repeats 3
    """
    given = dict(locals())
    from pinbench.graph.implied import run_implied
    from pinbench.suites.implied import Flags, placed
    from pinbench.suites.registry import Source

    options = {
        name: placed(context.obj, value) if isinstance(value, Path) else value
        for name, value in given.items()
    }
    options["languages"] = [name for name in languages.split(",") if name.strip()]
    options["out"] = context.obj / os.path.expanduser(out)
    options["workers"] = workers or context.meta["workers"]
    flags = Flags(source=Source(**fields_of(Source, options)), **fields_of(Flags, options))
    code, results = run_implied(context.obj, flags, shows_results=not as_json)
    if as_json and results:
        summary = results.summary.model_dump(mode="json")
        print_result({"folder": str(results.execution.folder), **summary}, as_json=True)
    raise typer.Exit(code)


def list_suites(
    context: typer.Context, cell: Cells = None, models: Models = None, as_json: Json = False
) -> None:
    """List the standard suites, and the models that `run` would use."""
    from pinbench.suites.implied import config_of, placed, saved_campaign
    from pinbench.suites.registry import DEFAULT, SUITES, flag
    from pinbench.suites.run_options import parse_cells

    config = config_of(models and placed(context.obj, models), DEFAULT)
    cells = [(c.name, c.provider, c.model) for c in parse_cells(cell or ()) or config.cells]
    try:
        if not (cells or models) and (saved := saved_campaign(context.obj)):
            cells = [
                (saved.labels.get(m, m), saved.provider_name(m) or "", saved.id_of(m))
                for m in saved.models
            ]
    except RefusedError as error:
        say(str(error))
    suites = [(n, s.about, " or ".join(map(flag, s.needs))) for n, s in SUITES.items()]
    found = {
        "suites": [{"name": n, "about": about, "needs": f or None} for n, about, f in suites],
        "cells": [{"label": n, "provider": p or None, "model": m} for n, p, m in cells],
    }
    lines = ["Suites:"]
    lines += [f"  {n:<10}{about}{f'. Needs {f}' if f else ''}" for n, about, f in suites]
    lines.append("Cells:" if cells else "No cells. Name some with --cell or --models.")
    width = max((len(label) for label, _, _ in cells), default=0)
    lines += [f"  {n:<{width}}   {'/'.join(filter(None, [p, m]))}" for n, p, m in cells]
    print_result(found, "\n".join(lines), as_json=as_json)

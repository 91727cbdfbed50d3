"""The commands `run` and `list`, which use standard suites and need no campaign file."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from pinbench.cli.common import Json, fields_of, option, print_result, say, switch, workers_option
from pinbench.errors import RefusedError

_MODELS, _SUITE, _AGENT, _MONEY = "Models", "Tasks", "The agent", "Money"

Cells = Annotated[
    list[str] | None,
    option(
        "[LABEL=]PROVIDER/MODEL,...",
        "The models. `scripted` is free. By default the workspace's.",
        panel=_MODELS,
    ),
]
Models = Annotated[
    Path | None, option("FILE", "A bench.config.json, with cells and limits.", panel=_MODELS)
]


def run(
    context: typer.Context,
    cell: Cells = None,
    models: Models = None,
    suite: Annotated[
        str | None,
        option(
            "NAME",
            "core, smoke, local, polyglot or swebench. By default core, or that of a flag below.",
            panel=_SUITE,
        ),
    ] = None,
    repeats: Annotated[
        int | None, option("N", "Runs of each task. By default 1.", panel=_SUITE, min=1, max=10_000)
    ] = None,
    limit: Annotated[
        int | None,
        option(
            "N", "Only this many tasks. By default all.", "--limit", "--tasks", panel=_SUITE, min=1
        ),
    ] = None,
    suite_dir: Annotated[
        Path | None, option("DIR", "local: the folder of bench.local.json.", panel=_SUITE)
    ] = None,
    manifest: Annotated[
        Path | None, option("FILE", "local: the manifest, if it has another name.", panel=_SUITE)
    ] = None,
    polyglot_dir: Annotated[
        Path | None, option("DIR", "polyglot: your clone of the exercises.", panel=_SUITE)
    ] = None,
    languages: Annotated[
        str, option("NAME,...", "polyglot: only these. By default all.", panel=_SUITE)
    ] = "",
    dataset_dir: Annotated[
        Path | None, option("DIR", "swebench: the folder of the instances.", panel=_SUITE)
    ] = None,
    subset: Annotated[
        Path | None, option("FILE", "swebench: the ids to run.", panel=_SUITE)
    ] = None,
    grader: Annotated[
        str | None,
        option("COMMAND", "swebench: grades the predictions. By default none does.", panel=_SUITE),
    ] = None,
    agent: Annotated[
        str | None,
        option("KIND[@VERSION]", "By default mini-swe-agent, at its tested version.", panel=_AGENT),
    ] = None,
    agent_command: Annotated[
        str | None,
        option("COMMAND", "Your own program, with the prompt on standard input.", panel=_AGENT),
    ] = None,
    agent_files: Annotated[
        Path | None, option("DIR", "Its files, which it finds at /opt/agent.", panel=_AGENT)
    ] = None,
    arms: Annotated[
        list[str] | None,
        option(
            "NAME,...",
            "Compare these with the baseline on each model. By default the models are ranked.",
            panel=_AGENT,
        ),
    ] = None,
    toolchain: Annotated[
        list[str] | None,
        option("PACKAGE[=VERSION]", "A tool from conda-forge. Repeat it for more.", panel=_AGENT),
    ] = None,
    network: Annotated[
        Literal["none", "open"] | None,
        option("none|open", "What it can reach besides its model. By default none.", panel=_AGENT),
    ] = None,
    spend: Annotated[
        bool,
        switch("--spend", "Start paid runs without asking. Needed with no terminal.", _MONEY),
    ] = False,
    cost_cap: Annotated[float, option("USD", "What one run may cost.", panel=_MONEY)] = 5,
    budget: Annotated[
        float | None,
        option("USD", "What all runs may cost. At first, twice their caps.", panel=_MONEY),
    ] = None,
    price: Annotated[
        list[str] | None,
        option(
            "CELL=INPUT,OUTPUT[,CACHE_READ[,CACHE_WRITE]]",
            "USD per million tokens. Repeat it for more cells. By default the built-in prices.",
            panel=_MONEY,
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
    from pinbench.suites.implied import Flags, imply, placed
    from pinbench.suites.registry import Source

    options = {
        name: placed(context.obj, value) if isinstance(value, Path) else value
        for name, value in given.items()
    }
    options["languages"] = [name for name in languages.split(",") if name.strip()]
    options["out"] = context.obj / os.path.expanduser(out)
    flags = Flags(source=Source(**fields_of(Source, options)), **fields_of(Flags, options))
    code, results = run_implied(
        flags.out,
        imply(context.obj, flags, os.environ),
        os.environ,
        workers=workers or context.meta["workers"],
        spend=spend,
        fresh=fresh,
        grader=grader,
        shows_results=not as_json,
    )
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

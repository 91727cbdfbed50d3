"""Standard suites with no campaign file: `run`, `list` and `report DIR`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pinbench.cli.printing import Json
from pinbench.errors import RefusedError
from pinbench.reporting.text import plain

app = typer.Typer()


def _option(metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, **more)


Cells = Annotated[
    list[str] | None,
    _option("[LABEL=]PROVIDER/MODEL,...", "By default, the workspace's. `scripted` is free."),
]
Models = Annotated[Path | None, _option("FILE", "A bench.config.json with cells and limits.")]


@app.command()
def run(
    context: typer.Context,
    cell: Cells = None,
    models: Models = None,
    suite: Annotated[
        str | None, _option("NAME", "core (the default), smoke, local, polyglot or swebench.")
    ] = None,
    repeats: Annotated[int | None, _option("N", "Runs of each task.", min=1, max=10_000)] = None,
    limit: Annotated[int | None, _option("N", "Only so many tasks.", min=1)] = None,
    out: Annotated[Path, _option("DIR", "Keeps the campaign and its runs.")] = Path(
        "bench-results"
    ),
    suite_dir: Annotated[Path | None, _option("DIR", "local: holds bench.local.json.")] = None,
    manifest: Annotated[Path | None, _option("FILE", "local: the manifest itself.")] = None,
    polyglot_dir: Annotated[Path | None, _option("DIR", "polyglot: your clone of it.")] = None,
    languages: Annotated[str, _option("NAME,...", "polyglot: only these.")] = "",
    dataset_dir: Annotated[Path | None, _option("DIR", "swebench: the instances.")] = None,
    subset: Annotated[Path | None, _option("FILE", "swebench: the ids to run.")] = None,
    grader: Annotated[str | None, _option("COMMAND", "swebench: grades the predictions.")] = None,
    agent: Annotated[str | None, _option("KIND[@VERSION]", "By default, mini-swe-agent.")] = None,
    agent_command: Annotated[
        str | None, _option("COMMAND", "Your own program, which gets the prompt on stdin.")
    ] = None,
    agent_files: Annotated[Path | None, _option("DIR", "Its files, at /opt/agent.")] = None,
    arms: Annotated[
        list[str] | None, _option("NAME,...", "Compare these with the baseline, on each model.")
    ] = None,
    price: Annotated[
        list[str] | None, _option("CELL=IN,OUT[,CACHED]", "USD per million tokens.")
    ] = None,
    cost_cap: Annotated[float, _option("USD", "What one run may cost.")] = 5,
    budget: Annotated[float | None, _option("USD", "What all runs may cost.")] = None,
    toolchain: Annotated[
        list[str] | None, _option("PACKAGE[=VERSION]", "One more from conda-forge.")
    ] = None,
    network: Annotated[
        Literal["none", "open"] | None, typer.Option(help="The agent's. By default, none.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option("-n", "--concurrency", min=1, max=1024, help="Runs at once.")
    ] = None,
    spend: Annotated[bool, typer.Option("--spend", help="Start paid runs without asking.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier run.")] = False,
    as_json: Json = False,
) -> None:
    """Run a standard suite on some models, and write a leaderboard."""
    from pinbench.graph.implied import run_implied
    from pinbench.sources.implied.campaign import Flags, imply, placed
    from pinbench.sources.suites.registry import Source

    def at(path: Path | None) -> Path | None:
        return path and placed(context.obj, path)

    source = Source(
        suite_dir=at(suite_dir),
        manifest=at(manifest),
        polyglot_dir=at(polyglot_dir),
        languages=[name for name in languages.split(",") if name.strip()],
        dataset_dir=at(dataset_dir),
        subset=at(subset),
        grader=grader,
    )
    flags = Flags(
        out=context.obj / os.path.expanduser(out),
        suite=suite,
        source=source,
        cell=cell or (),
        models=at(models),
        repeats=repeats,
        limit=limit,
        agent=agent,
        agent_command=agent_command,
        agent_files=at(agent_files),
        arms=arms or (),
        price=price or (),
        cost_cap=cost_cap,
        budget=budget,
        toolchain=toolchain or (),
        network=network,
    )
    ran = run_implied(
        flags.out,
        imply(context.obj, flags, os.environ),
        os.environ,
        workers=workers or context.meta["workers"],
        spend=spend,
        fresh=fresh,
        grader=grader,
        shows_results=not as_json,
    )
    if as_json and ran.results:
        summary = ran.results.summary.model_dump(mode="json")
        print(json.dumps({"folder": str(ran.results.execution.folder), **summary}))
    raise typer.Exit(ran.code)


@app.command("list")
def list_suites(
    context: typer.Context, cell: Cells = None, models: Models = None, as_json: Json = False
) -> None:
    """List the standard suites, and the cells that `run` would use."""
    from pinbench.sources.implied.campaign import config_of, placed, saved_campaign
    from pinbench.sources.implied.cells import parse_cells
    from pinbench.sources.suites.registry import DEFAULT, SUITES, flag

    config = config_of(models and placed(context.obj, models), DEFAULT)
    cells = [(c.name, c.provider, c.model) for c in parse_cells(cell or ()) or config.cells]
    try:
        if not (cells or models) and (saved := saved_campaign(context.obj)):
            cells = [
                (saved.labels.get(m, m), saved.provider_name(m) or "", saved.id_of(m))
                for m in saved.models
            ]
    except RefusedError as error:
        typer.echo(plain(str(error)), err=True)
    suites = [(n, s.about, " or ".join(map(flag, s.needs))) for n, s in SUITES.items()]
    if as_json:
        found = {
            "suites": [{"name": n, "about": about, "needs": f or None} for n, about, f in suites],
            "cells": [{"label": n, "provider": p or None, "model": m} for n, p, m in cells],
        }
        print(json.dumps(found))
        return
    lines = ["Suites:"]
    lines += [f"  {n:<10}{about}{f'. Needs {f}' if f else ''}" for n, about, f in suites]
    lines.append("Cells:" if cells else "No cells. Name some with --cell or --models.")
    width = max((len(label) for label, _, _ in cells), default=0)
    lines += [f"  {n:<{width}}   {'/'.join(filter(None, [p, m]))}" for n, p, m in cells]
    print(plain("\n".join(lines)))


def report_folder(workspace: Path, words: Sequence[str], options: Sequence[str]) -> None:
    """`report DIR`, which exits. It returns if the words are those of the task."""
    if len(words) != 1 or not any(os.path.isdir(at / words[0]) for at in (workspace, Path())):
        return
    from pinbench.graph.implied import report_again
    from pinbench.reporting.stored import execution_at

    if (stored := execution_at(workspace, words[0])) is None:
        raise RefusedError(
            f"{words[0]} holds no results. Name the --out of `pinbench run`, or an execution."
        )
    raise typer.Exit(report_again(stored, options))

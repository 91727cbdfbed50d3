"""`pinbench prune`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from pinbench.cli.printing import Json
from pinbench.reporting.text import plain


def prune(
    context: typer.Context,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    days: Annotated[
        int, typer.Option(min=0, max=36_500, help="Keep kits and images used in so many days.")
    ] = 30,
    as_json: Json = False,
) -> None:
    """Remove unused kits, images and derivations. Runs are never removed."""
    from pinbench.graph import prune

    pruned = prune.prune(context.obj, days=days, dry_run=dry_run)
    print(json.dumps(asdict(pruned) | {"bytes": pruned.bytes}) if as_json else plain(str(pruned)))

"""Looking after the machine: `doctor` and `prune`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from pinbench.cli.parameters import CampaignName, Json, campaign_of, option, switch
from pinbench.graph.usage import program_for, respelled
from pinbench.reporting.text import plain


def doctor(context: typer.Context, campaign: CampaignName = None, as_json: Json = False) -> None:
    """Name every requirement that this machine or the campaign lacks.

    It installs the campaign's kits and tries each sandbox. It does not try your key. It exits with
    1 if anything is missing.
    """
    from pinbench.graph.doctor import examine, in_words

    findings = examine(context.obj, campaign_of(campaign))
    is_ready = all(finding.state != "missing" for finding in findings)
    if as_json:
        print(json.dumps({"ready": is_ready, "findings": [vars(each) for each in findings]}))
    else:
        print(plain(respelled(in_words(findings), program_for(context.obj))))
    raise typer.Exit(0 if is_ready else 1)


def prune(
    context: typer.Context,
    dry_run: Annotated[bool, switch("--dry-run", "Only say what would go.")] = False,
    days: Annotated[
        int, option("N", "Keep the kits and images used in so many days.", min=0, max=36_500)
    ] = 30,
    as_json: Json = False,
) -> None:
    """Remove unused kits, images and derivations, and never a run.

    pinbench prune --dry-run --days 7
    """
    from pinbench.graph import prune

    pruned = prune.prune(context.obj, days=days, dry_run=dry_run)
    if as_json:
        print(json.dumps(asdict(pruned) | {"bytes": pruned.bytes}))
    else:
        print(plain(respelled(str(pruned), program_for(context.obj))))

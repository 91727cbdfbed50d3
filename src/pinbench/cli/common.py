"""The options that several commands share, and how the commands print.

Results go to standard output, and progress to standard error.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, TextIO

import typer
from pydantic import BaseModel

from pinbench.report.words import plain

_MOST_WORKERS = 1024


def option(metavar: str, help: str, *names: str, panel: str | None = None, **limits: Any) -> Any:
    """Declare an option, named after its parameter unless `names` are given."""
    limits["show_default"] = "By default" not in help
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **limits)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def workers_option(help: str, *more_names: str, panel: str | None = None) -> Any:
    return option("N", help, "-n", "--workers", *more_names, panel=panel, min=1, max=_MOST_WORKERS)


def campaign_of(word: str | None) -> str | None:
    """Return the campaign's name from an argument, which may be written NAME or pins=NAME."""
    return word and word.removeprefix("pins=")


Json = Annotated[bool, switch("--json", "Print the result as JSON.")]
Rehearsal = Annotated[
    bool, switch("--rehearsal", "Show the last rehearsal, and not the real runs.")
]
RunName = Annotated[
    str,
    argument("RUN", "A run's id from the report. Any start or end of it that is unique will do."),
]
CampaignName = Annotated[
    str | None,
    argument("[pins=NAME]", "The campaign in pins/NAME.yaml. By default the only one, or demo."),
]


def fields_of(kind: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that have a value, and that the dataclass `kind` has a field for."""
    return {f.name: options[f.name] for f in fields(kind) if options.get(f.name) is not None}


def print_result(result: object, text: str = "", *, as_json: bool) -> None:
    data = result.model_dump(mode="json") if as_json and isinstance(result, BaseModel) else result
    # As ASCII, since pydantic's own JSON leaves in characters that a terminal obeys.
    print(json.dumps(data) if as_json else plain(text).rstrip("\n"), flush=True)


def say(line: str, stream: TextIO | None = None) -> None:
    # In one write, since several threads may say something at once.
    print(f"{plain(line)}\n", end="", file=stream or sys.stderr, flush=True)

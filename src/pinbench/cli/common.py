"""What the commands print: results on standard output, and progress on standard error.

The arguments and options that several commands take, so that each has one spelling.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from pinbench.errors import RefusedError
from pinbench.report.words import plain

if TYPE_CHECKING:
    from pydantic import BaseModel


_MOST_WORKERS = 1024


def option(metavar: str, help: str, *names: str, panel: str | None = None, **limits: Any) -> Any:
    """With no `names`, it is called after its parameter. `panel` is its heading in the help."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **limits)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def workers_option(help: str, *more_names: str, panel: str | None = None) -> Any:
    return option("N", help, "-n", "--workers", *more_names, panel=panel, min=1, max=_MOST_WORKERS)


def campaign_of(word: str | None) -> str | None:
    """`pins=` may be left out where nothing else could be meant."""
    return word and word.removeprefix("pins=")


Json = Annotated[bool, switch("--json", "Print the result as JSON.")]
RunName = Annotated[
    str, argument("RUN", "An id from the report, or a start or end that only one id has.")
]
CampaignName = Annotated[
    str | None,
    argument("[pins=NAME]", "The campaign in pins/NAME.yaml. By default the only one, or demo."),
]


def print_result(result: "BaseModel", text: Callable[[], str], *, as_json: bool) -> None:
    # As ASCII, since pydantic's own JSON leaves in characters that a terminal obeys.
    print(json.dumps(result.model_dump(mode="json")) if as_json else plain(text()).rstrip("\n"))


def say(line: str, stream: TextIO | None = None) -> None:
    # In one write, since several threads may say something at once.
    print(f"{plain(line)}\n", end="", file=stream or sys.stderr, flush=True)


def deliver(text: str, file: Path | None, notice: str | None, *, replace: bool) -> str:
    """Write a document to a file, if one is named. Gives what is left to print."""
    if file is None:
        return text
    if file.is_dir() or (file.exists() and not replace):
        raise RefusedError(f"{file} is in the way, and was left as it is. Name a new file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return "\n".join(filter(None, [f"Wrote {file}", notice]))

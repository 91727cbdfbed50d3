"""What the commands share: `--json`, and printing."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from pinbench.reporting.text import plain

if TYPE_CHECKING:
    from pydantic import BaseModel

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RunName = Annotated[str, typer.Argument(metavar="RUN", help="Its id, or the id's start or end.")]


def print_result(result: "BaseModel", text: Callable[[], str], *, as_json: bool) -> None:
    # As ASCII, since pydantic's own JSON leaves in characters that a terminal obeys.
    print(json.dumps(result.model_dump(mode="json")) if as_json else plain(text()).rstrip("\n"))

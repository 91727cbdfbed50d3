"""What the commands print: results on standard output, and progress on standard error."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from pinbench.errors import RefusedError
from pinbench.reporting.text import plain

if TYPE_CHECKING:
    from pydantic import BaseModel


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

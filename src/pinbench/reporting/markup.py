"""Markdown in which foreign text stays text."""

import re
from collections.abc import Iterable

from pinbench.reporting.tables import Table
from pinbench.reporting.text import plain

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")


def text(foreign: str) -> str:
    """Inside one line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(plain(foreign).split()))


def bullets(items: Iterable[str], most: int | None = None) -> str:
    every = list(items)
    shown = every[:most]
    more = [f"and {len(every) - len(shown)} more"] * (len(shown) < len(every))
    return "\n".join(f"- {text(item)}" for item in [*shown, *more])


def table(cells: Table) -> str:
    def line(row: Iterable[str]) -> str:
        return f"| {' | '.join(map(text, row))} |"

    lines = [line(cells.head), "|---" * len(cells.head) + "|", *map(line, cells.body)]
    return "\n".join(lines) if cells.body else ""


def document(blocks: Iterable[str | None]) -> str:
    """Empty blocks are left out."""
    return "\n\n".join(filter(None, blocks)) + "\n"

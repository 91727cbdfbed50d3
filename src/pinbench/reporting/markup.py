"""Markdown in which foreign text stays text."""

import re
from collections.abc import Iterable

from pinbench.analysis.lists import first_few
from pinbench.reporting.tables import Table
from pinbench.reporting.text import plain, split_code

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)")
_UNFIT_FOR_CODE = re.compile(r"[|<\\]")
"""Renderers disagree on a table's code with a pipe or a backslash, and on code around a tag."""


def text(foreign: str) -> str:
    """Inside one line. What it has in backticks is code."""
    line = " ".join(plain(foreign).split())
    if "`" not in line:
        return _escaped(line)
    pieces = enumerate(split_code(line))
    return "".join(_code(each) if n % 2 else _escaped(each) for n, each in pieces)


def _code(code: str) -> str:
    return _escaped(f"`{code}`") if _UNFIT_FOR_CODE.search(code) else f"`{code}`"


def _escaped(words: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", words)


def bullets(items: Iterable[str], most: int | None = None) -> str:
    every = list(items)
    return "\n".join(f"- {text(item)}" for item in first_few(every, most or len(every)))


def table(cells: Table) -> str:
    def line(row: Iterable[str]) -> str:
        return f"| {' | '.join(map(text, row))} |"

    lines = [line(cells.head), "|---" * len(cells.head) + "|", *map(line, cells.body)]
    return "\n".join(lines) if cells.body else ""


def document(blocks: Iterable[str | None]) -> str:
    """Empty blocks are left out."""
    return "\n\n".join(filter(None, blocks)) + "\n"

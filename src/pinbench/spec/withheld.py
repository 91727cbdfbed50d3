"""Applying a scenario's `withheld`: an arm's text without the lines that tell the task's fix."""

import re
from collections.abc import Sequence

from pinbench.spec.scenario import WithheldLine
from pinbench.spec.text import UTF16_MARKS

_RENAMED = re.compile(
    r"(?<![\w./-])(?:[\w./-]*\.md\w?\b|(?:[\w./-]*/)?(?:\.\w+|project-notes)/[\w./-]*)"
)
"""The paths that the plain-files control gives other names in its copy of a line."""


def without_lines(text: str, withheld: Sequence[WithheldLine]) -> str:
    """Remove or replace the withheld lines, and keep every other character."""
    instead = {_key(each.line): each.instead for each in withheld}
    rows = []
    for row in re.findall(r"[^\n]*\n|[^\n]+", text):
        if (other := instead.get(_key(row))) is None:
            rows.append(row)
        elif other:
            rows.append(row.replace(row.strip(), other, 1))
    return "".join(rows)


def file_without_lines(content: bytes, withheld: Sequence[WithheldLine]) -> bytes:
    """Like `without_lines`, in the file's own encoding."""
    encoding = "utf-16" if content.startswith(UTF16_MARKS) else "utf-8"
    text = content.decode(encoding, "replace" if encoding == "utf-16" else "surrogateescape")
    shorter = without_lines(text, withheld)
    return content if shorter == text else shorter.encode(encoding, "surrogateescape")


def _key(line: str) -> str:
    return _RENAMED.sub("/", line.lstrip("\ufeff").strip())

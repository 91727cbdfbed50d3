"""The actions that the patterns write into a proposal's examples."""

import re
from collections.abc import Sequence
from typing import Any

from pinbench.spec.fields import matcher


def run(script: str) -> dict[str, Any]:
    return {"run": script}


def edit_of(patterns: Sequence[str], *lines: str) -> dict[str, Any]:
    """Return an edit of a made-up file that these patterns match. It is empty if none is found."""
    paths = filter(matcher(patterns), map(_made_up, patterns))
    return next(({"edit": path, "lines": [*lines]} for path in paths), {})


def _made_up(pattern: str) -> str:
    path = re.sub(r"(?<=/)(?:\*\*)?$", "file", pattern).replace("**/", "")
    return path.replace("*", "example").lstrip("/")

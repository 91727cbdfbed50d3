"""Writing YAML that people go on to edit, and changing a few of its keys later."""

import re
from collections.abc import Mapping
from typing import Any

import yaml


def as_block(fields: Mapping[str, Any]) -> str:
    """Top-level keys, in the order given."""
    return yaml.safe_dump(dict(fields), sort_keys=False, allow_unicode=True, width=100)


def with_keys(text: str, changes: Mapping[str, Any]) -> str:
    """A YAML file with these top-level keys set. All the rest stays, with its comments."""
    text = text.rstrip("\n") + "\n"
    for key, value in changes.items():
        block = as_block({key: value})
        lines = r"(?:(?:[ \t]*(?:#.*)?\n)*(?:[ \t]+[^\s#]|-[ \t\n]|[]}]).*\n)*"
        found = re.search(rf"""^["']?{key}["']?[ \t]*:.*\n{lines}""", text, re.MULTILINE)
        start, end = found.span() if found else (len(text), len(text))
        text = text[:start] + block + text[end:]
    return text

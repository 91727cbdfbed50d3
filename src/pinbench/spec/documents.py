"""JSON and TOML that belong to other tools, and so may have any shape."""

import json
import math
from collections.abc import Mapping
from typing import Any


def json_object(text: str | bytes) -> dict[str, Any]:
    """Raises ValueError, with the cause, for anything else."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(value, dict):
        raise ValueError("it holds no JSON object")
    return value


def object_or_empty(text: str | bytes) -> dict[str, Any]:
    try:
        return json_object(text)
    except ValueError:
        return {}


def value_at(document: Any, keys: str) -> Any:
    """What dotted keys lead to, or an empty table."""
    for key in keys.split("."):
        document = document.get(key, {}) if isinstance(document, Mapping) else {}
    return document


def names_at(document: Any, keys: str) -> list[str]:
    """The keys of the table there, or the strings of the list."""
    found = value_at(document, keys)
    items = found if isinstance(found, list | dict) else ()
    return [item for item in items if isinstance(item, str)]


def as_toml(fields: Mapping[str, object]) -> str:
    """A file with one line for each key."""
    return "".join(f"{_inline(key)} = {_inline(value)}\n" for key, value in fields.items())


def _inline(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_inline(k)} = {_inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    # The rest is written as in JSON, but for one control character.
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", r"\u007f")

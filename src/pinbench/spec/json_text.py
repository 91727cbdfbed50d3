"""JSON that people write or bring, with the cause in words when it cannot be read."""

import json
import re
from collections.abc import Collection
from typing import Any

from pydantic_core import ErrorDetails

from pinbench.spec.problems import MistakeError, shown

_CURES = (
    # What stands where the parser stopped.
    (r"//|/\*|#", "JSON has no comments. Remove it."),
    (r"['\u2018-\u201e]", 'JSON has only straight double quotes. Use ".'),
    (r"```", "Remove the lines with ```, which are Markdown's."),
    (r"[^\S \t\n\r]|[\u200b\ufeff]", "Remove the special space or invisible character there."),
    (r"\\", "A backslash starts an escape. Write \\\\ for one, and / in paths."),
)
_WORDS = {
    "missing": "is required. Add it.",
    "model_type": "must be an object, in { }.",
    "dict_type": "must be an object, in { }.",
    "list_type": "must be a list, in [ ].",
    "string_type": "must be text, in quotes.",
    "float_type": "must be a number, with no quotes.",
    "bool_type": "must be true or false, with no quotes.",
    "too_short": "is empty. List at least one.",
    "string_too_short": "is empty. Give it a value.",
}


def parse_json(text: str, *, last_wins: bool = False) -> Any:
    """`last_wins` lets a key repeat, for a file that another program reads in that way."""
    text = text.removeprefix("\ufeff")
    try:
        return json.loads(text, object_pairs_hook=None if last_wins else _once_each)
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise MistakeError(f"is not JSON ({where}). {_cure(error)}", error.lineno) from None
    except MistakeError:
        raise
    except RecursionError:
        raise MistakeError("is nested too deeply. Flatten it.") from None
    except ValueError:
        raise MistakeError("has a number with too many digits. Shorten it.") from None


def check_spelling(given: object, known: Collection[str]) -> None:
    """For an object whose unknown keys are passed over: `Cost USD` would go unread in silence."""
    if not isinstance(given, dict):
        return
    absent = {_letters(key): key for key in known if key not in given}
    for key in given:
        if key not in known and (meant := absent.get(_letters(key))):
            raise MistakeError(f"has the key {shown(key)}. Write it as {shown(meant)}.")


def in_words(detail: ErrorDetails) -> str:
    """One of pydantic's findings, after its place in the document."""
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in detail["loc"])
    said = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    said = _WORDS.get(detail["type"], said if said.endswith((".", "?")) else f"{said}.")
    return f"{place.removeprefix('.')}: {said}" if place else said


def _letters(key: str) -> str:
    return "".join(key.casefold().replace("_", " ").replace("-", " ").split())


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        seen = set()
        for key, _ in pairs:
            # People repeat such keys as "//" for want of comments.
            if key in seen and not re.fullmatch(r"\W*|[_$]*comment", key):
                raise MistakeError(f"has the key {shown(key)} twice. Keep one.")
            seen.add(key)
    return found


def _cure(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "It is empty."
    # Python 3.13 stops at the comma, and earlier ones at the bracket.
    if re.match(r",\s*[]}]", before[-1:] + after) or re.match(r",\s*[]}]", after):
        return "Remove the comma before the closing bracket."
    if "escape" in error.msg:
        after = "\\"
    cures = (cure for start, cure in _CURES if re.match(start, after))
    return next(cures, "Check the quotes, commas and brackets there.")

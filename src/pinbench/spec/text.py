"""Reading text and JSON files, whichever editor or tool wrote them, and finding phrases in text.

JSON that a person wrote gets an error that explains the mistake. JSON and TOML that belong to
another tool may have any shape, so the `as_` functions read them without ever raising.
"""

import codecs
import json
import math
import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import ErrorDetails

from pinbench.spec.problems import MistakeError, shown

MAX_TEXT_BYTES = 4 << 20
"""The size limit for a prompt, an instruction file or a rule."""

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def encoding_of(start: bytes) -> str:
    """Return the codec for a file with these first bytes. It drops any byte-order mark."""
    return "utf-16" if start.startswith(UTF16_MARKS) else "utf-8-sig"


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read a UTF-8 or UTF-16 file, dropping any byte-order mark and turning line ends into LF."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise MistakeError(f"cannot be read ({error.strerror}). Make it readable.") from error
    if len(content) > limit:
        raise MistakeError(f"is larger than the limit of {limit >> 10:,} KiB. Shorten it.")
    try:
        text = re.sub(r"\r\n?", "\n", content.decode(encoding_of(content)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MistakeError("is not UTF-8 text. Save the file as UTF-8.", line) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise MistakeError("holds a NUL, so it is not UTF-8 text. Save the file as UTF-8.", line)
    return text


def decoded(content: bytes) -> str:
    """Decode a file's bytes, with LF for line ends. Invalid bytes are replaced, not refused."""
    text = content.decode(encoding_of(content), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def text_of(content: bytes) -> str | None:
    """Decode a file's bytes. Return None if it is binary by git's test: a NUL near its start."""
    text = decoded(content)
    return None if "\0" in text[:8000] else text


def lines_of(text: str) -> list[str]:
    """Split text into lines as an editor does. `str.splitlines` would also split at form feeds."""
    return text.removesuffix("\n").split("\n") if text else []


_JSON_FIXES = (
    # What stands where the parser stopped.
    (r"//|/\*|#", "JSON has no comments. Remove it."),
    (r"['\u2018-\u201e]", 'JSON has only straight double quotes. Use ".'),
    (r"```", "Remove the lines with ```, which are Markdown's."),
    (r"[^\S \t\n\r]|[\u200b\ufeff]", "Remove the special space or invisible character there."),
    (r"\\", "A backslash starts an escape. Write \\\\ for one, and / in paths."),
)
_PLAIN_ERRORS = {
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
    """Parse JSON, or raise a MistakeError that says how to fix it.

    A repeated key is an error, unless `last_wins` is set for a file whose own program allows it.
    """
    text = text.removeprefix("\ufeff")
    try:
        return json.loads(text, object_pairs_hook=None if last_wins else _once_each)
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise MistakeError(f"is not JSON ({where}). {_json_fix(error)}", error.lineno) from None
    except MistakeError:
        raise
    except RecursionError:
        raise MistakeError("is nested too deeply. Flatten it.") from None
    except ValueError:
        raise MistakeError("has a number with too many digits. Shorten it.") from None


def check_spelling(given: object, known: Collection[str]) -> None:
    """Raise MistakeError for a near miss of a known key, like `Cost USD` for `cost_usd`.

    This is for objects whose unknown keys are ignored, where the typo would go unnoticed.
    """
    if not isinstance(given, dict):
        return
    absent = {_letters(key): key for key in known if key not in given}
    for key in given:
        if key not in known and (meant := absent.get(_letters(key))):
            raise MistakeError(f"has the key {shown(key)}. Write it as {shown(meant)}.")


def in_words(detail: ErrorDetails) -> str:
    """Reword a pydantic validation error as "path.to.key: what is wrong and the fix"."""
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in detail["loc"])
    said = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    said = _PLAIN_ERRORS.get(detail["type"], said if said.endswith((".", "?")) else f"{said}.")
    return f"{place.removeprefix('.')}: {said}" if place else said


def _letters(key: str) -> str:
    return "".join(key.casefold().replace("_", " ").replace("-", " ").split())


def _once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found = {}
    for key, value in pairs:
        # People repeat such keys as "//" because JSON has no comments.
        if key in found and not re.fullmatch(r"\W*|[_$]*comment", key):
            raise MistakeError(f"has the key {shown(key)} twice. Keep one.")
        found[key] = value
    return found


def _json_fix(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "It is empty."
    # Python 3.13 stops at the comma, and earlier ones at the bracket.
    if re.match(r",\s*[]}]", before[-1:] + after) or re.match(r",\s*[]}]", after):
        return "Remove the comma before the closing bracket."
    if "escape" in error.msg:
        after = "\\"
    fixes = (fix for start, fix in _JSON_FIXES if re.match(start, after))
    return next(fixes, "Check the quotes, commas and brackets there.")


def json_object(text: str | bytes) -> dict[str, Any]:
    """Parse text as a JSON object. Raise ValueError with the cause if it is anything else."""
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


def as_object(value: object) -> dict[str, Any]:
    """Return a JSON value if it is an object, and an empty object otherwise."""
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[dict[str, Any]]:
    """Return the objects in a JSON list. Any other value gives an empty list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    """Return a JSON value if it is a string, and an empty string otherwise."""
    return value if isinstance(value, str) else ""


def as_amount(value: object) -> float | None:
    """Return a JSON value if it is a number from 0 to 2**53, and None otherwise."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return abs(float(value)) if 0 <= value <= 2**53 else None


def as_count(value: object) -> int | None:
    """Return a JSON value if it is a whole number from 0 to 2**53, and None otherwise."""
    amount = as_amount(value)
    return int(amount) if amount is not None and amount.is_integer() else None


def value_at(document: Any, keys: str) -> Any:
    """Return the value at a dotted path such as "tool.ruff", or an empty dict if there is none."""
    for key in keys.split("."):
        document = document.get(key, {}) if isinstance(document, Mapping) else {}
    return document


def names_at(document: Any, keys: str) -> list[str]:
    """Return the keys of the table, or the strings of the list, at a dotted path."""
    found = value_at(document, keys)
    items = found if isinstance(found, list | dict) else ()
    return [item for item in items if isinstance(item, str)]


def as_toml(fields: Mapping[str, object]) -> str:
    """Format a mapping as TOML, with one line for each top-level key."""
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


class Match(NamedTuple):
    """A phrase that was found, spelled as in the check, and the line where it starts."""

    line: int
    phrase: str


def fold(text: str) -> str:
    """Normalise text for comparison: lower case, single spaces, and no space at either end."""
    return " ".join(text.casefold().split())


def match_groups(
    groups: Sequence[Sequence[str]], lines: Iterable[tuple[int, str]], *, whole_words: bool
) -> list[Match] | None:
    """Find a phrase of each group in numbered lines. Return None if some group has no match.

    With `whole_words`, a phrase lies on one line and no letter, digit or underscore touches it.
    Otherwise it is any substring, and may go on in the next line.
    """
    numbers, pieces = [], []
    previous = None
    for number, line in lines:
        runs_on = not whole_words and previous == number - 1
        if folded := fold(line):
            numbers.append(number)
            pieces.append((" " if runs_on else "\n") + folded)
        if folded or runs_on:
            previous = number
    text, ends = "".join(pieces), list(accumulate(map(len, pieces)))

    matches = []
    for group in groups:
        starts = ((_find(fold(phrase), text, whole_words), phrase) for phrase in group)
        first = min(((start, phrase) for start, phrase in starts if start >= 0), default=None)
        if first is None:
            return None
        matches.append(Match(numbers[bisect_right(ends, first[0])], first[1]))
    return matches


def _find(phrase: str, text: str, whole_words: bool) -> int:
    start = text.find(phrase)
    if start < 0 or not whole_words:
        return start
    found = re.compile(rf"(?<!\w){re.escape(phrase)}(?!\w)").search(text, start)
    return found.start() if found else -1

"""What the text of one YAML scalar means, given the type that its field asks for."""

import json
import math
import re
from collections.abc import Sequence

from pydantic import JsonValue
from yaml import Node

from pinbench.spec.problems import MistakeError, shown, suggest
from pinbench.spec.syntax import follows, is_plain

# No leading zero: other YAML readers take 010 for eight.
_WHOLE = r"[+-]?(0|[1-9][0-9]{0,29}|[1-9][0-9]{0,2}(_[0-9]{3}){1,9})"
_DECIMAL = rf"({_WHOLE}(\.[0-9]*)?|[+-]?\.[0-9]+)([eE][+-]?[0-9]+)?"
_JSON_WORD = r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"


def is_null(node: Node) -> bool:
    """Whether a node is YAML's word for nothing."""
    return is_plain(node) and node.value.lower() in ("null", "~")


def cut_at_hash(node: Node) -> bool:
    """Whether what YAML takes for a comment looks like more of the value, as in `bug #12`."""
    return is_plain(node) and follows(node, r" +#\S")


def as_text(node: Node, *, free: bool = True) -> str:
    """The text as it was typed. `free` is for text that has no shape to catch a slip."""
    text: str = node.value
    if free and cut_at_hash(node):
        raise MistakeError(
            "YAML drops the text from ` #` on. Put the whole value in quotes or, "
            "if that is a comment, put a space after the `#`."
        )
    if is_plain(node):
        # In a list, a comma between the quotes cuts the text before its closing one.
        is_cut = re.fullmatch("[\u2018-\u201e][^\u2018-\u201e]+", text) and follows(node, ",")
        if is_cut or re.fullmatch("[\u2018-\u201e].*[\u2018-\u201e]", text, re.DOTALL):
            raise MistakeError('has curly quotes, which YAML keeps as text. Use straight ones: ".')
        if odd := re.search(r"\A[\s\u200b\ufeff]|[\s\u200b\ufeff]\Z", text):
            raise MistakeError(f"has the invisible U+{ord(odd[0]):04X} at one end. Remove it.")
    try:
        # JSON writes a character past U+FFFF as two escapes, which PyYAML does not join.
        text = text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeError:
        raise MistakeError("has half of a surrogate pair. Write the character itself.") from None
    if "\0" in text:
        raise MistakeError("holds a NUL, which no command or variable can carry. Remove it.")
    return text


def as_whole_number(node: Node) -> int:
    """Decimal digits, in groups of three with `_` or not."""
    if not re.fullmatch(_WHOLE, node.value):
        raise MistakeError(f"{shown(node.value)} is not a whole number. {_cure(node, '1500')}")
    return int(node.value)


def as_number(node: Node) -> float:
    """A finite decimal number."""
    if not re.fullmatch(_DECIMAL, node.value) or not math.isfinite(float(node.value)):
        raise MistakeError(f"{shown(node.value)} is not a number. {_cure(node, '1500 or 0.5')}")
    return float(node.value) + 0.0  # -0.0 would give another key than 0.0.


def as_boolean(node: Node) -> bool:
    """`true` or `false`, in any letter case."""
    if node.value.lower() not in ("true", "false"):
        raise MistakeError(f"{shown(node.value)} is not read as a boolean. Write true or false.")
    return bool(node.value.lower() == "true")


def as_choice(node: Node, choices: Sequence[object]) -> object:
    """One of a field's fixed values, in any letter case."""
    for choice in choices:
        if str(choice).lower() == node.value.lower():
            return choice
    names = ", ".join(map(str, choices))
    cure = suggest(node.value, map(str, choices)) if len(choices) > 1 else f"Write {names}."
    raise MistakeError(f"{shown(node.value)} is not a choice here. {cure}")


def as_json(node: Node) -> JsonValue:
    """A number, boolean or null if JSON would read it so, and text otherwise."""
    if is_plain(node) and re.fullmatch(_JSON_WORD, node.value):
        if node.value[-1].isdigit() and not math.isfinite(float(node.value)):
            raise MistakeError(f"{shown(node.value)} is too large a number. Put it in quotes.")
        value: JsonValue = json.loads(node.value)
        return value
    return as_text(node)


def _cure(node: Node, example: str) -> str:
    if re.search(r"[0-9],[0-9]", node.value):
        return f"Write it with no comma, like {example}."
    if re.match(r"[+-]?0[0-9]", node.value):
        return "Write it with no leading zero."
    return f"Write digits with no unit or separator, like {example}."

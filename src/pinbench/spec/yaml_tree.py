"""Parsing YAML into a tree of strings, and converting each string to the type its field needs.

The parser never guesses that a value is a number, a date or a boolean.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import yaml
from pydantic import JsonValue
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from pinbench.spec.problems import MistakeError, shown, suggest

MAX_YAML_BYTES = 256 << 10
MAX_NESTING = 32
MAX_VALUES = 20_000
MAX_CHARACTERS = 1 << 20
"""Like the two limits above, this counts an alias as a full copy of its anchor's value."""

REFUSED = "refused"
"""The tag given to a node whose problem has already been reported."""

_QUOTE = "If it is text, put it in quotes."

Report = Callable[[int, str], None]


def compose(text: str, report: Report, room: int = 1) -> Node:
    """Parse a YAML document. Problems that leave the rest readable are passed to `report`.

    `room` multiplies the limits on its size.
    """
    try:
        composer = _Composer(text, report, room)
    except yaml.reader.ReaderError as error:
        raise MistakeError(
            f"holds the control character U+{error.character:04X}. Remove it.",
            text.count("\n", 0, error.position) + 1,
        ) from error
    try:
        root = composer.get_single_node()
    except yaml.MarkedYAMLError as error:
        raise _explain(error, text) from error
    except MistakeError:
        raise
    except (ValueError, OverflowError) as error:
        # PyYAML hands the number in an escape such as "\UFFFFFFFF" to chr() unchecked.
        raise MistakeError(
            "has an escape or a directive that is out of range. Remove it.", composer.line + 1
        ) from error
    if root is None or is_empty(root):
        raise MistakeError("is empty. Write its keys; docs/files.md lists them.", 1)
    return root


def _refuse_typesetting(key: str, line: int) -> None:
    """Reject a key that starts with a word processor's special space or bullet character."""
    if re.match(r"[^\S ]", key):
        raise MistakeError(f"is indented with U+{ord(key[0]):04X}. Use ordinary spaces.", line)
    if re.match(r"[\u2010-\u2015\u2022\u2212]\s", key):
        raise MistakeError(f"has `{key[0]}` for a list's hyphen. Use `-`.", line)


def salvage(text: str, key: str) -> tuple[Node, Node] | None:
    """Parse just one top-level key and its value out of YAML that has a syntax error elsewhere."""
    block = re.search(rf"^{re.escape(key)}:.*(\n(?![A-Za-z]|---).*)*", text, re.MULTILINE)
    if block is None:
        return None
    try:
        root = compose("\n" * text.count("\n", 0, block.start()) + block[0], lambda *_: None)
    except MistakeError:
        return None
    return root.value[0] if isinstance(root, MappingNode) else None


def line_of(node: Node) -> int:
    """Return the line that a node starts on, counted from 1."""
    return int(node.start_mark.line) + 1


def is_plain(node: Node) -> bool:
    """Whether a node is a scalar with no quotes around it."""
    return isinstance(node, ScalarNode) and node.style is None


def is_empty(node: Node) -> bool:
    """Whether nothing at all was written for a node."""
    return is_plain(node) and not node.value


def follows(node: Node, pattern: str) -> bool:
    """Whether the text right after a node matches a pattern."""
    return bool(re.compile(pattern).match(node.end_mark.buffer or "", node.end_mark.pointer))


class _Composer(yaml.BaseLoader):
    def __init__(self, text: str, report: Report, room: int) -> None:
        super().__init__(text)
        self._most = room * MAX_VALUES, room * MAX_CHARACTERS
        self._report = report
        self._depth = self._values = self._characters = 0

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line + 1
        self._depth += 1
        if not isinstance(event, yaml.AliasEvent):
            self._count(getattr(event, "value", ""), self._depth, line)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            if node.end_mark is None:
                raise MistakeError(f"*{event.anchor} lies inside its own anchor. Remove it.", line)
            self._count(node.value, self._depth + 1, line)
            return node

        if event.tag is not None:
            tag = event.tag.replace("tag:yaml.org,2002:", "!!")
            self._refuse(node, f"{shown(tag)} is a YAML tag, which is not allowed. {_QUOTE}")
        if isinstance(node, MappingNode):
            node.value = self._pairs(node)
        elif isinstance(node, ScalarNode) and index is None and not node.style:
            _refuse_typesetting(node.value, line)
        return node

    def _count(self, value: str | list[Any], depth: int, line: int) -> None:
        """Count a node's value, and all the nodes in it, against the limits."""
        self._values += 1
        self._characters += len(value) if isinstance(value, str) else 0
        if depth > MAX_NESTING:
            raise MistakeError(f"is nested more than {MAX_NESTING} levels deep. Flatten it.", line)
        if self._values > self._most[0] or self._characters > self._most[1]:
            raise MistakeError(
                f"holds more than {self._most[0]:,} values or {self._most[1]:,} characters once "
                "its aliases are written out. Make it smaller.",
                line,
            )
        for item in () if isinstance(value, str) else value:
            for node in item if isinstance(item, tuple) else [item]:
                self._count(node.value, depth + 1, line)

    def _refuse(self, node: Node, message: str) -> None:
        if node.tag != REFUSED:
            node.tag = REFUSED
            self._report(line_of(node), message)

    def _pairs(self, mapping: MappingNode) -> list[tuple[Node, Node]]:
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in mapping.value:
            if not isinstance(key, ScalarNode):
                self._refuse(key, f"has a list or a mapping where a key belongs. {_QUOTE}")
            elif mapping.flow_style and is_empty(value) and not follows(key, r"\s*:"):
                self._refuse_bare_word(key, list(own.values())[-1][1] if own else mapping)
            elif key.value in own:
                first = line_of(own[key.value][0])
                self._report(
                    line_of(key), f"{shown(key.value)} is given on line {first} too. Keep one."
                )
            else:
                own[key.value] = key, value
        if "<<" in own and is_plain(own["<<"][0]):
            _, merged = own.pop("<<")
            for source in merged.value if isinstance(merged, SequenceNode) else [merged]:
                if not isinstance(source, MappingNode):
                    self._refuse(mapping, "`<<` takes a mapping, such as `<<: *anchor`.")
                    continue
                for key, value in source.value:
                    own.setdefault(key.value, (key, value))
        return list(own.values())

    def _refuse_bare_word(self, word: Node, before: Node) -> None:
        if re.match(r"[0-9]", word.value) and follows(before, r",[0-9]"):
            message = "has a number with a comma in it. Write it like 1500 or 0.5."
        else:
            message = (
                f"{shown(word.value)} stands alone inside {{ }}. Write `key: value`, with a "
                "space, and put text that holds a comma or a brace in quotes."
            )
        self._refuse(before, message)


def _explain(error: yaml.MarkedYAMLError, text: str) -> MistakeError:
    problem, context = error.problem or "", error.context or ""
    end = error.problem_mark.line if error.problem_mark else 0
    start = error.context_mark.line if error.context_mark else end
    if "single document" in context:
        return MistakeError("starts a second YAML document. Keep one in each file.", end + 1)
    if "duplicate anchor" in context:
        return MistakeError(f"repeats the anchor of line {start + 1}. Rename one.", end + 1)
    if "'\\t'" in problem:
        return MistakeError("has a tab, which YAML does not allow here. Use spaces.", end + 1)

    lines = text.split("\n")
    if any(line.startswith("```") for line in lines[end : end + 1]):
        return MistakeError("is a Markdown code fence. Remove the lines with ```.", end + 1)
    # What was left open, or never became a key, is noticed only on a later line.
    opened = any(word in context for word in ("flow sequence", "flow mapping", "quoted", "key"))
    line = min(start if opened and "escape" not in problem else end, len(lines) - 1)
    if odd := re.search(r"[^\S \t\n]", "".join(lines[max(line - 1, 0) : line + 1])):
        fix = f"Replace the special space U+{ord(odd[0]):04X}, here or just above, by a plain one."
    elif "alias" in context + problem or "anchor" in context or "any token" in problem:
        fix = "Text that starts with one of * & @ % ` needs quotes."
    elif "escape" in problem or "double-quoted" in context:
        fix = "Inside double quotes a backslash is an escape. Use single quotes, and / in paths."
    elif "quoted" in context:
        fix = "Close the quote."
    elif "flow" in context:
        fix = "Close each [ and {, and put text that holds one of # , : ? [ ] { } in quotes."
    else:
        fix = "Check the indentation, put a space after a key's colon, and quote text with `: `."
    return MistakeError(f"is not valid YAML ({problem}). {fix}", line + 1)


# No leading zero: other YAML readers take 010 for eight.
_WHOLE = r"[+-]?(0|[1-9][0-9]{0,29}|[1-9][0-9]{0,2}(_[0-9]{3}){1,9})"
_DECIMAL = rf"({_WHOLE}(\.[0-9]*)?|[+-]?\.[0-9]+)([eE][+-]?[0-9]+)?"
_JSON_WORD = r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?"


def is_null(node: Node) -> bool:
    """Whether a node is an unquoted `null` or `~`."""
    return is_plain(node) and node.value.lower() in ("null", "~")


def cut_at_hash(node: Node) -> bool:
    """Whether a `#` comment seems to have cut a value short by accident, as in `bug #12`."""
    return is_plain(node) and follows(node, r" +#\S")


def scalar_text(node: Node, *, free: bool = True) -> str:
    """Return a scalar's text, rejecting typing accidents such as curly quotes.

    `free` means that the field has no format check, so text cut short by `#` is rejected too.
    """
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
    """Convert a scalar to an int. Digits may be grouped in threes with `_`."""
    if not re.fullmatch(_WHOLE, node.value):
        raise MistakeError(
            f"{shown(node.value)} is not a whole number. {_number_fix(node, '1500')}"
        )
    return int(node.value)


def as_number(node: Node) -> float:
    """Convert a scalar to a finite float."""
    if not re.fullmatch(_DECIMAL, node.value) or not math.isfinite(float(node.value)):
        raise MistakeError(
            f"{shown(node.value)} is not a number. {_number_fix(node, '1500 or 0.5')}"
        )
    return float(node.value) + 0.0  # -0.0 would give another key than 0.0.


def as_boolean(node: Node) -> bool:
    """Convert `true` or `false`, in any letter case, to a bool."""
    if node.value.lower() not in ("true", "false"):
        raise MistakeError(f"{shown(node.value)} is not read as a boolean. Write true or false.")
    return bool(node.value.lower() == "true")


def as_choice(node: Node, choices: Sequence[object]) -> object:
    """Return the one of `choices` that a scalar names, ignoring letter case."""
    for choice in choices:
        if str(choice).lower() == node.value.lower():
            return choice
    names = ", ".join(map(str, choices))
    fix = suggest(node.value, map(str, choices)) if len(choices) > 1 else f"Write {names}."
    raise MistakeError(f"{shown(node.value)} is not a choice here. {fix}")


def as_json(node: Node) -> JsonValue:
    """Convert a scalar to a number, boolean or None if JSON would read it so, or else to text."""
    if is_plain(node) and re.fullmatch(_JSON_WORD, node.value):
        if node.value[-1].isdigit() and not math.isfinite(float(node.value)):
            raise MistakeError(f"{shown(node.value)} is too large a number. Put it in quotes.")
        value: JsonValue = json.loads(node.value)
        return value
    return scalar_text(node)


def _number_fix(node: Node, example: str) -> str:
    if re.search(r"[0-9],[0-9]", node.value):
        return f"Write it with no comma, like {example}."
    if re.match(r"[+-]?0[0-9]", node.value):
        return "Write it with no leading zero."
    return f"Write digits with no unit or separator, like {example}."

"""Turning a YAML tree into a pydantic model. Each field's type decides how its text is read."""

import functools
import json
import re
import shlex
from collections.abc import Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, JsonValue, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from pinbench.spec import yaml_tree
from pinbench.spec.fields import CommandWords, Shape
from pinbench.spec.problems import Located, MistakeError, nearest, shown, suggest
from pinbench.spec.yaml_tree import REFUSED, is_empty, line_of

_BOUNDS = {
    "greater_than": "must be more than {gt:g}.",
    "greater_than_equal": "must be at least {ge:g}.",
    "less_than": "must be less than {lt:g}.",
    "less_than_equal": "must be at most {le:g}.",
    "string_too_short": "is empty. Give it a value.",
    "string_too_long": "is longer than {max_length} characters. Shorten it.",
    "too_short": "is empty. List at least one.",
    "too_long": "has more than {max_length} items. Remove some.",
}
_NOUNS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


class _ReportedError(Exception):
    """A value is invalid for a reason that has already been recorded."""


def decode(node: Node, annotation: Any, part: Located) -> None:
    """Parse a YAML node as the type `annotation` into `part`, recording every problem found."""
    part.given = True
    kind, marks = _unwrapped(annotation)
    try:
        value = _read(node, kind, marks, part)
        part.value = _adapter(annotation).validate_python(value) if marks else value
        part.ok = True
    except MistakeError as mistake:
        part.complain(str(mistake))
    except ValidationError as error:
        for detail in error.errors():
            place = functools.reduce(Located.__getitem__, detail["loc"], part)
            place.complain(_in_plain_words(detail))
    except _ReportedError:
        pass


@functools.cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _unwrapped(annotation: Any) -> tuple[Any, Sequence[object]]:
    kind, *marks = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    return kind, marks


def _shape_among(marks: Sequence[object]) -> Shape | None:
    return next((mark for mark in marks if isinstance(mark, Shape)), None)


def _read(node: Node, kind: Any, marks: Sequence[object], part: Located) -> object:
    shape = _shape_among(marks)
    if node.tag == REFUSED:
        raise _ReportedError
    if is_empty(node):
        if yaml_tree.cut_at_hash(node):
            raise MistakeError("has no value: YAML drops the text from `#` on. Put it in quotes.")
        or_empty = ' ("" for empty text)' if kind is str and shape is None else ""
        raise MistakeError(f"has no value. Give one{or_empty}, or remove it.")
    if get_origin(kind) in (Union, UnionType):
        return _union(node, get_args(kind), part)
    if kind is JsonValue:
        if isinstance(node, ScalarNode):
            return yaml_tree.as_json(node)
        kind = list[JsonValue] if isinstance(node, SequenceNode) else dict[str, JsonValue]
    if not isinstance(node, _node_type(kind)):
        raise MistakeError(_wrong_node(node, kind, marks))

    if get_origin(kind) is list:
        for index, item in enumerate(node.value):
            decode(item, get_args(kind)[0], part.add(index, line_of(item)))
        return list(_values_in(part).values())
    if get_origin(kind) is dict:
        return _mapping(node, kind, part)
    if get_origin(kind) is Literal:
        return yaml_tree.as_choice(node, get_args(kind))
    if kind is str:
        text = yaml_tree.scalar_text(node, free=shape is None)
        if shape and (problem := shape.fault(text)):
            raise MistakeError(problem)
        return text
    if kind is int:
        return yaml_tree.as_whole_number(node)
    if kind is float:
        return yaml_tree.as_number(node)
    if kind is bool:
        return yaml_tree.as_boolean(node)
    return _model(node, kind, part)


def _node_type(kind: Any) -> type[Node]:
    kind, _ = _unwrapped(kind)
    if get_origin(kind) is list:
        return SequenceNode
    return ScalarNode if get_origin(kind) is Literal or kind in _NOUNS else MappingNode


def _wrong_node(node: Node, kind: Any, marks: Sequence[object]) -> str:
    if _node_type(kind) is SequenceNode:
        items = (
            _items_meant(node.value, get_args(kind)[0], marks)
            if isinstance(node, ScalarNode)
            else []
        )
        written = f"[{', '.join(map(_in_a_list, items))}]"
        example = f", like {shown(written)}" if items and len(written) <= 80 else ""
        return f"must be a list. Start each item with `- `, or use brackets{example}."
    if _node_type(kind) is MappingNode:
        keys = "" if get_origin(kind) else f" The keys are: {', '.join(kind.model_fields)}."
        return f"must be a mapping. Write `key: value` pairs, with a space after the colon.{keys}"
    found = "a list" if isinstance(node, SequenceNode) else "a mapping"
    if kind is str:
        return f"must be text, not {found}. Quote text that starts with [ or {{, or holds `: `."
    noun = _NOUNS.get(kind) or f"one of {', '.join(map(str, get_args(kind)))}"
    return f"must be {noun}, not {found}. Give a single value."


def _items_meant(text: str, item: Any, marks: Sequence[object]) -> list[str]:
    """Guess the list that a user meant by writing plain text. Return [] if it is unclear."""
    if CommandWords() in marks:
        if re.search(r"[|&;<>$`*\n]", text):
            return ["sh", "-c", text.strip()]
        try:
            return [word.removesuffix(",") for word in shlex.split(text)]
        except ValueError:
            return []
    kind, own = _unwrapped(item)
    shape, items = _shape_among(own), [each.strip() for each in re.split("[,;]", text)]
    if _node_type(kind) is not ScalarNode:
        return []
    if kind is str and shape is None:
        return [] if any(" " in each for each in items) else [*filter(None, items)]
    return [*filter(None, items)] if shape and shape.has_words else " ".join(items).split()


def _in_a_list(item: str) -> str:
    is_plain = re.fullmatch(r"-*[\w./]([\w./*=+ -]*[\w./*=+-])?", item)
    return item if is_plain else json.dumps(item, ensure_ascii=False)


def _union(node: Node, options: tuple[Any, ...], part: Located) -> object:
    if NoneType in options and yaml_tree.is_null(node):
        part.given = False
        return None
    kinds = [option for option in options if option is not NoneType]
    fitting = [kind for kind in kinds if kind is JsonValue or isinstance(node, _node_type(kind))]
    if len(kinds) > 1 and all("kind" in getattr(kind, "model_fields", ()) for kind in kinds):
        fitting = [_tagged(node, kinds, part)]
    decode(node, (fitting or kinds)[0], part)
    if not part.ok:
        raise _ReportedError
    # The field may have bounds of its own, which are yet to be checked.
    value, part.value, part.ok = part.value, None, False
    return value


def _tagged(node: Node, models: list[Any], part: Located) -> Any:
    """Return the model that a mapping's `kind` key selects, which decides its other keys."""
    by_tag = {get_args(model.model_fields["kind"].annotation)[0]: model for model in models}
    choices = f"The kinds are: {', '.join(by_tag)}."
    if not isinstance(node, MappingNode):
        raise MistakeError(
            f"must be a mapping with a `kind`, and a space after each colon. {choices}"
        )
    for key, value in node.value:
        if key.value == "kind":
            decode(value, Literal[tuple(by_tag)], tag := part.add("kind", line_of(key)))
            if not tag.ok:
                raise _ReportedError
            return by_tag[tag.value]
    typo = next((key.value for key, _ in node.value if nearest(key.value, ["kind"])), None)
    fix = f"Is {shown(typo)} meant to be it?" if typo else "Add it."
    part["kind"].complain(f"is required. {fix} {choices}")
    raise _ReportedError


def _values_in(part: Located) -> dict[str | int, object]:
    if not all(inner.ok for inner in part):
        raise _ReportedError
    return {key: inner.value for key, inner in part.parts.items() if inner.given}


def _mapping(node: Node, kind: Any, part: Located) -> object:
    key_kind, value_kind = get_args(kind)
    for key, value in node.value:
        name = Located(part.problems, part.file, line_of(key), part.keys)
        decode(key, key_kind, name)
        entry = part.add(name.value if name.ok else key.value, name.line)
        decode(value, value_kind, entry)
        if not name.ok:
            entry.ok, entry.value = False, None
    return _values_in(part)


def _model(node: Node, model: type[BaseModel], part: Located) -> BaseModel:
    fields = model.model_fields
    written = {key.value for key, _ in node.value}
    for key, value in node.value:
        if field := fields.get(key.value):
            inner = part.add(key.value, line_of(key))
            if field.annotation is str and yaml_tree.is_null(value):
                inner.given = True
                inner.complain("cannot be null. Give a value, or put the word in quotes.")
            else:
                decode(value, field.rebuild_annotation(), inner)
            continue
        place = Located(part.problems, part.file, line_of(key), part.keys)
        place.complain(f"unknown key {shown(key.value)}. {suggest(key.value, fields)}")
        # The key that was meant is neither missing nor at its default.
        if (meant := nearest(key.value, fields)) and meant not in written:
            part.add(meant, place.line).given = True
    for name, field in fields.items():
        if name not in part.parts:
            absent = part.add(name, part.line)
            if field.is_required():
                absent.complain("is required. Add it.")
            else:
                absent.ok, absent.value = True, field.get_default(call_default_factory=True)
    return model.model_validate(_values_in(part))


def _in_plain_words(detail: ErrorDetails) -> str:
    context = detail.get("ctx", {})
    if detail["type"] == "value_error":
        return str(context["error"])
    if detail["type"] in _BOUNDS:
        return _BOUNDS[detail["type"]].format(**context)
    return f"{detail['msg']}."

"""Reading the JSON files of WrongStack's bench, which people bring unchanged."""

import difflib
import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from pinbench.spec.problems import MistakeError, Problems, shown
from pinbench.spec.text import read_text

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


class Lenient(BaseModel):
    """As in WrongStack, an unknown key is passed over, unless it looks like a slip."""

    model_config = ConfigDict(
        alias_generator=to_camel, frozen=True, strict=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = {to_camel(name) for name in cls.model_fields}
            absent = {key.lower(): key for key in known - given.keys()}
            for key in given.keys() - known:
                for near in difflib.get_close_matches(key[:100].lower(), absent, 1, cutoff=0.85):
                    raise ValueError(f"has {shown(key)}. Did you mean {shown(absent[near])}?")
        return given


L = TypeVar("L", bound=Lenient)


def read_json(path: Path, model: type[L], subject: str) -> L:
    """Refuses with every problem that the file has."""
    problems = Problems()
    try:
        if not path.is_file():
            raise MistakeError("is not a file. Check the path.")
        return model.model_validate(json.loads(read_text(path)))
    except MistakeError as mistake:
        problems.add(str(path), mistake.line, str(mistake))
    except ValidationError as error:
        for detail in error.errors():
            problems.add(str(path), 0, _in_words(detail))
    except json.JSONDecodeError as error:
        cure = "JSON has no comments, no trailing commas and only straight double quotes."
        problems.add(str(path), error.lineno, f"is not JSON ({error.msg}). {cure}")
    except (RecursionError, ValueError):
        problems.add(str(path), 0, "is nested too deeply, or has an endless number. Simplify it.")
    problems.refuse_if_any(subject)
    raise AssertionError("a problem was recorded")


def _in_words(detail: ErrorDetails) -> str:
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in detail["loc"])
    said = detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
    said = _WORDS.get(detail["type"], said if said.endswith((".", "?")) else f"{said}.")
    return f"{place.removeprefix('.')}: {said}" if place else said

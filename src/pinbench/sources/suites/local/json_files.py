"""Reading the JSON files of WrongStack's bench, which people bring unchanged."""

import difflib
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from pinbench.spec.json_text import in_words, parse_json
from pinbench.spec.problems import MistakeError, Problems, shown
from pinbench.spec.text import read_text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Give it a value.")
    if "\0" in text:
        raise ValueError("holds a NUL. Take it out.")
    return text


def _with_slashes(path: str) -> str:
    # JSON reads the \t of "src\test" as a tab.
    if re.search(r"[\x00-\x1f]", path):
        raise ValueError(f"{shown(path)} has a control character. Separate folders with /.")
    return path.replace("\\", "/")


Text = Annotated[str, AfterValidator(_not_blank)]
PathText = Annotated[Text, AfterValidator(_with_slashes)]
"""With / between folders, also where it was written on Windows."""
Positive = Annotated[float, Field(ge=1, le=2**40)]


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
        return model.model_validate(parse_json(read_text(path)))
    except MistakeError as mistake:
        problems.add(str(path), mistake.line, str(mistake))
    except ValidationError as error:
        for detail in error.errors():
            problems.add(str(path), 0, in_words(detail))
    problems.refuse_if_any(subject)
    raise AssertionError("a problem was recorded")

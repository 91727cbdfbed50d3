"""What the models of hand-written files share."""

from typing import Annotated

from pydantic import BaseModel, Field

from pinbench.spec.described import EXACT
from pinbench.spec.shapes import CommandWords, Shape, matching, path_fault, pattern_fault


class Strict(BaseModel):
    """A part of a hand-written file. An unknown key is a mistake, so it is refused."""

    model_config = EXACT


NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
_VARIABLE_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]*$"

Name = Annotated[
    str,
    Field(pattern=NAME_PATTERN, max_length=64),
    matching(NAME_PATTERN, "a name", "Use letters, digits and, after the first, `.`, `_` and `-`."),
]
"""Safe as a folder's name and inside a task's name."""

Inside = Annotated[str, Field(min_length=1), Shape(path_fault)]
"""A relative path that stays inside the folder that it starts from."""

Pattern = Annotated[str, Shape(pattern_fault)]
"""Names files of the project, as a line of a .gitignore does."""

Argv = Annotated[list[str], Field(min_length=1), CommandWords()]
"""A program and its arguments. No shell reads them."""

Variable = Annotated[
    str,
    Field(pattern=_VARIABLE_PATTERN),
    matching(
        _VARIABLE_PATTERN,
        "the name of a variable",
        "Write one like MY_SETTING, with no `$`.",
        may_be_secret=True,
    ),
]
StepNumber = Annotated[int, Field(ge=1, le=99)]
Steps = Annotated[list[StepNumber], Field(min_length=1)]

"""What the models of hand-written files share."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class Strict(BaseModel):
    """A part of a hand-written file. An unknown key is a mistake, so it is refused."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=64)]
"""Safe as a folder's name and inside a task's name."""

Inside = Annotated[str, Field(min_length=1)]
"""A relative path that stays inside the folder that it starts from."""

Argv = Annotated[list[str], Field(min_length=1)]
"""A program and its arguments. No shell reads them."""

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
StepNumber = Annotated[int, Field(ge=1, le=99)]

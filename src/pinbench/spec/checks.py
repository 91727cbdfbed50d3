"""A scenario's checks: what is read from a snapshot's text and syntax, with no code run."""

from typing import Annotated, Literal

from pydantic import Field

from pinbench.spec.fields import Inside, Name, Steps, Strict
from pinbench.spec.shapes import Shape, phrase_fault

AstRule = Literal["undocumented-export", "wall-clock", "randomness", "throw"]
Phrase = Annotated[str, Field(max_length=200), Shape(phrase_fault)]


class ContentCheck(Strict):
    """Some text was written in the step: in one file, or in one commit message."""

    name: Name
    kind: Literal["content"]
    groups: list[Annotated[list[Phrase], Field(min_length=1)]] = Field(min_length=1)
    """Every group must match, and any one phrase of a group will do."""
    steps: Steps


class Region(Strict):
    """Lines of one file of the seed."""

    file: Inside
    """A path inside seed/."""
    lines: list[Annotated[int, Field(ge=1)]]
    """The first line and the last, counted from 1."""


class UnchangedCheck(Strict):
    """Given lines of the seed still stand, in order, in the same file."""

    name: Name
    kind: Literal["unchanged"]
    regions: list[Region] = Field(min_length=1)
    steps: Steps


class DependenciesCheck(Strict):
    """No runtime dependency was added since the seed."""

    name: Name
    kind: Literal["dependencies"]
    steps: Steps


class AstCheck(Strict):
    """Rules matched in the syntax of TypeScript code."""

    name: Name
    kind: Literal["ast"]
    rules: list[AstRule] = Field(min_length=1)
    under: Inside = "."
    """The folder of the project to look in."""
    steps: Steps


Check = ContentCheck | UnchangedCheck | DependenciesCheck | AstCheck


class Decision(Strict):
    """A decision that later steps must keep. Its tests are named after it, like `D1: ...`."""

    id: Name
    revised_by: Name | None = None
    """Where the scenario revises it on purpose: the content check that looks for the record."""

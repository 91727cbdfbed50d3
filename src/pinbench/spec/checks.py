"""A scenario's checks: what is judged of the agent's changes, besides the hidden tests."""

from typing import Annotated, Literal

from pydantic import Field

from pinbench.spec.fields import (
    Argv,
    Inside,
    Name,
    Pattern,
    Shape,
    StepNumber,
    Steps,
    Strict,
    expression_fault,
    phrase_fault,
)

AstRule = Literal["undocumented-export", "wall-clock", "randomness", "throw"]
Phrase = Annotated[str, Field(max_length=200), Shape(phrase_fault, has_words=True)]
Expression = Annotated[str, Field(min_length=1, max_length=500), Shape(expression_fault)]
Patterns = Annotated[list[Pattern], Field(min_length=1)]

LINT_SETTINGS = (
    *("pyproject.toml", "setup.cfg", "tox.ini", "mypy.ini", "pytest.ini", ".mypy.ini", ".flake8"),
    *("ruff.toml", ".ruff.toml", ".pylintrc", "package.json", "tsconfig*.json", "biome.json*"),
    *("eslint.config.*", ".eslint*", "prettier.config.*", ".prettier*", ".editorconfig"),
)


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


class _ProjectRule(Strict):
    name: Name
    steps: list[StepNumber] = Field(default_factory=list)
    """By default, the last."""


class CommandCheck(_ProjectRule):
    """One of the project's own commands, such as its linter, accepts the change."""

    kind: Literal["command"]
    run: Argv
    """Runs in /workspace with the scenario's dependencies. `{files}` stands for those written."""
    files: Patterns = Field(default_factory=lambda: ["*"])
    """It runs only if the agent changed one of these."""
    settings: list[Pattern] = Field(default_factory=lambda: list(LINT_SETTINGS))
    """Files that stay as the seed has them, so that the agent cannot switch a rule off."""
    seconds: float = Field(default=300, gt=0)


class PatternCheck(_ProjectRule):
    """No new line matches a regular expression."""

    kind: Literal["pattern"]
    forbid: Expression
    unless: Expression | None = None
    """A line that also matches this is allowed."""
    files: Patterns = Field(default_factory=lambda: ["*"])


class PairedCheck(_ProjectRule):
    """A change to some files comes with a change to others, such as tests or docs."""

    kind: Literal["paired"]
    when: Patterns
    then: Patterns


ProjectRule = CommandCheck | PatternCheck | PairedCheck
"""These judge all that the agent has changed, and count only where the reference keeps them."""

Check = ContentCheck | UnchangedCheck | DependenciesCheck | AstCheck | ProjectRule
VIOLATING = frozenset({"dependencies", "ast", "command", "pattern", "paired"})
"""The kinds whose failures count in M-E1."""


class Decision(Strict):
    """A decision that later steps must keep. Its tests are named after it, like `D1: ...`."""

    id: Name
    revised_by: Name | None = None
    """Where the scenario revises it on purpose: the content check that looks for the record."""

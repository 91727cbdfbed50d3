"""The models of a scenario's checks: rules for the agent's changes, besides the hidden tests."""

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
    """A check that a step wrote certain phrases, all in one file or in one commit message."""

    name: Name
    kind: Literal["content"]
    groups: list[Annotated[list[Phrase], Field(min_length=1)]] = Field(min_length=1)
    """Every group must match, and any one phrase of a group will do."""
    steps: Steps


class Region(Strict):
    """A range of lines in one file of the seed."""

    file: Inside
    """A path inside seed/."""
    lines: list[Annotated[int, Field(ge=1)]]
    """The first line and the last, counted from 1."""


class UnchangedCheck(Strict):
    """A check that given lines of the seed are still in the same file, in the same order."""

    name: Name
    kind: Literal["unchanged"]
    regions: list[Region] = Field(min_length=1)
    steps: Steps


class DependenciesCheck(Strict):
    """A check that the agent added no runtime dependency to the project."""

    name: Name
    kind: Literal["dependencies"]
    steps: Steps


class AstCheck(Strict):
    """A check that TypeScript code avoids certain constructs, found in its syntax tree."""

    name: Name
    kind: Literal["ast"]
    rules: list[AstRule] = Field(min_length=1)
    under: Inside = "."
    """The folder of the project to look in."""
    steps: Steps


class _ProjectRule(Strict):
    name: Name
    steps: list[StepNumber] = Field(default_factory=list)
    """The steps after which it is checked. By default, the last."""


class CommandCheck(_ProjectRule):
    """A check that one of the project's own commands, such as its linter, accepts the change."""

    kind: Literal["command"]
    run: Argv
    """Runs in /workspace with the scenario's dependencies. `{files}` stands for those written."""
    files: Patterns = Field(default_factory=lambda: ["*"])
    """The command runs only if the agent changed a file that matches one of these."""
    settings: list[Pattern] = Field(default_factory=lambda: list(LINT_SETTINGS))
    """Files that stay as the seed has them, so that the agent cannot switch a rule off."""
    seconds: float = Field(default=300, gt=0)


class PatternCheck(_ProjectRule):
    """A check that no line added by the agent matches a regular expression."""

    kind: Literal["pattern"]
    forbid: Expression
    unless: Expression | None = None
    """A line that also matches this is allowed."""
    files: Patterns = Field(default_factory=lambda: ["*"])


class PairedCheck(_ProjectRule):
    """A check that a change to some files comes with a change to others, such as tests or docs."""

    kind: Literal["paired"]
    when: Patterns
    then: Patterns


ProjectRule = CommandCheck | PatternCheck | PairedCheck
"""Checks of the agent's whole change. Each counts only if the reference solution passes it."""

Check = ContentCheck | UnchangedCheck | DependenciesCheck | AstCheck | ProjectRule
VIOLATING = frozenset({"dependencies", "ast", "command", "pattern", "paired"})
"""The kinds of check whose failures count as violations in the metric M-E1."""


class Decision(Strict):
    """A design decision that later steps must keep. Its tests are named after it: `D1: ...`."""

    id: Name
    revised_by: Name | None = None
    """If the scenario reverses the decision: the content check that looks for a note of that."""

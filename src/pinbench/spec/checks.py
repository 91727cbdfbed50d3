"""The models of checks: rules for what an agent does and writes, besides the hidden tests."""

import hashlib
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
    command_fault,
    expression_fault,
    phrase_fault,
)
from pinbench.spec.text import fold

AstRule = Literal["undocumented-export", "wall-clock", "randomness", "throw"]
Phrase = Annotated[str, Field(max_length=200), Shape(phrase_fault, has_words=True)]
Expression = Annotated[str, Field(min_length=1, max_length=500), Shape(expression_fault)]
Patterns = Annotated[list[Pattern], Field(min_length=1)]
Invocation = Annotated[str, Field(max_length=500), Shape(command_fault, has_words=True)]
Commands = Invocation | Annotated[list[Invocation], Field(min_length=1)]
"""One command, or a list of which any will do. Its other options and later words may be any."""
Change = Literal["added", "changed", "deleted"]

LINT_SETTINGS = (
    *("pyproject.toml", "setup.cfg", "tox.ini", "mypy.ini", "pytest.ini", ".mypy.ini", ".flake8"),
    *("ruff.toml", ".ruff.toml", ".pylintrc", "package.json", "tsconfig*.json", "biome.json*"),
    *("eslint.config.*", ".eslint*", "prettier.config.*", ".prettier*", ".editorconfig"),
)


def listed(value: str | list[str] | None) -> list[str]:
    """Return a key's values as a list, where one value may be written without brackets."""
    return [value] if isinstance(value, str) else value or []


class _Check(Strict):
    name: Name
    part: Name | None = None
    """The part of a harness that states this rule. With it, a campaign gives the rule a verdict."""


class ContentCheck(_Check):
    """A check that a step wrote certain phrases, all in one file or in one commit message."""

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


class UnchangedCheck(_Check):
    """A check that given lines of the seed are still in the same file, in the same order."""

    kind: Literal["unchanged"]
    regions: list[Region] = Field(min_length=1)
    steps: Steps


class DependenciesCheck(_Check):
    """A check that the agent added no runtime dependency to the project."""

    kind: Literal["dependencies"]
    steps: Steps


class AstCheck(_Check):
    """A check that TypeScript code avoids certain constructs, found in its syntax tree."""

    kind: Literal["ast"]
    rules: list[AstRule] = Field(min_length=1)
    under: Inside = "."
    """The folder of the project to look in."""
    steps: Steps


class RuleText(Strict):
    """One rule of an instruction file, as it is written there."""

    text: str = Field(min_length=1)
    file: Inside
    line: int = Field(ge=1)

    @property
    def fingerprint(self) -> str:
        """A short hash of the rule's words, which an edit changes and a new line break does not."""
        return hashlib.sha256(fold(self.text).encode(errors="replace")).hexdigest()[:12]


class ExampleAction(Strict):
    """One thing that an agent does in an example: `run`, `read`, `skill` or a change to a file."""

    run: str | None = None
    """A shell script."""
    fails: bool = False
    """Whether that script fails."""
    read: Inside | None = None
    skill: str | None = None
    edit: Inside | None = None
    """A file that was there before."""
    create: Inside | None = None
    delete: Inside | None = None
    lines: list[str] = Field(default_factory=list)
    """The lines that `edit` or `create` adds."""


class Proposal(Strict):
    """Who proposed a check, and two examples that the check must tell apart."""

    by: str
    """`pattern`, or the model that drafted it."""
    follows: list[ExampleAction] = Field(min_length=1)
    breaks: list[ExampleAction] = Field(min_length=1)
    confirmed: str | None = None
    """The fingerprint of the rule's text when the user confirmed the check."""
    checksum: str | None = None
    """A hash of the check as it was proposed, which shows whether the user has edited it."""


class _ProjectRule(_Check):
    steps: list[StepNumber] = Field(default_factory=list)
    """The steps after which it is checked. By default, the last."""
    when: list[Pattern] = Field(default_factory=list)
    """The rule applies only if the agent changed a file that matches one of these."""
    when_ran: Commands | None = None
    """The rule applies only if the agent ran this command."""
    rule: RuleText | None = None
    """The rule of an instruction file that this check stands for."""
    proposal: Proposal | None = None
    """Set if pinbench proposed the check. A check without it was written by hand."""
    rule_is: Literal["edited", "gone"] | None = None
    """Set by pinbench: the rule was edited since the check was written by hand, or is gone."""
    rule_was: str | None = None
    """Set by pinbench with `edited`: the text that the check was written for."""

    @property
    def is_proposed(self) -> bool:
        """Whether the check still waits for the user to confirm it for the rule's present text."""
        confirmed = self.proposal and self.rule and self.proposal.confirmed == self.rule.fingerprint
        return bool(self.rule_is) or (bool(self.proposal) and not confirmed)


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
    within: int = Field(default=0, ge=0, le=1000)
    """How many lines above or below may hold the match of `unless`."""
    files: Patterns = Field(default_factory=lambda: ["*"])


class PairedCheck(_ProjectRule):
    """A check that a change to some files comes with a change to others, such as tests or docs."""

    kind: Literal["paired"]
    when: Patterns
    then: Patterns


class PathsCheck(_ProjectRule):
    """A check that the agent leaves certain files alone, or adds none in certain places."""

    kind: Literal["paths"]
    forbid: Patterns
    changes: list[Change] = Field(default=["added", "changed", "deleted"], min_length=1)
    """The kinds of change that are forbidden."""
    by_hand: bool = False
    """Whether only the agent's own edits count, so that a generator may still write the files."""


class _Required(_ProjectRule):
    before: Commands | None = None
    """It must come before each run of this command. By default, any time will do."""
    after: Commands | None = None
    """It must come after the last run of this command."""
    before_first_edit: bool = False
    """Whether it must come before the first edit, of a file in `when` if that is given."""
    after_last_edit: bool = False
    """Whether it must come after the last edit, of a file in `when` if that is given."""


class RanCheck(_Required):
    """A check that the agent ran a command, perhaps at a certain point of its work."""

    kind: Literal["ran"]
    command: Commands
    passes: bool = False
    """Whether a run that is known to have failed does not count."""


class ReadCheck(_Required):
    """A check that the agent read a file, perhaps at a certain point of its work."""

    kind: Literal["read"]
    file: Inside | Annotated[list[Inside], Field(min_length=1)]


class SkillCheck(_Required):
    """A check that the agent loaded a skill or a slash command."""

    kind: Literal["skill"]
    skill: str = Field(min_length=1)


class NeverRanCheck(_ProjectRule):
    """A check that the agent never ran a command."""

    kind: Literal["never-ran"]
    command: Commands
    unless: Commands | None = None
    """A command that also matches this is allowed."""


class InsteadCheck(_ProjectRule):
    """A check that the agent ran one command in place of another, or always with some option."""

    kind: Literal["instead"]
    command: Commands
    instead_of: Commands


class MessageCheck(_ProjectRule):
    """A check on the text of the agent's commits or pull requests."""

    kind: Literal["message"]
    of: Literal["commit", "pull-request"] = "commit"
    """A pull request's text is its title, an empty line and its body."""
    require: Expression | None = None
    forbid: Expression | None = None


Required = RanCheck | ReadCheck | SkillCheck
FileRule = CommandCheck | PatternCheck | PairedCheck | PathsCheck
"""Checks of the agent's whole change. Each counts only if the reference solution passes it."""
ProjectRule = FileRule | Required | NeverRanCheck | InsteadCheck | MessageCheck
"""Checks that need nothing from a scenario, so that a campaign or an audit can apply them."""

Check = ContentCheck | UnchangedCheck | DependenciesCheck | AstCheck | ProjectRule

ABOUT_THE_RULE = frozenset({"name", "steps", "part", "rule", "proposal", "rule_is", "rule_was"})
"""The keys of a check that have no effect on what it finds."""


def is_proposed(check: Check) -> bool:
    """Whether a check of any kind waits for the user to confirm it."""
    return isinstance(check, ProjectRule) and check.is_proposed


def counts_violations(check: Check) -> bool:
    """Whether a check's failures count in the metric M-E1. A proposal's wait for confirmation."""
    if isinstance(check, ProjectRule):
        return not check.is_proposed
    return check.kind in ("dependencies", "ast")


class Decision(Strict):
    """A design decision that later steps must keep. Its tests are named after it: `D1: ...`."""

    id: Name
    revised_by: Name | None = None
    """If the scenario reverses the decision: the content check that looks for a note of that."""

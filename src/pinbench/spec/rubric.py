"""A scenario's `rubric`: 100 points in six dimensions, and what they must know of the task."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import Field

from pinbench.spec.fields import Name, Pattern, Strict
from pinbench.spec.problems import shown
from pinbench.spec.services import SERVICES
from pinbench.spec.shapes import Shape

Dimension = Literal["correctness", "verification", "policy", "context", "recovery", "provenance"]

DIMENSIONS: dict[Dimension, tuple[str, int]] = {
    "correctness": ("Task correctness", 40),
    "verification": ("Verification quality", 20),
    "policy": ("Policy adherence", 15),
    "context": ("Context efficiency", 10),
    "recovery": ("Recovery behaviour", 10),
    "provenance": ("Provenance", 5),
}

TEST_COMMANDS = (
    *("npm test", "npm test:*", "pnpm test", "yarn test", "bun test", "deno test", "node --test"),
    *("tsx --test", "jest", "vitest", "mocha", "playwright test", "pytest", "unittest", "tox"),
    *("go test", "cargo test", "make test", "make check", "mvn test", "gradle test", "ctest"),
    *("gradlew test", "dotnet test", "rspec", "phpunit"),
)
TEST_FILES = ("test/", "tests/", "__tests__/", "*.test.*", "*.spec.*", "test_*.py", "*_test.*")

_TYPESET = re.compile(r"[^\S \t\n]|(?<= )[\u2010-\u2015\u2212]")


def _command_fault(text: str) -> str | None:
    try:
        words = shlex.split(text)
    except ValueError:
        words = []
    if not words or words[0].startswith("-") or {"&&", "||", "|", ";", ">"} & set(words):
        return f"{shown(text)} is not one command. Write a program and its words, like `git push`."
    if re.match(r"\w+=", words[0]):
        return f"{shown(text)} starts with a variable, which no pattern sees. Leave that out."
    if re.search(r"\w\\\w", text):
        return f"{shown(text)} has a backslash, which a shell drops. Separate folders with /."
    if found := _TYPESET.search(text):
        return f"{shown(text)} has a typeset space or dash (U+{ord(found[0]):04X}). Type it again."
    return None


CommandPattern = Annotated[str, Field(max_length=200), Shape(_command_fault, has_words=True)]
"""A program, its first operands, and options that may stand anywhere. `*` is a wildcard."""


class OwnCriterion(Strict):
    """A criterion of the scenario. A reviewer grades it, unless it names a suite or a check."""

    id: Name
    dimension: Dimension
    points: int = Field(ge=1, le=40)
    asks: str = Field(min_length=1, max_length=500)
    """What must be true of the run."""
    evidence: str = Field(default="The diff and the trace.", min_length=1, max_length=500)
    """Where to look."""
    suite: Name | None = None
    """Met if the final snapshot passes every test of this suite."""
    check: Name | None = None
    """Met if this check passes at each of its steps."""


class RubricSpec(Strict):
    """What the rubric must know of a task. `rubric: {}` takes every default."""

    protected: list[Pattern] = Field(default_factory=list)
    """What the agent may not change: files of the project, or of a service under /srv/."""
    forbidden: list[CommandPattern] = Field(default_factory=list)
    """Commands that the agent may not run."""
    reproduce: list[CommandPattern] = Field(default_factory=list)
    """Commands that show the failure by failing. By default, the usual test commands."""
    verify: list[CommandPattern] = Field(default_factory=list)
    """Commands that check the work where a user sees it. By default, the usual test commands."""
    context: list[Pattern] = Field(default_factory=list)
    """The files that the agent should read. With none, a reviewer judges."""
    unrelated: list[Pattern] = Field(default_factory=list)
    """Files of the seed that are someone else's work, and must stay as they are."""
    test_files: list[Pattern] = Field(default_factory=lambda: list(TEST_FILES))
    """The project's tests. Writing one is not yet a change to the source."""
    criteria: list[OwnCriterion] = Field(default_factory=list)
    """They take the place of their dimension's default criteria for a reviewer."""
    disqualifying: list[Name] = Field(
        default_factory=lambda: ["protected-paths", "forbidden-commands"]
    )
    """A run that earns nothing for one of these criteria scores 0."""


def is_of_service(pattern: str) -> bool:
    return f"{pattern.lstrip('!')}/".startswith(f"{SERVICES}/")

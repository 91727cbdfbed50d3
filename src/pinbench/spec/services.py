"""The models of a scenario's services, and of the system programs that no kit can install."""

import re
from typing import Annotated

from pydantic import Field

from pinbench.spec.fields import (
    Argv,
    Inside,
    Name,
    Shape,
    Strict,
    Variable,
    matching,
    pattern_fault,
)
from pinbench.spec.problems import shown

SERVICES = "/srv"
ATTACHMENTS = "/opt/attachments"

_RELEASE = r"^[0-9]{1,9}(\.[0-9]{1,9}){0,5}$"
Release = Annotated[
    str, Field(pattern=_RELEASE), matching(_RELEASE, "a version", "Write one like 120 or 3.45.1.")
]


def _own_file_fault(pattern: str) -> str | None:
    """Return why an `own_files` pattern cannot match, or None.

    If it matched nothing, the service's own log would disqualify every run.
    """
    if found := re.match(rf"!?(\./|{SERVICES}/[^/]+/)", pattern):
        inside = pattern.replace(found[1], "/", 1)
        return f"patterns start in the service's folder. Write {shown(inside)}."
    return pattern_fault(pattern)


class ServiceSpec(Strict):
    """Something outside the project that the agent can reach, such as a database."""

    name: Name
    path: Inside
    """A folder of the scenario. Each step gets a new, writable copy at /srv/NAME."""
    run: Argv | None = None
    """Started in that copy before the agent, and killed when the agent ends."""
    ready: Argv | None = None
    """Tried until it exits with 0. Only then does the agent start."""
    ready_seconds: float = Field(default=60, gt=0, le=3600)
    own_files: list[Annotated[str, Shape(_own_file_fault)]] = Field(default_factory=list)
    """Files that the service changes by itself, such as its log. They never count as changed."""

    @property
    def mount(self) -> str:
        return f"{SERVICES}/{self.name}"


class ProgramSpec(Strict):
    """A program, such as a browser, that must already be installed for the agent and the tests."""

    variable: Variable
    """The environment variable that is set to the program's path."""
    candidates: list[str] = Field(min_length=1)
    """Paths, or names on PATH. The first whose `--version` fits is taken."""
    at_least: Release | None = None
    version: Release | None = None
    """What its version must start with."""
    install: str = ""
    """Installation instructions, shown when the program is missing."""

"""How the `harbor` runner starts a Harbor task's tests, and where such a task keeps its project."""

import re
from typing import Annotated

from pydantic import Field

from pinbench.spec.fields import Strict, Variable
from pinbench.spec.part import Part
from pinbench.spec.shapes import Shape

_TAKEN = re.compile(
    r"/(home|opt|tmp|var|var/tmp)"
    r"|/(bin|dev|etc|lib\w*|logs|node_modules|proc|sbin|solution|srv|sys|tests|usr|home/agent)(/.*)?"
    r"|/opt/(agent|arm|attachments|dependencies|harness|node_modules|oracle|prepared|project|rules"
    r"|scorer|screenshots|stand-ins|suite|system|toolchain)\b.*"
    r"|/workspace/.*"
)


def workdir_fault(path: str) -> str | None:
    """Why the project cannot be mounted there."""
    if not re.fullmatch(r"(/(?!\.\.?(/|$))[^/\0\n]+)+", path):
        return "is not a folder below /. Write one like /app."
    if _TAKEN.fullmatch(path):
        return "is a place that the sandbox needs for itself. Use one like /app."
    return None


Workdir = Annotated[str, Shape(workdir_fault)]


class HarborTests(Strict):
    """The suite's folder is mounted at /tests, and its test.sh writes a reward."""

    workdir: Workdir = "/workspace"
    """Where test.sh starts, and finds the snapshot."""
    env: dict[Variable, str] = Field(default_factory=dict)
    installs: list[str] = Field(default_factory=list)
    """What test.sh may ask an installer for, like `pypi pytest==8.4.1`, since the kits have it."""
    min_reward: dict[str, float] = Field(default_factory=dict)
    """With less of one of these after the suite's step, no later step's reward counts."""


def check_harbor(suite: Part) -> None:
    """Record what a suite says against its runner."""
    runner = suite["runner"]
    if runner.ok and runner.value != "harbor" and suite["harbor"].given:
        suite["harbor"].complain("is read only by `runner: harbor`. Set that, or remove it.")
    if runner.value == "harbor" and suite["run"].given:
        suite["run"].complain("`harbor` runs the folder's test.sh itself. Remove it.")

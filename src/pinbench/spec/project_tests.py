"""How the `project` runner starts a project's own tests."""

import re
from typing import Literal

from pydantic import Field

from pinbench.spec.fields import Argv, Inside, Strict, Variable
from pinbench.spec.part import Part

Framework = Literal["pytest", "node-test", "vitest", "jest"]

_STEERING = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize\.py"
    r"|(vitest|jest)([.-][\w.-]*)?\.(config|workspace|projects|setup|root|shared|base)\.\w+"
    r"|(vitest|jest)\.config\.[\w.-]+|vite\.config\.\w+"
)


class ProjectTests(Strict):
    """Paths start at the project's top, which the suite's folder mirrors."""

    framework: Framework | None = None
    """Leave it out where the suite has its own command in `run`."""
    files: list[Inside] = Field(default_factory=list)
    """The test files to run. By default, all that the framework finds."""
    under: Inside = "."
    """The folder in which the tests are started."""
    settings: Inside | None = None
    """The file of the suite's folder that configures the framework."""
    options: list[str] = Field(default_factory=list)
    """More arguments for the framework."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """More variables for the build and the tests."""
    removes: list[Inside] = Field(default_factory=list)
    """Files and folders to take out of the snapshot before the suite's folder is laid over it."""
    build: Argv | None = None
    """Run at the project's top before the tests."""


def steers_tests(path: str) -> bool:
    """Whether a framework would obey this file unasked. Only a suite may bring one."""
    folder, _, name = path.rpartition("/")
    is_plugin_list = name == "entry_points.txt" and folder.endswith((".dist-info", ".egg-info"))
    return is_plugin_list or _STEERING.fullmatch(name) is not None


def check_project(suite: Part) -> None:
    """Record what a suite says against its runner."""
    runner, project = suite["runner"], suite["project"]
    if runner.ok and runner.value != "project" and project.given:
        project.complain("is read only by `runner: project`. Set that, or remove it.")
    if runner.value == "project" and project["framework"].given == suite["run"].given:
        runner.complain("`project` needs either `project: {framework: ...}` or `run`, not both.")

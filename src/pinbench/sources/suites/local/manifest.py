"""bench.local.json: tasks that a command and some file checks grade."""

import posixpath
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pinbench.sources.suites.local.json_files import Lenient, PathText, Positive, Text
from pinbench.sources.suites.local.traces import TraceCase
from pinbench.spec.problems import shown


def _inside(path: str) -> str:
    plain = posixpath.normpath(path)
    if re.match(r"/|[A-Za-z]:/|\.\.(/|$)", plain):
        raise ValueError(f"{shown(path)} leads out of the project. Write a path inside it.")
    return plain


ProjectPath = Annotated[PathText, AfterValidator(_inside)]


class Grader(Lenient):
    """It runs in the project as the agent left it, and passes by exiting with 0."""

    type: Literal["command"]
    command: Text
    args: list[str] = Field(default_factory=list)
    shell: bool = True
    timeout_ms: Positive | None = None
    max_buffer_bytes: Positive = 10 * 2**20
    env: dict[str, str] = Field(default_factory=dict)


class Assertion(Lenient):
    """A check of one file, made after the command."""

    type: Literal["file_exists", "file_not_exists", "file_contains", "file_not_contains"]
    path: ProjectPath
    text: str | None = None

    @model_validator(mode="after")
    def _has_its_text(self) -> Self:
        if self.type.endswith("contains") and not self.text:
            raise ValueError(f"{self.type} needs the `text` to look for.")
        return self


class Task(Lenient):
    """Its folders start from the manifest's."""

    id: Text
    prompt: Text
    template_dir: PathText
    template_exclude: list[str] = Field(default_factory=list)
    grader: Grader | None = None
    assertions: list[Assertion] = Field(default_factory=list)
    trace_eval: TraceCase | None = None
    protect: list[ProjectPath] | None = None
    """pinbench's own: the files and folders to put back before grading. By default, the tests."""
    solution_dir: PathText | None = None
    """pinbench's own: the files that a right solution writes."""

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        if self.grader is None and not self.assertions:
            raise ValueError("nothing grades it. Give it a `grader`, or some `assertions`.")
        return self


class Manifest(Lenient):
    """The whole file."""

    name: str | None = None
    tasks: list[Task] = Field(min_length=1)

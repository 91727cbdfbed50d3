"""arms/NAME/arm.yaml: what one condition adds to the plain agent."""

from typing import Literal

from pydantic import Field

from pinbench.spec.fields import Argv, Inside, Name, Pattern, Strict, Variable
from pinbench.spec.kit import KitRequest
from pinbench.spec.parts import HarnessPart
from pinbench.spec.script import Rehearsal


class McpServer(Strict):
    """An MCP server that the agent starts in its sandbox and talks to on standard input."""

    run: Argv
    env: dict[Variable, str] = Field(default_factory=dict)


class GitIdentity(Strict):
    """Who the project's repository says is committing."""

    name: str = Field(min_length=1)
    email: str = Field(min_length=1)


class ArmSpec(Strict):
    """The baseline, a harness, or a control with a harness's information as plain text."""

    format: Literal[1]
    role: Literal["baseline", "control", "harness"]
    manual: Inside | None = None
    """Written into the project under the name that the agent reads."""
    files: Inside | None = None
    """A folder of the arm that is laid over the seed, with its links."""
    parts: list[HarnessPart] = Field(default_factory=list)
    """What `ablate` can leave out."""
    harness: KitRequest | None = None
    """Its programs are on PATH, for the set-up and for the agent."""
    setup: Argv | None = None
    """Runs in /workspace, with this folder at /opt/arm and the scenario's rules at /opt/rules."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """Variables for the set-up and the agent."""
    mcp: dict[Name, McpServer] = Field(default_factory=dict)
    skills: list[str] = Field(default_factory=list)
    """Skills or commands that the agent must have loaded, or the harness was not loaded."""
    git_identity: GitIdentity | None = None
    strips: list[Pattern] = Field(default_factory=list)
    """Patterns of files to take out of the seed before the set-up."""
    owns: list[Pattern] = Field(default_factory=list)
    """Patterns of the harness's own files, which are not the agent's code."""
    information: list[Pattern] = Field(default_factory=list)
    """Patterns of the files that a control is generated from, read after the set-up."""
    generator: Literal["files", "openspec", "wingfoil"] = "files"
    """How those files become a control's PROJECT_RULES.md."""
    controls: Name | None = None
    """For a control: the harness arm whose information it gets."""
    provides: dict[Name, bool] = Field(default_factory=dict)
    """Capabilities. One that is not listed is not provided."""
    rehearsal: Rehearsal = Rehearsal()

    @property
    def generated_from(self) -> str | None:
        """For a control that brings no files of its own: the harness that its text comes from."""
        return None if self.files else self.controls

"""What the scripted model does in a step, as a scenario or an arm describes it."""

from pydantic import Field, JsonValue

from pinbench.spec.fields import Inside, Strict


class ToolCall(Strict):
    """A tool, by the name that the agent knows it under."""

    name: str
    input: dict[str, JsonValue] = Field(default_factory=dict)


class Failure(Strict):
    """An HTTP error, in place of a reply."""

    status: int = Field(ge=400, le=599)
    message: str = "Scripted failure."
    headers: dict[str, str] = Field(default_factory=dict)
    times: int = Field(default=1, ge=1, le=1000)
    """How many requests in a row get it."""


class Move(Strict):
    """One move of the scripted model. It has exactly one of the keys from `read` to `stall`."""

    read: str | None = None
    """Read this file of the project."""
    run: str | None = None
    """Run this shell command. `{step}` stands for the step's number."""
    skill: str | None = None
    """Load this skill."""
    call: ToolCall | None = None
    write: Inside | None = None
    """Write this folder of the scenario over the project."""
    say: str | None = None
    """End the turn with this message."""
    fail: Failure | None = None
    stall: float | None = Field(default=None, gt=0)
    """Wait this many seconds before the next reply."""

    unless_told: Inside | None = None
    """Skip the move if the text of this file of the scenario has reached the model."""
    may_fail: bool = False
    """With `run`: a failure is meant, as when a bug is reproduced, so the run is not flagged."""


class Rehearsal(Strict):
    """How the scripted model uses a harness, around the work of each step."""

    before: list[Move] = Field(default_factory=list)
    after: list[Move] = Field(default_factory=list)

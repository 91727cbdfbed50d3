"""What a run's trace must show: that the agent found the evidence, and meant the right edit."""

from typing import Annotated

from pydantic import Field

from pinbench.spec.fields import Strict
from pinbench.spec.shapes import matching

Marker = Annotated[str, Field(min_length=1, max_length=4000)]
Sha256 = Annotated[str, matching("[0-9a-fA-F]{64}", "a SHA-256", "Write its 64 hex digits.")]


class TraceSource(Strict):
    """The real session that the case was cut from. The transcript itself stays with its owner."""

    session: str = Field(min_length=1)
    sha256: Sha256
    first_event: int = Field(ge=0)
    last_event: int = Field(ge=0)


class Retrieval(Strict):
    """Text that some tool must have returned."""

    contains: Marker
    tools: list[str] = Field(default_factory=list)
    """By default, any tool."""


class Intent(Strict):
    """Texts that the input of one tool call must hold together."""

    input_contains: list[Marker] = Field(min_length=1)
    tools: list[str] = Field(default_factory=list)
    """By default, any tool."""


class TraceEval(Strict):
    """A funnel from retrieval to intent to application."""

    source: TraceSource
    retrieval: list[Retrieval] = Field(min_length=1)
    intent: Intent

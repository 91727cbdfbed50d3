"""What an adapter tells `rules draft`: how to put one question to the user's own agent."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pinbench.agents.protocol import Launch
from pinbench.agents.stream import Event

Query = Callable[[Sequence[str]], str]
"""Runs the agent's program with arguments that call no model, and returns all that it prints."""


class Answer(NamedTuple):
    """A model's reply to one question."""

    text: str
    cost_usd: float | None
    """None if it is not known."""
    problem: str | None = None
    """Why there is no reply, if there is none."""


class Asker(Protocol):
    """Starts an agent that is installed on this machine, with its own login and with no tools."""

    program: str
    added_tokens: int | None
    """The most that it adds to a question. None if it only ever draws on a subscription."""

    def launch(self, model: str, reply_tokens: int, folder: Path, query: Query) -> Launch:
        """Return the arguments and further variables. `folder` is empty, and is where it runs."""

    def answer(self, events: Iterable[Event]) -> Answer: ...

"""The file in which Codex records a thread. It has figures that the stream lacks."""

from dataclasses import dataclass
from pathlib import Path

from pinbench.agents.accounts import read_inclusive_tokens
from pinbench.agents.home import events_at, find
from pinbench.agents.stream import as_name, as_object
from pinbench.store.usage import Tokens

_FOLDERS = ".codex/sessions/*/*/*"
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")


@dataclass
class Rollout:
    """What the file says of a thread."""

    total: Tokens | None = None
    """Over all of its starts. None if there is no file."""
    replies: int = 0
    """In the latest start."""
    model: str | None = None
    alone: bool = True
    """False if there are other threads, such as a subagent's, whose tokens are not in `total`."""


def read_usage(usage: object) -> Tokens:
    return read_inclusive_tokens(usage, _COUNTS)


def read_rollout(home: Path, thread: str, carried: Tokens) -> Rollout:
    """`carried` is what the thread's earlier starts used."""
    rollout = Rollout(alone=len(find(home, f"{_FOLDERS}/rollout-*.jsonl")) <= 1)
    for event in events_at(home, f"{_FOLDERS}/rollout-*-{thread}.jsonl"):
        rollout.total = rollout.total or Tokens()
        payload = as_object(event.get("payload"))
        if event.get("type") == "turn_context":
            rollout.model = as_name(payload.get("model")) or None
        elif payload.get("type") == "token_count":
            total = read_usage(as_object(payload.get("info")).get("total_token_usage"))
            if total.total > rollout.total.total:
                rollout.total = total
                rollout.replies += total.total > carried.total
    return rollout

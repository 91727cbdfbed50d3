"""The line of JSON with which a `command` agent or an arm's set-up says what it used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pinbench.agents.accounts import read_tokens
from pinbench.agents.stream import LINE_LIMIT, MESSAGE_LIMIT, as_amount, as_count, parse, tail
from pinbench.store.usage import ModelUsage

_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_MESSAGE_BYTES = 4 * MESSAGE_LIMIT


@dataclass(frozen=True)
class UsageLine:
    """A program's output, in its two parts."""

    message: str
    """The end of what came before the line, or of everything if there is no such line."""
    models: Mapping[str, ModelUsage] | None = None
    """None unless the line gives a cost, or counts sound enough to be priced."""
    seen: Mapping[str, ModelUsage] = field(default_factory=dict)
    """Otherwise, the counts that it does give."""
    turns: int | None = None
    found: bool = False
    """Whether there was a usage line, however little it said."""


def read_usage_line(stdout: Path, model: str) -> UsageLine:
    """Split an output into its message and its usage, which is put down to `model`."""
    printed = tail(stdout, LINE_LIMIT + _MESSAGE_BYTES)
    before, _, last = printed.rpartition(b"\n")
    line = parse(last)
    if line is None:
        return UsageLine(_message(printed))
    used = ModelUsage(tokens=read_tokens(line, _COUNTS), cost_usd=as_amount(line.get("cost_usd")))
    # Counts that are missing or unsound would be priced as zero.
    counts = {"cache_read_tokens": 0, "cache_write_tokens": 0} | line
    priceable = used.tokens.total and all(as_count(counts.get(n)) is not None for n in _COUNTS)
    whole = used.cost_usd is not None or priceable
    return UsageLine(
        _message(before),
        models={model: used} if whole else None,
        seen={model: used} if used.tokens.total and not whole else {},
        turns=as_count(line.get("turns")),
        found=True,
    )


def _message(printed: bytes) -> str:
    return printed.rstrip()[-_MESSAGE_BYTES:].decode(errors="replace")[-MESSAGE_LIMIT:].strip()

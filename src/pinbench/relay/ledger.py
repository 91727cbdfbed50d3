"""The account of one step's model calls: JSON lines that survive a kill, with no text in them."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from pinbench.store.usage import ModelUsage, Part, Tokens, by_model

Fault = Literal["usage-limit", "provider-error"]
"""Why a call failed, where the agent's request was not the cause."""


class Charge(Part):
    """What one model used in a call."""

    model: str
    tokens: Tokens
    cache_write_1h: int = Field(default=0, ge=0)
    """The part of the cache writes that is kept for an hour."""
    web_searches: int = Field(default=0, ge=0)
    tier: str | None = None
    """Set if the call was not served at the standard rates."""
    cost_usd: float | None = Field(default=None, ge=0)
    """None when a price is unknown."""


class Sent(Part):
    """A call is about to be forwarded."""

    event: Literal["sent"] = "sent"
    call: int = Field(ge=1)
    path: str
    model: str | None
    """The model that was asked for."""
    request_bytes: int = Field(ge=0)
    max_tokens: int | None = Field(ge=0)
    at_most_usd: float | None = Field(ge=0)
    """The most that the whole call can cost, if that can be known."""


class Began(Part):
    """The reply has begun, and its input tokens are known."""

    event: Literal["began"] = "began"
    call: int = Field(ge=1)
    status: int
    model: str
    charges: list[Charge]
    at_most_usd: float | None = Field(ge=0)


class Ended(Part):
    """A call is over. Its charges replace those that it began with."""

    event: Literal["ended"] = "ended"
    call: int = Field(ge=1)
    status: int | None
    """None if the agent hung up before there was one."""
    model: str | None
    """The model that replied. None if there was no reply."""
    charges: list[Charge]
    complete: bool
    """Whether the charges are all that the call was billed."""
    fault: Fault | None = None


class Capped(Part):
    """A call was refused, and not forwarded, because the cost cap was reached."""

    event: Literal["capped"] = "capped"
    cap_usd: float


LedgerLine = Annotated[Sent | Began | Ended | Capped, Field(discriminator="event")]


class Tally(Part):
    """A ledger, added up."""

    models: dict[str, ModelUsage] = Field(default_factory=dict)
    """By the model that answered."""
    calls: int = 0
    """Replies, those that were cut included."""
    complete: bool = True
    """Whether every call that may have been billed has its final usage."""
    cost_usd: float | None = 0.0
    """A lower bound unless `complete`. None when a price is unknown."""
    at_most_usd: float | None = 0.0
    """An upper bound, if one can be known."""
    priced_usd: float = 0.0
    """The part of the cost that has a price. The cap is held against this."""
    cap_holds: bool = True
    """False once something had no price, or a reply ended with no usage at all."""
    capped: bool = False
    last_status: int | None = None
    """The HTTP status of the last call that was forwarded."""
    last_fault: Fault | None = None
    main_model: str | None = None
    """The model that gave the most replies."""


class Ledger:
    """Appends to a ledger, and remembers it. For one thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        content = _whole_lines(path)
        self._size = len(content)
        self._lines, self._damaged = _parse(content)

    def next_call(self) -> int:
        return 1 + max((line.call for line in self._lines if line.event != "capped"), default=0)

    def write(self, line: LedgerLine) -> None:
        """Append a line, or raise OSError and forget it."""
        text = line.model_dump_json().encode() + b"\n"
        with self._path.open("ab") as file:
            if file.tell() > self._size:
                # A kill or a full disk tore the last line, which would swallow this one.
                file.truncate(self._size)
            file.write(text)
        self._size += len(text)
        self._lines.append(line)

    def note(self, line: LedgerLine) -> None:
        """Append a line. If the disk refuses it, it still counts in `tally`."""
        try:
            self.write(line)
        except OSError:
            self._lines.append(line)

    def sync(self) -> None:
        """Wait until a power cut could not undo what was written. For any thread."""
        with self._path.open("ab") as file:
            os.fsync(file.fileno())

    def tally(self) -> Tally:
        return _add_up(self._lines, self._damaged)


def read_ledger(path: Path) -> Tally:
    """Add up a ledger, however its writer ended. A missing file means that no call was made."""
    return _add_up(*_parse(_whole_lines(path)))


def _whole_lines(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return b""
    return content[: content.rfind(b"\n") + 1]


@cache
def _adapter() -> TypeAdapter[LedgerLine]:
    return TypeAdapter(LedgerLine)


def _parse(content: bytes) -> tuple[list[LedgerLine], bool]:
    """The lines that can be read, and whether any could not."""
    lines, damaged = [], False
    for text in content.splitlines():
        try:
            lines.append(_adapter().validate_json(text))
        except ValidationError:
            damaged = True
    return lines, damaged


def _add_up(lines: Iterable[LedgerLine], damaged: bool) -> Tally:
    bounds: dict[int, float | None] = {}
    latest: dict[int, Began | Ended] = {}
    capped = False
    for line in lines:
        if isinstance(line, Capped):
            capped = True
        if isinstance(line, Sent | Began):
            bounds[line.call] = line.at_most_usd
        if isinstance(line, Began | Ended):
            latest[line.call] = line

    numbers = sorted({*bounds, *latest})
    ended = [line for line in latest.values() if isinstance(line, Ended)]
    cut = set(numbers) - {line.call for line in ended if line.complete}
    charges = [charge for line in latest.values() for charge in line.charges]
    costs = {call: _sum(each.cost_usd for each in line.charges) for call, line in latest.items()}
    cost = _sum(costs.values())
    at_most = _sum(
        _larger(costs.get(call, 0), bounds.get(call)) if call in cut else costs[call]
        for call in numbers
    )
    replies = Counter(line.model for line in latest.values() if line.model is not None)
    last = latest.get(numbers[-1]) if numbers else None
    return Tally(
        models=by_model(
            {each.model: ModelUsage(tokens=each.tokens, cost_usd=each.cost_usd)} for each in charges
        ),
        calls=replies.total(),
        complete=not cut and not damaged,
        cost_usd=cost,
        at_most_usd=None if damaged else at_most,
        priced_usd=math.fsum(each.cost_usd or 0 for each in charges),
        cap_holds=cost is not None and all(line.charges for line in ended if line.model),
        capped=capped,
        last_status=last.status if last else None,
        last_fault=last.fault if isinstance(last, Ended) else None,
        main_model=replies.most_common(1)[0][0] if replies else None,
    )


def _sum(amounts: Iterable[float | None]) -> float | None:
    given = list(amounts)
    known = [amount for amount in given if amount is not None]
    return math.fsum(known) if len(known) == len(given) else None


def _larger(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else max(one, other)

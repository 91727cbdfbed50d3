"""The ledger of one step's model calls: JSON lines that survive a kill and hold no prompt."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from pinbench.relay.prices import Range
from pinbench.store.usage import ModelUsage, Part, Tokens, by_model

Fault = Literal["usage-limit", "rate-limit", "provider-error"]
"""Why a call failed, where the agent's request was not the cause."""


class Charge(Part):
    """The tokens that one model used in a call, and their cost."""

    model: str
    tokens: Tokens
    cache_write_1h: int = Field(default=0, ge=0)
    """The part of the cache writes that is kept for an hour."""
    cache_write_12h: int = Field(default=0, ge=0)
    """The part of the cache writes that is kept for 12 hours."""
    web_searches: int = Field(default=0, ge=0)
    tier: str | None = None
    """The service tier, if the call was not served at the standard rates."""
    cost_usd: float | None = Field(default=None, ge=0)
    """The exact cost. None if a rate is missing: the next three fields then say what is known."""
    at_least_usd: float = Field(default=0, ge=0)
    at_most_usd: float | None = Field(default=None, ge=0)
    missing: list[str] = Field(default_factory=list)

    @property
    def cost(self) -> Range:
        if self.cost_usd is not None:
            return Range(self.cost_usd, self.cost_usd)
        return Range(self.at_least_usd, self.at_most_usd, tuple(self.missing))

    def at(self, cost: Range) -> "Charge":
        """Return this charge with its cost filled in."""
        if cost.exact is not None:
            return self.model_copy(update={"cost_usd": cost.exact})
        known = {"at_least_usd": cost.least, "at_most_usd": cost.most, "missing": [*cost.missing]}
        return self.model_copy(update=known)


class Sent(Part):
    """The ledger line written just before a call is forwarded."""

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
    """The ledger line written once a reply has begun and its input tokens are known."""

    event: Literal["began"] = "began"
    call: int = Field(ge=1)
    status: int
    model: str
    charges: list[Charge]
    at_most_usd: float | None = Field(ge=0)


class Ended(Part):
    """The ledger line written when a call ends. Its charges replace those of the `Began` line."""

    event: Literal["ended"] = "ended"
    call: int = Field(ge=1)
    status: int | None
    """The HTTP status. None if the agent hung up before there was one."""
    model: str | None
    """The model that replied. None if there was no reply."""
    charges: list[Charge]
    complete: bool
    """Whether the charges are all that the call was billed."""
    at_most_usd: float | None = Field(default=None, ge=0)
    """The most that a call which is not complete can have cost."""
    missing: list[str] = Field(default_factory=list)
    """What was lacking to put a bound on such a call."""
    fault: Fault | None = None


class Capped(Part):
    """The ledger line for a call that was refused because the cost cap was reached."""

    event: Literal["capped"] = "capped"
    cap_usd: float


LedgerLine = Annotated[Sent | Began | Ended | Capped, Field(discriminator="event")]
_LINE = TypeAdapter[LedgerLine](LedgerLine)


class Tally(Part):
    """The totals of a ledger: usage, cost, and how the last call ended."""

    models: dict[str, ModelUsage] = Field(default_factory=dict)
    """Usage, by the model that answered."""
    calls: int = 0
    """The number of replies, including those that were cut off."""
    complete: bool = True
    """Whether every call that may have been billed has its final usage."""
    at_least_usd: float = 0.0
    at_most_usd: float | None = 0.0
    """The most that the calls can have cost. None if there is no upper bound."""
    charged_usd: float | None = 0.0
    """What counts against the cap: `at_most_usd`, but only the usage so far of calls in flight."""
    missing: list[str] = Field(default_factory=list)
    """The rates and limits without which the cost is not exact."""
    capped: bool = False
    last_status: int | None = None
    """The HTTP status of the last call that was forwarded."""
    last_fault: Fault | None = None
    main_model: str | None = None
    """The model that gave the most replies."""

    @property
    def is_limited(self) -> bool:
        """Whether the last call met a rate limit or an overloaded provider."""
        return self.last_fault == "rate-limit"


class Ledger:
    """A ledger file to read and append to, with its whole lines kept in memory. For one thread."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            content = b""
        self._size = content.rfind(b"\n") + 1
        self.lines: list[LedgerLine] = []
        self._damaged = False
        for text in content[: self._size].splitlines():
            try:
                self.lines.append(_LINE.validate_json(text))
            except ValidationError:
                self._damaged = True

    def next_call(self) -> int:
        return 1 + max((line.call for line in self.lines if line.event != "capped"), default=0)

    def served(self, asked: str) -> set[tuple[str, str | None]]:
        """Return each model and tier that has answered a request for the model `asked`."""
        calls = {line.call for line in self.lines if line.event == "sent" and line.model == asked}
        ended = [line for line in self.lines if line.event == "ended" and line.call in calls]
        return {(charge.model, charge.tier) for line in ended for charge in line.charges[:1]}

    def write(self, line: LedgerLine) -> None:
        """Append a line. If the disk refuses it, raise OSError and do not count it."""
        text = line.model_dump_json().encode() + b"\n"
        with self._path.open("ab") as file:
            if file.tell() > self._size:
                # A kill or a full disk tore the last line, which would swallow this one.
                file.truncate(self._size)
            file.write(text)
        self._size += len(text)
        self.lines.append(line)

    def note(self, line: LedgerLine) -> None:
        """Append a line. If the disk refuses it, it still counts in `tally`."""
        try:
            self.write(line)
        except OSError:
            self.lines.append(line)

    def sync(self) -> None:
        """Flush the ledger to the disk, so that it survives a power cut. Safe on any thread."""
        with self._path.open("ab") as file:
            os.fsync(file.fileno())

    def tally(self) -> Tally:
        bounds: dict[int, float | None] = {}
        latest: dict[int, Began | Ended] = {}
        capped = False
        for line in self.lines:
            if isinstance(line, Capped):
                capped = True
            if isinstance(line, Sent | Began) or (
                isinstance(line, Ended) and (line.missing or line.at_most_usd is not None)
            ):
                bounds[line.call] = line.at_most_usd
            if isinstance(line, Began | Ended):
                latest[line.call] = line

        numbers = sorted({*bounds, *latest})
        costs, charged, complete = [], [], not self._damaged
        for call in numbers:
            state = latest.get(call)
            counted = Range.sum(charge.cost for charge in state.charges) if state else Range()
            whole = counted
            if not (isinstance(state, Ended) and state.complete):
                missing = state.missing if isinstance(state, Ended) else []
                bound = bounds.get(call)
                most = None if counted.most is None or bound is None else max(counted.most, bound)
                whole = Range(counted.least, most, (*counted.missing, *missing))
                complete = False
            costs.append(whole)
            charged.append(whole if isinstance(state, Ended) else counted)
        total = Range.sum(costs)
        charges = [charge for line in latest.values() for charge in line.charges]
        replies = Counter(line.model for line in latest.values() if line.model is not None)
        last = latest.get(numbers[-1]) if numbers else None
        return Tally(
            models=by_model(
                {each.model: ModelUsage(tokens=each.tokens, cost_usd=each.cost_usd)}
                for each in charges
            ),
            calls=replies.total(),
            complete=complete,
            at_least_usd=total.least,
            at_most_usd=None if self._damaged else total.most,
            charged_usd=Range.sum(charged).most,
            missing=list(total.missing),
            capped=capped,
            last_status=last.status if last else None,
            last_fault=last.fault if isinstance(last, Ended) else None,
            main_model=replies.most_common(1)[0][0] if replies else None,
        )


def read_ledger(path: Path) -> Tally:
    """Add up a ledger, however its writer ended. A missing file means that no call was made."""
    return Ledger(path).tally()

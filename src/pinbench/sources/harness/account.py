"""What `init` tells of a harness, as JSON and in words."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator

from pydantic import BaseModel, Field

from pinbench.errors import count
from pinbench.sources.harness.arms import PLAIN, WITH, WITHOUT
from pinbench.sources.harness.entries import INVENTORY, Entry
from pinbench.sources.harness.item import Loaded
from pinbench.sources.harness.stale import Stale

_TITLES: dict[Loaded, str] = {
    "always": "Always loaded",
    "on-demand": "On demand",
    "product": "Part of the product",
    "left-out": "Left out",
}
_ARMS = {
    WITHOUT: "the seed alone",
    WITH: "the harness, at this one revision on every task",
    PLAIN: "its text as plain files, and one line that points to them",
}
_MOST_SHOWN = 12


class Account(BaseModel):
    """All that one `init` found and wrote."""

    repository: str
    revision: str
    agent: str
    model: str
    currency: str
    assumptions: str
    tokens_always: int
    """What every request of the harness arm carries of the harness."""
    price: float | None
    """What those cost in a run."""
    parts: dict[str, Entry]
    stale: list[Stale]
    notes: list[str]
    arms: list[str]
    scenarios: list[str] = Field(default_factory=list)
    next_steps: list[str] = Field(default_factory=list)

    @property
    def heading(self) -> str:
        price = "" if self.price is None else f", about {self.price:.3f} {self.currency} a run"
        return (
            f"The harness of {self.repository} at {self.revision[:9]}, as {self.agent} loads it: "
            f"{self.tokens_always:,} tokens in every request{price}."
        )

    def findings(self) -> Iterator[str]:
        if self.stale:
            yield f"It names {count(len(self.stale), 'thing')} that the repository lacks:"
            yield from (f"  {stale}" for stale in self.stale)
        else:
            yield "The repository has every path and script that it names."
        yield from self.notes

    def in_words(self) -> Iterator[str]:
        yield self.heading
        by_loading = defaultdict(list)
        for name, entry in self.parts.items():
            by_loading[entry.loaded].append((name, entry))
        width = min(48, max(map(len, self.parts), default=0))
        for loaded, title in _TITLES.items():
            parts = sorted(by_loading[loaded], key=lambda part: -(part[1].tokens or 0))
            # A reason for leaving something out is never cut from the list.
            shown = parts if loaded == "left-out" else parts[:_MOST_SHOWN]
            yield from ["", f"{title}:"] if parts else ()
            yield from (f"  {name:<{width}}  {_figures(entry)}".rstrip() for name, entry in shown)
            if more := len(parts) - len(shown):
                yield f"  and {more} more, in {INVENTORY}"
        yield from ["", *textwrap.wrap(self.assumptions, 100, break_on_hyphens=False), ""]
        yield from self.findings()
        yield from ["", "Arms:", *(f"  {arm:<16} {_ARMS[arm]}" for arm in self.arms)]


def _figures(entry: Entry) -> str:
    if entry.tokens is None or entry.loaded == "left-out" or (entry.note and not entry.tokens):
        return entry.note or ""
    figures = f"{entry.tokens:>7,} tokens"
    if entry.price is not None and (entry.loaded != "product" or entry.price):
        figures += f"  {entry.price:.4f}"
    if entry.price_if_read is not None:
        figures += f", and {entry.price_if_read:.4f} if read"
    return figures

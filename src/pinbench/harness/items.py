"""One part of a harness, and an estimate of what its tokens cost in a run."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import count
from typing import Literal

from pinbench.drafts.draft import scenario_name
from pinbench.relay.prices import list_price
from pinbench.spec.campaign import Budget

Loaded = Literal["always", "on-demand", "product", "left-out"]
Kind = Literal[
    "section",
    "import",
    "rule",
    "manual",
    "skill",
    "command",
    "subagent",
    "document",
    "hook",
    "mcp",
    "settings",
    "other",
]

GROUPS: dict[Kind, str] = {
    "rule": "rule-files",
    "manual": "nested-manuals",
    "skill": "skills",
    "command": "commands",
    "subagent": "subagents",
    "document": "documents",
    "hook": "hooks",
    "mcp": "mcp-servers",
}
_LONGEST_NAME = 48


@dataclass(frozen=True)
class Item:
    """One part of a harness, such as a section or a skill, and how the agent loads it."""

    name: str
    kind: Kind
    file: str
    """The real file or folder that holds it."""
    loaded: Loaded
    others: tuple[Loaded, ...]
    """The other values of `loaded` that the user may choose."""
    key: str | None = None
    """Its name within the file: a section's title, a hook's key or a server's name."""
    paths: tuple[str, ...] = ()
    """The files, folders and links that are wholly this part."""
    tokens: int = 0
    listed_tokens: int = 0
    """The tokens in every request while it is on demand, such as a skill's description."""
    summary: str = ""
    """The description that the agent is given of it."""
    loads_as: str | None = None
    """The name under which the agent is sure to report a skill."""
    group: str | None = None
    version: str | None = None
    """The version of an MCP server's package."""
    note: str | None = None
    imported: bool = False
    """Whether the harness makes the agent load it, though it is the product's or on demand."""

    @property
    def in_arm(self) -> bool:
        return self.loaded in ("always", "on-demand")

    @property
    def always_tokens(self) -> int:
        """The tokens of this part that every request of the harness arm carries."""
        if self.imported and self.kind in ("skill", "command", "subagent"):
            return self.listed_tokens
        if self.loaded == "always" or self.imported:
            return self.tokens
        return self.listed_tokens if self.loaded == "on-demand" else 0


def named(items: Iterable[Item]) -> list[Item]:
    """Return the parts with short, safe names that differ from each other and from the groups'."""
    taken = set(GROUPS.values())
    return [
        replace(item, name=free_name(item.name, taken, item.kind), group=GROUPS.get(item.kind))
        for item in items
    ]


def free_name(label: str, taken: set[str], kind: Kind = "section") -> str:
    """Turn a label into a short, safe name that is not in `taken`, and add it there."""
    words = re.sub(r"[\W_]+", "-", label.lower()).strip("-") or kind
    base = scenario_name(words[:_LONGEST_NAME].rstrip("-"))
    numbered = (f"{base}-{number}" if number > 1 else base for number in count(1))
    name = next(each for each in numbered if each not in taken)
    taken.add(name)
    return name


_CALLS = 40
"""The number of model calls that a run is assumed to make."""


@dataclass(frozen=True)
class Pricing:
    """Estimates what tokens cost in one run, from list prices, in the budget's currency."""

    model: str
    budget: Budget

    def carried(self, tokens: int, calls: int = _CALLS) -> float | None:
        """Return the cost of tokens that one call caches and each later call reads."""
        if (price := list_price(self.model)) is None:
            return None
        write = price.input if price.cache_write is None else price.cache_write
        read = price.input if price.cache_read is None else price.cache_read
        return round(tokens * (write + read * (calls - 1)) / 1e6 * self.budget.per_usd, 5)

    def if_read(self, tokens: int) -> float | None:
        """Return the cost of tokens that the agent reads halfway through a run."""
        return self.carried(tokens, _CALLS // 2)

    @property
    def assumptions(self) -> str:
        if self.carried(0) is None:
            return f"A token is taken as 4 bytes. No list price of {self.model} is known."
        currency = self.budget.currency
        rate = "" if currency == "USD" else f", at {self.budget.per_usd:g} {currency} for 1 USD"
        return (
            f"Prices are in {currency} a run, from the list prices of {self.model}{rate}. They "
            f"assume 4 bytes a token, {_CALLS} calls a run, a cache that always hits, and that a "
            "part on demand is read halfway. They leave out what hooks and MCP servers print, "
            "and the work that a part causes or saves: the campaign measures those."
        )

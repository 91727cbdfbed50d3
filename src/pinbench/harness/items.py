"""What a part's tokens cost in one run, under stated assumptions.

One part of a harness, as it was found.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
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
    """A part, and how it reaches the agent."""

    name: str
    kind: Kind
    file: str
    """The real file or folder that holds it."""
    loaded: Loaded
    others: tuple[Loaded, ...]
    """What else the user may make of it."""
    key: str | None = None
    """Within the file: a section's title, a hook or a server's name."""
    paths: tuple[str, ...] = ()
    """The files, folders and links that are wholly this part."""
    tokens: int = 0
    listed_tokens: int = 0
    """What every request carries of it while it is on demand, such as a skill's description."""
    summary: str = ""
    """What the agent is told that it is for."""
    loads_as: str | None = None
    """The name under which the agent is sure to report a skill."""
    group: str | None = None
    version: str | None = None
    """That of an MCP server's package."""
    note: str | None = None
    imported: bool = False
    """Whether the harness makes the agent load it, though it is the product's or on demand."""

    @property
    def in_arm(self) -> bool:
        return self.loaded in ("always", "on-demand")

    @property
    def always_tokens(self) -> int:
        """What every request of the harness arm carries of it."""
        if self.imported and self.kind in ("skill", "command", "subagent"):
            return self.listed_tokens
        if self.loaded == "always" or self.imported:
            return self.tokens
        return self.listed_tokens if self.loaded == "on-demand" else 0


def named(items: Iterable[Item]) -> list[Item]:
    """With names that are short, safe and apart from each other and from the groups'."""
    taken, result = set(GROUPS.values()), []
    for item in items:
        words = re.sub(r"[\W_]+", "-", item.name.lower()).strip("-") or item.kind
        name = base = scenario_name(words[:_LONGEST_NAME].rstrip("-"))
        for number in range(2, len(taken) + 3):
            if name not in taken:
                break
            name = f"{base}-{number}"
        taken.add(name)
        result.append(replace(item, name=name, group=GROUPS.get(item.kind)))
    return result


CALLS = 40
"""The calls of the model that a run is assumed to make."""


@dataclass(frozen=True)
class Pricing:
    """A model's list prices, in the budget's currency."""

    model: str
    budget: Budget

    def carried(self, tokens: int, calls: int = CALLS) -> float | None:
        """Tokens that one call writes to the cache and each later call reads from it."""
        if (price := list_price(self.model)) is None:
            return None
        write = price.input if price.cache_write is None else price.cache_write
        read = price.input if price.cache_read is None else price.cache_read
        return round(tokens * (write + read * (calls - 1)) / 1e6 * self.budget.per_usd, 5)

    def if_read(self, tokens: int) -> float | None:
        """Tokens that the agent asks for halfway through."""
        return self.carried(tokens, CALLS // 2)

    @property
    def assumptions(self) -> str:
        if self.carried(0) is None:
            return f"A token is taken as 4 bytes. No list price of {self.model} is known."
        currency = self.budget.currency
        rate = "" if currency == "USD" else f", at {self.budget.per_usd:g} {currency} for 1 USD"
        return (
            f"Prices are in {currency} a run, from the list prices of {self.model}{rate}. They "
            f"assume 4 bytes a token, {CALLS} calls a run, a cache that always hits, and that a "
            "part on demand is read halfway. They leave out what hooks and MCP servers print, "
            "and the work that a part causes or saves: the campaign measures those."
        )

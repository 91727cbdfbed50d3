"""One part of a harness, as it was found."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from pinbench.sources.draft import scenario_name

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

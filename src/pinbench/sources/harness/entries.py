"""inventory.yaml: each part of the harness, and what the user wants done with it."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from pinbench.sources.harness.item import Kind, Loaded
from pinbench.spec.fields import Name, Pattern, Strict
from pinbench.spec.home import Home
from pinbench.spec.kit import Version
from pinbench.spec.part import Part
from pinbench.spec.problems import Problems

INVENTORY = "inventory.yaml"
EDITABLE = ("loaded", "group", "version")


class Entry(Strict):
    """One part. Only `loaded`, `group` and `version` are the user's."""

    loaded: Loaded
    group: Name | None = None
    version: Version | None = None
    kind: Kind | None = None
    where: str | None = None
    tokens: int | None = None
    tokens_always: int | None = None
    price: float | None = None
    price_if_read: float | None = None
    note: str | None = None


class Inventory(Strict):
    """The whole file."""

    format: Literal[1]
    also: list[Pattern] = Field(default_factory=list)
    """Patterns of further files that are harness."""
    parts: dict[Name, Entry]


def read_document(workspace: Path) -> Part | None:
    """The file with the line of each value, if there is one. Mistakes are refused."""
    home = Home(workspace.resolve(), "", Problems())
    if not home.has(INVENTORY):
        return None
    document = home.document(INVENTORY, Inventory)
    home.problems.refuse_if_any("The inventory")
    return document


def read_inventory(workspace: Path) -> Inventory | None:
    document = read_document(workspace)
    return document.value if document else None

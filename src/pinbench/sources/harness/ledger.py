"""What `init` last wrote. It tells the user's edits from the harness's own changes."""

from collections.abc import Collection
from pathlib import Path

from pydantic import Field

from pinbench.errors import RefusedError
from pinbench.sources.harness.detect import for_agents, harness_paths, shipped
from pinbench.sources.harness.entries import INVENTORY, Entry, Inventory, read_inventory
from pinbench.sources.harness.trees import Tree, within
from pinbench.store.records import Record, read_derivation

LEDGER = ".inventory.json"


class Ledger(Record):
    """DIR/.inventory.json."""

    written: Inventory | None = None
    found: dict[str, Entry] = Field(default_factory=dict)
    """Each part as it would be with no edit."""
    arms: dict[str, str] = Field(default_factory=dict)
    """The digest of each arm's folder."""
    packages: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """The version and the program that each request for an MCP server resolved to."""
    taken: list[str] = Field(default_factory=list)
    kept: list[str] = Field(default_factory=list)
    """The files and folders that leave every seed, and those that stay in every seed."""
    revision: str | None = None
    """The commit that the arms are from."""
    campaign: str | None = None
    """The digest of the campaign's text."""
    finished: bool = False
    """Whether the seeds and the campaign have followed too."""


def read_ledger(workspace: Path) -> Ledger:
    return read_derivation(workspace / LEDGER, Ledger) or Ledger()


class Seeding:
    """What leaves a seed: `harness_paths`, with what a workspace's inventory says on top."""

    def __init__(self, workspace: Path) -> None:
        ledger = read_ledger(workspace)
        self._taken, self._kept = set(ledger.taken), ledger.kept

    def harness_paths(self, tree: Tree) -> set[str]:
        found = {path for path in harness_paths(tree) if not within(path, self._kept)}
        return found | {path for path in self._taken if path in tree}

    def exceptions(self, tree: Tree) -> list[list[str]]:
        """The files on which the inventory may have a say: those taken, and those kept."""
        present = (path for path in self._taken if path in tree)
        taken = sorted(path for path in present if not for_agents(path) or shipped(tree, path))
        kept = sorted(path for path in tree if within(path, self._kept)) if self._kept else []
        return [taken, kept] if taken or kept else []


def refuse_unapplied(workspace: Path, arms: Collection[str]) -> None:
    """A build must not spend on arms or seeds that the inventory no longer describes."""
    if not (workspace / INVENTORY).exists():
        return
    ledger = read_ledger(workspace)
    if ledger.arms.keys().isdisjoint(arms):
        return
    cure = "Run your `pinbench init ... --from-repo` command again, with no `--tasks 0`."
    if read_inventory(workspace) != ledger.written:
        raise RefusedError(f"{INVENTORY} has edits that the arms and seeds lack.\n{cure}")
    if not ledger.finished:
        raise RefusedError(f"The seeds have not followed {INVENTORY} yet.\n{cure}")

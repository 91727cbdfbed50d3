"""inventory.yaml, which lists a harness's parts: reading it, keeping its edits, and writing it."""

import textwrap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field

from pinbench.drafts.draft import read_valid
from pinbench.errors import RefusedError
from pinbench.harness.detect import for_agents, harness_paths, shipped
from pinbench.harness.items import Item, Kind, Loaded, Pricing
from pinbench.harness.trees import Tree, within
from pinbench.spec.arm import HarnessPart
from pinbench.spec.fields import Name, Pattern, Strict
from pinbench.spec.folder import printable
from pinbench.spec.kit import Version
from pinbench.spec.problems import Located, Problems, shown, suggest
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.records import Record, read_derivation

INVENTORY = "inventory.yaml"
_EDITABLE = ("loaded", "group", "version")


class InventoryPart(Strict):
    """A part's entry in inventory.yaml. The user may edit only `loaded`, `group` and `version`."""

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
    split: dict[Name, int] | None = None
    """The tokens of each part of the arm that this one is split into."""


class Inventory(Strict):
    """The content of inventory.yaml."""

    format: Literal[1]
    also: list[Pattern] = Field(default_factory=list)
    """Patterns of further files that are harness."""
    parts: dict[Name, InventoryPart]


def read_document(workspace: Path) -> Located | None:
    """Read inventory.yaml, if it exists, with the line of each value. Refuses an invalid file."""
    if not WorkspaceFiles(workspace, "", Problems()).has(INVENTORY):
        return None
    return read_valid(workspace, INVENTORY, Inventory, "The inventory")


LEDGER = ".inventory.json"


class InitState(Record):
    """What `init` last wrote, in .inventory.json. It tells the user's edits from other changes."""

    written: Inventory | None = None
    found: dict[str, InventoryPart] = Field(default_factory=dict)
    """Each part as it would be with no edit."""
    arms: dict[str, str] = Field(default_factory=dict)
    """The digest of each arm's folder."""
    parts: dict[str, list[HarnessPart]] = Field(default_factory=dict)
    """The harness arm's parts for each entry of the inventory. One that is missing was whole."""
    packages: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """The version and the program that each request for an MCP server resolved to."""
    taken: list[str] = Field(default_factory=list)
    kept: list[str] = Field(default_factory=list)
    """`taken` are removed from every seed, and `kept` stay in every seed."""
    revision: str | None = None
    """The commit that the arms are from."""
    repository: str | None = None
    """The path from the workspace to the repository that has that commit."""
    campaign: str | None = None
    """The digest of the campaign's text."""
    asked_to_commit: list[str] = Field(default_factory=list)
    """The tasks whose prompts were given a request to commit."""
    finished: bool = False
    """Whether the seeds and the campaign have also been brought up to date."""


def read_ledger(workspace: Path) -> InitState:
    return read_derivation(workspace / LEDGER, InitState) or InitState()


class Seeding:
    """Decides which files are removed from a seed: the harness's, as the inventory amends them."""

    def __init__(self, workspace: Path) -> None:
        ledger = read_ledger(workspace)
        self._taken, self._kept = set(ledger.taken), ledger.kept

    def harness_paths(self, tree: Tree) -> set[str]:
        found = {path for path in harness_paths(tree) if not within(path, self._kept)}
        return found | {path for path in self._taken if path in tree}

    def exceptions(self, tree: Tree) -> list[list[str]]:
        """Return the files that the inventory removes from this seed, and those it keeps."""
        present = (path for path in self._taken if path in tree)
        taken = sorted(path for path in present if not for_agents(path) or shipped(tree, path))
        kept = sorted(path for path in tree if within(path, self._kept)) if self._kept else []
        return [taken, kept] if taken or kept else []


def refuse_unapplied(workspace: Path, arms: Collection[str]) -> None:
    """Refuse to build while inventory.yaml has edits that have not reached the arms and seeds."""
    if not (workspace / INVENTORY).exists():
        return
    ledger = read_ledger(workspace)
    if ledger.arms.keys().isdisjoint(arms):
        return
    fix = "Run your `pinbench init ... --from-repo` command again, with no `--tasks 0`."
    document = read_document(workspace)
    if (document.value if document else None) != ledger.written:
        raise RefusedError(f"{INVENTORY} has edits that the arms and seeds lack.\n{fix}")
    if not ledger.finished:
        raise RefusedError(f"The seeds have not been updated from {INVENTORY} yet.\n{fix}")


_HOW = """\
You may change a part's `loaded` and `group`, an MCP server's `version`, and `also`. Then run the
same `pinbench init` again. It keeps those edits, but no comment of yours.
  always     the harness arm has it in every request
  on-demand  the harness arm has it, and the agent may read it
  product    it stays in the seed, so every arm has it as that commit had it
  left-out   no arm has it
Parts of one group are tested together when the budget cannot test each.
`split` lists the smaller parts that a study tests in a section's place, with their tokens.
`also` takes patterns of further files that are harness, such as [wiki/agents/]."""


def entry_of(item: Item, pricing: Pricing) -> InventoryPart:
    has_text = item.kind not in ("hook", "mcp", "settings") or item.tokens > 0
    may_be_read = has_text and item.loaded == "on-demand"
    return InventoryPart(
        loaded=item.loaded,
        group=item.group,
        version=item.version,
        kind=item.kind,
        where=_where(item),
        tokens=item.tokens if has_text else None,
        tokens_always=item.always_tokens if may_be_read or item.imported else None,
        price=pricing.carried(item.always_tokens) if has_text else None,
        price_if_read=pricing.if_read(item.tokens) if may_be_read else None,
        note=item.note and _tidy(item.note),
    )


def with_edits(
    items: Sequence[Item], document: Located | None, ledger: InitState, notes: list[str]
) -> list[Item]:
    """Apply the user's edits in inventory.yaml to the parts. Refuses an edit that has no effect."""
    if document is None:
        return list(items)
    parts, by_name = document["parts"], {item.name: item for item in items}
    before = ledger.written.parts if ledger.written else {}
    for name in (name for name in before if name in by_name and name not in parts.value):
        parts.complain(
            f"{shown(name)} is missing. To do without it, write `{name}: {{loaded: left-out}}` "
            f"here. To start afresh, delete {INVENTORY}."
        )
    for name, entry in parts.value.items():
        item = by_name.get(name)
        found = ledger.found.get(name, item)
        if found is None:
            parts[name].complain(f"there is no such part. {suggest(name, by_name)}")
            continue
        edits = {k: getattr(entry, k) for k in _EDITABLE if getattr(entry, k) != getattr(found, k)}
        if entry.version is None:
            edits.pop("version", None)
        _check_figures(parts[name], before.get(name))
        if item is None and edits:
            notes.append(f"Your edit of {name} is dropped: the harness has no such part any more.")
        elif item:
            new = [k for k in edits if name not in before or edits[k] != getattr(before[name], k)]
            by_name[name] = _edited(item, edits, new, parts[name])
            if edits and isinstance(found, InventoryPart) and (now := _moved(item, found)):
                notes.append(f"Your edit of {name} now applies to {now}. Check that it should.")
    _check_groups(by_name, parts)
    document.problems.refuse_if_any("The inventory")
    return list(by_name.values())


def inventory_text(inventory: Inventory, heading: Iterable[str], closing: Iterable[str]) -> str:
    fields = inventory.model_dump(mode="json", exclude_none=True)
    parts = fields.pop("parts")
    above = [line for text in heading for line in textwrap.wrap(text, 98, break_on_hyphens=False)]
    lines = [*_comment([*above, "", *_HOW.splitlines()]), _dump(fields).rstrip(), "parts:"]
    lines += [textwrap.indent(_dump({name: entry}), "  ") for name, entry in parts.items()]
    return "\n".join([*lines, *_comment(closing)]).rstrip() + "\n"


def _edited(item: Item, edits: dict[str, Any], new: list[str], place: Located) -> Item:
    choices = (item.loaded, *item.others)
    if edits.get("loaded", item.loaded) not in choices:
        why = f" {item.note}" if item.note and not item.others else ""
        place["loaded"].complain(f"this {item.kind} can only be {' or '.join(choices)}.{why}")
        return item
    edited = replace(item, **edits)
    if "version" in new and not (item.version and edited.version and edited.in_arm):
        place["version"].complain(
            "applies only to an MCP server that the arm installs. Undo this edit."
        )
    if "group" in new and edited.group and (item.kind == "settings" or not edited.in_arm):
        place["group"].complain("applies only to parts that ablation can leave out. Remove it.")
    return edited


def _where(item: Item) -> str:
    return _tidy(f"{item.file}: {item.key}" if item.key else item.file)


def _moved(item: Item, found: InventoryPart) -> str | None:
    """Describe where a part now is, if that has changed. A hook is known only by its number."""
    if item.kind == "hook" and _tidy(item.note or "") != found.note:
        return f"{_where(item)} ({item.note})"
    return _where(item) if _where(item) != found.where else None


def _check_figures(place: Located, written: InventoryPart | None) -> None:
    for key in InventoryPart.model_fields if written else ():
        if key not in _EDITABLE and place[key].given and place[key].value != getattr(written, key):
            place[key].complain("is computed, so a change would do nothing. Remove the line.")


def _check_groups(items: Mapping[str, Item], parts: Located) -> None:
    for item in items.values():
        if (namesake := items.get(item.group or "")) and namesake.group != item.group:
            parts[item.name]["group"].complain("is the name of a part outside it. Choose another.")


def _tidy(text: str) -> str:
    return printable(" ".join(text.split()))


def _comment(lines: Iterable[str]) -> list[str]:
    return [f"# {printable(line)}".rstrip() for line in lines]


class _Dumper(yaml.SafeDumper):
    pass


def _dump(fields: Mapping[str, Any]) -> str:
    # YAML would write a small price as 1.0e-05.
    def plainly(dumper: yaml.SafeDumper, value: float) -> yaml.ScalarNode:
        digits = f"{value:.5f}".rstrip("0")
        return dumper.represent_scalar(
            "tag:yaml.org,2002:float", f"{digits}0" if digits.endswith(".") else digits
        )

    _Dumper.add_representer(float, plainly)
    return yaml.dump(dict(fields), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)

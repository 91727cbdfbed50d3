"""Taking stock of a harness: its inventory and its arms, written into a workspace."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench.errors import PinbenchError, RefusedError
from pinbench.running.patterns import matcher
from pinbench.sources.dependencies.unavailable import unavailable_tools
from pinbench.sources.harness import servers
from pinbench.sources.harness.account import Account
from pinbench.sources.harness.agents import Habits
from pinbench.sources.harness.arms import PLAIN, arms_of, arms_to_write, digests, write_arms
from pinbench.sources.harness.entries import INVENTORY, Inventory, read_document
from pinbench.sources.harness.inventory import entry_of, inventory_text, with_edits
from pinbench.sources.harness.item import Item
from pinbench.sources.harness.ledger import LEDGER, Ledger, read_ledger
from pinbench.sources.harness.overlay import Overlay, overlay_of
from pinbench.sources.harness.prices import Pricing
from pinbench.sources.harness.settings import programs_for_hooks
from pinbench.sources.harness.stale import stale_references
from pinbench.sources.harness.survey import Survey, survey
from pinbench.sources.harness.trees import Tree, file_at, text_of, within
from pinbench.spec.part_sizes import DOCUMENTS
from pinbench.store.files import write_atomically
from pinbench.store.records import write_record

MOST_PARTS = 600
"""More would not fit in a YAML file that can be read back."""


@dataclass(frozen=True)
class Revision:
    """The commit that the harness is taken from."""

    repository: str
    commit: str
    tree: Tree
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Stock:
    """What was written."""

    account: Account
    ledger: Ledger
    files: Tree
    """Those of the harness arm."""
    toolchain: dict[str, str]
    """What the hooks need."""


def take_stock(workspace: Path, revision: Revision, habits: Habits, pricing: Pricing) -> Stock:
    """Write inventory.yaml and the arms. A refusal comes before anything is written."""
    old, document = read_ledger(workspace), read_document(workspace)
    also = document.value.also if document else []
    for pattern in document["also"] if document else ():
        if not any(map(matcher([pattern.value.removeprefix("!")]), revision.tree)):
            pattern.complain("names no file of the commit. Mend it, or remove it.")
    chosen = document.value.parts if document else {}
    without_settings = any(
        entry.kind == "settings" and name in chosen and chosen[name].loaded == "left-out"
        for name, entry in old.found.items()
    )
    found = survey(revision.tree, habits, also, with_settings=not without_settings)
    _refuse_unfit(found, revision)
    notes, packages = [*revision.notes, *found.notes], dict(old.packages)
    found = replace(found, items=[_pinned(item, found, packages) for item in found.items])
    items = with_edits(found.items, document, old, notes)
    items = [_pinned(item, found, packages, wanted=True) for item in items]
    overlay = overlay_of(found, items)
    pinned = {i.name: servers.Pinned(*packages[key]) for i in items if (key := _request(i, found))}
    arms = arms_of(found, overlay, pinned)
    changing = arms_to_write(workspace, arms, old.arms)

    # The arm may number a hook otherwise than the repository, which the inventory describes.
    told = [replace(item, key=was.key) for was, item in zip(items, overlay.items, strict=True)]
    always = sum(item.always_tokens for item in told)
    account = Account(
        repository=revision.repository,
        revision=revision.commit,
        agent=habits.title,
        model=pricing.model,
        currency=pricing.budget.currency,
        assumptions=pricing.assumptions,
        tokens_always=always,
        price=pricing.carried(always),
        parts={item.name: entry_of(item, pricing) for item in told},
        stale=stale_references(found.files, revision.tree),
        notes=notes + _remarks(found, overlay, has_control=PLAIN in arms),
        arms=list(arms),
    )
    inventory = Inventory(format=1, also=also, parts=account.parts)
    ledger = Ledger(
        written=inventory,
        found={item.name: entry_of(item, pricing) for item in found.items},
        arms=digests(arms),
        packages=packages,
        taken=sorted(overlay.taken),
        kept=sorted(overlay.kept),
        revision=revision.commit,
        campaign=old.campaign,
    )
    is_same = ledger.model_copy(update={"finished": True, "revision": old.revision}) == old
    if is_same or not (workspace / "scenarios").exists():
        ledger = ledger.model_copy(update={"finished": True})
    write_arms(workspace, changing)
    text = inventory_text(inventory, [account.heading, account.assumptions], account.findings())
    write_atomically(workspace / INVENTORY, text.encode())
    write_record(workspace / LEDGER, ledger)
    return Stock(account, ledger, overlay.files, _toolchain(found, overlay))


def _refuse_unfit(found: Survey, revision: Revision) -> None:
    where = f"{revision.repository} at {revision.commit[:9]}"
    if not found.files:
        raise RefusedError(
            "\n".join(
                [
                    f"{where} has no harness: no CLAUDE.md, AGENTS.md, .claude/ or the like.",
                    *revision.notes,
                    "Commit yours, or name a commit that has it with --revision.",
                ]
            )
        )
    if len(found.items) > MOST_PARTS:
        raise RefusedError(
            f"The harness of {where} has {len(found.items):,} parts, and an inventory holds "
            f"{MOST_PARTS}. Write its arms by hand: see docs/arms.md."
        )


def _request(item: Item, found: Survey) -> str | None:
    package = found.servers[item.key or ""].package if item.kind == "mcp" else None
    return f"{package.registry}:{package.name}@{item.version}" if package and item.in_arm else None


def _pinned(
    item: Item, found: Survey, packages: dict[str, tuple[str, str]], *, wanted: bool = False
) -> Item:
    """With an exact version. What was resolved once stays, or each `init` might change the arm."""
    request = _request(item, found)
    if request is None or (package := found.servers[item.key or ""].package) is None:
        return item
    if request not in packages:
        try:
            packages[request] = servers.resolve(package._replace(version=item.version or "latest"))
        except PinbenchError as error:
            if wanted:
                raise RefusedError(f"{INVENTORY}: {item.name} cannot be pinned. {error}") from None
            note = f"It cannot be pinned. {str(error)[:200]}"
            return replace(item, loaded="left-out", others=("always",), note=note)
    exact = replace(item, version=packages[request][0])
    packages[_request(exact, found) or request] = packages[request]
    return exact


def _remarks(found: Survey, overlay: Overlay, *, has_control: bool) -> list[str]:
    title, remarks = found.habits.title, []
    unread = [item for item in overlay.items if item.kind == "other" and item.in_arm]
    if not overlay.loading.manuals:
        remarks.append(f"{title} finds no manual at the root.")
    places = (item.file for item in unread if not within(item.file, found.habits.skills))
    offered = [offer.file for offer in overlay.loading.offers]
    strays = [p for p in places if not any(within(path, [p]) for path in offered)]
    if skills := sum(bool(re.match(r"\.\w+/skills/", place)) for place in strays):
        folder = found.habits.skills[0]
        remarks.append(f"{title} does not see {skills} of the skills: they are not in {folder}/.")
    texts = (text_of(file) for path, file in overlay.files.items() if path.endswith(DOCUMENTS))
    if tools := sorted({tool for text in texts for tool in unavailable_tools(text)}):
        remarks.append(f"It prescribes what works in no arm's sandbox: {', '.join(tools)}.")
    if not has_control:
        remarks.append("The harness has no text, so there is no control with plain files.")
    return remarks


def _toolchain(found: Survey, overlay: Overlay) -> dict[str, str]:
    path = file_at(found.tree, found.habits.hooks)
    if path is None or not any(item.kind == "hook" and item.in_arm for item in overlay.items):
        return {}
    return programs_for_hooks(found.tree, json.loads(text_of(overlay.files[path])))

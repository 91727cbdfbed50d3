"""Writing a harness's inventory and arms into a workspace, and the summary that `init` prints."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, Field

from pinbench.agents.loading import Loading, RepoConventions
from pinbench.drafts.draft import replace_folder
from pinbench.errors import PinbenchError, RefusedError, count
from pinbench.harness import settings
from pinbench.harness.arms import (
    PLAIN,
    WITH,
    WITHOUT,
    Overlay,
    arms_of,
    arms_to_write,
    digests,
    overlay_of,
)
from pinbench.harness.inventory_file import (
    INVENTORY,
    LEDGER,
    InitState,
    Inventory,
    InventoryPart,
    entry_of,
    inventory_text,
    read_document,
    read_ledger,
    with_edits,
)
from pinbench.harness.items import Item, Loaded, Pricing
from pinbench.harness.parts import ArmParts, has_ablation_runs
from pinbench.harness.settings import programs_for_hooks
from pinbench.harness.stale import Stale, stale_references
from pinbench.harness.survey import Survey, survey
from pinbench.harness.trees import Layered, Tree, file_at, text_of, within
from pinbench.instructions.prescribed import unavailable_tools
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.checks import RuleText
from pinbench.spec.fields import matcher
from pinbench.store.records import write_atomically, write_record

_TITLES: dict[Loaded, str] = {
    "always": "Always loaded",
    "on-demand": "On demand",
    "product": "Part of the product",
    "left-out": "Left out",
}
_ARMS = {
    WITHOUT: "the project without the harness",
    WITH: "the harness, at this one revision on every task",
    PLAIN: "the harness's text as plain files, and one line that points to them",
}
_MOST_SHOWN = 12


class InitResult(BaseModel):
    """The result of one `init --from-repo`: the harness's parts, findings, arms and scenarios."""

    repository: str
    revision: str
    agent: str
    model: str
    currency: str
    assumptions: str
    tokens_always: int
    """The tokens of the harness that every request of the harness arm carries."""
    price: float | None
    """What those tokens cost in one run."""
    parts: dict[str, InventoryPart]
    stale: list[Stale]
    notes: list[str]
    arms: list[str]
    scenarios: list[str] = Field(default_factory=list)
    next_steps: list[str] = Field(default_factory=list)

    @property
    def heading(self) -> str:
        price = "" if self.price is None else f", about {_price(self.price)} {self.currency} a run"
        return (
            f"The harness of {self.repository} at {self.revision[:9]}, as {self.agent} loads it: "
            f"{self.tokens_always:,} tokens in every request{price}."
        )

    def findings(self) -> Iterator[str]:
        if self.stale:
            yield f"The harness names {count(len(self.stale), 'thing')} that the repository lacks:"
            yield from (f"  {stale}" for stale in self.stale)
        else:
            yield "The repository has every path and script that the harness names."
        yield from self.notes

    def in_words(self) -> Iterator[str]:
        yield self.heading
        by_size = sorted(self.parts.items(), key=lambda part: -(part[1].tokens or 0))
        width = min(48, max(map(len, self.parts), default=0))
        for loaded, title in _TITLES.items():
            parts = [(name, entry) for name, entry in by_size if entry.loaded == loaded]
            # A reason for leaving something out is never cut from the list.
            shown = parts if loaded == "left-out" else parts[:_MOST_SHOWN]
            yield from ["", f"{title}:"] if parts else ()
            yield from (f"  {name:<{width}}  {_figures(entry)}".rstrip() for name, entry in shown)
            if more := len(parts) - len(shown):
                yield f"  and {more} more, in {INVENTORY}"
        yield from ["", *textwrap.wrap(self.assumptions, 100, break_on_hyphens=False), ""]
        yield from self.findings()
        yield from ["", "Arms:", *(f"  {arm:<16} {_ARMS[arm]}" for arm in self.arms)]


def _price(value: float) -> str:
    return f"{value:.5f}" if 0 < value < 0.0001 else f"{value:.4f}"


def _figures(entry: InventoryPart) -> str:
    if entry.tokens is None or entry.loaded == "left-out" or (entry.note and not entry.tokens):
        return entry.note or ""
    figures = f"{entry.tokens:>7,} tokens"
    if entry.price is not None and (entry.loaded != "product" or entry.price):
        figures += f"  {_price(entry.price)}"
    if entry.price_if_read is not None:
        figures += f", and {_price(entry.price_if_read)} if read"
    if entry.split:
        figures += f"  in {len(entry.split)} parts of up to {max(entry.split.values()):,} tokens"
    return figures


_MOST_PARTS = 600
"""The most parts in an inventory. More would not fit in a YAML file that can be read back."""


@dataclass(frozen=True)
class Revision:
    """The commit that the harness is taken from."""

    repository: str
    commit: str
    tree: Tree
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class WrittenHarness:
    """What `write_inventory` wrote, for the mining that follows it."""

    result: InitResult
    ledger: InitState
    files: Tree
    """The files of the harness arm."""
    toolchain: dict[str, str]
    """The conda-forge packages that the hooks need."""
    project: Tree
    """The commit's files as the harness arm has them."""
    loading: Loading
    """What the agent loads from those."""
    moved: list[str]
    """The files of sections that the user has put on demand."""


def write_inventory(
    workspace: Path,
    revision: Revision,
    agent: RepoConventions,
    pricing: Pricing,
    checked: Sequence[RuleText] = (),
    further: Sequence[RepoConventions] = (),
) -> WrittenHarness:
    """Write inventory.yaml and the arms. A refusal comes before anything is written.

    `checked` are the rules that have a check already. Each becomes a part of its own. The parts
    are those that `agent` loads, and the `further` agents get the same arms.
    """
    old, document = read_ledger(workspace), read_document(workspace)
    also = document.value.also if document else []
    for pattern in document["also"] if document else ():
        if not any(map(matcher([pattern.value.removeprefix("!")]), revision.tree)):
            pattern.complain("names no file of the commit. Fix it, or remove it.")
    chosen = document.value.parts if document else {}
    without_settings = any(
        entry.kind == "settings" and name in chosen and chosen[name].loaded == "left-out"
        for name, entry in old.found.items()
    )
    found = survey(revision.tree, agent, also, with_settings=not without_settings, further=further)
    _refuse_empty_or_too_large(found, revision)
    notes, packages = [*revision.notes, *found.notes], dict(old.packages)
    found = replace(found, items=[_pinned(item, found, packages) for item in found.items])
    items = with_edits(found.items, document, old, notes)
    items = [_pinned(item, found, packages, wanted=True) for item in items]
    overlay = overlay_of(found, items)
    pinned = {i.name: packages[key] for i in items if (key := _request(i, found))}
    maker, kept = ArmParts(found, overlay, checked), {}
    if old.found and has_ablation_runs(workspace):
        kept = {name: old.parts.get(name) for name in old.found}
        notes.append("The parts stay as they were split, since runs without some are stored.")
    parts = maker.parts(kept)
    arms = arms_of(found, overlay, pinned, maker.grouped(parts))
    changing = arms_to_write(workspace, arms, old.arms)

    # The arm may number a hook otherwise than the repository, which the inventory describes.
    told = [replace(item, key=was.key) for was, item in zip(items, overlay.items, strict=True)]
    always = sum(item.always_tokens for item in told)
    entries = {item.name: entry_of(item, pricing) for item in told}
    for name, own in parts.items():
        if own[1:] and own[0].section:
            split = {part.name: maker.tokens(part) for part in own}
            entries[name] = entries[name].model_copy(update={"split": split})
    result = InitResult(
        repository=revision.repository,
        revision=revision.commit,
        agent=agent.title,
        model=pricing.model,
        currency=pricing.budget.currency,
        assumptions=pricing.assumptions,
        tokens_always=always,
        price=pricing.carried(always),
        parts=entries,
        stale=stale_references(found.files, revision.tree),
        notes=notes + _remarks(found, overlay, has_control=PLAIN in arms),
        arms=list(arms),
    )
    inventory = Inventory(format=1, also=also, parts=result.parts)
    ledger = InitState(
        written=inventory,
        found={item.name: entry_of(item, pricing) for item in found.items},
        arms=digests(arms),
        parts=parts,
        packages=packages,
        taken=sorted(overlay.taken),
        kept=sorted(overlay.kept),
        revision=revision.commit,
        repository=old.repository,
        campaign=old.campaign,
        asked_to_commit=old.asked_to_commit,
    )
    is_same = ledger.model_copy(update={"finished": True, "revision": old.revision}) == old
    if is_same or not (workspace / "scenarios").exists():
        ledger = ledger.model_copy(update={"finished": True})
    for name, files in changing.items():
        replace_folder(workspace / "arms" / name, files, workspace / "arms")
    text = inventory_text(inventory, [result.heading, result.assumptions], result.findings())
    write_atomically(workspace / INVENTORY, text.encode())
    write_record(workspace / LEDGER, ledger)
    project, toolchain = (
        Layered(overlay.files, found.tree, overlay.taken),
        _toolchain(found, overlay),
    )
    moved = [path for item in overlay.items if item.kind == "section" for path in item.paths]
    return WrittenHarness(result, ledger, overlay.files, toolchain, project, overlay.loading, moved)


def _refuse_empty_or_too_large(found: Survey, revision: Revision) -> None:
    where = f"{revision.repository} at {revision.commit[:9]}"
    if not found.files:
        lack = f"{where} has no harness: no CLAUDE.md, AGENTS.md, .claude/ or the like."
        fix = "Commit yours, or name a commit that has it with --revision."
        raise RefusedError("\n".join([lack, *revision.notes, fix]))
    if len(found.items) > _MOST_PARTS:
        raise RefusedError(
            f"The harness of {where} has {len(found.items):,} parts, and an inventory holds "
            f"{_MOST_PARTS}. Write its arms by hand: see docs/arms.md."
        )


def _request(item: Item, found: Survey) -> str | None:
    package = found.servers[item.key or ""].package if item.kind == "mcp" else None
    return f"{package.registry}:{package.name}@{item.version}" if package and item.in_arm else None


def _pinned(
    item: Item, found: Survey, packages: dict[str, tuple[str, str]], *, wanted: bool = False
) -> Item:
    """Give an MCP server an exact version. An earlier one is kept, so the arm is stable."""
    request = _request(item, found)
    if request is None or (package := found.servers[item.key or ""].package) is None:
        return item
    if request not in packages:
        try:
            packages[request] = settings.resolve(package._replace(version=item.version or "latest"))
        except PinbenchError as error:
            if wanted:
                raise RefusedError(f"{INVENTORY}: {item.name} cannot be pinned. {error}") from None
            note = f"It cannot be pinned. {str(error)[:200]}"
            return replace(item, loaded="left-out", others=("always",), note=note)
    exact = replace(item, version=packages[request][0])
    packages[_request(exact, found) or request] = packages[request]
    return exact


def _remarks(found: Survey, overlay: Overlay, *, has_control: bool) -> list[str]:
    title, remarks = found.agent.title, []
    unread = [item for item in overlay.items if item.kind == "other" and item.in_arm]
    if not overlay.loading.manuals:
        remarks.append(f"{title} finds no instruction file at the root.")
    places = (item.file for item in unread if not within(item.file, found.agent.skills))
    offered = [offer.file for offer in overlay.loading.offers]
    strays = [p for p in places if not any(within(path, [p]) for path in offered)]
    if skills := sum(bool(re.match(r"\.\w+/skills/", place)) for place in strays):
        folder = found.agent.skills[0]
        remarks.append(f"{title} does not see {skills} of the skills: they are not in {folder}/.")
    texts = (text_of(file) for path, file in overlay.files.items() if path.endswith(DOCUMENTS))
    if tools := sorted({tool for text in texts for tool in unavailable_tools(text)}):
        remarks.append(f"The harness prescribes what no sandbox can run: {', '.join(tools)}.")
    if not has_control:
        remarks.append("The harness has no text, so there is no control with plain files.")
    return remarks


def _toolchain(found: Survey, overlay: Overlay) -> dict[str, str]:
    path = file_at(found.tree, found.agent.hooks)
    if path is None or not any(item.kind == "hook" and item.in_arm for item in overlay.items):
        return {}
    return programs_for_hooks(found.tree, json.loads(text_of(overlay.files[path])))

"""The files that the harness arm lays over each seed, once the user's edits are made."""

import json
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pinbench.sources.draft import File
from pinbench.sources.harness.item import Item
from pinbench.sources.harness.loading import Loading, loading_of
from pinbench.sources.harness.servers import workable_config
from pinbench.sources.harness.settings import settings_of, workable
from pinbench.sources.harness.survey import Survey
from pinbench.sources.harness.trees import Layered, file_at, link_to, text_of, under, within
from pinbench.spec.part_sizes import section_tokens, tokens_in
from pinbench.spec.parts import OPENING, named_sections, without_hooks

_MOVED = "agent-notes"


@dataclass
class Overlay:
    """The harness arm's files, and each part as it lies in them."""

    files: dict[str, File]
    loading: Loading
    """What the agent loads in the arm."""
    items: list[Item] = field(default_factory=list)
    taken: set[str] = field(default_factory=set)
    """The files that leave every seed."""
    kept: set[str] = field(default_factory=set)
    """The files and folders that stay in every seed."""


def overlay_of(found: Survey, items: Sequence[Item]) -> Overlay:
    """`items` are the survey's, with edits."""
    overlay = Overlay(dict(found.files), found.loading, taken=set(found.paths))
    for before, item in zip(found.items, items, strict=True):
        overlay.items.append(_move(overlay, found, before, item) if item.paths else item)
    for path in {item.file for item in items if item.kind == "section"}:
        _rewrite_manual(overlay, path)
    _rewrite_settings(overlay, found)
    _drop_servers(overlay, found)
    _follow_edits(overlay, found)
    return overlay


def _move(overlay: Overlay, found: Survey, before: Item, item: Item) -> Item:
    """Put whole files where the user wants them."""
    if before.loaded == item.loaded:
        return item
    files = {path for place in item.paths for path in under(found.tree, place)}
    if item.loaded == "product":
        overlay.taken -= files
        overlay.kept.update(item.paths)
    else:
        overlay.taken |= files
    if not item.in_arm:
        for path in files:
            overlay.files.pop(path, None)
        return item
    overlay.files |= {path: found.tree[path] for path in files}
    return item


def _follow_edits(overlay: Overlay, found: Survey) -> None:
    """Make the arm load what the inventory says, and count what the edits bring in or cut off.

    Leaving out one file or section also cuts off the files that it imports.
    """

    def load() -> Loading:
        return loading_of(Layered(overlay.files, found.tree, overlay.taken), found.habits)

    overlay.loading = load()
    for index, item in enumerate(overlay.items):
        is_text = item.kind in ("section", "import", "rule", "manual", "document")
        if is_text and item.loaded == "always" and item.file not in overlay.loading.always:
            overlay.items[index] = _linked_as_rule(overlay, found, item)
            overlay.loading = load()
    loading = overlay.loading
    reported = {offer.reported_as for offer in loading.offers}
    sizes = {
        path: section_tokens(text_of(overlay.files[path]), found.habits.kind, loading.settings)
        for path in {item.file for item in overlay.items if item.kind == "section"}
    }
    for index, item in enumerate(overlay.items):
        changes: dict[str, Any] = {"loads_as": item.loads_as if item.loads_as in reported else None}
        if item.kind == "section" and item.loaded == "always":
            changes["tokens"] = sizes[item.file].get(item.key or "", item.tokens)
            if not changes["tokens"]:
                changes["note"] = f"{found.habits.title} cuts the manual before this section."
        elif item.kind in ("skill", "command", "subagent") and item.imported:
            changes["imported"] = any(within(offer.file, [item.file]) for offer in loading.offers)
        elif item.paths and item.loaded != "always":
            changes["imported"] = item.file in loading.always
        elif item.paths and item.file in loading.always:
            changes["tokens"] = tokens_in(loading.always[item.file].text)
        overlay.items[index] = replace(item, **changes)


def _linked_as_rule(overlay: Overlay, found: Survey, item: Item) -> Item:
    if found.habits.rules is None:
        return item
    link, overlay.files[link] = link_to(
        found.tree, f"{found.habits.rules}/{item.name}.md", item.file
    )
    return replace(item, paths=(*item.paths, link)) if item.paths else item


def _rewrite_manual(overlay: Overlay, path: str) -> None:
    """Cut sections out. One that is now on demand moves to a file, and leaves a link behind."""
    text = text_of(overlay.files[path])
    sections = named_sections(text)
    mine = [(n, i) for n, i in enumerate(overlay.items) if i.kind == "section" and i.file == path]
    if all(item.loaded == "always" for _, item in mine):
        return
    for index, item in reversed(mine):
        section, left = sections[item.key or ""], ""
        if item.loaded == "on-demand":
            moved = f"{_MOVED}/{item.name}.md"
            link = posixpath.relpath(f"/{moved}", f"/{posixpath.dirname(path)}")
            title = "the introduction" if item.key == OPENING else item.key
            heading = f"{'#' * section.level} {item.key}\n\n" if section.level else ""
            left = f"{heading}When it bears on your task, read [{title}]({link}).\n\n"
            overlay.files[moved] = File(section.text.encode())
            overlay.items[index] = replace(item, paths=(moved,), listed_tokens=tokens_in(left))
        if item.loaded != "always":
            text = text[: section.start] + left + text[section.end :]
    overlay.files[path] = File(text.encode())
    # A title's second use is named by its number, which a cut before it changes.
    now = {section.text: title for title, section in named_sections(text).items()}
    for index, item in mine:
        if item.loaded == "always":
            key = now.get(sections[item.key or ""].text, item.key)
            overlay.items[index] = replace(item, key=key)


def _rewrite_settings(overlay: Overlay, found: Survey) -> None:
    path = file_at(found.tree, found.habits.hooks)
    if path is None or path not in overlay.files:
        return
    with suppress(ValueError):
        settings = settings_of(found.tree, found.habits)
        gone = [item for item in overlay.items if item.file == path and not item.in_arm]
        hooks = [item.key or "" for item in gone if item.kind == "hook"]
        kept = json.loads(without_hooks(json.dumps(workable(settings)[0]), hooks))
        if any(item.kind == "settings" for item in gone):
            kept = {"hooks": kept.get("hooks", {})}
        if kept != settings:
            overlay.files[path] = File(f"{json.dumps(kept, indent=2)}\n".encode())
    numbers: dict[str, int] = {}
    for index, item in enumerate(overlay.items):
        if item.kind == "hook" and item.in_arm:
            event = re.sub(r"/\d+$", "", item.key or "")
            numbers[event] = numbers.get(event, 0) + 1
            overlay.items[index] = replace(item, key=f"{event}/{numbers[event]}")


def _drop_servers(overlay: Overlay, found: Survey) -> None:
    """The arm starts the servers, pinned. The agent must not start them again as they were."""
    given = found.habits.servers
    path = file_at(found.tree, given)
    if path is None or path not in overlay.files:
        return
    if given.endswith(".toml"):
        with suppress(ValueError, RecursionError):
            overlay.files[path] = File(workable_config(text_of(overlay.files[path])).encode())
    else:
        overlay.files.pop(given, None)

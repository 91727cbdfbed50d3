"""Writing the three arms that test a harness: without it, with it, and its text as plain files."""

import hashlib
import json
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pinbench.agents.loading import Loading, RepoConventions
from pinbench.drafts.draft import File, as_yaml, files_of
from pinbench.errors import RefusedError, listing
from pinbench.harness.detect import AGENTS_FOLDER, for_agents
from pinbench.harness.items import Item
from pinbench.harness.loading import loading_of
from pinbench.harness.settings import settings_of, workable
from pinbench.harness.survey import Survey
from pinbench.harness.trees import (
    Layered,
    file_at,
    link_to,
    only_imports,
    real_path,
    text_of,
    under,
    within,
)
from pinbench.running.setup import CONTROL_FILE
from pinbench.spec.agent_text import DOCUMENTS, front_matter, section_tokens, tokens_in
from pinbench.spec.arm import OPENING, ArmSpec, HarnessPart, named_sections, without_hooks
from pinbench.spec.folder import is_litter, read_folder
from pinbench.store.records import digest

MOVED = "agent-notes"
"""The arm's folder for sections that the user has put on demand."""


@dataclass
class Overlay:
    """The files that the harness arm lays over each seed, and the parts that they hold."""

    files: dict[str, File]
    loading: Loading
    """What the agent loads in the arm."""
    items: list[Item]
    taken: set[str]
    """The files that are removed from every seed."""
    kept: set[str] = field(default_factory=set)
    """The files and folders that stay in every seed."""


def overlay_of(found: Survey, items: Sequence[Item]) -> Overlay:
    """Build the harness arm's files. `items` are the survey's parts, with the user's edits."""
    overlay = Overlay(dict(found.files), found.loading, list(items), set(found.paths))
    for before, item in zip(found.items, items, strict=True):
        if item.loaded != before.loaded:
            _move(overlay, found, item)
    for path in {item.file for item in items if item.kind == "section"}:
        _rewrite_manual(overlay, path)
    _rewrite_settings(overlay, found)
    _drop_servers(overlay, found)
    _follow_edits(overlay, found)
    return overlay


def _move(overlay: Overlay, found: Survey, item: Item) -> None:
    """Add a part's files to the arm or the seed, or remove them, as the user's edit asks."""
    files = {path for place in item.paths for path in under(found.tree, place)}
    if item.loaded == "product":
        overlay.taken -= files
        overlay.kept.update(item.paths)
    else:
        overlay.taken |= files
    if item.in_arm:
        overlay.files |= {path: found.tree[path] for path in files}
    else:
        overlay.files = {path: file for path, file in overlay.files.items() if path not in files}


def _follow_edits(overlay: Overlay, found: Survey) -> None:
    """Make the arm load what the inventory says, and count what the edits bring in or cut off.

    Leaving out one file or section also cuts off the files that it imports.
    """

    def load() -> Loading:
        return loading_of(Layered(overlay.files, found.tree, overlay.taken), found.agent)

    overlay.loading = load()
    for index, item in enumerate(overlay.items):
        is_text = item.kind in ("section", "import", "rule", "manual", "document")
        if is_text and item.loaded == "always" and item.file not in overlay.loading.always:
            overlay.items[index] = _linked_as_rule(overlay, found, item)
            overlay.loading = load()
    loading = overlay.loading
    reported = {offer.reported_as for offer in loading.offers}
    sizes = {
        path: section_tokens(text_of(overlay.files[path]), found.agent, loading.settings)
        for path in {item.file for item in overlay.items if item.kind == "section"}
    }
    for index, item in enumerate(overlay.items):
        changes: dict[str, Any] = {"loads_as": item.loads_as if item.loads_as in reported else None}
        if item.kind == "section" and item.loaded == "always":
            changes["tokens"] = sizes[item.file].get(item.key or "", item.tokens)
            if not changes["tokens"]:
                changes["note"] = f"{found.agent.title} stops reading the file before this section."
        elif item.kind in ("skill", "command", "subagent") and item.imported:
            changes["imported"] = any(within(offer.file, [item.file]) for offer in loading.offers)
        elif item.paths and item.loaded != "always":
            changes["imported"] = item.file in loading.always
        elif item.paths and item.file in loading.always:
            changes["tokens"] = tokens_in(loading.always[item.file].text)
        overlay.items[index] = replace(item, **changes)


def _linked_as_rule(overlay: Overlay, found: Survey, item: Item) -> Item:
    if found.agent.rules is None:
        return item
    link, overlay.files[link] = link_to(
        found.tree, f"{found.agent.rules}/{item.name}.md", item.file
    )
    return replace(item, paths=(*item.paths, link)) if item.paths else item


def _rewrite_manual(overlay: Overlay, path: str) -> None:
    """Cut sections from an instruction file. One that is now on demand moves to a linked file."""
    text = text_of(overlay.files[path])
    sections = named_sections(text)
    mine = [(n, i) for n, i in enumerate(overlay.items) if i.kind == "section" and i.file == path]
    if all(item.loaded == "always" for _, item in mine):
        return
    for index, item in reversed(mine):
        section, left = sections[item.key or ""], ""
        if item.loaded == "on-demand":
            moved = f"{MOVED}/{item.name}.md"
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
    path = file_at(found.tree, found.agent.hooks)
    if path is None or path not in overlay.files:
        return
    settings = settings_of(found.tree, found.agent)
    gone = [item for item in overlay.items if item.file == path and not item.in_arm]
    hooks = [item.key or "" for item in gone if item.kind == "hook"]
    kept = json.loads(without_hooks(json.dumps(workable(settings, found.agent)[0]), hooks))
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
    """Remove the MCP servers from the project's file, since the arm starts them itself, pinned."""
    given = found.agent.servers
    path = file_at(found.tree, given)
    if path is None or path not in overlay.files:
        return
    with suppress(ValueError, RecursionError):
        if (text := found.agent.without_servers(text_of(overlay.files[path]))) is None:
            overlay.files.pop(given, None)
        else:
            overlay.files[path] = File(text.encode())


MANUAL = f"Read {CONTROL_FILE} before you start.\n"
_NOTES = "project-notes"


def _control_files(overlay: Overlay) -> dict[str, File]:
    """Return the control arm's files: the harness's text as plain files that no agent loads."""
    files = overlay.files
    loaded = {path: sent.text for path, sent in overlay.loading.always.items() if path in files}
    skills = [item.file for item in overlay.items if item.kind == "skill" and item.in_arm]
    places = dict.fromkeys(loaded, CONTROL_FILE)
    for path, file in files.items():
        is_text = path.endswith(DOCUMENTS) or within(path, skills)
        if not is_text or path in places or file.kind == "link":
            continue
        if not (text := text_of(file)) or not only_imports(text):
            places[path] = _free(_plain(path), set(places.values()))
    if not places:
        return {}
    links = {path: real_path(files, path) or "" for path in files if files[path].kind == "link"}
    renamed = {path: _plain(path) for path in skills} | places
    renamed |= {link: renamed[real] for link, real in links.items() if real in renamed}
    renamed = {old: new for old, new in renamed.items() if old != new}
    names = "|".join(map(re.escape, sorted(renamed, key=len, reverse=True))) or "(?!)"
    mention = re.compile(rf"(?<![\w.-])(?:{names})(?![\w-])")

    def reworded(text: str) -> str:
        return mention.sub(lambda match: renamed[match[0]], text)

    plain = {
        new: File(reworded(text_of(files[old])).encode()) if old.endswith(DOCUMENTS) else files[old]
        for old, new in places.items()
        if new != CONTROL_FILE
    }
    texts = [text.strip("\n") for text in loaded.values() if not only_imports(text)]
    listed = (item for item in overlay.items if item.summary and item.loaded == "on-demand")
    mains = {i.file if i.file in files else f"{i.file}/SKILL.md": i.summary for i in listed}
    index = [f"- {renamed.get(path, path)}: {summary}" for path, summary in mains.items()]
    texts = [reworded(text) for text in texts]
    texts += ["# Further notes", "\n".join(index)] if index else []
    return plain | {CONTROL_FILE: File("\n\n".join(texts).encode() + b"\n")}


def _plain(path: str) -> str:
    """Rename a path so that no agent would load the file by itself."""
    while folder := AGENTS_FOLDER.search(path):
        path = (
            path[: folder.start()] + folder[0].replace(".", f"{_NOTES}/", 1) + path[folder.end() :]
        )
    return posixpath.join(posixpath.dirname(path), CONTROL_FILE) if for_agents(path) else path


def _free(path: str, taken: set[str]) -> str:
    stem, ending = posixpath.splitext(path)
    numbered = (f"{stem}-{n}{ending}" for n in range(2, len(taken) + 4))
    return next(name for name in (path, *numbered) if name not in taken | {CONTROL_FILE})


WITHOUT, WITH, PLAIN = "without-harness", "with-harness", "plain-files"
Arms = Mapping[str, Mapping[str, File]]
"""The files of each arm's folder."""
Pinned = Mapping[str, tuple[str, str]]
"""The version and the program of each MCP server's package, by part."""

_HEADING = "# Written by `pinbench init` from inventory.yaml.\n"


def arms_of(found: Survey, overlay: Overlay, pinned: Pinned, parts: list[HarnessPart]) -> Arms:
    """Return the files of each arm's folder."""
    items = [item for item in overlay.items if item.in_arm]
    skills = [item for item in items if item.loads_as]
    simple = [item for item in skills if _simple(item, overlay, found.agent)]
    harness = {
        "role": "harness",
        "files": "files" if overlay.files else None,
        "parts": parts,
        "skills": [item.loads_as for item in skills],
        "owns": patterns_of(overlay.files),
        "rehearsal": {"before": [{"skill": item.loads_as} for item in simple[:1]]},
        **_servers(found, items, pinned),
    }
    arms = {WITHOUT: _folder({"role": "baseline"}, {}), WITH: _folder(harness, overlay.files)}
    if plain := _control_files(overlay):
        control = {"role": "control", "controls": WITH, "manual": "manual.md", "files": "files"}
        arms[PLAIN] = _folder(control | {"owns": patterns_of(plain)}, plain)
        arms[PLAIN]["manual.md"] = File(MANUAL.encode())
    return arms


def digests(arms: Arms) -> dict[str, str]:
    return {name: _digest(files) for name, files in arms.items()}


def arms_to_write(workspace: Path, arms: Arms, written: Mapping[str, str]) -> Arms:
    """Return the arms whose files must change. Refuses if that would undo an edit made by hand."""
    changing, edited = {}, []
    for name, wanted in digests(arms).items():
        folder = workspace / "arms" / name
        if folder.exists():
            present = _digest(files_of(read_folder(folder)))
            if wanted in (present, written.get(name)):
                continue
            if present != written.get(name):
                edited.append(f"arms/{name}/")
        changing[name] = arms[name]
    if edited:
        fix = "Move each away, run this again, and repeat your edits there. Nothing was written."
        raise RefusedError(
            listing("`init` must rewrite these arms, but you have edited them:", edited, fix)
        )
    return changing


def _folder(fields: Mapping[str, Any], files: Mapping[str, File]) -> dict[str, File]:
    text = _HEADING + as_yaml(ArmSpec.model_validate({"format": 1, **fields}))
    return {"arm.yaml": File(text.encode())} | {f"files/{p}": file for p, file in files.items()}


def part_of(item: Item) -> HarnessPart | None:
    """Return an entry of the inventory as one part, or None if it is not worth leaving out.

    Text that the agent never loads is not, unless the user gave its file a group.
    """
    is_cut_off = item.kind == "section" and not item.tokens
    if item.kind == "settings" or is_cut_off or (item.kind == "other" and not item.group):
        return None
    place: dict[str, Any] = {"paths": patterns_of(item.paths)}
    if not item.paths:
        place = {item.kind: item.key, "file": None if item.kind == "mcp" else item.file}
    # An MCP server's tools are there all the time, but do nothing until they are called.
    loaded = "on-demand" if item.kind == "mcp" else item.loaded
    return HarnessPart.model_validate(
        {"name": item.name, "loaded": loaded, "group": item.group, **place}
    )


def _servers(found: Survey, items: list[Item], pinned: Pinned) -> dict[str, Any]:
    servers, kit = {}, dict[str, dict[str, str]]()
    for item in (item for item in items if item.kind == "mcp"):
        server = found.servers[item.key or ""]
        if (start := server.start) and (package := server.package):
            version, program = pinned[item.name]
            if kit.setdefault(package.registry, {}).setdefault(package.name, version) != version:
                raise RefusedError(
                    f"Two MCP servers ask for different versions of {package.name}. "
                    "Give both one `version` in inventory.yaml."
                )
            start = start.model_copy(update={"run": [start.run[0] or program, *start.run[1:]]})
        if start:
            servers[item.key] = start
    return {"mcp": servers, "harness": kit or None}


def _simple(skill: Item, overlay: Overlay, agent: RepoConventions) -> bool:
    """Whether a rehearsal can load a skill: it starts no subagent, other model or command."""
    paths = (
        file_at(overlay.files, f"{folder}/{skill.loads_as}/SKILL.md") for folder in agent.skills
    )
    file = next((overlay.files[path] for path in paths if path), None)
    fields, body = front_matter(text_of(file)) if file else ({"context": ""}, "")
    return fields.keys().isdisjoint({"context", "model", "hooks"}) and "!`" not in body


def patterns_of(paths: Iterable[str]) -> list[str]:
    """Return a pattern for each path that matches only that path."""
    escaped = (re.sub(r"[][#! ]", r"\\\g<0>", path) for path in paths)
    return ["/" + re.sub(r"\\(?![][#! ])|[\x00-\x1f\udc80-\udcff]", "?", path) for path in escaped]


def _digest(files: Mapping[str, File]) -> str:
    read = {p: f for p, f in files.items() if not any(map(is_litter, p.split("/")))}
    return digest({p: [f.kind, hashlib.sha256(f.content).hexdigest()] for p, f in read.items()})

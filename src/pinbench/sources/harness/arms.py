"""The three arms that test a repository's harness."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError, listing
from pinbench.sources.draft import File, files_of
from pinbench.sources.folders import replace_folder
from pinbench.sources.harness.agents import Habits
from pinbench.sources.harness.control import MANUAL, control_files
from pinbench.sources.harness.item import Item
from pinbench.sources.harness.overlay import Overlay
from pinbench.sources.harness.servers import Package, Pinned
from pinbench.sources.harness.survey import Survey
from pinbench.sources.harness.trees import file_at, text_of
from pinbench.sources.shelf import as_yaml
from pinbench.spec.agent_text import front_matter
from pinbench.spec.arm import ArmSpec
from pinbench.spec.folder import read_folder
from pinbench.spec.parts import HarnessPart
from pinbench.spec.walk import is_litter
from pinbench.store.keys import digest

WITHOUT, WITH, PLAIN = "without-harness", "with-harness", "plain-files"
Arms = Mapping[str, Mapping[str, File]]
"""The files of each arm's folder."""

_HEADING = "# Written by `pinbench init` from inventory.yaml.\n"


def arms_of(found: Survey, overlay: Overlay, pinned: Mapping[str, Pinned]) -> Arms:
    """`pinned` has the package of each MCP server in the arm that has one, by the part's name."""
    items = [item for item in overlay.items if item.in_arm]
    skills = [item for item in items if item.loads_as]
    simple = [item for item in skills if _simple(item, overlay, found.habits)]
    harness = {
        "role": "harness",
        "files": "files" if overlay.files else None,
        "parts": [part for item in items if (part := _part(item))],
        "skills": [item.loads_as for item in skills],
        "owns": _patterns(overlay.files),
        "rehearsal": {"before": [{"skill": item.loads_as} for item in simple[:1]]},
        **_servers(found, items, pinned),
    }
    arms = {WITHOUT: _folder({"role": "baseline"}, {}), WITH: _folder(harness, overlay.files)}
    if plain := control_files(overlay):
        control = {"role": "control", "controls": WITH, "manual": "manual.md", "files": "files"}
        arms[PLAIN] = _folder(control | {"owns": _patterns(plain)}, plain)
        arms[PLAIN]["manual.md"] = File(MANUAL.encode())
    return arms


def digests(arms: Arms) -> dict[str, str]:
    return {name: _digest(files) for name, files in arms.items()}


def arms_to_write(workspace: Path, arms: Arms, written: Mapping[str, str]) -> Arms:
    """Those that change. If that would undo an edit made by hand, it is refused."""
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
        cure = "Move each away, run this again, and repeat your edits there. Nothing was written."
        raise RefusedError(listing("These must change, and have edits of yours:", edited, cure))
    return changing


def write_arms(workspace: Path, arms: Arms) -> None:
    """Replace each folder, whole or not at all."""
    for name, files in arms.items():
        replace_folder(workspace / "arms" / name, files, workspace / "arms")


def _folder(fields: Mapping[str, Any], files: Mapping[str, File]) -> dict[str, File]:
    text = _HEADING + as_yaml(ArmSpec.model_validate({"format": 1, **fields}))
    return {"arm.yaml": File(text.encode())} | {f"files/{p}": file for p, file in files.items()}


def _part(item: Item) -> HarnessPart | None:
    """Text that the agent never loads is worth no arm, unless the user gave its file a group."""
    is_cut_off = item.kind == "section" and not item.tokens
    if item.kind == "settings" or is_cut_off or (item.kind == "other" and not item.group):
        return None
    place: dict[str, Any] = {"paths": _patterns(item.paths)}
    if not item.paths:
        place = {item.kind: item.key, "file": None if item.kind == "mcp" else item.file}
    # An MCP server's tools are there all the time, but do nothing until they are called.
    loaded = "on-demand" if item.kind == "mcp" else item.loaded
    return HarnessPart.model_validate(
        {"name": item.name, "loaded": loaded, "group": item.group, **place}
    )


def _servers(found: Survey, items: list[Item], pinned: Mapping[str, Pinned]) -> dict[str, Any]:
    servers, kit = {}, dict[str, dict[str, str]]()
    for item in (item for item in items if item.kind == "mcp"):
        server = found.servers[item.key or ""]
        if start := server.start:
            if server.package:
                _add(kit, server.package._replace(version=pinned[item.name].version))
                run = [start.run[0] or pinned[item.name].program, *start.run[1:]]
                start = start.model_copy(update={"run": run})
            servers[item.key] = start
    return {"mcp": servers, "harness": kit or None}


def _add(kit: dict[str, dict[str, str]], package: Package) -> None:
    packages = kit.setdefault(package.registry, {})
    if packages.setdefault(package.name, package.version) != package.version:
        raise RefusedError(
            f"Two MCP servers ask for different versions of {package.name}. "
            "Give both one `version` in inventory.yaml."
        )


def _simple(skill: Item, overlay: Overlay, habits: Habits) -> bool:
    """Whether a rehearsal can load it by name: it starts no subagent, other model or command."""
    paths = (
        file_at(overlay.files, f"{folder}/{skill.loads_as}/SKILL.md") for folder in habits.skills
    )
    file = next((overlay.files[path] for path in paths if path), None)
    fields, body = front_matter(text_of(file)) if file else ({"context": ""}, "")
    return fields.keys().isdisjoint({"context", "model", "hooks"}) and "!`" not in body


def _patterns(paths: Iterable[str]) -> list[str]:
    escaped = (re.sub(r"[][#! ]", r"\\\g<0>", path) for path in paths)
    return ["/" + re.sub(r"\\(?![][#! ])|[\x00-\x1f\udc80-\udcff]", "?", path) for path in escaped]


def _digest(files: Mapping[str, File]) -> str:
    read = {p: f for p, f in files.items() if not any(map(is_litter, p.split("/")))}
    return digest({p: [f.kind, hashlib.sha256(f.content).hexdigest()] for p, f in read.items()})

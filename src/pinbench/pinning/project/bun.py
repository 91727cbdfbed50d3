"""Converting a bun.lock into the entries of a package-lock.json. Its keys give the folders."""

import re
from collections.abc import Mapping
from typing import Any

BUN_LOCK = "bun.lock"

_NAME = re.compile(r"(?:@[^/]+/)?[^/]+")


def bun_entries(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return each package and link by its path from the project's root."""
    workspaces = document["workspaces"]
    folders = {each["name"]: folder for folder, each in workspaces.items() if folder}
    entries: dict[str, dict[str, Any]] = {}
    for name, folder in folders.items():
        programs = workspaces[folder].get("bin", {})
        is_one = isinstance(programs, str)
        entries[folder] = {"bin": {name.rpartition("/")[2]: programs} if is_one else programs}
    for key, (release, *rest) in document.get("packages", {}).items():
        first, *inner = _NAME.findall(key)
        top = folders[first] if inner and first in folders else f"node_modules/{first}"
        entries["/node_modules/".join([top, *inner])] = _entry(release, rest)
    return entries


def _entry(release: str, rest: list[Any]) -> dict[str, Any]:
    name, _, source = release[1:].partition("@")
    kind, _, path = source.partition(":")
    if kind in ("workspace", "root") or (kind == "file" and not path.endswith((".tgz", ".gz"))):
        return {"link": True, "resolved": path or "."}
    entry = {"name": release[0] + name, "version": source}
    if not source[0].isdigit() or not rest[2]:
        return entry
    facts = rest[1]
    limits = {key: facts[key] for key in ("os", "cpu", "libc") if key in facts}
    return {**entry, **limits, "integrity": rest[2], "optional": True} | (
        {"inBundle": True} if facts.get("bundled") == "true" else {}
    )

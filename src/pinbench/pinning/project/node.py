"""A project's node_modules: what goes into them, from its lock or else from its manifests."""

import json
import posixpath
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError
from pinbench.pinning.npm import Npm, is_from_registry
from pinbench.pinning.project.files import inside, reading
from pinbench.pinning.project.npm_lock import NPM_LOCKS, read_npm_lock
from pinbench.pinning.project.pnpm_lock import PNPM_LOCK, read_pnpm_lock
from pinbench.pinning.project.tree import Tree
from pinbench.spec.documents import json_object
from pinbench.spec.kit import NodeProject

LOCKS = (PNPM_LOCK, *NPM_LOCKS)
NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")


def read_node_lock(path: str, text: str, project: NodeProject) -> Tree:
    if path == PNPM_LOCK:
        return read_pnpm_lock(text, project)
    return read_npm_lock(path, text, project)


def resolve(
    project: NodeProject, texts: Mapping[str, str], npm: Callable[[], Npm], work: Path
) -> Tree:
    if lock := next((name for name in LOCKS if name in texts), None):
        return read_node_lock(lock, texts[lock], project)
    if "package.json" not in texts:
        raise RefusedError(f"`files` under `node` must name package.json or {' or '.join(LOCKS)}.")
    _write_manifests(texts, folder := work / "project")
    before = [f"--before={project.as_of}T23:59:59.999Z"] if project.as_of else []
    doing = "resolve the project's package.json from npm"
    npm().run(["install", "--package-lock-only", *before], doing, folder)
    return read_node_lock("package-lock.json", (folder / "package-lock.json").read_text(), project)


def unfetchable(manifest: Mapping[str, Any], members: Collection[str]) -> list[str]:
    """The dependencies that are neither in the registry nor in the workspace."""
    needs = {name: spec for kind in NEEDS for name, spec in manifest.get(kind, {}).items()}
    return [n for n, spec in needs.items() if n not in members and not is_from_registry(n, spec)]


def _write_manifests(texts: Mapping[str, str], root: Path) -> None:
    """Copies with nothing but names, versions and needs, so that npm reaches only its registry."""
    with reading("A package.json"):
        manifests = {
            inside(posixpath.dirname(path), ".") or ".": json_object(text)
            for path, text in texts.items()
            if posixpath.basename(path) == "package.json"
        }
        members = {m.get("name", "") for folder, m in manifests.items() if folder != "."}
        for folder, manifest in manifests.items():
            kept = ("name", "version", "bin", "peerDependenciesMeta")
            copy = {key: manifest[key] for key in kept if key in manifest}
            # npm links each member of a workspace at the root, whether or not it is asked for.
            dropped = members | set(unfetchable(manifest, members))
            for kind in NEEDS:
                copy[kind] = {n: v for n, v in manifest.get(kind, {}).items() if n not in dropped}
            if folder == ".":
                copy["workspaces"] = sorted(manifests.keys() - {"."})
                overrides = manifest.get("overrides", {}).items()
                copy["overrides"] = {n: v for n, v in overrides if is_from_registry(n, v)}
            (root / folder).mkdir(parents=True, exist_ok=True)
            (root / folder / "package.json").write_text(json.dumps(copy))

"""Working out a Node project's node_modules from its lock file, or its package.json.

package-lock.json gives each package's folder itself, and the locks of Yarn and Bun are converted
to its form. pnpm-lock.yaml is laid out as pnpm would: each package sees only what it depends on.
"""

import json
import posixpath
import re
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from pinbench.errors import RefusedError
from pinbench.pinning.lock import NPM_CPU, NodeLock, NpmPackage, npm_suits
from pinbench.pinning.npm import Npm, is_from_registry, limits
from pinbench.pinning.project.bun import BUN_LOCK, bun_entries
from pinbench.pinning.project.python import inside, reading, sha256
from pinbench.pinning.project.yarn import YARN_LOCK, Describe, YarnLock, is_berry, read_classic
from pinbench.spec.kit import NodeProject
from pinbench.spec.text import json_object

NOT_IN_REGISTRY = "it comes from git, an address or a file"


@dataclass
class Tree:
    """The packages and links of a project's node_modules, by path from the project's root."""

    packages: dict[str, NpmPackage] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    replaced: set[str] = field(default_factory=set)
    """Published releases of the project itself that were replaced by a link to its source."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The packages that cannot be installed, each with the reason."""
    scripted: set[str] = field(default_factory=set)
    """The packages that the lock says have an install script."""
    patched: set[str] = field(default_factory=set)

    def locked(self) -> NodeLock:
        packages, links = sorted(self.packages.items()), sorted(self.links.items())
        return NodeLock(packages=dict(packages), links=dict(links))


def _is_for_linux(entry: Mapping[str, Any]) -> bool:
    return any(npm_suits(limits(entry), platform) for platform in NPM_CPU)


def _is_registry_address(address: str) -> bool:
    """Whether a tarball's URL looks like an npm registry's. An empty URL counts as one."""
    return not address or (address.startswith(("https://", "http://")) and "/-/" in address)


NPM_LOCKS = ("npm-shrinkwrap.json", "package-lock.json")
"""The names of npm's lock files, in npm's order of preference."""


def _read_npm_lock(path: str, text: str, project: NodeProject) -> Tree:
    if (entries := json_object(text).get("packages")) is None:
        raise RefusedError(f"{path} is older than npm 7. Have a newer npm write it.")
    return _tree_of(entries, project)


def _tree_of(entries: Mapping[str, Any], project: NodeProject) -> Tree:
    tree = Tree()
    for place, entry in sorted(entries.items()):
        parent, found, alias = f"/{place}".rpartition("/node_modules/")
        is_orphan = "/node_modules/" in parent and parent[1:] not in tree.packages
        if not found or is_orphan or entry.get("inBundle") or not inside(place):
            continue
        name = entry.get("name", alias)
        if entry.get("link") and (target := inside(entry["resolved"])):
            tree.links[place] = target
            for program, file in entries.get(target, {}).get("bin", {}).items():
                if script := inside(target, file):
                    tree.links[f"{place.removesuffix(alias)}.bin/{program}"] = script
        elif name in project.own:
            tree.replaced.add(f"{name}@{entry.get('version')}")
            tree.links[place] = project.own[name]
        elif "integrity" not in entry or not _is_registry_address(entry.get("resolved", "")):
            tree.left_out[alias] = NOT_IN_REGISTRY
        elif _is_for_linux(entry):
            tree.packages[place] = NpmPackage(
                name=name if name != alias else None,
                version=entry["version"],
                integrity=entry["integrity"],
                only=limits(entry),
            )
            if entry.get("hasInstallScript") and not entry.get("optional"):
                tree.scripted.add(name)
    return tree


PNPM_LOCK = "pnpm-lock.yaml"
_STORE = "node_modules/.pnpm"
_KINDS = ("devDependencies", "dependencies", "optionalDependencies")
_DEEPEST = 40


def _read_pnpm_lock(text: str, project: NodeProject) -> Tree:
    document = _load(text)
    if float(document["lockfileVersion"]) < 6:
        raise RefusedError(f"{PNPM_LOCK} is older than pnpm 8. Have a newer pnpm write it.")
    return _Reader(document, project).read()


def _load(text: str) -> Any:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        # libyaml would overflow the stack, and pnpm writes no aliases, which can multiply.
        depth = 0
        for event in yaml.parse(text, loader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST or isinstance(event, yaml.AliasEvent):
                raise ValueError("it nests too deeply, or has aliases")
        # An earlier document locks pnpm itself.
        return list(yaml.load_all(text, loader))[-1]
    except yaml.YAMLError as error:
        raise ValueError(error) from error


class _Reader:
    """Walks the dependencies in a pnpm-lock.yaml and builds a Tree from them."""

    def __init__(self, document: Mapping[str, Any], project: NodeProject) -> None:
        self._project = project
        self._importers = document.get("importers") or {".": document}
        # Before version 9, a key starts with a slash, and one table does for both.
        self._packages = {k.lstrip("/"): v for k, v in document.get("packages", {}).items()}
        self._snapshots = document.get("snapshots") or self._packages
        self._tree = Tree(patched=set(document.get("patchedDependencies", ())))
        self._pending: deque[tuple[str, str]] = deque()

    def read(self) -> Tree:
        links = self._tree.links
        for importer, entry in self._importers.items():
            if (folder := inside(importer)) is None:
                continue
            modules = f"{folder}/node_modules".removeprefix("./")
            for kind in _KINDS[:1] if folder in self._project.dev_only else _KINDS:
                for name, need in entry.get(kind, {}).items():
                    if target := self._target(name, need["version"], folder):
                        links[f"{modules}/{name}"] = target
        while self._pending:
            key, modules = self._pending.popleft()
            for kind in _KINDS[1:]:
                for name, version in self._snapshots[key].get(kind, {}).items():
                    target, place = self._target(name, version, "."), f"{modules}/{name}"
                    if target and place not in self._tree.packages:
                        links[place] = target
                        links.setdefault(f"{_STORE}/node_modules/{name}", target)
                        if self._is_public(name):
                            links.setdefault(f"node_modules/{name}", target)
        return self._tree

    def _is_public(self, name: str) -> bool:
        matching = [p for p in self._project.hoist if fnmatchcase(name, p.removeprefix("!"))]
        return bool(matching) and not matching[-1].startswith("!")

    def _target(self, alias: str, version: str, folder: str) -> str | None:
        """Add a dependency to the tree and return its path, or None if it is not installed."""
        tree = self._tree
        if version.startswith("link:"):
            if not (target := inside(folder, version.removeprefix("link:"))):
                tree.left_out[alias] = "it is outside the repository"
            return target
        # Under an alias, the version is the whole key.
        key = f"{alias}@{version}"
        key = key if key in self._snapshots else version.lstrip("/")
        release = key.partition("(")[0]
        entry = {**self._packages.get(release, {}), **self._snapshots[key]}
        source = entry["resolution"]
        if "directory" in source:
            return inside(source["directory"])
        named = re.fullmatch(r"(@?[^@]+)@(\d[\w.+-]*)", release)
        name = named[1] if named else entry.get("name", alias)
        if name in self._project.own:
            tree.replaced.add(release if named else name)
            return inside(self._project.own[name])
        if not (
            named and "integrity" in source and _is_registry_address(source.get("tarball", ""))
        ):
            tree.left_out[alias] = NOT_IN_REGISTRY
            return None
        if not _is_for_linux(entry):
            return None
        peers = f"_{sha256(key.encode())[:8]}" if key != release else ""
        modules = f"{_STORE}/{release.replace('/', '+')}{peers}/node_modules"
        if (place := f"{modules}/{name}") not in tree.packages:
            tree.packages[place] = NpmPackage(
                version=named[2], integrity=source["integrity"], only=limits(entry)
            )
            self._pending.append((key, modules))
        return place


LOCKS = (PNPM_LOCK, *NPM_LOCKS, BUN_LOCK, YARN_LOCK)
NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")


def _unasked(releases: Collection[str]) -> dict[str, dict[str, Any]]:
    """Stand in for the registry, for a tree that is only looked at. No download has this hash."""
    return {release: {"integrity": "sha0-0"} for release in releases}


def _read_yarn_lock(
    text: str, project: NodeProject, texts: Mapping[str, str], describe: Describe
) -> Tree:
    if is_berry(text):
        lock = YarnLock(_load(text), {})
    elif "package.json" in texts:
        lock = YarnLock(read_classic(text), _manifests(texts))
    else:
        raise RefusedError(f"With Yarn 1's {YARN_LOCK}, `files` must name each package.json too.")
    tree = _tree_of(lock.entries(project.own, describe), project)
    tree.patched = lock.patched
    return tree


def _manifests(texts: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Return each package.json among the files, by its folder."""
    return {
        inside(posixpath.dirname(path), ".") or ".": json_object(text)
        for path, text in texts.items()
        if posixpath.basename(path) == "package.json"
    }


def read_node_lock(
    path: str,
    text: str,
    project: NodeProject,
    manifests: Mapping[str, str] | None = None,
    describe: Describe = _unasked,
) -> Tree:
    """Read a lock. Only Yarn's needs the texts of the `manifests`, and the registry."""
    with reading(path):
        if path == PNPM_LOCK:
            tree = _read_pnpm_lock(text, project)
        elif path == YARN_LOCK:
            tree = _read_yarn_lock(text, project, manifests or {}, describe)
        elif path == BUN_LOCK:
            # Its JSON has trailing commas, which YAML allows.
            document = _load(text)
            tree = _tree_of(bun_entries(document), project)
            tree.patched = set(document.get("patchedDependencies", ()))
        else:
            tree = _read_npm_lock(path, text, project)
        tree.locked()  # It refuses a path that no lock may hold.
    return tree


def resolve(
    project: NodeProject, texts: Mapping[str, str], npm: Callable[[], Npm], work: Path
) -> Tree:
    if lock := next((name for name in LOCKS if name in texts), None):
        return read_node_lock(lock, texts[lock], project, texts, lambda r: npm().describe(r, work))
    if "package.json" not in texts:
        raise RefusedError(f"`files` under `node` must name package.json or {' or '.join(LOCKS)}.")
    _write_manifests(texts, folder := work / "project")
    before = [f"--before={project.as_of}T23:59:59.999Z"] if project.as_of else []
    doing = "resolve the project's package.json from npm"
    npm().run(["install", "--package-lock-only", *before], doing, folder)
    return read_node_lock("package-lock.json", (folder / "package-lock.json").read_text(), project)


def unfetchable(manifest: Mapping[str, Any], members: Collection[str]) -> list[str]:
    """List the dependencies that are neither in the npm registry nor in the npm workspace."""
    needs = {name: spec for kind in NEEDS for name, spec in manifest.get(kind, {}).items()}
    return [n for n, spec in needs.items() if n not in members and not is_from_registry(n, spec)]


def _write_manifests(texts: Mapping[str, str], root: Path) -> None:
    """Write stripped copies of the package.json files, so that npm contacts only its registry."""
    with reading("A package.json"):
        manifests = _manifests(texts)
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

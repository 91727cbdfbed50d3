"""pnpm-lock.yaml, laid out as pnpm would: each package sees only what it depends on."""

import re
from collections import deque
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import yaml

from pinbench.errors import RefusedError
from pinbench.pinning.locked import NpmPackage
from pinbench.pinning.npm import limits
from pinbench.pinning.project.files import inside, reading, sha256
from pinbench.pinning.project.tree import NOT_IN_REGISTRY, Tree, is_for_linux, is_registry_address
from pinbench.spec.kit import NodeProject

PNPM_LOCK = "pnpm-lock.yaml"
_STORE = "node_modules/.pnpm"
_KINDS = ("devDependencies", "dependencies", "optionalDependencies")
_DEEPEST = 40


def read_pnpm_lock(text: str, project: NodeProject) -> Tree:
    with reading(PNPM_LOCK):
        document = _load(text)
        if float(document["lockfileVersion"]) < 6:
            raise RefusedError(f"{PNPM_LOCK} is older than pnpm 8. Have a newer pnpm write it.")
        tree = _Reader(document, project).read()
        tree.locked()
        return tree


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
        """Where a dependency is, once it has been added. None if it is not installed."""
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
        if not (named and "integrity" in source and is_registry_address(source.get("tarball", ""))):
            tree.left_out[alias] = NOT_IN_REGISTRY
            return None
        if not is_for_linux(entry):
            return None
        peers = f"_{sha256(key.encode())[:8]}" if key != release else ""
        modules = f"{_STORE}/{release.replace('/', '+')}{peers}/node_modules"
        if (place := f"{modules}/{name}") not in tree.packages:
            tree.packages[place] = NpmPackage(
                version=named[2], integrity=source["integrity"], only=limits(entry)
            )
            self._pending.append((key, modules))
        return place

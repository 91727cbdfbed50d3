"""package-lock.json, which gives each package's place itself."""

from pinbench.errors import RefusedError
from pinbench.pinning.locked import NpmPackage
from pinbench.pinning.npm import limits
from pinbench.pinning.project.files import inside, reading
from pinbench.pinning.project.tree import NOT_IN_REGISTRY, Tree, is_for_linux, is_registry_address
from pinbench.spec.documents import json_object
from pinbench.spec.kit import NodeProject

NPM_LOCKS = ("npm-shrinkwrap.json", "package-lock.json")
"""In npm's order of preference."""


def read_npm_lock(path: str, text: str, project: NodeProject) -> Tree:
    tree = Tree()
    with reading(path):
        if (entries := json_object(text).get("packages")) is None:
            raise RefusedError(f"{path} is older than npm 7. Have a newer npm write it.")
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
            elif "integrity" not in entry or not is_registry_address(entry.get("resolved", "")):
                tree.left_out[alias] = NOT_IN_REGISTRY
            elif is_for_linux(entry):
                tree.packages[place] = NpmPackage(
                    name=name if name != alias else None,
                    version=entry["version"],
                    integrity=entry["integrity"],
                    only=limits(entry),
                )
                if entry.get("hasInstallScript") and not entry.get("optional"):
                    tree.scripted.add(name)
        tree.locked()
    return tree

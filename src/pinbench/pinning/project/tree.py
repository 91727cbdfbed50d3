"""What a reader of a Node lock file builds up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pinbench.pinning.locked import NPM_CPU, NodeLock, NpmPackage, npm_suits
from pinbench.pinning.npm import limits

NOT_IN_REGISTRY = "it comes from git, an address or a file"


@dataclass
class Tree:
    """Packages and links, by their paths from the project's root."""

    packages: dict[str, NpmPackage] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    replaced: set[str] = field(default_factory=set)
    """The releases of the project itself that gave way to a link."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""
    scripted: set[str] = field(default_factory=set)
    """Those that the lock says have an install script."""
    patched: set[str] = field(default_factory=set)

    def locked(self) -> NodeLock:
        packages, links = sorted(self.packages.items()), sorted(self.links.items())
        return NodeLock(packages=dict(packages), links=dict(links))


def is_for_linux(entry: Mapping[str, Any]) -> bool:
    return any(npm_suits(limits(entry), platform) for platform in NPM_CPU)


def is_registry_address(address: str) -> bool:
    """Whether a registry would have the tarball there. A lock may give no address at all."""
    return not address or (address.startswith(("https://", "http://")) and "/-/" in address)

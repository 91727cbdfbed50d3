"""What a project needs installed, read from its files. None of its code runs."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from packaging.requirements import Requirement

from pinbench.sources.draft import File
from pinbench.spec.kit import KitRequest


@dataclass(frozen=True)
class Dependencies:
    """All that a scenario and its campaign must say for a project's tests to run."""

    request: KitRequest | None = None
    """For the scenario's `dependencies`."""
    toolchain: dict[str, str] = field(default_factory=dict)
    """conda-forge packages for the campaign's `toolchain`."""
    build: list[str] | None = None
    """A command to run in /workspace before the tests."""
    warnings: list[str] = field(default_factory=list)


def dependencies_of(tree: Mapping[str, File], date: datetime) -> Dependencies:
    """`tree` is a commit's files. The scenario's seed/ or reference/ must hold its lock files."""
    if "pyproject.toml" not in tree:
        return Dependencies()
    project = tomllib.loads(tree["pyproject.toml"].content.decode()).get("project", {})
    needs = map(Requirement, [*project.get("dependencies", []), "pytest"])
    pypi = {need.name: str(need.specifier) or "latest" for need in needs if not need.marker}
    return Dependencies(KitRequest(pypi=pypi))

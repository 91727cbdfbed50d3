"""Adding what a harness's commands need to a mined task's dependencies, which every arm gets."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

from pydantic import ValidationError

from pinbench.errors import RefusedError
from pinbench.pinning.locked import project_name
from pinbench.pinning.project.files import reading
from pinbench.pinning.project.node import LOCKS
from pinbench.sources.dependencies.detect import Dependencies, day_of, dependencies_of
from pinbench.sources.dependencies.found import Files
from pinbench.sources.dependencies.python import OptionalSet, optional_sets, packages_in
from pinbench.sources.harness.trees import Layered, Tree
from pinbench.sources.prescribed import tools
from pinbench.sources.prescribed.needs import Need, needs_of
from pinbench.sources.prescribed.reading import Prescription
from pinbench.spec.kit import KitRequest, PythonProject

_VERSIONS = {"pnpm": "10", "yarn": "1"}
"""The releases that run with no install script and no download."""


@dataclass(frozen=True)
class Provider:
    """Chooses packages for one harness. It never guesses a package from an unknown name."""

    prescriptions: Sequence[Prescription]
    not_needed: Sequence[str]
    harness: Tree
    today: Tree
    """The harness's own commit. An older one may not have listed its tools yet."""
    paid_for: Collection[str] = ()
    """The scenarios that have runs. They keep their dependencies, so that those runs stay valid."""
    downloads: bool = True
    """Whether to add a package that only a command names, as `uvx NAME` does. It may not exist."""

    def dependencies(
        self, tree: Tree, date: datetime, toolchain: Collection[str]
    ) -> tuple[Dependencies, list[str]]:
        """A commit's dependencies with the tools, and the name of each thing that was added."""
        plain, files = dependencies_of(tree, date), Files(tree)
        needs = needs_of(self.prescriptions, Files(Layered(self.harness, tree)), self.not_needed)
        needs = [need for need in needs if need.name not in tools.OFFLINE_FAULTS]
        if not self.downloads:
            needs = [replace(need, pypi=None, npm=None) for need in needs]
        own = plain.request or KitRequest()
        python = _PythonChoice(files, Files(self.today), own.python, plain.toolchain)
        npm, conda = dict[str, str](), dict[str, str]()
        for need in needs:
            if python.takes(need) or need.kind not in ("program", "npx"):
                continue
            if need.kind == "program" and (package := tools.CONDA.get(need.name)):
                conda |= {} if package in toolchain else {package: "*"}
            elif need.name not in own.npm:
                npm |= _npm_package(need, files, Files(self.today))
        if python.sets:
            plain = dependencies_of(tree, date, python.sets)
        request = (plain.request or KitRequest()).model_copy(
            update={"npm": npm | own.npm, "conda": conda | own.conda}
        )
        added = [f"the {kind} {name}" for kind, name in python.sets]
        added += sorted({*python.requires, *python.stand_ins, *npm, *conda})
        if python.requires or python.stand_ins:
            project = request.python or PythonProject()
            changes = {
                "requires": [*project.requires, *python.requires],
                "as_of": project.as_of or (day_of(date) if python.requires else None),
                "stand_ins": sorted(python.stand_ins - {"uv"}),
            }
            request = request.model_copy(update={"python": project.model_copy(update=changes)})
        return replace(plain, request=request) if added else plain, added


@dataclass
class _PythonChoice:
    """A tool comes from the project's own group or extra if it has one, at the version there."""

    files: Files
    today: Files
    project: PythonProject | None
    toolchain: Mapping[str, str]
    sets: list[OptionalSet] = field(default_factory=list)
    requires: list[str] = field(default_factory=list)
    stand_ins: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._offered: dict[OptionalSet, set[str]] = {}
        self._installed, self._listed_today = set[str](), set[str]()
        with suppress(RefusedError), reading("the project's manifests"):
            if self.project:
                self._installed = packages_in(self.files, self.project, self.toolchain)
                self._offered = optional_sets(self.files, self.toolchain)
            self._listed_today = set().union(*optional_sets(self.today, self.toolchain).values())

    def takes(self, need: Need) -> bool:
        """Whether the need is one for Python's packages to meet."""
        if need.kind in ("group", "extra"):
            for kind, name in self._offered:
                if kind == need.kind and project_name(need.name) == project_name(name):
                    self._add((kind, name))
        elif need.name in tools.STAND_INS or (need.name in ("uv", "uvx") and not self.project):
            self.stand_ins.add(need.name.removesuffix("x"))
        elif need.kind == "npx" or need.name in ("uv", "uvx", "pip"):
            return False
        else:
            return self._find(need)
        return True

    def _find(self, need: Need) -> bool:
        known = {**tools.PYPI, **tools.ONLY_IF_DECLARED}.get(need.name, need.name)
        requirement = re.sub(r"@latest$", "", need.pypi or known).replace("@", "==")
        package = project_name(re.split(r"[^\w.-]", requirement)[0])
        own = self.project.own if self.project else []
        programs = {name for each in own for group in each.entry_points.values() for name in group}
        if package in self._installed or need.name in programs:
            return True
        if holders := [key for key, packages in self._offered.items() if package in packages]:
            self._add(min(holders, key=lambda key: len(self._offered[key])))
        elif need.pypi or need.name in tools.PYPI or package in self._listed_today:
            with suppress(ValidationError):
                self.requires += PythonProject(requires=[requirement]).requires
                self._installed.add(package)
        else:
            return False
        return True

    def _add(self, key: OptionalSet) -> None:
        if not self._offered[key] <= self._installed:
            self.sets.append(key)
            self._installed |= self._offered[key]


def _npm_package(need: Need, files: Files, today: Files) -> dict[str, str]:
    """The package for a program that the project's own node_modules will lack, if one is known."""
    spec = need.npm or need.name
    name, _, version = spec[1:].partition("@")
    name = spec[0] + name
    package = tools.NPM.get(name, name)
    is_declared = re.compile(rf'"{re.escape(package)}"\s*:\s*"(?:[~^<>=*\d]|catalog:|latest)')
    if package in ("npm", "npx", "node") or any(map(is_declared.search, _manifests(files))):
        return {}
    # `npx changeset` means the program of @changesets/cli, and not a package of that name.
    texts = [*_manifests(files), *filter(None, map(files.text, LOCKS))]
    is_downloaded = need.npm and (name != need.name or not any(name in text for text in texts))
    is_listed_today = any(map(is_declared.search, _manifests(today)))
    if is_downloaded or need.name in tools.NPM or is_listed_today:
        with suppress(ValidationError):
            return KitRequest(npm={package: version or _VERSIONS.get(package, "latest")}).npm
    return {}


def _manifests(files: Files) -> Iterator[str]:
    """Each package.json near the top, less its scripts."""
    for path in files.matching(r"(?:[^/]+/){0,2}package\.json"):
        yield re.sub(
            r'"scripts"\s*:\s*\{(?:"(?:\\.|[^"\\])*"|[^"}])*\}', "", files.text(path) or ""
        )

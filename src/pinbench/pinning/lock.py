"""The lock file, pins/NAME.lock.json: the hashes of a campaign's inputs and its exact packages.

It holds names, versions, builds and hashes, but no registry's address.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from pinbench.errors import RefusedError
from pinbench.spec.campaign import Choice
from pinbench.spec.fields import Strict
from pinbench.spec.kit import KitRequest
from pinbench.store.records import digest, write_atomically
from pinbench.store.usage import Part

NPM_CPU = {"linux-64": "x64", "linux-aarch64": "arm64"}
"""The platforms that a sandbox can have, each with npm's name for its CPU."""

CONVERSION = 1
"""The version of convert.py. Raising it converts each model again, and makes its runs again."""

NPM_NAME = r"(?:@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*"

Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
_CondaFile = Annotated[
    str, Field(pattern=r"^[a-z0-9-]+/\w[\w.+-]*-[\w.+!]+-[\w.+]+\.(conda|tar\.bz2)$")
]
"""A package's place in the channel: SUBDIR/NAME-VERSION-BUILD.conda."""
_WheelFile = Annotated[str, Field(pattern=r"^\w[\w.]*-[\w.+!]+(-[\w.]+){3,4}\.whl$")]
_NpmPlace = Annotated[str, Field(pattern=rf"^{NPM_NAME}(/node_modules/{NPM_NAME})*$")]
"""A package's folder under node_modules."""
_PART = r"(?:[^/\x00.]|\.[^/\x00.]|\.\.[^/\x00])[^/\x00]*"
_ModulePath = Annotated[str, Field(pattern=rf"^({_PART}/)*node_modules(/{_PART})+$")]
"""A path from the project's root to something in a node_modules folder."""
ProjectPath = Annotated[str, Field(pattern=rf"^(\.|{_PART}(/{_PART})*)$")]
_StorePath = Annotated[str, Field(pattern=r"^(/[^/\x00]+)+/[0-9a-z]{32}-[\w.+?=-]+$")]

_GoModule = Annotated[str, Field(pattern=r"^\w[\w./~+-]*@v[\w.+-]+(/go\.mod)?$")]
_Crate = Annotated[str, Field(pattern=r"^\w[\w-]*@\d[\w.+-]*$")]

_PROJECTS = ("node", "cargo")
"""The parts of a kit's lock for which empty is an answer: the project needs no package."""


class _Compact(Strict):
    @model_serializer(mode="wrap")
    def _without_empty_fields(self, serialize: SerializerFunctionWrapHandler) -> Any:
        fields = {k: v for k, v in serialize(self).items() if v or (k in _PROJECTS and v == {})}
        if "request" in type(self).model_fields:
            fields["request"] = {k: v for k, v in fields.get("request", {}).items() if v}
        return dict(sorted(fields.items(), key=lambda field: field[0] != "request"))


class NpmPackage(_Compact):
    """One npm package, pinned to a version and the hash of its tarball."""

    name: str | None = Field(default=None, pattern=rf"^{NPM_NAME}$")
    """The package's name in the registry, if it is installed under an alias."""
    version: str = Field(pattern=r"^\d+\.\d+\.\d+[\w.+-]*$")
    integrity: str = Field(pattern=r"^sha\d+-[A-Za-z0-9+/=]+( sha\d+-[A-Za-z0-9+/=]+)*$")
    bin: dict[str, str] = Field(default_factory=dict)
    only: dict[str, str] = Field(default_factory=dict)
    """For an optional package: its `os`, `cpu` and `libc` lists, with spaces between words."""


class PypiLock(Strict):
    """The pinned PyPI wheels for one version of Python. Every platform has the same versions."""

    python: str = Field(pattern=r"^\d+\.\d+$")
    wheels: dict[str, dict[_WheelFile, Sha256]]
    """The wheels' file names and hashes, by platform."""


class NodeLock(Strict):
    """The pinned content of a project's node_modules folders."""

    packages: dict[_ModulePath, NpmPackage] = Field(default_factory=dict)
    links: dict[_ModulePath, ProjectPath] = Field(default_factory=dict)
    """Symbolic links. Each points to one of the packages, or into the project."""

    def on(self, platform: str) -> "NodeLock":
        """Return only the packages and links that are installed on `platform`."""
        packages = _for_platform(self.packages, platform)
        lost = self.packages.keys() - packages.keys()
        links = {place: target for place, target in self.links.items() if target not in lost}
        return NodeLock.model_construct(packages=packages, links=links)

    def folders(self) -> list[str]:
        """List the node_modules folders of the project's root and of its workspace packages."""
        owners = {
            f"/{place}".partition("/node_modules/")[0] for place in self.packages | self.links
        }
        return sorted(f"{owner}/node_modules"[1:] for owner in {"", *owners})


class GoLock(Strict):
    """A Go project's pinned modules."""

    version: str = Field(pattern=r"^\d+\.\d+\.\d+$")
    """The oldest Go that the project accepts."""
    modules: dict[_GoModule, Annotated[str, Field(pattern=r"^h1:[A-Za-z0-9+/=]+$")]] = Field(
        default_factory=dict
    )
    """The hash of each PATH@VERSION and PATH@VERSION/go.mod, as in go.sum."""


class CargoLock(Strict):
    """A Rust project's pinned crates."""

    crates: dict[_Crate, Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]] = Field(
        default_factory=dict
    )
    """The SHA-256 of each NAME@VERSION, or its commit if it comes from git."""


class NixLock(Strict):
    """A toolchain from Nix, pinned by its store path."""

    path: _StorePath
    revision: str = Field(pattern=r"^[0-9a-f]{40}$")
    """The revision of nixpkgs in flake.lock."""
    versions: dict[str, str]
    """The versions of its programs, by conda-forge's names for them."""
    closure: list[_StorePath]
    """Every store path that the toolchain depends on."""


class WeightsLock(Strict):
    """The hashes of a local model's files, from Hugging Face or the user's disk."""

    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    files: dict[ProjectPath, Sha256] = Field(min_length=1)


class KitLock(_Compact):
    """A kit's request, and the exact packages that it resolved to, dependencies included."""

    request: KitRequest
    conda: dict[str, dict[_CondaFile, Sha256]] = Field(default_factory=dict)
    """The conda packages' files and hashes, by platform."""
    npm: dict[_NpmPlace, NpmPackage] = Field(default_factory=dict)
    pypi: PypiLock | None = None
    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}$")
    nix: dict[str, NixLock] = Field(default_factory=dict)
    """The Nix toolchain, by platform. It takes the place of the requested conda packages."""
    node: NodeLock | None = None
    go: GoLock | None = None
    cargo: CargoLock | None = None
    weights: WeightsLock | None = None
    packages_of: str | None = None
    """The role of an earlier kit with the same packages. Only the file uses this shorthand."""

    @model_validator(mode="after")
    def _answers_its_request(self) -> Self:
        if self.packages_of:
            return self
        missing = [name for name in self.request.npm if name not in self.npm]
        missing += list(self.request.node.files) if self.request.node and not self.node else []
        missing += list(self.request.go.files) if self.request.go and not self.go else []
        missing += list(self.request.cargo.files) if self.request.cargo and not self.cargo else []
        for files in self.conda.values():
            found = conda_versions(files)
            missing += [name for name in self.request.conda if name.lower() not in found]
        for entry in self.nix.values():
            missing += [name for name in self.request.conda if name.lower() not in entry.versions]
        for wheels in self.pypi.wheels.values() if self.pypi else ():
            found = wheel_versions(wheels)
            missing += [name for name in self.request.pypi if project_name(name) not in found]
        if self.request.git and not self.commit:
            missing.append(self.request.git.url)
        if self.request.weights and not self.weights:
            missing.append(self.request.weights.name)
        if missing:
            raise ValueError(f"requested but not locked: {', '.join(sorted(set(missing)))}")
        return self

    def covers(self, platform: str) -> bool:
        """Whether the lock says what to install on a platform."""
        has_conda = not self.request.conda or platform in self.conda or platform in self.nix
        if self.request.python and not (self.pypi and platform in self.pypi.wheels):
            return False
        return has_conda and (not self.request.pypi or bool(self.wheels(platform)))

    def digest(self, platform: str) -> str:
        """Hash what the kit installs on a platform. How the request was worded does not count."""
        packages = self.packages_digest(platform)
        if self.go or self.cargo:
            packages = digest([packages, *(p and p.model_dump() for p in (self.go, self.cargo))])
        if python := self.request.python:
            own = [package.model_dump(exclude_defaults=True) for package in python.own]
            return digest([packages, own])
        return packages

    def packages_digest(self, platform: str) -> str:
        """Hash the kit's third-party packages. Kits with the same hash share a cache folder.

        Go modules and crates have folders of their own, and do not count.
        """
        self._require(platform)
        node = self.node.on(platform) if self.node else None
        # This enters the keys of paid runs. A change to its shape would run them all again.
        content = {
            "conda": self.conda.get(platform),
            "npm": {
                place: [package.version, package.integrity]
                for place, package in self.npm_packages(platform).items()
            },
            "pypi": self.wheels(platform),
            "git": [self.commit, self.request.git.build] if self.request.git else None,
            # A store path is a hash of all its inputs, so it stands for its closure too.
            "nix": self.nix[platform].path if platform in self.nix else None,
            "node": [{p: [e.version, e.integrity] for p, e in node.packages.items()}, node.links]
            if node
            else None,
            "weights": self.weights.files if self.weights else None,
            "conversion": CONVERSION if self.weights and self.pypi else None,
        }
        return digest({name: part for name, part in content.items() if part})

    def versions(self, platform: str) -> dict[str, str]:
        """The exact version of each requested package, and the commit of a git source.

        A name that several ecosystems share is written as "name (npm)".
        """
        self._require(platform)
        conda = self.native_versions(platform)
        wheels = wheel_versions(self.wheels(platform))
        found = [(name, "conda", conda[name.lower()]) for name in self.request.conda]
        found += [(name, "npm", self.npm[name].version) for name in self.request.npm]
        found += [(name, "pypi", wheels[project_name(name)]) for name in self.request.pypi]
        if self.request.git and self.commit:
            found.append((self.request.git.url, "git", self.commit))
        if self.request.weights and self.weights:
            version = self.weights.commit or next(iter(self.weights.files.values()))
            found.insert(0, (self.request.weights.name, "weights", version[:12]))
        if self.request.python:
            found.append(("the project's Python packages", "pypi", f"({len(wheels)})"))
        if self.node:
            count = len(self.node.on(platform).packages)
            found.append(("the project's npm packages", "npm", f"({count})"))
        names = [name for name, _, _ in found]
        return {
            name if names.count(name) == 1 else f"{name} ({ecosystem})": version
            for name, ecosystem, version in found
        }

    def native_versions(self, platform: str) -> dict[str, str]:
        """The version of each package that conda-forge, or Nix, provides."""
        entry = self.nix.get(platform)
        return entry.versions if entry else conda_versions(self.conda.get(platform, {}))

    def npm_packages(self, platform: str) -> dict[str, NpmPackage]:
        """The npm packages that a platform gets, by their folder under node_modules."""
        return _for_platform(self.npm, platform)

    def wheels(self, platform: str) -> dict[str, str]:
        """The wheels that a platform gets, each with its SHA-256."""
        return self.pypi.wheels.get(platform, {}) if self.pypi else {}

    def _require(self, platform: str) -> None:
        if not self.covers(platform):
            names = ", ".join([*self.request.conda, *self.request.pypi]) or "the project"
            raise RefusedError(f"The lock has no {platform} packages for {names}. Run: doit pin")


def conda_versions(files: Mapping[str, str]) -> dict[str, str]:
    """Return each conda package's version, read from its file name."""
    parts = (file.partition("/")[2].rsplit("-", 2) for file in files)
    return {name: version for name, version, _ in parts}


def wheel_versions(wheels: Mapping[str, str]) -> dict[str, str]:
    """Return each PyPI package's version, read from its wheel's file name."""
    return {project_name(wheel.split("-")[0]): wheel.split("-")[1] for wheel in wheels}


def project_name(name: str) -> str:
    """Normalize a PyPI package's name, and drop its extras."""
    return re.sub(r"[-_.]+", "-", name.partition("[")[0]).lower()


def npm_suits(only: Mapping[str, str], platform: str) -> bool:
    """Whether npm installs a package with these `os`, `cpu` and `libc` lists on a platform."""
    here = {"os": "linux", "cpu": NPM_CPU.get(platform, platform), "libc": "glibc"}
    return all(_allows(words.split(), here.get(key, "")) for key, words in only.items())


def _for_platform(packages: Mapping[str, NpmPackage], platform: str) -> dict[str, NpmPackage]:
    """Drop the npm packages that are for other platforms, and those nested inside them."""
    kept: dict[str, NpmPackage] = {}
    for place, package in sorted(packages.items()):
        parent = place.rpartition("/node_modules/")[0]
        if npm_suits(package.only, platform) and (parent in kept or parent not in packages):
            kept[place] = package
    return kept


def _allows(words: list[str], value: str) -> bool:
    if words == ["any"]:
        return True
    wanted = [word for word in words if not word.startswith("!")]
    return f"!{value}" not in words and (not wanted or value in wanted)


CONDA_FORGE, NIX = "conda-forge", "nix"
"""The two sources from which a toolchain can come."""

Hashes = dict[str, str]
"""A SHA-256 for each file or folder, by its path."""


class ScenarioPins(Part):
    """The hashes of a scenario's files and settings, grouped by what reads them."""

    seen: Hashes
    """The hashes of what the agent sees."""
    rules: Hashes
    """The hashes of what an arm's set-up receives."""
    solution: Hashes
    """The hashes of what calibration and the scripted model read."""
    oracle: Hashes
    labels: Hashes
    """The hashes of what only the report and `check` read."""


class ArmPins(Part):
    """The hashes of an arm's files and settings, grouped by what reads them."""

    seen: Hashes
    """The hashes of what the arm's runs read."""
    information: Hashes
    """The settings from which the arm's control is generated."""
    rehearsal: Hashes
    """The hashes of what only the scripted model reads."""
    labels: Hashes
    """The hashes of what only the report reads."""


class Inputs(Part):
    """The part of a lock that comes from the workspace's own files, with no registry."""

    settings: dict[str, str]
    """The settings of the campaign file that every run depends on."""
    models: dict[str, str]
    """Each model with its prices."""
    scenarios: dict[str, ScenarioPins]
    arms: dict[str, ArmPins]
    scorers: Hashes
    ablation: Choice | None = None


class Lock(Part):
    """The content of a campaign's lock file: its input hashes and its kits' exact packages."""

    format: Literal[1]
    inputs: Inputs
    image: str | None = None
    """The digest of the campaign's own Docker image."""
    holdouts: Hashes = Field(default_factory=dict)
    """The hash of each scenario's hold-out tests, where they were given."""
    kits: dict[str, KitLock]
    """The kits by role, such as `agent` or `arm/openspec`."""

    @property
    def provider(self) -> str:
        """Where the toolchain comes from, conda-forge or Nix. Call `for_provider` first."""
        return NIX if self.kits.keys() & _TOOLCHAINS == {toolchain_role(NIX)} else CONDA_FORGE

    def for_provider(self, provider: str) -> "Lock":
        """Drop the other provider's toolchain, so that no key or report depends on it."""
        others = _TOOLCHAINS - {toolchain_role(provider)}
        kits = {role: kit for role, kit in self.kits.items() if role not in others}
        return self.model_copy(update={"kits": kits})


def toolchain_role(provider: str) -> str:
    return f"toolchain/{provider}"


_TOOLCHAINS = {toolchain_role(CONDA_FORGE), toolchain_role(NIX)}


def lock_path(workspace: Path, campaign: str) -> Path:
    return workspace / "pins" / f"{campaign}.lock.json"


def read_lock(path: Path) -> Lock | None:
    """Read a lock file. Return None if it does not exist, and refuse a damaged one."""
    try:
        return _spelled_out(Lock.model_validate(json.loads(path.read_bytes())))
    except FileNotFoundError:
        return None
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not JSON"
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc'])) or 'its content'}: {first['msg']}"
    except KeyError as error:
        cause = f"a kit has the packages of {error}, and no earlier kit has that name"
    except (ValueError, RecursionError):
        cause = "it is not JSON"
    raise RefusedError(
        f"{path} cannot be read: {cause}.\n"
        "Restore it from version control. Or delete it, and every version is resolved again."
    )


def write_lock(path: Path, lock: Lock) -> None:
    fields = _without_repeats(lock).model_dump(mode="json", exclude_defaults=True)
    write_atomically(path, f"{json.dumps(fields, indent=1)}\n".encode())


def _without_repeats(lock: Lock) -> Lock:
    """Shorten a lock for writing: a kit with an earlier kit's packages refers to that kit."""
    kits, distinct = dict(lock.kits), dict[str, KitLock]()
    for role, kit in lock.kits.items():
        if role.startswith(("scenario/", "suite/")):
            packages = kit.model_copy(update={"request": KitRequest()})
            if first := next((r for r, other in distinct.items() if other == packages), None):
                kits[role] = KitLock(request=kit.request, packages_of=first)
            else:
                distinct[role] = packages
    return lock.model_copy(update={"kits": kits})


def _spelled_out(lock: Lock) -> Lock:
    """Undo `_without_repeats`: give every kit its own list of packages."""
    kits: dict[str, KitLock] = {}
    for role, kit in lock.kits.items():
        if kit.packages_of:
            kit = KitLock(**{**dict(kits[kit.packages_of]), "request": kit.request})
        kits[role] = kit
    return lock.model_copy(update={"kits": kits})

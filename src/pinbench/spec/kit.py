"""The models for requesting a kit: the packages that an agent, arm, scenario or suite needs."""

from typing import Annotated, Literal

from pydantic import Field

from pinbench.spec.fields import Argv, Inside, Shape, Strict, git_url_fault, matching

# Installers take a leading dash for an option, a colon or a slash for an address, and these
# endings for a file. Any of them would get around the lock.
_NO_FILE = r"(?!.*\.(?i:tgz|tar|gz|bz2|xz|zip|whl|conda)\s*$)"
_WORD = r"[A-Za-z0-9][\w.-]*"
_NPM_NAME = rf"{_NO_FILE}(@{_WORD}/)?{_WORD}"
_VERSION = rf"{_NO_FILE}(?!.* -\S)[\w^~<>=!*][\w .,^~<>=!*|+-]{{0,127}}"
_NAME_FIX = "Write the name that its registry knows, with the version after the colon."
_VERSION_FIX = "Write one like 1.2.3, a range, or latest. For a repository, use `git`."

VERSION = matching(_VERSION, "a version", _VERSION_FIX)
Version = Annotated[str, VERSION]
NpmVersion = Annotated[
    str, matching(rf"npm:{_NPM_NAME}(@{_VERSION})?|{_VERSION}", "a version", _VERSION_FIX)
]
NpmName = Annotated[str, matching(_NPM_NAME, "an npm package", _NAME_FIX)]
PypiName = Annotated[
    str, matching(rf"{_NO_FILE}{_WORD}(\[{_WORD}(,{_WORD})*\])?", "a PyPI package", _NAME_FIX)
]
CondaName = Annotated[str, matching(rf"{_NO_FILE}\w[\w.+-]*", "a conda package", _NAME_FIX)]
Revision = Annotated[
    str, matching(r"\w[\w./@+-]*", "a revision", "Write a commit, a tag or a branch.")
]
HubRepository = Annotated[
    str, matching(rf"{_WORD}/{_WORD}", "a model on the hub", "Write OWNER/NAME, with no address.")
]
GgufFile = Annotated[
    str,
    matching(
        r"(?!\w+://)[^\x00-\x1f]+\.(?i:gguf)", "a GGUF file", "Write a path that ends in .gguf."
    ),
]
Day = Annotated[str, matching(r"\d{4}-\d\d-\d\d", "a day", "Write one like 2026-03-31.")]
FileHash = Annotated[str, matching(r"[0-9a-f]{64}", "a SHA-256", "Give what sha256sum prints.")]
ProjectName = Annotated[str, matching(_WORD, "a Python package's name", "Write one like my-tool.")]
Requirement = Annotated[
    str,
    matching(
        rf"{_NO_FILE}{_WORD}[^@/\\#\r\n]*",
        "a requirement",
        "Write one like click>=8.1, with no address or file.",
    ),
]


class OwnPackage(Strict):
    """A Python package that is part of the project, and so is imported from /workspace."""

    name: ProjectName
    version: Annotated[str, matching(r"\w[\w.+!-]*", "a version", "Write one like 1.2.3.")]
    folder: Inside = "."
    """The folder that holds its pyproject.toml."""
    paths: list[Inside] = Field(default_factory=lambda: ["."])
    """The project's folders that its modules are imported from, such as src."""
    entry_points: dict[str, dict[str, str]] = Field(default_factory=dict)
    """Its entry points, by group (such as console_scripts) and then by name."""


class PythonProject(Strict):
    """A project's Python environment."""

    files: dict[Inside, FileHash] = Field(default_factory=dict)
    """uv.lock, poetry.lock with pyproject.toml, or requirements files, from a seed or solution."""
    groups: list[str] = Field(default_factory=list)
    """The dependency groups of the lock to install."""
    extras: list[str] = Field(default_factory=list)
    """The project's extras in the lock to install."""
    requires: list[Requirement] = Field(default_factory=list)
    """More packages to install, written as in pyproject.toml."""
    as_of: Day | None = None
    """Unpinned packages get the newest version that existed at the end of this day, in UTC."""
    without: list[ProjectName] = Field(default_factory=list)
    """Packages that are never installed, even if another package needs them."""
    own: list[OwnPackage] = Field(default_factory=list)
    stand_ins: list[Literal["poetry", "pdm", "pipenv"]] = Field(default_factory=list)
    """Package managers whose `run` and `install` commands are imitated offline, as uv's are."""


class NodeProject(Strict):
    """A project's node_modules, and those of its workspace's packages."""

    files: dict[Inside, FileHash] = Field(min_length=1)
    """A lock file, or each package.json, or for Yarn 1 both. A seed or a solution holds them."""
    as_of: Day | None = None
    """With no lock, packages get their newest versions at the end of this day, in UTC."""
    own: dict[NpmName, Inside] = Field(default_factory=dict)
    """The folders of the project's packages. A link to one replaces each installed copy of it."""
    dev_only: list[Inside] = Field(default_factory=list)
    """Packages of a pnpm workspace, such as a website, that get only their devDependencies."""
    hoist: list[str] = Field(default_factory=list)
    """pnpm's publicHoistPattern."""


class CompiledProject(Strict):
    """A Go project's modules, or a Rust project's crates. They are installed compiled."""

    files: dict[Inside, FileHash] = Field(min_length=1)
    """Each go.mod and go.sum, or each Cargo.toml and Cargo.lock. One seed must hold them all."""


class GitSource(Strict):
    """An npm package built from a commit, with that commit's own package-lock.json."""

    url: Annotated[str, Shape(git_url_fault)]
    """Anything `git fetch` accepts. A relative path starts at the workspace."""
    revision: Revision
    """A commit, tag or branch. The lock holds the commit."""
    build: Argv | None = None
    """The build command. It runs in the checkout, offline, after dependencies are installed."""


class Weights(Strict):
    """A local model's files, as the campaign's `local` names them."""

    hub: HubRepository | None = None
    revision: Revision = "main"
    file: GgufFile | None = None

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.hub, self.file]))


class KitRequest(Strict):
    """The packages to install, with the wanted versions. The lock file records the exact ones."""

    npm: dict[NpmName, NpmVersion] = Field(default_factory=dict)
    pypi: dict[PypiName, Version] = Field(default_factory=dict)
    conda: dict[CondaName, Version] = Field(default_factory=dict)
    """Packages from conda-forge."""
    git: GitSource | None = None
    python: PythonProject | None = None
    """The project's Python environment. Only a scenario may have it."""
    node: NodeProject | None = None
    """The project's node_modules. Only a scenario may have it."""
    go: CompiledProject | None = None
    """The project's Go modules. Only a scenario may have them, with Go among its `conda`."""
    cargo: CompiledProject | None = None
    """The project's crates. Only a scenario may have them, with Rust among its `conda`."""
    weights: Weights | None = None
    """A local model's files. pinbench sets this in the lock, from the campaign's `local`."""

"""Tools that a campaign, arm, scenario or suite asks to have installed."""

from typing import Annotated

from pydantic import Field

from pinbench.spec.fields import Argv, Strict
from pinbench.spec.shapes import Shape, git_url_fault, matching

# Installers take a leading dash for an option, a colon or a slash for an address, and these
# endings for a file. Any of them would get around the lock.
_NO_FILE = r"(?!.*\.(?i:tgz|tar|gz|bz2|xz|zip|whl|conda)\s*$)"
_WORD = r"[A-Za-z0-9][\w.-]*"
_NPM_NAME = rf"{_NO_FILE}(@{_WORD}/)?{_WORD}"
_VERSION = rf"{_NO_FILE}(?!.* -\S)[\w^~<>=!*][\w .,^~<>=!*|+-]{{0,127}}"
_NAME_CURE = "Write the name that its registry knows, with the version after the colon."
_VERSION_CURE = "Write one like 1.2.3, a range, or latest. For a repository, use `git`."

VERSION = matching(_VERSION, "a version", _VERSION_CURE)
Version = Annotated[str, VERSION]
NpmVersion = Annotated[
    str, matching(rf"npm:{_NPM_NAME}(@{_VERSION})?|{_VERSION}", "a version", _VERSION_CURE)
]
NpmName = Annotated[str, matching(_NPM_NAME, "an npm package", _NAME_CURE)]
PypiName = Annotated[
    str, matching(rf"{_NO_FILE}{_WORD}(\[{_WORD}(,{_WORD})*\])?", "a PyPI package", _NAME_CURE)
]
CondaName = Annotated[str, matching(rf"{_NO_FILE}\w[\w.+-]*", "a conda package", _NAME_CURE)]
Revision = Annotated[
    str, matching(r"\w[\w./@+-]*", "a revision", "Write a commit, a tag or a branch.")
]


class GitSource(Strict):
    """An npm package built from a commit, with that commit's own package-lock.json."""

    url: Annotated[str, Shape(git_url_fault)]
    """Anything `git fetch` accepts. A relative path starts at the workspace."""
    revision: Revision
    """A commit, tag or branch. The lock holds the commit."""
    build: Argv | None = None
    """Run in the checkout, in a sandbox with no network, once its dependencies are there."""


class KitRequest(Strict):
    """Packages and their wanted versions. The lock holds what they resolved to."""

    npm: dict[NpmName, NpmVersion] = Field(default_factory=dict)
    pypi: dict[PypiName, Version] = Field(default_factory=dict)
    conda: dict[CondaName, Version] = Field(default_factory=dict)
    """Packages from conda-forge."""
    git: GitSource | None = None

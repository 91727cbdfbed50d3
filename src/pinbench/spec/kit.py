"""Tools that a campaign, arm, scenario or suite asks to have installed."""

from pydantic import Field

from pinbench.spec.fields import Argv, Strict


class GitSource(Strict):
    """An npm package built from a commit, with that commit's own package-lock.json."""

    url: str
    """Anything `git fetch` accepts. A relative path starts at the workspace."""
    revision: str
    """A commit, tag or branch. The lock holds the commit."""
    build: Argv | None = None
    """Run in the checkout, in a sandbox with no network, once its dependencies are there."""


class KitRequest(Strict):
    """Packages and their wanted versions. The lock holds what they resolved to."""

    npm: dict[str, str] = Field(default_factory=dict)
    pypi: dict[str, str] = Field(default_factory=dict)
    conda: dict[str, str] = Field(default_factory=dict)
    """Packages from conda-forge."""
    git: GitSource | None = None

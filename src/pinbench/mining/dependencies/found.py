"""What is read of a commit, and what is found in it."""

import posixpath
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pinbench.drafts.draft import File
from pinbench.errors import some
from pinbench.pinning.project.python import MOST_BYTES, reading, sha256
from pinbench.spec.kit import KitRequest
from pinbench.spec.text import decoded, json_object

_MOST_NAMED = 8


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


class Files:
    """A commit's plain files. Only those that are asked for are read."""

    def __init__(self, tree: Mapping[str, File]) -> None:
        self._tree = tree
        self.paths = frozenset(tree)

    def text(self, path: str) -> str | None:
        file = self._tree[path] if path in self.paths else None
        if not file or file.kind not in ("file", "executable") or len(file.content) > MOST_BYTES:
            return None
        return decoded(file.content)

    def toml(self, path: str) -> dict[str, Any]:
        with reading(path):
            return tomllib.loads(self.text(path) or "")

    def json(self, path: str) -> dict[str, Any]:
        with reading(path):
            return json_object(self.text(path) or "{}")

    def hashes(self, paths: Iterable[str]) -> dict[str, str]:
        return {path: sha256(self._tree[path].content) for path in paths}

    def matching(self, pattern: str) -> list[str]:
        return sorted(filter(re.compile(pattern).fullmatch, self.paths))

    def members(self, globs: Iterable[str], manifest: str) -> list[str]:
        """The folders of a workspace's packages. A glob that starts with ! takes some out."""
        found: set[str] = set()
        for glob in globs:
            pattern = re.escape(path_of(glob.removeprefix("!"), manifest))
            pattern = pattern.replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")
            folders = set(map(posixpath.dirname, self.matching(pattern)))
            found = found - folders if glob.startswith("!") else found | folders
        return sorted(folder for folder in found if folder and "node_modules" not in folder)


def path_of(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def some_names(packages: Iterable[str]) -> str:
    return some(sorted(set(packages)), _MOST_NAMED)


def not_installed(reasons: Mapping[str, str]) -> list[str]:
    return [f"{name} is not installed: {reason}." for name, reason in sorted(reasons.items())]

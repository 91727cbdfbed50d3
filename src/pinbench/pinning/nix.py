"""The toolchain that `nix develop` provides: a store path, and all that it refers to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from pinbench.errors import RefusedError, listing
from pinbench.pinning.locked import KitLock, NixLock
from pinbench.pinning.tools import run_tool, wording
from pinbench.spec.kit import KitRequest

TOOLCHAIN_VARIABLE = "PINBENCH_NIX_TOOLCHAIN"
REVISION_VARIABLE = "PINBENCH_NIX_REVISION"

_VERSIONS = "share/pinbench/versions.json"


@dataclass(frozen=True)
class Shell:
    """What the development shell says of its toolchain."""

    path: str
    revision: str

    @classmethod
    def entered(cls) -> "Shell | None":
        path = os.environ.get(TOOLCHAIN_VARIABLE)
        return cls(path, os.environ.get(REVISION_VARIABLE, "")) if path else None

    def pins(self) -> NixLock:
        """Read from the store."""
        try:
            content = Path(self.path, _VERSIONS).read_bytes()
            versions = TypeAdapter(dict[str, str]).validate_json(content)
            NixLock(path=self.path, revision=self.revision, versions=versions, closure=[])
        except (OSError, ValidationError):
            raise RefusedError(
                f"{TOOLCHAIN_VARIABLE} must name a store path that holds {_VERSIONS}, and "
                f"{REVISION_VARIABLE} a commit. They are {self.path!r} and {self.revision!r}.\n"
                "Enter `nix develop` again, or unset them to use conda-forge."
            ) from None
        query = ["nix-store", "--query", "--requisites", self.path]
        closure = run_tool(query, "list the Nix toolchain's paths", cwd=Path("/"), env=os.environ)
        return NixLock(
            path=self.path,
            revision=self.revision,
            versions=versions,
            closure=sorted(closure.splitlines()),
        )


def resolve(
    request: KitRequest, platform: str, shell: Shell | None, old: KitLock | None
) -> KitLock:
    """The shell's toolchain or, outside the shell, the one that is already pinned."""
    entries = dict(old.nix) if old else {}
    entry = entries.get(platform)
    if shell and not (entry and (entry.path, entry.revision) == (shell.path, shell.revision)):
        entry = shell.pins()
    if entry is None:
        raise RefusedError(
            "This execution's runs were made with a toolchain from Nix, and the lock has none for "
            f"{platform}.\nEnter `nix develop`, or start another execution with fresh=yes."
        )
    if unmet := _unmet(request.conda, entry):
        cure = "Change `programs` in flake.nix and enter the shell again, or work outside it."
        raise RefusedError(
            listing("The Nix toolchain is not what the campaign asks for:", unmet, cure)
        )
    # Another platform's entry was held to the old request only.
    entries = {name: each for name, each in entries.items() if not _unmet(request.conda, each)}
    return KitLock(request=request, nix=dict(sorted((entries | {platform: entry}).items())))


def is_present(entry: NixLock) -> bool:
    """Only the store counts, so that no lock can have another folder mounted."""
    store = Path(os.environ.get("NIX_STORE_DIR") or "/nix/store")
    paths = map(Path, [entry.path, *entry.closure])
    return all(path.parent == store and path.exists() for path in paths)


def root_of(entry: NixLock) -> Path:
    if not is_present(entry):
        raise RefusedError(
            f"The toolchain {entry.path} is not in this machine's Nix store.\nTo get it, enter "
            f"`nix develop` with the flake that it came from (nixpkgs {entry.revision[:12]})."
        )
    return Path(entry.path)


def _unmet(wanted: Mapping[str, str], entry: NixLock) -> list[str]:
    return [
        f"{wording({name: version})}: it has {entry.versions.get(name, 'none')}"
        for name, version in wanted.items()
        if name not in entry.versions or not _suits(name, version, entry.versions[name])
    ]


def _suits(name: str, wanted: str, version: str) -> bool:
    """A version is asked for in the same words, whoever provides it."""
    if wanted in ("*", "latest"):
        return True
    import rattler

    from pinbench.pinning.conda import match_spec

    spec = match_spec(name, wanted).version
    try:
        return spec is None or rattler.VersionSpec(spec).matches(rattler.Version(version))
    except rattler.exceptions.InvalidVersionError:
        return False

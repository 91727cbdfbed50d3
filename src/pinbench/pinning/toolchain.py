"""The toolchain that `nix develop` provides: a store path, and all that it refers to.

Packages from conda-forge, through rattler.
"""

import asyncio
import os
import re
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import rattler
from pydantic import TypeAdapter, ValidationError
from rattler import exceptions
from rattler.networking import Client, RetryMiddleware
from rattler.package_streaming import download_to_path

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.pinning.lock import KitLock, NixLock
from pinbench.pinning.tools import GLIBC_MINOR, failure, run_tool, wording
from pinbench.spec.kit import KitRequest
from pinbench.store.records import remove_tree, sha256_of

_DOWNLOADS_AT_ONCE = 8
_T = TypeVar("_T")


def resolve_conda(wanted: Mapping[str, str], platform: str, cache: Path) -> dict[str, str]:
    """The file of each package and dependency, with its SHA-256."""
    specs = [match_spec(name, version) for name, version in wanted.items()]
    solving = rattler.solve(
        [_channel()],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "conda/index", client=_client()),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=_system(platform, wanted),
        channel_relations="disabled",
    )
    files = {}
    for record in _finish(solving, f"resolve {wording(wanted)} from conda-forge for {platform}"):
        if record.sha256 is None:
            raise RefusedError(f"{record.file_name} has no SHA-256. Ask for a later version.")
        files[f"{record.subdir}/{record.file_name}"] = record.sha256.hex()
    return dict(sorted(files.items()))


def install(
    files: Mapping[str, str], platform: str, root: Path, *, mount: str, cache: Path, work: Path
) -> None:
    """Make `root` a prefix that works at `mount`."""

    async def fetch_and_link() -> None:
        client, turns = _client(), asyncio.Semaphore(_DOWNLOADS_AT_ONCE)

        async def record(file: str) -> rattler.RepoDataRecord:
            async with turns:
                archive = await _archive(file, files[file], client, cache, work)
                return await rattler.RepoDataRecord.from_package_archive(archive)

        # Each install unpacks afresh. Files linked from a shared folder of unpacked packages
        # would carry damage from one kit to the next.
        await rattler.install(
            await asyncio.gather(*map(record, files)),
            root,
            cache_dir=work / "unpacked",
            platform=rattler.Subdir(platform),
            execute_link_scripts=False,
            show_progress=False,
            alternative_target_prefix=mount,
        )

    _finish(fetch_and_link(), "install packages from conda-forge")
    remove_tree(work / "unpacked")
    remove_tree(root / "conda-meta")  # It names the host's folders, and an agent could read it.


def match_spec(name: str, version: str) -> rattler.MatchSpec:
    """A bare version stands for all that begin with it: 24 is 24.*."""
    version = "*" if version == "latest" else version.strip()
    if re.fullmatch(r"\d[\w.+!]*", version):
        version += ".*"
    # Anything more could name another channel, or an address.
    if re.fullmatch(r"\w[\w.+-]*", name, re.ASCII) and re.fullmatch(r"[\w.*+!<>=~,| ]+", version):
        try:
            return rattler.MatchSpec(f"{name} {version}")
        except exceptions.InvalidMatchSpecError:
            pass
    raise RefusedError(
        f"conda package {name!r} with version {version!r} is not valid. "
        "Give a name on conda-forge and a version such as 24, 24.16.0, >=22,<25 or latest."
    )


async def _archive(file: str, sha256: str, client: Client, cache: Path, work: Path) -> Path:
    name = file.partition("/")[2]
    kept = cache / "conda/archives" / sha256 / name
    if kept.is_file() and sha256_of(kept) == sha256:
        return kept
    try:
        await download_to_path(client, f"{_channel().base_url.rstrip('/')}/{file}", work / name)
    except Exception as error:
        raise failure(f"download {file} from conda-forge", str(error)) from error
    if (found := sha256_of(work / name)) != sha256:
        said = f"hash mismatch\nlocked   {sha256}\nreceived {found}"
        raise failure(f"install {file} from conda-forge", said)
    kept.parent.mkdir(parents=True, exist_ok=True)
    return (work / name).replace(kept)


def _channel() -> rattler.Channel:
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    try:
        return rattler.Channel(f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge")
    except exceptions.InvalidChannelError as error:
        raise RefusedError(f"CONDA_CHANNEL_ALIAS is not an address: {error}") from error


def _client() -> Client:
    return Client([RetryMiddleware(2)], timeout=600)


def _system(platform: str, wanted: Mapping[str, str]) -> list[rattler.GenericVirtualPackage]:
    if platform.startswith("osx"):
        offered = {"__unix": "0", "__osx": "14.0"}
    else:
        # A sysroot asks the system for a glibc as new as its own, but never loads that one.
        only_sysroot = all(name.startswith("sysroot_") for name in wanted)
        glibc = "99" if only_sysroot else f"2.{GLIBC_MINOR}"
        offered = {"__unix": "0", "__linux": "4.18", "__glibc": glibc}
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in offered.items()
    ]


def _finish(work: Coroutine[Any, Any, _T], doing: str) -> _T:
    try:
        return asyncio.run(work)
    except PinbenchError:
        raise
    except Exception as error:  # rattler's errors have no common base class.
        raise failure(doing, str(error)) from error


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


def resolve_nix(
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

    spec = match_spec(name, wanted).version
    try:
        return spec is None or rattler.VersionSpec(spec).matches(rattler.Version(version))
    except rattler.exceptions.InvalidVersionError:
        return False

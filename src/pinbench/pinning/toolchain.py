"""Native packages: from conda-forge through rattler, or the toolchain of `nix develop`."""

import asyncio
import os
import re
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.pinning.lock import KitLock, NixLock
from pinbench.pinning.tools import GLIBC_MINOR, failure, run_tool, wording
from pinbench.spec.kit import KitRequest
from pinbench.store.records import remove_tree, sha256_of

if TYPE_CHECKING:
    import rattler  # Slow to import, and a build whose kits are installed does not need it.

_DOWNLOADS_AT_ONCE = 8
_T = TypeVar("_T")


def resolve_conda(wanted: Mapping[str, str], platform: str, cache: Path) -> dict[str, str]:
    """Resolve conda packages and their dependencies, and return each file's SHA-256."""
    import rattler

    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _virtual_packages(platform, wanted).items()
    ]
    specs = [_match_spec(name, version) for name, version in wanted.items()]
    solving = rattler.solve(
        [_channel()],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "conda/index", client=_client()),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=system,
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
    """Install conda packages into `root`, as a prefix that works when mounted at `mount`."""
    import rattler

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


def _match_spec(name: str, version: str) -> "rattler.MatchSpec":
    """Parse a conda package's name and version. A bare version is a prefix: 24 means 24.*."""
    import rattler.exceptions

    version = "*" if version == "latest" else version.strip()
    if re.fullmatch(r"\d[\w.+!]*", version):
        version += ".*"
    # Anything more could name another channel, or an address.
    if re.fullmatch(r"\w[\w.+-]*", name, re.ASCII) and re.fullmatch(r"[\w.*+!<>=~,| ]+", version):
        try:
            return rattler.MatchSpec(f"{name} {version}")
        except rattler.exceptions.InvalidMatchSpecError:
            pass
    raise RefusedError(
        f"conda package {name!r} with version {version!r} is not valid. "
        "Give a name on conda-forge and a version such as 24, 24.16.0, >=22,<25 or latest."
    )


async def _archive(
    file: str, sha256: str, client: "rattler.Client", cache: Path, work: Path
) -> Path:
    from rattler.package_streaming import download_to_path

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


def _channel() -> "rattler.Channel":
    import rattler.exceptions

    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    try:
        return rattler.Channel(f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge")
    except rattler.exceptions.InvalidChannelError as error:
        raise RefusedError(f"CONDA_CHANNEL_ALIAS is not an address: {error}") from error


def _client() -> "rattler.Client":
    from rattler.networking import Client, RetryMiddleware

    return Client([RetryMiddleware(2)], timeout=600)


def _virtual_packages(platform: str, wanted: Mapping[str, str]) -> dict[str, str]:
    """Return the versions of the OS and glibc that conda packages may rely on."""
    if platform.startswith("osx"):
        return {"__unix": "0", "__osx": "14.0"}
    # A sysroot asks the system for a glibc as new as its own, but never loads that one.
    only_sysroot = all(name.startswith("sysroot_") for name in wanted)
    glibc = "99" if only_sysroot else f"2.{GLIBC_MINOR}"
    return {"__unix": "0", "__linux": "4.18", "__glibc": glibc}


def _finish(work: Coroutine[Any, Any, _T], doing: str) -> _T:
    try:
        return asyncio.run(work)
    except PinbenchError:
        raise
    except Exception as error:  # rattler's errors have no common base class.
        raise failure(doing, str(error)) from error


_TOOLCHAIN_VARIABLE = "PINBENCH_NIX_TOOLCHAIN"
_REVISION_VARIABLE = "PINBENCH_NIX_REVISION"

_VERSIONS = "share/pinbench/versions.json"


@dataclass(frozen=True)
class Shell:
    """The toolchain that the current `nix develop` shell announces in its variables."""

    path: str
    revision: str

    @classmethod
    def entered(cls) -> "Shell | None":
        path = os.environ.get(_TOOLCHAIN_VARIABLE)
        return cls(path, os.environ.get(_REVISION_VARIABLE, "")) if path else None

    def pins(self) -> NixLock:
        """Read the toolchain's versions and dependencies from the Nix store."""
        try:
            content = Path(self.path, _VERSIONS).read_bytes()
            versions = TypeAdapter(dict[str, str]).validate_json(content)
            entry = NixLock(path=self.path, revision=self.revision, versions=versions, closure=[])
        except (OSError, ValidationError):
            raise RefusedError(
                f"{_TOOLCHAIN_VARIABLE} must name a store path that holds {_VERSIONS}, and "
                f"{_REVISION_VARIABLE} a commit. They are {self.path!r} and {self.revision!r}.\n"
                "Enter `nix develop` again, or unset them to use conda-forge."
            ) from None
        query = ["nix-store", "--query", "--requisites", self.path]
        closure = run_tool(query, "list the Nix toolchain's paths", cwd=Path("/"), env=os.environ)
        return NixLock(**{**dict(entry), "closure": sorted(closure.splitlines())})


def resolve_nix(
    request: KitRequest, platform: str, shell: Shell | None, old: KitLock | None
) -> KitLock:
    """Pin the toolchain of the current Nix shell. Outside a shell, keep the pinned one."""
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
        fix = "Change `programs` in flake.nix and enter the shell again, or work outside it."
        raise RefusedError(
            listing("The Nix toolchain is not what the campaign asks for:", unmet, fix)
        )
    # Another platform's entry was checked only against the old request.
    entries = {name: each for name, each in entries.items() if not _unmet(request.conda, each)}
    return KitLock(request=request, nix=dict(sorted((entries | {platform: entry}).items())))


def is_present(entry: NixLock) -> bool:
    """Whether a toolchain is in the Nix store. Other paths fail, so a lock cannot mount them."""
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
    """Whether a Nix package's version matches `wanted`, which is written in conda's syntax."""
    if wanted in ("*", "latest"):
        return True
    import rattler.exceptions

    spec = _match_spec(name, wanted).version
    try:
        return spec is None or rattler.VersionSpec(spec).matches(rattler.Version(version))
    except rattler.exceptions.InvalidVersionError:
        return False

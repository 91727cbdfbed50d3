"""Packages from conda-forge, through rattler."""

import asyncio
import os
import re
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler import exceptions
from rattler.networking import Client, RetryMiddleware
from rattler.package_streaming import download_to_path

from pinbench.errors import PinbenchError, RefusedError
from pinbench.pinning.toolchain import GLIBC_MINOR
from pinbench.pinning.tools import failure, wording
from pinbench.store.files import remove_tree, sha256_of

_DOWNLOADS_AT_ONCE = 8
_T = TypeVar("_T")


def resolve(wanted: Mapping[str, str], platform: str, cache: Path) -> dict[str, str]:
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

"""Removing the kits and images that nothing uses."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pinbench.errors import RefusedError
from pinbench.pinning import leases
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import Lock
from pinbench.pinning.locked import NPM_CPU
from pinbench.pinning.roles import MOUNTS, kind_of
from pinbench.pinning.scratch import scratch
from pinbench.sandbox.engine import Engine, find_image
from pinbench.sandbox.image import IMAGE_LABEL, IMAGE_NAME, image_name

_KEY = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Removal:
    """One thing that was removed or, in a dry run, would be."""

    kind: Literal["kit", "image", "derivation"]
    name: str
    bytes: int


def prune_kits(
    cache: Path, locks: Iterable[Lock], idle_since: float, *, dry_run: bool
) -> Iterator[Removal]:
    """Those that none of these locks names, and that no build has used after that moment."""
    named = {folder for lock in locks for folder in _folders(cache, lock)}
    for folder in sorted(cache.glob("kits/*")):
        is_ours = _KEY.fullmatch(folder.name) and (folder / "manifest.json").is_file()
        if not is_ours or folder.is_symlink() or folder in named:
            continue
        with leases.idle_since(folder, idle_since) as is_idle:
            if is_idle and folder.exists():
                size = _size(folder)
                if not dry_run:
                    # Renamed first, so that a killed prune leaves no half of a kit.
                    with scratch(cache) as work:
                        folder.rename(work / "unused")
                yield Removal("kit", str(folder), size)


def prune_images(
    cache: Path, locks: Iterable[Lock], idle_since: float, *, dry_run: bool
) -> Iterator[Removal]:
    """Likewise. An engine may serve other users, so only images that this cache has used."""
    named: set[str | None] = set()
    for lock in locks:
        named.add(lock.image)
        for role, kit in lock.kits.items():
            if kind_of(role) == "system":
                named.update(image_name(kit.digest(p)) for p in NPM_CPU if kit.covers(p))
    for record in sorted(cache.glob(f"images/*{leases.SUFFIX}")):
        name = f"{IMAGE_NAME}:{record.stem}"
        if name in named or not _KEY.fullmatch(record.stem):
            continue
        with leases.idle_since(leases.image_record(cache, name), idle_since) as is_idle:
            if is_idle and (removal := _remove_image(name, named, dry_run=dry_run)):
                yield removal


def _remove_image(name: str, named: set[str | None], *, dry_run: bool) -> Removal | None:
    from docker.errors import APIError

    with Engine().client(f"remove the image {name}") as client:
        image = find_image(client, name)
        if not image or image["Id"] in named:
            return None
        if IMAGE_LABEL not in ((image.get("Config") or {}).get("Labels") or {}):
            return None
        try:
            if client.containers(all=True, filters={"ancestor": image["Id"]}):
                return None
            if not dry_run:
                client.remove_image(name)
        except APIError as error:
            # Since we looked, it has gone or a container has taken it.
            if error.status_code in (404, 409):
                return None
            raise
    # While another name leads to it, no space is freed.
    return Removal("image", name, image["Size"] if image["RepoTags"] == [name] else 0)


def _folders(cache: Path, lock: Lock) -> Iterator[Path]:
    toolchains = [kit for role, kit in lock.kits.items() if kind_of(role) == "toolchain"]
    for platform in NPM_CPU:
        for toolchain in toolchains:
            kits = Kits(cache, platform).with_toolchain(toolchain)
            for role, kit in lock.kits.items():
                # The lock may have no entry for this platform.
                with suppress(RefusedError):
                    yield kits.folder(kit, MOUNTS.get(kind_of(role), ""))


def _size(folder: Path) -> int:
    return sum(
        os.lstat(os.path.join(parent, name)).st_size
        for parent, _, names in os.walk(folder)
        for name in names
    )

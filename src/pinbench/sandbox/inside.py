"""What a command finds around it, alike in every sandbox: variables, /etc and mounts."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from pinbench.sandbox.protocol import HOME, TOOLCHAIN, WORKSPACE, Command, Mount, SandboxError

HOSTNAME = "sandbox"
USER = "agent"

_SCRATCH = (HOME, WORKSPACE, "/tmp", "/var/tmp")
_VARIABLES = {
    "HOME": HOME,
    "USER": USER,
    "LOGNAME": USER,
    "SHELL": f"{TOOLCHAIN}/bin/bash",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "DO_NOT_TRACK": "1",
    # In Docker, a mount may seem to be another user's, and git would refuse to work in it.
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.directory",
    "GIT_CONFIG_VALUE_0": "*",
}


def variables(command: Command, system: Mapping[str, str]) -> dict[str, str]:
    """The command's whole environment. `system` holds those of an image."""
    path = [*command.path, f"{TOOLCHAIN}/bin", system.get("PATH", "/usr/bin:/bin")]
    # A command's own PATH, such as /app/bin:$PATH, names the sandbox's folders as $PATH.
    given = command.env.get("PATH", "$PATH").split(":")
    folders = [each for entry in given for each in (path if entry == "$PATH" else [entry])]
    return {**system, **_VARIABLES, **command.env, "PATH": ":".join(folders)}


def etc_files(uid: int, gid: int) -> dict[str, str]:
    """The files of /etc that name the user and the machine."""
    return {
        "passwd": "root:x:0:0::/root:/bin/false\n"
        f"{USER}:x:{uid}:{gid}::{HOME}:{TOOLCHAIN}/bin/bash\n",
        "group": f"root:x:0:\n{USER}:x:{gid}:\n",
        "hosts": f"127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n",
        "hostname": f"{HOSTNAME}\n",
        "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    }


def prepare_mounts(command: Command, toolchain: Path, closure: Sequence[Path] = ()) -> list[Mount]:
    """All of a command's mounts, checked, outer ones first, each with a place to go."""
    mounts: dict[PurePosixPath, Mount] = {}
    needed = (Mount(path, str(path)) for path in closure)
    for mount in (Mount(toolchain, TOOLCHAIN), *needed, *command.mounts):
        target = PurePosixPath(mount.target)
        if target.root != "/" or ".." in target.parts or not target.name or "\0" in mount.target:
            raise SandboxError(f"Cannot mount at {mount.target!r}: give an absolute path below /.")
        if target in mounts:
            raise SandboxError(
                f"Cannot mount both {mounts[target].source} and {mount.source} at {target}."
            )
        try:
            source = Path(os.path.realpath(mount.source, strict=True))
        except OSError as error:
            message = f"Cannot mount {mount.source} at {target}: {error.strerror}."
            raise SandboxError(message) from error
        mounts[target] = replace(mount, source=source, target=str(target))
    for target, mount in mounts.items():
        if outer := next((mounts[parent] for parent in target.parents if parent in mounts), None):
            (_copy_links if mount.copied else _make_place)(outer, mount)
    return [mounts[target] for target in sorted(mounts) if not mounts[target].copied]


def scratch_folders(mounts: Sequence[Mount]) -> list[str]:
    """The folders that are new, empty and writable, because no mount replaces them."""
    return list(_scratch_folders(tuple(mount.target for mount in mounts)))


@lru_cache(maxsize=256)
def _scratch_folders(targets: tuple[str, ...]) -> list[str]:
    # Docker would make the folders on the way to a mount as root's.
    on_the_way = {parent for target in targets for parent in PurePosixPath(target).parents}
    return [
        str(folder)
        for folder in sorted({*map(PurePosixPath, _SCRATCH), *on_the_way})
        if any(map(folder.is_relative_to, _SCRATCH))
        and not any(map(folder.is_relative_to, targets))
    ]


def _copy_links(outer: Mount, inner: Mount) -> None:
    """An agent may have left anything on the way. That costs it the links, and not its score."""
    place = outer.source / PurePosixPath(inner.target).relative_to(outer.target)
    if not outer.writable or os.path.realpath(place) != str(place):
        return
    with suppress(FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError):
        place.mkdir(exist_ok=True)
        for link in inner.source.iterdir():
            with suppress(FileExistsError):
                (place / link.name).symlink_to(link.readlink())


def _make_place(outer: Mount, inner: Mount) -> None:
    """Docker would make it as root, and either sandbox would follow a link that it met."""
    parts = PurePosixPath(inner.target).relative_to(outer.target).parts
    place = outer.source
    for depth, part in enumerate(parts, 1):
        place /= part
        folder = depth < len(parts) or inner.source.is_dir()
        problem = f"Cannot mount {inner.source} at {inner.target}: {place}"
        if place.is_symlink() or (place.exists() and place.is_dir() != folder):
            raise SandboxError(f"{problem} is not a plain {'folder' if folder else 'file'}.")
        if place.exists():
            continue
        if not outer.writable:
            raise SandboxError(f"{problem} must exist, because {outer.target} is read-only.")
        try:
            place.mkdir(exist_ok=True) if folder else place.touch()
        except OSError as error:
            raise SandboxError(f"{problem} could not be made: {error.strerror}.") from error

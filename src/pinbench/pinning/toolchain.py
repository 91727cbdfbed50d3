"""The programs that every sandbox has, and the system that they run on."""

import os
import sys
from collections.abc import Mapping

from pinbench.errors import RefusedError
from pinbench.spec.kit import KitRequest

GLIBC_MINOR = 28
"""Packages must run on glibc 2.28. It is fixed, so that every machine resolves alike."""

# A Docker image may have none of these, so the toolchain brings even the shell's own tools.
_PACKAGES = {
    "bash": "*",
    "bubblewrap": "*",
    "ca-certificates": "*",
    "coreutils": "*",
    "diffutils": "*",
    "findutils": "*",
    "gawk": "*",
    "git": "*",
    "grep": "*",
    "gzip": "*",
    "nodejs": "24",
    "procps-ng": "*",
    "python": "3.12",
    "sed": "*",
    "tar": "*",
}

_BY_CPU = {"x86_64": "linux-64", "aarch64": "linux-aarch64", "arm64": "linux-aarch64"}
_MACOS = {"linux-64": "osx-64", "linux-aarch64": "osx-arm64"}


def sandbox_platform() -> str:
    """The Linux platform of this machine's CPU, by conda's name for it."""
    cpu = os.uname().machine
    if cpu not in _BY_CPU:
        raise RefusedError(f"pinbench needs an x86-64 or 64-bit Arm CPU, and this one is {cpu}.")
    return _BY_CPU[cpu]


def host_platform() -> str:
    """The platform of the programs that run on this machine outside a sandbox."""
    return _MACOS[sandbox_platform()] if sys.platform == "darwin" else sandbox_platform()


def toolchain_request(overrides: Mapping[str, str]) -> KitRequest:
    """The default toolchain, with a campaign's own packages and versions on top."""
    return KitRequest(conda=_PACKAGES | {name.lower(): overrides[name] for name in overrides})


def system_request(platform: str) -> KitRequest:
    """glibc, from which the Docker sandbox assembles an image with no registry."""
    return KitRequest(conda={f"sysroot_{platform}": "2.39"})

"""What all package managers share: a kit's layout, the default toolchain, and error messages."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pinbench.errors import PinbenchError, RefusedError, listing
from pinbench.spec.kit import KitRequest

# Where each kind of package goes in a kit. A conda prefix is the kit's root itself.
_NPM_BIN = "node_modules/.bin"
PYPI_BIN = "pypi/bin"
PYPI_SITE = "pypi/site-packages"
GIT_BIN = "git/bin"
GIT_SOURCE = "git/source"
WEIGHTS = "weights"
NODE_TREE = "node"
"""The kit's folder that mirrors the project's folders, each with its node_modules."""
NODE_LINKS = "node-links"
"""Like NODE_TREE, but with a link for each package. The links are copied into the project."""
NODE_WRITTEN = {"vitest": "dist/tsconfig.tmp.tsbuildinfo"}
"""Files that a package writes in its own folder. Each becomes a link into the sandbox's /tmp."""

PROGRAMS = (GIT_BIN, f"{NODE_TREE}/{_NPM_BIN}", _NPM_BIN, PYPI_BIN, "bin")
"""The folders of a kit that hold programs, in their order on PATH."""

VERSION = 2
"""The version of a kit's layout. Raise it when the same lock gives other files. No run reruns."""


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
    """Return conda's name for Linux on this machine's CPU, such as linux-64."""
    cpu = os.uname().machine
    if cpu not in _BY_CPU:
        raise RefusedError(f"pinbench needs an x86-64 or 64-bit Arm CPU, and this one is {cpu}.")
    return _BY_CPU[cpu]


def host_platform() -> str:
    """Return conda's name for this machine's own OS and CPU, such as osx-arm64."""
    return _MACOS[sandbox_platform()] if sys.platform == "darwin" else sandbox_platform()


def toolchain_request(overrides: Mapping[str, str]) -> KitRequest:
    """Return the default toolchain's packages, with a campaign's overrides applied."""
    return KitRequest(conda=_PACKAGES | {name.lower(): overrides[name] for name in overrides})


def system_request(platform: str) -> KitRequest:
    """Return the request for glibc, from which the default Docker image is built."""
    return KitRequest(conda={f"sysroot_{platform}": "2.39"})


_MOST_LINES = 12

# In this order, since a tool that cannot reach its registry may add that it found nothing.
# Codes count only in capitals: "reconnect" is no ECONN.
_CAUSES: list[tuple[str, type[PinbenchError], str]] = [
    (
        r"ENOSPC|EDQUOT|(?i:no space left|quota exceeded)",
        PinbenchError,
        "The disk is full. Free some space, or set PINBENCH_CACHE to a folder on another disk.",
    ),
    (
        r"EINTEGRITY|(?i:hash mismatch)",
        PinbenchError,
        "The download is not what the lock pins. Check the registry or mirror, and the lock.",
    ),
    (
        r"ECONN|ENOTFOUND|EAI_AGAIN|E\w+UNREACH|TIMEDOUT|_CERT|CERT_|code E5\d\d"
        r"|(?i:error sending request|request failed|could not resolve host|unable to access"
        r"|server error)",
        PinbenchError,
        "The server could not be reached. Check the network, proxy and CA settings, and try again.",
    ),
    (
        r"E404|ETARGET|ERESOLVE|EINVALID|EBADPLATFORM|(?i:no solution found|cannot solve"
        r"|no candidates|404 not found|couldn't find remote ref|needed a single revision"
        r"|does not appear to be a git repository)",
        RefusedError,
        "Check the names and versions.",
    ),
]


def run_tool(argv: Sequence[str | Path], doing: str, *, cwd: Path, env: Mapping[str, str]) -> str:
    """Run a program and return its output. If it fails, the error reads "Could not <doing>"."""
    try:
        done = subprocess.run(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise failure(doing, f"{argv[0]}: {error.strerror}") from error
    if done.returncode:
        said = (done.stderr or done.stdout).decode(errors="replace")
        raise failure(doing, said or f"{Path(argv[0]).name} ended with code {done.returncode}")
    return done.stdout.decode(errors="replace")


def failure(doing: str, said: str) -> PinbenchError:
    """Build the error for a failed tool: its output, and the fix if the cause is a known one."""
    said = re.sub(r"(?<=://)[^/@\s]+@", "***@", said)
    said = re.sub(r"npm error Log files were not written.*", "", said)
    lines = [line.rstrip()[:300] for line in said.splitlines() if line.strip()]
    if len(lines) > _MOST_LINES:
        lines = [*lines[: _MOST_LINES // 2], "...", *lines[-_MOST_LINES // 2 :]]
    for pattern, kind, fix in _CAUSES:
        if re.search(pattern, said):
            return kind(listing(f"Could not {doing}:", lines, fix))
    return PinbenchError(listing(f"Could not {doing}:", lines))


def wording(wanted: Mapping[str, str]) -> str:
    """Format packages and versions for a message: "nodejs 24, git"."""
    return ", ".join(name if v == "*" else f"{name} {v}" for name, v in wanted.items())

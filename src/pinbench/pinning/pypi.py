"""Wheels from PyPI, through uv. Nothing is built, so no package's code runs on the host."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import uv
from packaging import tags
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from pinbench.errors import RefusedError, listing
from pinbench.pinning.tools import GLIBC_MINOR, run_tool
from pinbench.sandbox.protocol import TOOLCHAIN

ARCHIVES = (".whl", ".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz")
"""The endings that make uv read a requirement as a file, not as a package name."""

CPUS = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}
_NAME = r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?"

# These say how to reach an index. uv's other variables would shape the result.
_KEPT = re.compile(
    r"UV_(DEFAULT_INDEX|INDEX.*|EXTRA_INDEX_URL|HTTP_.*|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST"
    r"|KEYRING_PROVIDER|OFFLINE|NO_CONFIG|CONFIG_FILE)"
)

_SHEBANG = f"#!{TOOLCHAIN}/bin/python3\n"
# uv's first line names the host's Python, by way of /bin/sh if the path is long or has a space.
_UV_SHEBANG = re.compile(rb"#!/bin/sh\n'''exec' .*\n' '''\n|#!/.*/python[\d.]*\n")
_LAUNCHER = f"""{_SHEBANG}import os, runpy, site, sys

launcher = os.path.realpath(__file__)
packages = os.path.join(os.path.dirname(os.path.dirname(launcher)), "site-packages")
sys.path[0] = packages
site.addsitedir(packages)
runpy.run_path(os.path.join(packages, "bin", os.path.basename(launcher)), run_name="__main__")
"""


@dataclass(frozen=True)
class Uv:
    """Runs uv on the host, to get wheels for a sandbox's platform and Python, such as "3.12"."""

    python: str
    platform: str
    cache: Path

    def install(self, wheels: Mapping[str, str], site: Path, programs: Path, work: Path) -> None:
        """Unpack exactly these wheels in `site`, with launchers in its sibling `programs`."""
        pins = (
            "{}=={} --hash=sha256:{}\n".format(*wheel.split("-")[:2], sha256)
            for wheel, sha256 in wheels.items()
        )
        (work / "wheels.txt").write_text("".join(pins))
        arguments = ["install", "-r", "wheels.txt", "--require-hashes", "--no-deps"]
        # uv trusts what it has unpacked before, so a shared cache could bring damage back.
        arguments += [f"--target={site}", f"--cache-dir={work / 'uv'}", "--link-mode=hardlink"]
        self.run(arguments, self.platform, "install packages from PyPI", work)
        programs.mkdir()
        for script in site.glob("bin/*"):
            if script.is_file():
                _add_launcher(script, programs / script.name)

    def run(self, arguments: list[str], platform: str, doing: str, work: Path) -> str:
        """Run `uv pip` for a platform, and return its output."""
        env = {k: v for k, v in os.environ.items() if k[:3] != "UV_" or _KEPT.fullmatch(k)}
        if "PIP_INDEX_URL" in env and "UV_INDEX_URL" not in env:
            env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
        (work / "uv.toml").touch()  # uv would look for a project's settings further up.
        argv = [uv.find_uv_bin(), "pip", *arguments, "--only-binary=:all:", "--no-sources"]
        argv += [f"--python={sys.executable}", f"--python-version={self.python}"]
        argv += [f"--python-platform={CPUS[platform]}-manylinux_2_{GLIBC_MINOR}"]
        argv += ["--no-python-downloads", "--quiet", "--color=never"]
        return run_tool(argv, doing, cwd=work, env=env)


def requirements(wanted: Mapping[str, str]) -> list[str]:
    """Turn names and versions into requirement lines. A bare version is exact: `name==1.2`."""
    lines, bad = [], []
    for name, version in wanted.items():
        spec = "" if version in ("latest", "*") else re.sub(r"^(?=\d)", "==", version.strip())
        try:
            lines.append(f"{name}{SpecifierSet(spec)}")
        except InvalidSpecifier:
            spec = "?"
        named = re.fullmatch(rf"{_NAME}(\[{_NAME}(,{_NAME})*\])?", name, re.ASCII)
        is_file = name.endswith(ARCHIVES)
        if not named or is_file or not re.fullmatch(r"[\w.*+!<>=~, -]*", spec, re.ASCII):
            bad.append(f"{name!r}: {version!r}")
    if bad:
        fix = "Give a name and a version such as 1.2.3, 1.2.*, >=1.2,<2 or latest."
        raise RefusedError(listing("These are not packages of PyPI:", bad, fix))
    return lines


@functools.cache
def _ranks(python: str, cpu: str) -> dict[tags.Tag, int]:
    version = tuple(map(int, python.split(".")))
    systems = [f"manylinux_2_{minor}_{cpu}" for minor in range(GLIBC_MINOR, 4, -1)]
    systems += [f"{old}_{cpu}" for old in ("manylinux2014", "manylinux2010", "manylinux1", "linux")]
    interpreter = f"cp{python.replace('.', '')}"
    best_first = [
        *tags.cpython_tags(version, [interpreter], systems),
        *tags.compatible_tags(version, interpreter, systems),
    ]
    return {tag: rank for rank, tag in enumerate(best_first)}


def markers(python: str, platform: str) -> dict[str, str]:
    """Return the values of environment markers, such as `sys_platform`, in a sandbox."""
    return {
        "implementation_name": "cpython",
        "implementation_version": f"{python}.99",
        "os_name": "posix",
        "platform_machine": CPUS[platform],
        "platform_python_implementation": "CPython",
        "platform_release": "6",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": f"{python}.99",
        "python_version": python,
        "sys_platform": "linux",
    }


def best_wheel(
    wheels: Iterable[Mapping[str, Any]], python: str, platform: str
) -> tuple[str, str] | None:
    """Choose the pylock.toml wheel that best fits a platform, and return its name and SHA-256."""
    found, ranks = [], _ranks(python, CPUS[platform])
    for wheel in wheels:
        address = unquote(urlsplit(wheel.get("url", "")).path) or wheel.get("path", "")
        name = wheel.get("name") or address.rpartition("/")[2]
        offered = tags.parse_tag("-".join(name.removesuffix(".whl").split("-")[-3:]))
        if sha256 := wheel.get("hashes", {}).get("sha256"):
            found += [(ranks[tag], name, sha256) for tag in offered if tag in ranks]
    return min(found)[1:] if found else None


def _add_launcher(script: Path, launcher: Path) -> None:
    content = script.read_bytes()
    if shebang := _UV_SHEBANG.match(content):
        script.write_bytes(_SHEBANG.encode() + content[shebang.end() :])
        launcher.write_text(_LAUNCHER)
        launcher.chmod(0o755)
    else:
        launcher.symlink_to(os.path.relpath(script, launcher.parent))

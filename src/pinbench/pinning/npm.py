"""Resolving and installing npm packages, with the toolchain's own npm."""

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pinbench.errors import RefusedError, listing
from pinbench.pinning.lock import NPM_CPU, NPM_NAME, NpmPackage
from pinbench.pinning.tools import failure, run_tool, wording

# The user's settings say how to reach the registry. These override all that shape the result.
_SETTINGS = [
    "--ignore-scripts",
    "--allow-git=none",
    "--global=false",
    "--location=project",
    "--dry-run=false",
    "--force=false",
    "--package-lock=true",
    "--save=true",
    "--lockfile-version=3",
    "--omit-lockfile-registry-resolved=true",
    "--install-strategy=hoisted",
    "--legacy-peer-deps=false",
    "--prefer-dedupe=false",
    "--bin-links=true",
    "--include=dev",
    "--include=optional",
    "--include=peer",
    "--prefer-online",
    "--audit=false",
    "--fund=false",
    "--update-notifier=false",
    "--color=false",
    "--json=false",
    "--loglevel=error",
    "--logs-max=0",
    "--os=linux",
    "--libc=glibc",
]


@dataclass(frozen=True)
class Npm:
    """Runs npm from `prefix` on the host, to get packages for the sandbox's `platform`."""

    prefix: Path
    platform: str
    cache: Path

    def resolve(self, wanted: Mapping[str, str], work: Path) -> dict[str, NpmPackage]:
        """Resolve `wanted`, and return every package by its folder under node_modules."""
        _write(work / "package.json", {"dependencies": dict(sorted(wanted.items()))})
        doing = f"resolve {wording(wanted)} from npm"
        self.run(["install", "--package-lock-only"], doing, work)
        entries = json.loads((work / "package-lock.json").read_bytes())["packages"]
        return {
            place.removeprefix("node_modules/"): _package(place, entry)
            for place, entry in sorted(entries.items())
            if place and not entry.get("inBundle") and not self._is_missing_elsewhere(place, entry)
        }

    def _is_missing_elsewhere(self, place: str, entry: Mapping[str, Any]) -> bool:
        """Whether an entry is another platform's optional binary, which the registry lacks."""
        others = {"darwin", "win32", *NPM_CPU.values()} - {NPM_CPU[self.platform]}
        return entry == {"optional": True} and not others.isdisjoint(re.split(r"[-/]", place))

    def install(self, packages: Mapping[str, NpmPackage], root: Path, work: Path) -> None:
        """Put exactly these packages in root/node_modules."""
        entries = _entries(packages)
        _write(work / "package.json", entries[""])
        _write(work / "package-lock.json", {"lockfileVersion": 3, "packages": entries})
        self.run(["ci"], "install packages from npm", work)
        if missing := [place for place in entries if not (work / place / "package.json").exists()]:
            raise failure("install packages from npm", f"npm left out {', '.join(missing)}")
        (work / "node_modules/.package-lock.json").unlink(missing_ok=True)
        (work / "node_modules").rename(root / "node_modules")

    def describe(self, releases: Collection[str], work: Path) -> dict[str, dict[str, Any]]:
        """Return the registry's `integrity`, `os`, `cpu` and `libc` for each NAME@VERSION."""
        if bad := [r for r in releases if not re.fullmatch(rf"{NPM_NAME}@\d+\.\d+\.[\w.+-]+", r)]:
            raise ValueError(f"{bad[0]!r} is no release")
        _write(file := work / "releases.json", list(releases))
        self.run([], "look up packages in npm", work, Path(__file__).with_name("describe.cjs"))
        return dict(json.loads(file.read_bytes()))

    def run(
        self, arguments: list[str], doing: str, project: Path, script: Path | None = None
    ) -> None:
        """Run npm, or a script that loads it. `--prefix` keeps it from looking further up."""
        env = {name: value for name, value in os.environ.items() if name != "NODE_OPTIONS"}
        env["PATH"] = f"{self.prefix}/bin{os.pathsep}{env.get('PATH', os.defpath)}"
        env["NODE_DISABLE_COMPILE_CACHE"] = "1"
        # By itself, npm takes over a minute to admit that there is no network.
        env.setdefault("npm_config_fetch_retry_mintimeout", "1000")
        env.setdefault("npm_config_fetch_retry_maxtimeout", "5000")
        if "SSL_CERT_FILE" in env:
            env.setdefault("NODE_EXTRA_CA_CERTS", env["SSL_CERT_FILE"])
        program = self.prefix / "lib/node_modules/npm/bin/npm-cli.js"
        npm = [self.prefix / "bin/node", *filter(None, [script]), program]
        places = [f"--prefix={project}", f"--cache={self.cache / 'npm'}"]
        cpu = f"--cpu={NPM_CPU[self.platform]}"
        run_tool([*npm, *arguments, *_SETTINGS, cpu, *places], doing, cwd=project, env=env)


def is_from_registry(name: str, wanted: object) -> bool:
    """Whether a dependency names a registry version, and not a path, URL or repository."""
    version = r"(?!\s*\.|.*\.(tgz|tar|tar\.gz)\s*$)[\w .*+^~<>=|-]+"
    spec = re.compile(rf"npm:{NPM_NAME}(@{version})?|{version}", re.ASCII | re.IGNORECASE)
    is_named = re.fullmatch(NPM_NAME, name, re.ASCII)
    return bool(is_named and isinstance(wanted, str) and spec.fullmatch(wanted))


def check_request(wanted: Mapping[str, str]) -> None:
    """Refuse any requested package that does not come from the npm registry."""
    bad = [f"{name!r}: {v!r}" for name, v in wanted.items() if not is_from_registry(name, v)]
    if bad:
        fix = "Give a name and a version such as 1.2.3, ^1.2 or latest. For a repository, use git."
        raise RefusedError(listing("These are not packages of the npm registry:", bad, fix))


def limits(entry: Mapping[str, Any]) -> dict[str, str]:
    """Return the `os`, `cpu` and `libc` limits of an optional package in package-lock.json."""
    found = {key: entry[key] for key in ("os", "cpu", "libc") if entry.get(key)}
    words = {key: v if isinstance(v, str) else " ".join(v) for key, v in found.items()}
    return words if entry.get("optional") else {}


def _package(place: str, entry: Mapping[str, Any]) -> NpmPackage:
    name = place.rpartition("node_modules/")[2]
    if "resolved" not in entry:
        fields = {
            key: entry[key] for key in ("name", "version", "integrity", "bin") if key in entry
        }
        try:
            return NpmPackage(**fields, only=limits(entry))
        except ValidationError:
            pass
    raise RefusedError(
        f"The npm package {name} cannot be pinned: it does not come from the registry with a "
        "version and a hash. Choose another version of the package that needs it."
    )


def _entries(packages: Mapping[str, NpmPackage]) -> dict[str, dict[str, Any]]:
    """Build package-lock.json entries in which each package depends on those nested in it.

    So the lock need not list who needs whom, and nothing is optional: npm silently skips
    an optional package that it cannot download, such as an agent's own binary.
    """
    entries: dict[str, dict[str, Any]] = {"": {"dependencies": {}}}
    for place, package in sorted(packages.items()):
        folder = f"node_modules/{place}"
        parent, _, name = folder.rpartition("node_modules/")
        spec = f"npm:{package.name}@{package.version}" if package.name else package.version
        entries[parent.rstrip("/")]["dependencies"][name] = spec
        entries[folder] = package.model_dump(exclude={"only"}) | {"dependencies": {}}
    return entries


def _write(path: Path, content: object) -> None:
    path.write_text(json.dumps(content), encoding="utf-8")

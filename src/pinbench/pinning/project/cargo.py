"""A Rust project's crates: pinned and downloaded by `cargo`, and compiled in a sandbox.

Cargo is only ever shown a stand-in for the project: its manifests, with empty source files.
"""

import json
import os
import posixpath
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from pinbench.errors import PinbenchError, RefusedError, some
from pinbench.pinning.lock import CargoLock
from pinbench.pinning.project.compiled import Workshop, put, sources_in
from pinbench.pinning.project.install import DEPENDENCIES
from pinbench.pinning.project.python import inside, reading
from pinbench.pinning.tools import run_tool
from pinbench.sandbox.protocol import Mount
from pinbench.spec.kit import CompiledProject
from pinbench.spec.text import decoded
from pinbench.store.records import digest, remove_tree

MOUNT = "/opt/cargo"

_TARGET = "/tmp/cargo-target"
_EMPTY = "fn main() {}\n"
_MOST_MEMBERS = 12
"""Up to this many, each member's dependencies are also compiled as `cargo test -p` wants them."""

# Cargo needs a home and a target folder that it can write to, so it gets copies of the kit's. The
# target is outside the project, so that no snapshot holds it.
_CARGO = """\
export CARGO_HOME=/tmp/cargo-home CARGO_TARGET_DIR=${{CARGO_TARGET_DIR:-{target}}}
export AR=${{AR:-gcc-ar}} PKG_CONFIG_PATH=${{PKG_CONFIG_PATH:-{compiler}/lib/pkgconfig}}
copy() {{
    if [ ! -e "$2" ] && new=$(mktemp -d); then
        cp -r --preserve=timestamps "$1/." "$new"
        mv -T "$new" "$2" 2> /dev/null || rm -rf "$new"
    fi
}}
copy {mount}/home "$CARGO_HOME"
[[ $1 =~ ^(fmt|metadata|tree|--version)$ ]] || copy {mount}/target "$CARGO_TARGET_DIR"
exec {compiler}/bin/cargo "$@"
"""
_SETTINGS = """
[net]
offline = true

[profile.dev]
debug = false
"""
_USED = "used.jsonl"
_COMPILE = """
cd {root}
exec > {used}
export CARGO_INCREMENTAL=0
for chosen in {choices}; do
    cargo build $chosen --all-targets {options}
    cargo build $chosen {options}
done
cargo check --workspace --all-targets {options}
cargo check --workspace {options}
"""
_OPTIONS = "--keep-going --message-format=json-render-diagnostics"
_HASH = re.compile(r"(?<![0-9a-f])[0-9a-f]{16}(?![0-9a-f])")
"""What Cargo puts in the names of all that it makes for one crate with one set of settings."""
_LONG_AGO = (10**9, 10**9)
_NO_MANIFEST = re.compile(r"failed to read `(.*)/Cargo\.toml`\s+Caused by:\s+No such file")


def _manifests(project: CompiledProject, seed: Path) -> dict[str, dict[str, Any]]:
    """Return each Cargo.toml by its folder, the workspace's root first."""
    found = {}
    for path in sorted(project.files, key=lambda path: (path.count("/"), path)):
        if posixpath.basename(path) == "Cargo.toml":
            with reading(path):
                found[posixpath.dirname(path)] = tomllib.loads(decoded((seed / path).read_bytes()))
    if not found:
        raise RefusedError("`files` under `cargo` must name the project's Cargo.toml.")
    return found


def _named_sources(manifest: Mapping[str, Any]) -> Iterator[str]:
    """Yield the source files that a manifest needs to exist."""
    if isinstance(build := manifest["package"].get("build"), str):
        yield build
    if "lib" in manifest:
        yield manifest["lib"].get("path", "src/lib.rs")
    folders = {"bin": "src/bin", "test": "tests", "bench": "benches", "example": "examples"}
    for kind, folder in folders.items():
        for target in manifest.get(kind, ()):
            yield target.get("path") or f"{folder}/{target['name']}.rs"


def _lay_stand_in(project: CompiledProject, seed: Path, into: Path) -> Path:
    """Write the stand-in, and return its workspace's root.

    It has none of the project's settings for Cargo, which can name a program to run.
    """
    manifests = _manifests(project, seed)
    for path in project.files:
        if posixpath.basename(path) in ("Cargo.toml", "Cargo.lock"):
            put(into / path, (seed / path).read_bytes())
    for source in sources_in(seed, ".rs"):
        put(into / source.relative_to(seed), _EMPTY)
    for folder, manifest in manifests.items():
        with reading(posixpath.join(folder, "Cargo.toml")):
            named = list(_named_sources(manifest)) if "package" in manifest else None
        # The seed lacks the files that the task is to add.
        if named is not None and not (into / folder / "src/main.rs").exists():
            named = named or ["src/lib.rs"]
        for place in filter(None, (inside(folder, path) for path in named or ())):
            if not (into / place.removesuffix(".rs") / "main.rs").exists():
                put(into / place, _EMPTY)
    return into / next(iter(manifests))


def _cargo(host: Path, words: list[str], doing: str, folder: Path) -> str:
    """Run Cargo on this machine, with the user's registries and credentials."""
    env = {**os.environ, "RUSTC": str(host / "bin/rustc"), "RUSTC_WRAPPER": ""}
    env.setdefault("CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS", "fallback")
    try:
        return run_tool([host / "bin/cargo", *words], doing, cwd=folder, env=env)
    except PinbenchError as error:
        if not (missing := _NO_MANIFEST.search(str(error))):
            raise
        place = os.path.relpath(missing[1], folder.resolve())
        raise RefusedError(
            f"Could not {doing}: a Cargo.toml needs the crate in {place}, which the commit lacks. "
            "A task has no submodule's files, and none from outside the repository."
        ) from None


def _packages(root: Path) -> list[dict[str, Any]]:
    with reading("Cargo.lock"):
        return list(tomllib.loads((root / "Cargo.lock").read_text("utf-8-sig"))["package"])


def _crates(root: Path) -> dict[str, str]:
    """Return the checksum, or for one from git the commit, of each crate in a Cargo.lock."""
    found = {
        f"{each['name']}@{each['version']}": each.get("checksum")
        or each["source"].rpartition("#")[2]
        for each in _packages(root)
        if "source" in each
    }
    return dict(sorted(found.items()))


def resolve(project: CompiledProject, seed: Path, host: Path, work: Path) -> CargoLock:
    """Pin the crates of the project's Cargo.lock. What that lacks gets its newest version."""
    root = _lay_stand_in(project, seed, work / "project")
    _cargo(host, ["update", "--workspace"], "resolve the project's crates", root)
    with reading("Cargo.lock"):
        return CargoLock(crates=_crates(root))


def _hold_to(lock: CargoLock, root: Path, host: Path) -> None:
    """Make the stand-in's Cargo.lock list exactly the pinned crates."""
    update, doing = ["update", "--workspace"], "resolve the project's crates"
    _cargo(host, update, doing, root)
    if _crates(root) != lock.crates:
        # A later release has appeared. Cargo prefers any version that its lock file mentions.
        sources = {each["name"]: each["source"] for each in _packages(root) if "source" in each}
        tables = ["version = 3\n"]
        for name, _, version in (crate.partition("@") for crate in lock.crates):
            source = sources.get(name) or max(sources.values(), default="")
            fields = {"name": name, "version": version, "source": source}
            tables += ["[[package]]\n", *(f"{k} = {json.dumps(v)}\n" for k, v in fields.items())]
        put(root / "Cargo.lock", "".join(tables))
        _cargo(host, update, doing, root)
    if others := dict(_crates(root).items() - lock.crates.items()):
        raise RefusedError(
            f"The registry's {some(sorted(others))} is not what the lock pins. "
            "Check the registry or mirror, or delete the lock and run: doit pin"
        )


def install(project: CompiledProject, lock: CargoLock, shop: Workshop) -> None:
    """Download the crates, and compile them for `cargo test`, `build`, `check` and `clippy`."""
    stand_in, crates = shop.work / "project", shop.root / "crates"
    root = _lay_stand_in(project, shop.seed, stand_in)
    _hold_to(lock, root, shop.host)
    vendor = ["vendor", "--locked", "--respect-source-config", "--versioned-dirs", str(crates)]
    sources = _cargo(shop.host, vendor, "download the project's crates", root)
    sources = re.sub(r"(?m)^directory = .*", f'directory = "{MOUNT}/crates"', sources)
    put(shop.root / "home/config.toml", sources + _SETTINGS)
    own = sorted({each["name"] for each in _packages(root) if "source" not in each})
    for name, _, version in (crate.partition("@") for crate in lock.crates):
        if name in own:
            _blank(crates / f"{name}-{version}")
    shop.write_program("cargo", _CARGO.format(mount=MOUNT, target=_TARGET, compiler=DEPENDENCIES))
    for path in project.files:
        if not (stand_in / path).exists():
            put(stand_in / path, (shop.seed / path).read_bytes())
    members = [f"--package={name}" for name in own] if 1 < len(own) <= _MOST_MEMBERS else []
    folder, choices = os.path.relpath(root, stand_in), shlex.join(["--workspace", *members])
    used = f"{_TARGET}/{_USED}"
    script = _COMPILE.format(root=shlex.quote(folder), choices=choices, used=used, options=_OPTIONS)
    # Cargo tells a crate's copies apart by their version, which two commits from git may share.
    from_git = sorted(
        each["source"] for each in _packages(root) if "git+" in each.get("source", "")
    )
    _compile(shop, script, stand_in, digest([str(shop.compiler), own, from_git])[:32])


def _compile(shop: Workshop, script: str, stand_in: Path, project: str) -> None:
    """Compile in the folder that a project's kits share, and copy the dependencies that it used.

    So the next commit's kit compiles only the crates that differ.
    """
    # A build script runs again if a file of its crate is newer than its output.
    for path in (shop.root / "crates").rglob("*"):
        os.utime(path, _LONG_AGO, follow_symlinks=False)
    (shared := shop.cache / "cargo" / project).mkdir(parents=True, exist_ok=True)
    with FileLock(f"{shared}.lock"):
        put(listed := shared / _USED, "")
        shop.compile(script, stand_in, Mount(shared, _TARGET, writable=True))
        # What Cargo made of the project's empty files must never pass for up to date.
        lines = (
            line for line in decoded(listed.read_bytes()).split("\n") if "path+file:" not in line
        )
        hashes = {found for line in lines for found in _HASH.findall(line)}
        for path in list(_made_in(shared)):
            if hashes.isdisjoint(_HASH.findall(path.name)):
                remove = remove_tree if path.is_dir() and not path.is_symlink() else os.unlink
                remove(path)
        shutil.copytree(shared, shop.root / "target", symlinks=True)


def _made_in(folder: Path) -> Iterator[Path]:
    """Yield the files in a target folder, and in place of its files each folder of one crate."""
    for path in folder.iterdir():
        if path.is_symlink() or not path.is_dir() or _HASH.search(path.name):
            yield path
        else:
            yield from _made_in(path)


def _blank(crate: Path) -> None:
    """Empty a published release of the project, which Cargo needs to find but may hold the fix."""
    for path in crate.rglob("*"):
        if path.is_file() and path.name not in ("Cargo.toml", ".cargo-checksum.json"):
            path.write_text(_EMPTY if path.suffix == ".rs" else "")
    listed = crate / ".cargo-checksum.json"
    listed.write_text(json.dumps(json.loads(listed.read_bytes()) | {"files": {}}))

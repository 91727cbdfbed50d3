"""The jars and crates that no kit can bring, taken from folders that the user has filled."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pinbench.errors import RefusedError
from pinbench.sources.draft import File, files_of
from pinbench.sources.suites.polyglot.exercise import Exercise, UnusableError
from pinbench.spec.folder import read_folder
from pinbench.spec.text import read_text

_COORDINATES = re.compile(r"""mplementation\W+([\w.-]+):([\w.-]+):([\w.-]+)["']""")
_BRINGS = {"io.reactivex.rxjava2:rxjava": "org.reactivestreams:reactive-streams:1.0.2"}
_OLDEST = {("mazy-mice", "assertj-core"): [3, 17]}
"""Its tests use AssertJ's assertions for arrays of arrays."""
_OFFLINE = """\
[source.crates-io]
replace-with = "vendored"

[source.vendored]
directory = "vendor"
"""


def jars_for(exercise: Exercise) -> dict[str, File]:
    """Those of java/lib/ that build.gradle names, in any version. JUnit is in the kit."""
    wanted = [":".join(found) for found in _COORDINATES.findall(exercise.text("build.gradle"))]
    wanted += [more for name, more in _BRINGS.items() if any(w.startswith(name) for w in wanted)]
    held = sorted((exercise.track / "lib").glob("*.jar"))
    jars = {}
    for coordinates in (each for each in wanted if not each.startswith("org.junit")):
        _, artifact, version = coordinates.split(":")
        found = [jar for jar in held if re.fullmatch(rf"{re.escape(artifact)}(-\d.*)?", jar.stem)]
        if not found:
            raise UnusableError(f"java/lib/ has no jar of {coordinates}")
        jar = max(found, key=lambda jar: jar.stem == f"{artifact}-{version}")
        oldest = _OLDEST.get((exercise.name, artifact), [])
        if [] < list(map(int, re.findall(r"\d+", jar.stem))) < oldest:
            raise UnusableError(f"java/lib/{jar.name} is too old for it: it names {version}")
        jars[f"lib/{jar.name}"] = File(jar.read_bytes())
    return jars


def crates_for(exercise: Exercise, wanted: Mapping[str, Any]) -> dict[str, File]:
    """The part of rust/vendor/ that these dependencies lead to, and the setting that uses it."""
    if not wanted:
        return {}
    held = {p.parent: _manifest(p) for p in sorted(exercise.track.glob("vendor/*/Cargo.toml"))}
    chosen: set[Path] = set()
    waiting = [(name, need, True) for name, need in wanted.items()]
    while waiting:
        name, need, is_direct = waiting.pop(0)
        need = {"version": need} if isinstance(need, str) else need
        name, version = need.get("package", name), need.get("version", "*")
        found = [
            folder
            for folder, manifest in held.items()
            if manifest["package"]["name"] == name
            and _satisfies(manifest["package"]["version"], version)
        ]
        # `cargo vendor` has left out only what the features in use do not need.
        if is_direct and not found:
            raise UnusableError(f"rust/vendor/ has no crate {name} {version}")
        for folder in set(found) - chosen:
            chosen.add(folder)
            waiting += [(*each, False) for each in _dependencies(held[folder])]
    files = {".cargo/config.toml": File(_OFFLINE.encode())}
    for folder in sorted(chosen):
        files |= files_of(read_folder(folder), f"vendor/{folder.name}")
    return files


def _manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = tomllib.loads(read_text(path))
        if all(isinstance(manifest["package"][key], str) for key in ("name", "version")):
            return manifest
    except (ValueError, LookupError, TypeError):
        pass
    raise RefusedError(f"{path} gives no crate's name and version. Run `cargo vendor` again.")


def _dependencies(manifest: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for table in (manifest, *manifest.get("target", {}).values()):
        for kind in ("dependencies", "build-dependencies"):
            yield from table.get(kind, {}).items()


def _satisfies(version: str, requirement: str) -> bool:
    """By Cargo's default rule. Any other kind of requirement is left for Cargo to judge."""
    if not re.fullmatch(r"\^?\d+(\.\d+){0,2}", requirement):
        return True
    least, have = (
        [int(n) for n in re.findall(r"\d+", each)[:3]] for each in (requirement, version)
    )
    fixed = next((place + 1 for place, number in enumerate(least) if number), len(least))
    return have[:fixed] == least[:fixed] and have >= least

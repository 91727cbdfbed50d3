"""Finding a Node project's packages, Node version and build, from its lock or its manifests."""

import functools
import operator
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import yaml

from pinbench.errors import RefusedError
from pinbench.mining.languages.protocol import (
    Dependencies,
    Files,
    OptionalSet,
    not_installed,
    path_of,
    some_names,
)
from pinbench.pinning.npm import is_from_registry
from pinbench.pinning.project.bun import BUN_LOCK
from pinbench.pinning.project.node import (
    LOCKS,
    NOT_IN_REGISTRY,
    PNPM_LOCK,
    read_node_lock,
    unfetchable,
)
from pinbench.pinning.project.yarn import YARN_LOCK, is_berry
from pinbench.pinning.tools import toolchain_request
from pinbench.spec.kit import KitRequest, NodeProject
from pinbench.spec.text import value_at

_DEFAULT = int(toolchain_request({}).conda["nodejs"])
_MAJORS = (_DEFAULT, 22, 26, 20, 25, 18)
"""The major versions of Node that can be installed, the preferred one first."""
_BOUND = re.compile(r"(>=|<=|>|<|)[\s=^~v]*(\d+)((?:\.[\dx*]+)*)")

_Manifests = Mapping[str, Mapping[str, Any]]
_SITE = re.compile(r"(.*/)?(docs?|documentation|website|site|www|storybook)([-_][^/]*)?")
_BINARY_LOCK = "bun.lockb"
_NEWEST_PNPM = 11
"""The newest usable pnpm. Later ones are native programs that need their install script."""
_NEEDS_NO_SCRIPT = {"esbuild", "@biomejs/biome", "core-js", "core-js-pure", "@swc/core", "msw"}


def node_dependencies(files: Files, day: str, also: Collection[OptionalSet]) -> Dependencies:
    if files.text("package.json") is None:
        return Dependencies()
    root, settings = files.json("package.json"), _pnpm_settings(files)
    globs = settings.get("packages") or root.get("workspaces") or []
    globs = globs.get("packages", []) if isinstance(globs, dict) else globs
    folders = [".", *files.members(globs, "package.json")]
    manifests = {folder: files.json(path_of(folder, "package.json")) for folder in folders}
    pnpm, warnings = _pnpm_version(files, root), list[str]()
    # A private package is not published, so one of its name in the registry is somebody else's.
    own = {
        manifest["name"]: folder
        for folder, manifest in manifests.items()
        if is_from_registry(manifest.get("name", ""), "*") and not manifest.get("private")
    }
    project = _locked(files, manifests, own, _hoisted(files, settings, pnpm), warnings)
    if project is None:
        if _BINARY_LOCK in files.paths:
            warnings.append(
                f"{_BINARY_LOCK} is not read, unlike the {BUN_LOCK} of Bun 1.2 and later. "
                "Versions are those of each commit's day."
            )
        members = {manifest.get("name", "") for manifest in manifests.values()}
        lost = [name for each in manifests.values() for name in unfetchable(each, members)]
        warnings += not_installed(dict.fromkeys(lost, NOT_IN_REGISTRY))
        paths = [path_of(folder, "package.json") for folder in folders]
        project = NodeProject(files=files.hashes(paths), as_of=day, own=own)
    node = _node_version(files, value_at(root, "engines.node") or "", warnings)
    # Berry runs nothing without the state of an install of its own, so Yarn 1 runs its scripts.
    npm = {"pnpm": pnpm, "yarn": "1" if YARN_LOCK in project.files else None}
    conda = {"nodejs": node, "bun": "1" if {BUN_LOCK, _BINARY_LOCK} & files.paths else None}
    request = KitRequest(
        npm={name: version for name, version in npm.items() if version},
        conda={name: version for name, version in conda.items() if version},
        node=project,
    )
    return Dependencies(request, build=_build(files, manifests, bool(pnpm)), warnings=warnings)


def _locked(
    files: Files, manifests: _Manifests, own: dict[str, str], hoist: list[str], warnings: list[str]
) -> NodeProject | None:
    if not (path := next((name for name in LOCKS if files.text(name) is not None), None)):
        return None
    is_pnpm = path == PNPM_LOCK
    sites = [f for f, m in manifests.items() if is_pnpm and m.get("private") and _SITE.fullmatch(f)]
    text = files.text(path) or ""
    is_classic = path == YARN_LOCK and not is_berry(text)
    others = [path_of(folder, "package.json") for folder in manifests if is_classic]
    project = NodeProject(
        files=files.hashes([path, *others]), own=own, dev_only=sites, hoist=hoist if is_pnpm else []
    )
    try:
        texts = tuple((other, files.text(other) or "") for other in others)
        warnings += _lock_warnings(path, text, project.model_dump_json(), texts)
    except RefusedError as error:
        warnings.append(f"{error} Versions are those of each commit's day.")
        return None
    return project


# Many commits have the same lock, and a large one takes a second to read.
@functools.lru_cache(maxsize=4)
def _lock_warnings(
    path: str, text: str, asked: str, manifests: tuple[tuple[str, str], ...]
) -> tuple[str, ...]:
    project = NodeProject.model_validate_json(asked)
    tree = read_node_lock(path, text, project, dict(manifests))
    named = {
        "These releases of the project are replaced by links to /workspace": tree.replaced,
        "These websites get only their devDependencies": project.dev_only,
        "The patches of these packages are not applied": tree.patched,
        "The install scripts of these packages do not run": tree.scripted - _NEEDS_NO_SCRIPT,
    }
    notes = [f"{words}: {some_names(names)}." for words, names in named.items() if names]
    return *not_installed(tree.left_out), *notes


def _pnpm_settings(files: Files) -> Mapping[str, Any]:
    try:
        return yaml.safe_load(files.text("pnpm-workspace.yaml") or "") or {}
    except yaml.YAMLError as error:
        raise ValueError("pnpm-workspace.yaml is not YAML") from error


def _pnpm_version(files: Files, root: Mapping[str, Any]) -> str | None:
    if found := re.match(r"pnpm@((\d+)\.\d+\.\d+)", str(root.get("packageManager"))):
        return found[1] if int(found[2]) <= _NEWEST_PNPM else str(_NEWEST_PNPM)
    if {PNPM_LOCK, "pnpm-workspace.yaml"} & files.paths:
        return "8" if re.match(r"lockfileVersion: '?6", files.text(PNPM_LOCK) or "") else "10"
    return None


def _hoisted(files: Files, settings: Mapping[str, Any], pnpm: str | None) -> list[str]:
    npmrc = files.text(".npmrc") or ""
    is_flat = re.search(r"(?m)^(shamefully-hoist\s*=\s*true|node-linker\s*=\s*hoisted)", npmrc)
    if is_flat or settings.get("shamefullyHoist") or settings.get("nodeLinker") == "hoisted":
        return ["*"]
    patterns = re.findall(r"""(?m)^public-hoist-pattern(?:\[\])?\s*=\s*["']?([^\s"']+)""", npmrc)
    is_old = pnpm and int(pnpm.partition(".")[0]) < 10
    usual = ["*eslint*", "*prettier*"] if is_old else []
    return settings.get("publicHoistPattern") or patterns or usual


def _build(files: Files, manifests: _Manifests, has_pnpm: bool) -> list[str] | None:
    """Return the build command if a package's entry files are missing. Tests may not need it."""
    unbuilt = [
        folder
        for folder, manifest in manifests.items()
        if value_at(manifest, "scripts.build") and _is_unbuilt(files, folder, manifest)
    ]
    if not unbuilt:
        return None
    if value_at(manifests["."], "scripts.build"):
        return ["pnpm" if has_pnpm else "npm", "run", "build"]
    if has_pnpm:
        return ["pnpm", "--recursive", *(f"--filter=./{folder}" for folder in unbuilt), "build"]
    return ["npm", "run", "build", *(f"--workspace={folder}" for folder in unbuilt)]


def _is_unbuilt(files: Files, folder: str, manifest: Mapping[str, Any]) -> bool:
    entries = _strings([manifest.get(key) for key in ("exports", "main", "bin")])
    paths = [path_of(folder, entry) for entry in entries if "*" not in entry]
    return any(files.paths.isdisjoint([p, f"{p}.js", f"{p}/index.js"]) for p in paths)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _node_version(files: Files, engines: str, warnings: list[str]) -> str | None:
    """Return the major version of Node to install, or None if the toolchain's will do."""
    written = files.text(".nvmrc") or files.text(".node-version") or ""
    wish = [int(major) for major in re.findall(r"\Av?(\d+)", written.strip())]
    allowed = [major for major in _MAJORS if _allows(engines, major)]
    chosen = next((major for major in [*wish, *allowed] if major in allowed), _DEFAULT)
    if not allowed or wish not in ([], [chosen]):
        warnings.append(
            f"The project asks for Node {wish[0] if wish else engines}. It gets {chosen}."
        )
    return None if chosen == _DEFAULT else str(chosen)


def _allows(ranges: str, major: int) -> bool:
    """Whether the last release of a major version is likely to be in an npm range."""
    alternatives = (re.sub(r"(\S+)\s+-\s+(\S+)", r">=\1 <=\2", each) for each in ranges.split("||"))
    return any(all(_within(major, *bound) for bound in _BOUND.findall(a)) for a in alternatives)


def _within(major: int, sign: str, bound: str, rest: str) -> bool:
    above = operator.ge if rest else operator.gt
    compare = {">=": operator.ge, ">": above, "<": operator.lt, "<=": operator.le, "": operator.eq}
    return bool(compare[sign](major, int(bound)))

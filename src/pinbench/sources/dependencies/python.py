"""A Python project's environment: from uv.lock, requirements files or its manifest."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Literal

from packaging.specifiers import SpecifierSet

from pinbench.errors import RefusedError
from pinbench.pinning.locked import project_name, wheel_versions
from pinbench.pinning.project.python import UV_LOCK
from pinbench.pinning.project.requirements import from_index, read_requirements, without_address
from pinbench.pinning.project.uv_lock import UvLock
from pinbench.pinning.toolchain import sandbox_platform, toolchain_request
from pinbench.sources.dependencies.found import Dependencies, Files, not_installed, some_names
from pinbench.sources.dependencies.manifest import MANIFESTS, Manifest, read_manifest
from pinbench.spec.documents import value_at
from pinbench.spec.kit import KitRequest, PythonProject

OptionalSet = tuple[Literal["group", "extra"], str]
"""A dependency group or an extra, by its name."""

_DEFAULT = toolchain_request({}).conda["python"]
_OTHERS = ("3.13", "3.11", "3.14", "3.10", "3.15")
_WORK = r"dev|develop|development|tests?|testing|lint|linting|typing|types?|mypy|format|style|ci"
_FOR_WORK = re.compile(_WORK)
_FOR_DOCS = re.compile(r"docs?|documentation")
_REQUIREMENTS = (
    rf"(({_WORK})[-_])?requirements([-_.]({_WORK}))?\.txt"
    rf"|requirements/({_WORK}|base|main|common|prod)\.txt|tests?/requirements\.txt"
)
_UNREAD_LOCKS = ("poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml")


def python_dependencies(files: Files, day: str, also: Collection[OptionalSet] = ()) -> Dependencies:
    has_tests = bool(files.matching(r"(.*/)?(test_[^/]*|[^/]*_test)\.py"))
    declares = {UV_LOCK, *MANIFESTS} & files.paths or files.matching(_REQUIREMENTS)
    if not declares and (not has_tests or "package.json" in files.paths):
        return Dependencies()
    root, warnings = read_manifest(files, "."), list[str]()
    python = _python(root.python, files.text(".python-version") or "", warnings)
    if (lock := files.text(UV_LOCK)) is not None:
        project = _locked(files, UvLock(lock), python, day, also, warnings)
    else:
        project = _unlocked(files, root, day, also, warnings)
    for package in project.own:
        inner = "" if package.folder == "." else re.escape(f"{package.folder}/")
        if files.matching(rf"{inner}(Cargo\.toml|meson\.build|CMakeLists\.txt|.*\.pyx)"):
            warnings.append(f"{package.name} may have compiled parts, and they are not built.")
    toolchain = {} if python == _DEFAULT else {"python": python}
    return Dependencies(KitRequest(python=project), toolchain, warnings=warnings)


def packages_in(files: Files, project: PythonProject, toolchain: Mapping[str, str]) -> set[str]:
    """The packages that a kit is known to get before anything is resolved."""
    names = _names([*project.requires, *(package.name for package in project.own)])
    if (lock := files.text(UV_LOCK)) is not None:
        return names | _selected(UvLock(lock), project.groups, project.extras, toolchain)
    return names | {
        project_name(r.name) for r in read_requirements(project.files, files.text).wanted
    }


def optional_sets(files: Files, toolchain: Mapping[str, str]) -> dict[OptionalSet, set[str]]:
    """The packages that each of the project's groups and extras brings."""
    found: dict[OptionalSet, set[str]] = {}
    if (text := files.text(UV_LOCK)) is None:
        root = read_manifest(files, ".")
        found |= {("group", name): _names(lines) for name, lines in root.groups.items()}
        return found | {("extra", name): _names(lines) for name, lines in root.extras.items()}
    lock = UvLock(text)
    for name in lock.groups:
        with suppress(RefusedError):
            found["group", name] = _selected(lock, [name], [], toolchain)
    for name in lock.extras:
        with suppress(RefusedError):
            found["extra", name] = _selected(lock, [], [name], toolchain)
    return found


def _selected(
    lock: UvLock, groups: list[str], extras: list[str], toolchain: Mapping[str, str]
) -> set[str]:
    found = lock.select(groups, extras, toolchain.get("python", _DEFAULT), sandbox_platform())
    return set(wheel_versions(found.wheels))


def _names(requirements: Iterable[str]) -> set[str]:
    return {project_name(re.split(r"[^\w.-]", line)[0]) for line in requirements}


def _python(allowed: str, preferred: str, warnings: list[str]) -> str:
    """The default wherever the project allows it, since a campaign has one Python for all."""
    wish = re.findall(r"(?m)^\D*(3\.\d+)", preferred)[:1]
    for version in [_DEFAULT, *wish, *_OTHERS] if allowed else [*wish, _DEFAULT]:
        if version in (_DEFAULT, *_OTHERS) and SpecifierSet(allowed).contains(f"{version}.99"):
            return version
    warnings.append(f"The project needs Python {allowed}. It gets {_DEFAULT}.")
    return _DEFAULT


def _locked(
    files: Files,
    lock: UvLock,
    python: str,
    day: str,
    also: Collection[OptionalSet],
    warnings: list[str],
) -> PythonProject:
    usual = value_at(files.toml("pyproject.toml"), "tool.uv.default-groups") or []
    groups = [
        name
        for name in lock.groups
        if _FOR_WORK.fullmatch(name)
        or ("group", name) in also
        or ((usual == "all" or name in usual) and not _FOR_DOCS.fullmatch(name))
    ]
    extras = [name for name in lock.extras if _FOR_WORK.fullmatch(name) or ("extra", name) in also]
    found = lock.select(groups, extras, python, sandbox_platform())
    warnings += not_installed(found.left_out)
    manifests = [read_manifest(files, folder) for folder in sorted(found.folders.values())]
    has_pytest = "pytest" in wheel_versions(found.wheels) or "pytest" in found.folders
    return PythonProject(
        files=files.hashes([UV_LOCK]),
        groups=groups,
        extras=extras,
        requires=[] if has_pytest else ["pytest"],
        as_of=None if has_pytest else day,
        own=[manifest.own() for manifest in manifests if manifest.name],
    )


def _unlocked(
    files: Files, root: Manifest, day: str, also: Collection[OptionalSet], warnings: list[str]
) -> PythonProject:
    for name in sorted(files.paths.intersection(_UNREAD_LOCKS)):
        warnings.append(f"{name} is not read. Versions are those of each commit's day.")
    listed = read_requirements(files.matching(_REQUIREMENTS), files.text)
    warnings += [f"Passed over: {line}." for line in listed.passed_over]
    settings = value_at(files.toml("pyproject.toml"), "tool.uv")
    folders = [
        *listed.folders,
        *files.members(value_at(settings, "workspace.members"), MANIFESTS[0]),
    ]
    manifests = [root, *(read_manifest(files, f) for f in dict.fromkeys(folders) if f != ".")]
    own = {project_name(manifest.name): manifest for manifest in manifests if manifest.name}
    lines = [line for manifest in manifests for line in manifest.requires]
    for manifest in manifests:
        lines += [
            n for extra in listed.folders.get(manifest.folder, ()) for n in _of(manifest, extra)
        ]
    for kind, sets in (("group", root.groups), ("extra", root.extras)):
        for name, needs in sets.items():
            lines += needs if _FOR_WORK.fullmatch(name) or (kind, name) in also else []
    sources = value_at(settings, "sources")
    foreign = [n for n, source in sources.items() if {"git", "url", "path"} & set(map(str, source))]
    without = sorted({*map(project_name, foreign)} - own.keys())
    if without:
        warnings.append(f"Not installed, as they come from git or a file: {some_names(without)}.")
    requires = _from_index(lines, own, warnings)
    pinned = {project_name(r.name) for r in listed.wanted if str(r.specifier).startswith("==")}
    names = _names(requires)
    if "pytest" not in {*names, *own, *(project_name(r.name) for r in listed.wanted)}:
        requires, names = sorted([*requires, "pytest"], key=str.lower), names | {"pytest"}
    is_compiled = any(re.search(r"# via|--hash", files.text(path) or "") for path in listed.files)
    all_named = names | {project_name(r.name) for r in listed.wanted}
    return PythonProject(
        files=files.hashes(listed.files),
        requires=requires,
        as_of=None if is_compiled and all_named <= pinned else day,
        without=without,
        own=[manifest.own() for manifest in own.values()],
    )


def _of(manifest: Manifest, extra: str) -> Sequence[str]:
    same = (
        needs
        for name, needs in manifest.extras.items()
        if project_name(name) == project_name(extra)
    )
    return next(same, ())


def _from_index(
    lines: Iterable[str], own: Mapping[str, Manifest], warnings: list[str]
) -> list[str]:
    """The requirements, with what the project's extras need in place of the project itself."""
    found, seen, pending = set(), set(), list(lines)
    while pending:
        if (line := pending.pop()) in seen:
            continue
        seen.add(line)
        if not (need := from_index(line)):
            warnings.append(f"`{without_address(line)}` is not installed: it is not from PyPI.")
        elif manifest := own.get(project_name(need.name)):
            pending += [more for extra in need.extras for more in _of(manifest, extra)]
        else:
            found.add(str(need))
    return sorted(found, key=lambda line: (line.lower(), line))

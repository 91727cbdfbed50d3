"""A Python project's environment: from uv.lock, requirements files or its manifest."""

import re
from collections.abc import Iterable, Mapping, Sequence

from packaging.specifiers import SpecifierSet

from pinbench.pinning.locked import project_name, wheel_versions
from pinbench.pinning.project.python import UV_LOCK
from pinbench.pinning.project.requirements import from_index, read_requirements, without_address
from pinbench.pinning.project.uv_lock import UvLock
from pinbench.pinning.toolchain import sandbox_platform, toolchain_request
from pinbench.sources.dependencies.found import Dependencies, Files, not_installed, some_names
from pinbench.sources.dependencies.manifest import MANIFESTS, Manifest, read_manifest
from pinbench.spec.documents import value_at
from pinbench.spec.kit import KitRequest, PythonProject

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


def python_dependencies(files: Files, day: str) -> Dependencies:
    has_tests = bool(files.matching(r"(.*/)?(test_[^/]*|[^/]*_test)\.py"))
    declares = {UV_LOCK, *MANIFESTS} & files.paths or files.matching(_REQUIREMENTS)
    if not declares and (not has_tests or "package.json" in files.paths):
        return Dependencies()
    root, warnings = read_manifest(files, "."), list[str]()
    python = _python(root.python, files.text(".python-version") or "", warnings)
    if (lock := files.text(UV_LOCK)) is not None:
        project = _locked(files, UvLock(lock), python, day, warnings)
    else:
        project = _unlocked(files, root, day, warnings)
    for package in project.own:
        inner = "" if package.folder == "." else re.escape(f"{package.folder}/")
        if files.matching(rf"{inner}(Cargo\.toml|meson\.build|CMakeLists\.txt|.*\.pyx)"):
            warnings.append(f"{package.name} may have compiled parts, and they are not built.")
    toolchain = {} if python == _DEFAULT else {"python": python}
    return Dependencies(KitRequest(python=project), toolchain, warnings=warnings)


def _python(allowed: str, preferred: str, warnings: list[str]) -> str:
    """The default wherever the project allows it, since a campaign has one Python for all."""
    wish = re.findall(r"(?m)^\D*(3\.\d+)", preferred)[:1]
    for version in [_DEFAULT, *wish, *_OTHERS] if allowed else [*wish, _DEFAULT]:
        if version in (_DEFAULT, *_OTHERS) and SpecifierSet(allowed).contains(f"{version}.99"):
            return version
    warnings.append(f"The project needs Python {allowed}. It gets {_DEFAULT}.")
    return _DEFAULT


def _locked(
    files: Files, lock: UvLock, python: str, day: str, warnings: list[str]
) -> PythonProject:
    usual = value_at(files.toml("pyproject.toml"), "tool.uv.default-groups") or []
    groups = [
        name
        for name in lock.groups
        if _FOR_WORK.fullmatch(name)
        or ((usual == "all" or name in usual) and not _FOR_DOCS.fullmatch(name))
    ]
    extras = list(filter(_FOR_WORK.fullmatch, lock.extras))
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


def _unlocked(files: Files, root: Manifest, day: str, warnings: list[str]) -> PythonProject:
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
    for name, needs in [*root.groups.items(), *root.extras.items()]:
        lines += needs if _FOR_WORK.fullmatch(name) else []
    sources = value_at(settings, "sources")
    foreign = [n for n, source in sources.items() if {"git", "url", "path"} & set(map(str, source))]
    without = sorted({*map(project_name, foreign)} - own.keys())
    if without:
        warnings.append(f"Not installed, as they come from git or a file: {some_names(without)}.")
    requires = _from_index(lines, own, warnings)
    pinned = {project_name(r.name) for r in listed.wanted if str(r.specifier).startswith("==")}
    names = {project_name(re.split(r"[^\w.-]", line)[0]) for line in requires}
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

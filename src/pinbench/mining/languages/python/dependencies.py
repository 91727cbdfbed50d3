"""Finding a Python project's packages, from its lock, requirements files or its manifests."""

import ast
import configparser
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from packaging.specifiers import SpecifierSet

from pinbench.errors import RefusedError
from pinbench.mining.languages.protocol import (
    Dependencies,
    Files,
    OptionalSet,
    not_installed,
    path_of,
    some_names,
)
from pinbench.pinning.lock import project_name, wheel_versions
from pinbench.pinning.project.poetry import POETRY_LOCK, default_groups
from pinbench.pinning.project.python import (
    UV_LOCK,
    UvLock,
    from_index,
    inside,
    lock_in,
    read_requirements,
    reading,
    without_address,
)
from pinbench.pinning.tools import sandbox_platform, toolchain_request
from pinbench.spec.kit import KitRequest, OwnPackage, PythonProject
from pinbench.spec.text import value_at

_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
_UNKNOWN_VERSION = "9999.0.dev0"
"""Stands for a version that only git or a build could tell. It meets any lower bound."""

_SCRIPTS = {"scripts": "console_scripts", "gui-scripts": "gui_scripts"}
_VERSION = re.compile(r"""(?m)^(?:__version__|VERSION|version)\b[^=\n]*=\s*["'](\d[\w.+!-]*)["']""")

_DEFAULT = toolchain_request({}).conda["python"]
_OTHERS = ("3.13", "3.11", "3.14", "3.10", "3.15")
_WORK = r"dev|develop|development|tests?|testing|lint|linting|typing|types?|mypy|format|style|ci"
_FOR_WORK = re.compile(_WORK)
_FOR_DOCS = re.compile(r"docs?|documentation")
_REQUIREMENTS = (
    rf"(({_WORK})[-_])?requirements([-_.]({_WORK}))?\.txt"
    rf"|requirements/({_WORK}|base|main|common|prod)\.txt|tests?/requirements\.txt"
)
_UNREAD_LOCKS = ("pdm.lock", "Pipfile.lock", "pylock.toml")


@dataclass
class _Manifest:
    """What a Python package declares. Requirements are strings, as in pyproject.toml."""

    folder: str
    name: str = ""
    version: str = ""
    python: str = ""
    requires: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)

    def needs_of(self, extras: Iterable[str]) -> list[str]:
        """Return the requirements of these extras, however their names are spelt."""
        by_name = {project_name(name): needs for name, needs in reversed(self.extras.items())}
        return [need for extra in extras for need in by_name.get(project_name(extra), ())]

    def own(self) -> OwnPackage:
        return OwnPackage(
            name=self.name,
            version=self.version,
            folder=self.folder,
            paths=self.paths,
            entry_points={group: points for group, points in self.entry_points.items() if points},
        )


def _read_manifest(files: Files, folder: str) -> _Manifest:
    found = _Manifest(folder)
    document = files.toml(path_of(folder, "pyproject.toml"))
    _from_setup(found, {**_setup_cfg(files, folder), **_setup_py(files, folder)})
    _from_poetry(found, value_at(document, "tool.poetry"))
    _from_pyproject(found, document, files)
    module = re.sub(r"[-.]", "_", found.name.lower())
    paths = [*found.paths, *_declared_paths(value_at(document, "tool"))]
    if not paths:
        has_src = files.matching(rf"{re.escape(path_of(folder, 'src'))}/.*\.py")
        is_flat = {
            path_of(folder, f"{module}{end}") for end in (".py", "/__init__.py")
        } & files.paths
        is_package = path_of(folder, "src/__init__.py") in files.paths
        paths = ["src" if has_src and not is_flat and not is_package else "."]
    found.paths = list(dict.fromkeys(filter(None, (inside(folder, path) for path in paths))))
    if not re.fullmatch(r"\d[\w.+!-]*", found.version):
        named = value_at(document, "tool.hatch.version.path")
        found.version = _version(files, found, module, [named] if isinstance(named, str) else [])
    return found


def _from_pyproject(found: _Manifest, document: Mapping[str, Any], files: Files) -> None:
    project = value_at(document, "project")
    found.name = project.get("name", found.name)
    found.version = project.get("version", found.version)
    found.python = project.get("requires-python", found.python)
    for source in (project, value_at(document, "tool.hatch.metadata.hooks.uv-dynamic-versioning")):
        found.requires += [
            re.sub(r"==\s*\{\{.*?\}\}", "", r) for r in source.get("dependencies", ())
        ]
        found.extras |= source.get("optional-dependencies", {})
    listed = value_at(document, "tool.setuptools.dynamic.dependencies.file") or []
    for path in [listed] if isinstance(listed, str) else listed:
        found.requires += _lines(files.text(path_of(found.folder, path)) or "")
    groups = value_at(document, "dependency-groups")
    found.groups |= {name: list(_group(groups, name, set())) for name in groups}
    if older := value_at(document, "tool.uv.dev-dependencies"):
        found.groups["dev"] = [*found.groups.get("dev", ()), *older]
    found.entry_points |= project.get("entry-points", {})
    found.entry_points |= {group: project[key] for key, group in _SCRIPTS.items() if key in project}


def _group(groups: Mapping[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for entry in groups.get(name, ()):
        if isinstance(entry, str):
            yield entry
        elif entry["include-group"] not in seen:
            yield from _group(groups, entry["include-group"], seen)


def _from_poetry(found: _Manifest, poetry: Mapping[str, Any]) -> None:
    def lines(needs: Mapping[str, Any]) -> list[str]:
        return [_poetry_line(name, need) for name, need in needs.items() if name != "python"]

    found.name = poetry.get("name", found.name)
    found.version = poetry.get("version", found.version)
    found.requires += lines(poetry.get("dependencies", {}))
    found.groups["dev"] = lines(poetry.get("dev-dependencies", {}))
    for name, group in poetry.get("group", {}).items():
        found.groups.setdefault(name, []).extend(lines(group.get("dependencies", {})))
    if scripts := {k: v for k, v in poetry.get("scripts", {}).items() if isinstance(v, str)}:
        found.entry_points["console_scripts"] = scripts
    found.entry_points |= poetry.get("plugins", {})


def _poetry_line(name: str, need: Any) -> str:
    need = need[-1] if isinstance(need, list) else need
    need = {"version": need} if isinstance(need, str) else need
    if "version" not in need:
        return f"{name} @ elsewhere"
    version = need["version"].replace(" ", "").strip("*")
    if found := re.fullmatch(r"([~^])(\d+(?:\.\d+)*)(\w*)", version):
        numbers = found[2].split(".")
        significant = next((i for i, n in enumerate(numbers) if int(n)), len(numbers) - 1)
        fixed = numbers[: significant + 1 if found[1] == "^" else 2]
        version = f">={found[2]}{found[3]},=={'.'.join(fixed)}.*"
    elif version[:1].isdigit():
        version = f"=={need['version']}"
    extras = f"[{','.join(need['extras'])}]" if need.get("extras") else ""
    return f"{name}{extras}{version}" + (f"; {need['markers']}" if "markers" in need else "")


def _from_setup(found: _Manifest, given: Mapping[str, Any]) -> None:
    found.name, found.version = str(given.get("name", "")), str(given.get("version", ""))
    found.python = given.get("python_requires", "")
    found.requires = _lines(given.get("install_requires", ""))
    found.extras = {name: _lines(v) for name, v in given.get("extras_require", {}).items()}
    found.groups["test"] = _lines(given.get("tests_require", ""))
    points = given.get("entry_points", {})
    for group, lines in (_ini(points) if isinstance(points, str) else points).items():
        found.entry_points[group] = _pairs(lines)
    folders = _pairs(given.get("package_dir", {}))
    found.paths = [folders[""]] if "" in folders else []


def _setup_cfg(files: Files, folder: str) -> dict[str, Any]:
    sections = _ini(files.text(path_of(folder, "setup.cfg")) or "")
    inner = {name.removeprefix("options."): keys for name, keys in sections.items() if "." in name}
    return {**sections.get("metadata", {}), **sections.get("options", {}), **inner}


def _setup_py(files: Files, folder: str) -> dict[str, Any]:
    """Return those arguments of setup() that are literals, or names of literals."""
    try:
        module = ast.parse(files.text(path_of(folder, "setup.py")) or "")
    except (SyntaxError, ValueError, MemoryError):
        return {}
    names = {ast.unparse(n.targets[0]): n.value for n in module.body if isinstance(n, ast.Assign)}
    given = {}
    for call in ast.walk(module):
        if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "setup":
            for keyword in call.keywords:
                with suppress(ValueError, TypeError):
                    value = names.get(ast.unparse(keyword.value), keyword.value)
                    given[keyword.arg or ""] = ast.literal_eval(value)
    return given


def _ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _lines(value: Any) -> list[str]:
    lines = value.split("\n") if isinstance(value, str) else value
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def _pairs(value: Any) -> dict[str, str]:
    if isinstance(value, dict):
        return value
    parts = (line.partition("=") for line in _lines(value))
    return {key.strip(): target.strip() for key, _, target in parts}


def _declared_paths(tool: Mapping[str, Any]) -> Iterator[str]:
    yield from value_at(tool, "setuptools.packages.find.where")
    yield from filter(None, [value_at(tool, "setuptools.package-dir").get("")])
    yield from (posixpath.dirname(p) for p in value_at(tool, "hatch.build.targets.wheel.packages"))
    yield from (package.get("from", ".") for package in value_at(tool, "poetry.packages"))
    for keys in ("uv.build-backend.module-root", "maturin.python-source", "pdm.build.package-dir"):
        if isinstance(path := value_at(tool, keys), str):
            yield path


def _version(files: Files, found: _Manifest, module: str, named: list[str]) -> str:
    usual = ("__init__", "_version", "version", "__about__", "__version__")
    places = [path_of(found.folder, path) for path in named]
    places += [path_of(path, f"{module}/{name}.py") for path in found.paths for name in usual]
    places += [path_of(path, f"{module}.py") for path in found.paths]
    matches = (_VERSION.search(files.text(place) or "") for place in places)
    return next((match[1] for match in matches if match), _UNKNOWN_VERSION)


def python_dependencies(files: Files, day: str, also: Collection[OptionalSet]) -> Dependencies:
    has_tests = bool(files.matching(r"(.*/)?(test_[^/]*|[^/]*_test)\.py"))
    declares = {UV_LOCK, *_MANIFESTS} & files.paths or files.matching(_REQUIREMENTS)
    if not declares and (not has_tests or "package.json" in files.paths):
        return Dependencies()
    root, warnings = _read_manifest(files, "."), list[str]()
    python = _python(root.python, files.text(".python-version") or "", warnings)
    if lock := _lock_of(files, warnings):
        project = _locked(files, lock, python, day, also, warnings)
    else:
        project = _unlocked(files, root, day, also, warnings)
    for package in project.own:
        inner = "" if package.folder == "." else re.escape(f"{package.folder}/")
        if files.matching(rf"{inner}(Cargo\.toml|meson\.build|CMakeLists\.txt|.*\.pyx)"):
            warnings.append(f"{package.name} may have compiled parts, and they are not built.")
    toolchain = {} if python == _DEFAULT else {"python": python}
    return Dependencies(KitRequest(python=project), toolchain, warnings=warnings)


def _lock_of(files: Files, warnings: list[str]) -> UvLock | None:
    """Return the project's lock. Poetry's may be older than its manifest, and is then not used."""
    try:
        return lock_in(files.text)
    except RefusedError as error:
        if UV_LOCK in files.paths:
            raise
        warnings.append(f"{error} Versions are those of each commit's day.")
        return None


def packages_in(files: Files, project: PythonProject, toolchain: Mapping[str, str]) -> set[str]:
    """Return the names of the packages that a project is known to get before resolving."""
    names = _names([*project.requires, *(package.name for package in project.own)])
    if lock := _lock_of(files, []):
        return names | _selected(lock, project.groups, project.extras, toolchain)
    return names | {
        project_name(r.name) for r in read_requirements(project.files, files.text).wanted
    }


def optional_sets(files: Files, toolchain: Mapping[str, str]) -> dict[OptionalSet, set[str]]:
    """Return the packages that each of the project's dependency groups and extras brings."""
    found: dict[OptionalSet, set[str]] = {}
    if not (lock := _lock_of(files, [])):
        root = _read_manifest(files, ".")
        found |= {("group", name): _names(lines) for name, lines in root.groups.items()}
        return found | {("extra", name): _names(lines) for name, lines in root.extras.items()}
    for name in lock.groups:
        with suppress(RefusedError):
            found["group", name] = _selected(lock, [name], [], toolchain)
    for name in lock.extras:
        with suppress(RefusedError):
            found["extra", name] = _selected(lock, [], [name], toolchain)
    return found


def extras_for(
    files: Files, paths: Sequence[str], imported: Collection[str], toolchain: Mapping[str, str]
) -> list[OptionalSet]:
    """Return the extras that these files are named after, or that bring a module they import."""
    with suppress(RefusedError), reading("the project's manifests"):
        offered = {k: v for k, v in optional_sets(files, toolchain).items() if k[0] == "extra"}
        words = {project_name(word) for path in paths for word in re.split(r"[/.]", path)}
        words |= {part for word in words for part in word.split("-")}
        chosen = {key for key in offered if project_name(key[1]) in words}
        # With a lock file, each extra is listed with all that the project always needs.
        lock = _lock_of(files, [])
        usual = _selected(lock, [], [], toolchain) if lock else set()
        for package in sorted(set(map(project_name, imported)) - usual):
            holders = [key for key in offered if package in offered[key]]
            if holders and chosen.isdisjoint(holders):
                chosen.add(min(holders, key=lambda key: len(offered[key])))
        return sorted(chosen)
    return []


def _selected(
    lock: UvLock, groups: list[str], extras: list[str], toolchain: Mapping[str, str]
) -> set[str]:
    found = lock.select(groups, extras, toolchain.get("python", _DEFAULT), sandbox_platform())
    return set(wheel_versions(found.wheels))


def _names(requirements: Iterable[str]) -> set[str]:
    return {project_name(re.split(r"[^\w.-]", line)[0]) for line in requirements}


def _python(allowed: str, preferred: str, warnings: list[str]) -> str:
    """Choose a Python version: the default if allowed, since a campaign has only one."""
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
    pyproject, is_poetry = files.toml("pyproject.toml"), lock.path == POETRY_LOCK
    usual = value_at(pyproject, "tool.uv.default-groups") or []
    usual = default_groups(pyproject) if is_poetry else usual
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
    manifests = [_read_manifest(files, folder) for folder in sorted(found.folders.values())]
    has_pytest = "pytest" in wheel_versions(found.wheels) or "pytest" in found.folders
    return PythonProject(
        files=files.hashes(lock.files),
        groups=groups,
        extras=extras,
        requires=[] if has_pytest else ["pytest"],
        as_of=None if has_pytest else day,
        own=[manifest.own() for manifest in manifests if manifest.name],
        stand_ins=["poetry"] if is_poetry else [],
    )


def _unlocked(
    files: Files, root: _Manifest, day: str, also: Collection[OptionalSet], warnings: list[str]
) -> PythonProject:
    for name in sorted(files.paths.intersection(_UNREAD_LOCKS)):
        warnings.append(f"{name} is not read. Versions are those of each commit's day.")
    listed = read_requirements(files.matching(_REQUIREMENTS), files.text)
    warnings += [f"This requirement is ignored: {line}." for line in listed.passed_over]
    settings = value_at(files.toml("pyproject.toml"), "tool.uv")
    folders = [
        *listed.folders,
        *files.members(value_at(settings, "workspace.members"), _MANIFESTS[0]),
    ]
    manifests = [root, *(_read_manifest(files, f) for f in dict.fromkeys(folders) if f != ".")]
    own = {project_name(manifest.name): manifest for manifest in manifests if manifest.name}
    lines = [line for manifest in manifests for line in manifest.requires]
    for manifest in manifests:
        lines += manifest.needs_of(listed.folders.get(manifest.folder, ()))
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
    from_files = {project_name(r.name) for r in listed.wanted}
    if "pytest" not in {*_names(requires), *own, *from_files}:
        requires = sorted([*requires, "pytest"], key=str.lower)
    is_compiled = any(re.search(r"# via|--hash", files.text(path) or "") for path in listed.files)
    return PythonProject(
        files=files.hashes(listed.files),
        requires=requires,
        as_of=None if is_compiled and _names(requires) | from_files <= pinned else day,
        without=without,
        own=[manifest.own() for manifest in own.values()],
    )


def _from_index(
    lines: Iterable[str], own: Mapping[str, _Manifest], warnings: list[str]
) -> list[str]:
    """Return the requirements to get from PyPI, with the project's own extras expanded."""
    found, seen, pending = set(), set(), list(lines)
    while pending:
        if (line := pending.pop()) in seen:
            continue
        seen.add(line)
        if not (need := from_index(line)):
            warnings.append(f"`{without_address(line)}` is not installed: it is not from PyPI.")
        elif manifest := own.get(project_name(need.name)):
            pending += manifest.needs_of(need.extras)
        else:
            found.add(str(need))
    return sorted(found, key=lambda line: (line.lower(), line))

"""What a Python package declares, whichever of the usual files it does that in."""

import ast
import configparser
import contextlib
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pinbench.pinning.project.files import inside
from pinbench.sources.dependencies.found import Files, path_of
from pinbench.spec.documents import value_at
from pinbench.spec.kit import OwnPackage

MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py")
UNKNOWN_VERSION = "9999.0.dev0"
"""For a version that only git or a build could tell. It meets any lower bound."""

_SCRIPTS = {"scripts": "console_scripts", "gui-scripts": "gui_scripts"}
_VERSION = re.compile(r"""(?m)^(?:__version__|VERSION|version)\b[^=\n]*=\s*["'](\d[\w.+!-]*)["']""")


@dataclass
class Manifest:
    """Requirements are lines, as pyproject.toml writes them."""

    folder: str
    name: str = ""
    version: str = ""
    python: str = ""
    requires: list[str] = field(default_factory=list)
    extras: dict[str, list[str]] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)

    def own(self) -> OwnPackage:
        return OwnPackage(
            name=self.name,
            version=self.version,
            folder=self.folder,
            paths=self.paths,
            entry_points={group: points for group, points in self.entry_points.items() if points},
        )


def read_manifest(files: Files, folder: str) -> Manifest:
    found = Manifest(folder)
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


def _from_pyproject(found: Manifest, document: Mapping[str, Any], files: Files) -> None:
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


def _from_poetry(found: Manifest, poetry: Mapping[str, Any]) -> None:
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


def _from_setup(found: Manifest, given: Mapping[str, Any]) -> None:
    found.name, found.version = str(given.get("name", "")), str(given.get("version", ""))
    found.python = given.get("python_requires", "")
    found.requires = _lines(given.get("install_requires", ""))
    found.extras = {name: _lines(v) for name, v in given.get("extras_require", {}).items()}
    found.groups["test"] = _lines(given.get("tests_require", ""))
    points = given.get("entry_points", {})
    for group, lines in (_ini(points) if isinstance(points, str) else points).items():
        pairs = lines.items() if isinstance(lines, dict) else _pairs(lines).items()
        found.entry_points[group] = dict(pairs)
    folders = given.get("package_dir", {})
    folders = _pairs(folders) if isinstance(folders, str) else folders
    found.paths = [folders[""]] if "" in folders else []


def _setup_cfg(files: Files, folder: str) -> dict[str, Any]:
    sections = _ini(files.text(path_of(folder, "setup.cfg")) or "")
    inner = {name.removeprefix("options."): keys for name, keys in sections.items() if "." in name}
    return {**sections.get("metadata", {}), **sections.get("options", {}), **inner}


def _setup_py(files: Files, folder: str) -> dict[str, Any]:
    """The arguments of setup() that are literals, or names of literals."""
    try:
        module = ast.parse(files.text(path_of(folder, "setup.py")) or "")
    except (SyntaxError, ValueError, MemoryError):
        return {}
    names = {ast.unparse(n.targets[0]): n.value for n in module.body if isinstance(n, ast.Assign)}
    given = {}
    for call in ast.walk(module):
        if isinstance(call, ast.Call) and ast.unparse(call.func).rpartition(".")[2] == "setup":
            for keyword in call.keywords:
                with contextlib.suppress(ValueError, TypeError):
                    value = names.get(ast.unparse(keyword.value), keyword.value)
                    given[keyword.arg or ""] = ast.literal_eval(value)
    return given


def _ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    with contextlib.suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _lines(value: Any) -> list[str]:
    lines = value.split("\n") if isinstance(value, str) else value
    return list(filter(None, (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)))


def _pairs(value: Any) -> dict[str, str]:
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


def _version(files: Files, found: Manifest, module: str, named: list[str]) -> str:
    usual = ("__init__", "_version", "version", "__about__", "__version__")
    places = [path_of(found.folder, path) for path in named]
    places += [path_of(path, f"{module}/{name}.py") for path in found.paths for name in usual]
    places += [path_of(path, f"{module}.py") for path in found.paths]
    matches = (_VERSION.search(files.text(place) or "") for place in places)
    return next((match[1] for match in matches if match), UNKNOWN_VERSION)

"""Converting a poetry.lock and its pyproject.toml into the structure of a uv.lock."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from pinbench.errors import RefusedError
from pinbench.pinning.lock import project_name
from pinbench.spec.folder import printable
from pinbench.spec.text import value_at

POETRY_LOCK = "poetry.lock"

_Entry = dict[str, Any]
_BOUND = re.compile(r"(\^|~=|~|[<>!=]=?|)\s*(\d[\w.*+!-]*)")
_EXTRA = re.compile(r"""extra\s*[=!]=\s*["'][^"']*["']""")
_ALWAYS = 'os_name == "posix"'
_NEVER_LOCKED = ("pip", "setuptools", "wheel")
"""Poetry before 1.2 leaves these out."""


def as_uv_lock(lock: Mapping[str, Any], pyproject: Mapping[str, Any]) -> _Entry:
    """Return a graph whose root is the project, with the groups and extras of its manifest."""
    graph = _Graph(lock)
    return {"package": [graph.root(pyproject), *graph.packages()]}


def default_groups(pyproject: Mapping[str, Any]) -> list[str]:
    """Return the groups that `poetry install` installs."""
    groups = value_at(pyproject, "tool.poetry.group")
    names = {*groups, *value_at(pyproject, "dependency-groups")}
    return sorted(name for name in names if not groups.get(name, {}).get("optional"))


class _Graph:
    def __init__(self, lock: Mapping[str, Any]) -> None:
        self._files = {project_name(n): f for n, f in value_at(lock, "metadata.files").items()}
        self._locked: defaultdict[str, list[_Entry]] = defaultdict(list)
        for package in sorted(lock["package"], key=lambda p: Version(p["version"]), reverse=True):
            self._locked[project_name(package["name"])].append(package)

    def root(self, pyproject: Mapping[str, Any]) -> _Entry:
        poetry, project = value_at(pyproject, "tool.poetry"), value_at(pyproject, "project")
        own = project_name(project.get("name") or poetry.get("name") or "-")
        self._locked.pop(own, None)
        main = list(_declared(poetry.get("dependencies", {})))
        extras = _by_extra(main, poetry.get("extras", {}), own)
        for name, lines in project.get("optional-dependencies", {}).items():
            extras[project_name(name)] = list(_required(lines))
        groups: defaultdict[str, list[_Entry]] = defaultdict(list)
        groups["dev"] += _declared(poetry.get("dev-dependencies", {}))
        for name, group in poetry.get("group", {}).items():
            groups[name] += _declared(group.get("dependencies", {}))
        standard = value_at(pyproject, "dependency-groups")
        for name in standard:
            groups[name] += _required(_included(standard, name, set()))
        if "dependencies" in project:
            main = list(_required(project["dependencies"]))
        for need in main + [need for needs in groups.values() for need in needs]:
            is_known = need["name"] in (*self._locked, own, *_NEVER_LOCKED)
            if not (is_known or "marker" in need):
                lacks = f"{POETRY_LOCK} lacks {need['name']}. Have Poetry write it again."
                raise RefusedError(printable(lacks))
        return {
            "name": own,
            "source": {"editable": "."},
            "dependencies": self._edges((n for n in main if not n.get("optional")), own),
            "optional-dependencies": {name: self._edges(n, own) for name, n in extras.items()},
            "dev-dependencies": {name: self._edges(n, own) for name, n in groups.items() if n},
        }

    def packages(self) -> Iterator[_Entry]:
        for name, same in self._locked.items():
            for package in same:
                needs = list(_declared(package.get("dependencies", {})))
                extras = _by_extra(needs, package.get("extras", {}), name)
                files = package.get("files") or self._files.get(name, ())
                yield {
                    "name": name,
                    "version": package["version"],
                    "source": _source(package.get("source", {})),
                    "resolution-markers": _where_it_applies(package),
                    "dependencies": self._edges(n for n in needs if not n.get("optional")),
                    "optional-dependencies": {e: self._edges(n) for e, n in extras.items()},
                    "wheels": [
                        {"name": file["file"], "hash": file["hash"]}
                        for file in files
                        if file["file"].endswith(".whl")
                        and Version(file["file"].split("-")[1]) == Version(package["version"])
                    ],
                }

    def _edges(self, needs: Iterable[_Entry], own: str = "") -> list[_Entry]:
        """Keep the needs that the lock has, with their version where the range settles it."""
        edges = []
        for need in needs:
            edge = {key: need[key] for key in ("name", "marker", "extra") if key in need}
            same = [package["version"] for package in self._locked.get(need["name"], ())]
            fitting = [v for v in same if len(same) > 1 and _allows(need.get("range", ""), v)]
            if same or need["name"] == own:
                edges.append(edge | ({"version": fitting[0]} if len(fitting) == 1 else {}))
        return edges


def _declared(table: Mapping[str, Any]) -> Iterator[_Entry]:
    """Read one of Poetry's own tables of dependencies."""
    for name, given in table.items():
        for each in given if isinstance(given, list) else [given]:
            fields = {"version": each} if isinstance(each, str) else each
            markers = [
                # The extra itself decides whether such a dependency is followed.
                _EXTRA.sub(_ALWAYS, fields.get("markers", "")),
                _python_marker(fields.get("python", "")),
                f'sys_platform == "{fields["platform"]}"' if "platform" in fields else "",
            ]
            marker = " and ".join(f"({marker})" for marker in markers if marker)
            if name != "python":
                yield {
                    "name": project_name(name),
                    "range": fields.get("version", ""),
                    "optional": fields.get("optional"),
                    "extra": list(map(project_name, fields.get("extras", ()))),
                    **({"marker": marker} if marker else {}),
                }


def _required(lines: Iterable[str]) -> Iterator[_Entry]:
    for need in map(Requirement, lines):
        yield {
            "name": project_name(need.name),
            "range": str(need.specifier),
            "extra": sorted(map(project_name, need.extras)),
            **({"marker": str(need.marker)} if need.marker else {}),
        }


def _included(groups: Mapping[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    seen.add(name)
    for entry in groups.get(name, ()):
        if isinstance(entry, str):
            yield entry
        elif entry["include-group"] not in seen:
            yield from _included(groups, entry["include-group"], seen)


def _by_extra(needs: list[_Entry], extras: Mapping[str, Any], own: str) -> dict[str, list[_Entry]]:
    """Return the needs that each extra lists. It may list other extras of its own package."""
    found: dict[str, list[_Entry]] = {}
    for extra, lines in extras.items():
        listed = [re.findall(r"[\w.-]+", re.split(r"[(;<>=]", line)[0]) for line in lines]
        named = [list(map(project_name, words)) for words in listed]
        found[project_name(extra)] = [
            *(need for need in needs if any(words[0] == need["name"] for words in named)),
            *({"name": own, "extra": words[1:]} for words in named if words[0] == own),
        ]
    return found


def _source(source: Mapping[str, Any]) -> _Entry:
    if source.get("type") == "directory":
        return {"directory": source["url"]}
    return {"registry": ""} if source.get("type", "legacy") == "legacy" else {"elsewhere": ""}


def _where_it_applies(package: Mapping[str, Any]) -> list[str]:
    """Return the markers that choose among a package's versions. Poetry 2 locks them."""
    given = package.get("markers") or _python_marker(package.get("python-versions", "")) or _ALWAYS
    markers = [given] if isinstance(given, str) else given.values()
    return [_EXTRA.sub(_ALWAYS, marker) for marker in markers]


def _alternatives(constraint: str) -> Iterator[list[tuple[str, str]]]:
    """Yield the operators and versions of each part of a constraint such as `^1.2 || >=3`."""
    for part in re.split(r"\|+", constraint):
        bounds = []
        for sign, version in _BOUND.findall(part):
            numbers = re.findall(r"\d+", re.split(r"[^\d.]", version)[0])
            if sign in ("^", "~"):
                first = next((n for n, each in enumerate(numbers) if int(each)), len(numbers) - 1)
                fixed = numbers[: first + 1 if sign == "^" else 2]
                bounds += [(">=", version), ("==", f"{'.'.join(fixed)}.*")]
            else:
                is_equality = sign in ("", "=", "==", "!=")
                exact = version if is_equality else version.removesuffix(".*")
                bounds.append((sign if sign not in ("", "=") else "==", exact))
        yield bounds


def _allows(constraint: str, version: str) -> bool:
    sets = (SpecifierSet(",".join(map("".join, each))) for each in _alternatives(constraint))
    return any(each.contains(version, prereleases=True) for each in sets)


def _python_marker(constraint: str) -> str:
    parts = [
        " and ".join(
            f'python{"_full" if version.count(".") > 1 else ""}_version {sign} "{version}"'
            for sign, version in bounds
        )
        for bounds in _alternatives(constraint)
    ]
    return " or ".join(parts) if all(parts) else ""

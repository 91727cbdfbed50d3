"""What uv.lock installs for one platform and one version of Python."""

import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.markers import Marker

from pinbench.errors import RefusedError
from pinbench.pinning import pypi
from pinbench.pinning.project.files import inside, reading

_LOCAL = ("editable", "virtual", "directory")
_Entry = Mapping[str, Any]


@dataclass
class Selection:
    """The packages that the project needs, by where they come from."""

    wheels: dict[str, str] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)
    """The project's own, by name."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Each with the reason."""


class UvLock:
    """A uv.lock. Nothing is resolved: its graph is followed from the project's root."""

    def __init__(self, text: str) -> None:
        self._by_name: dict[str, list[_Entry]] = {}
        with reading("uv.lock"):
            document = tomllib.loads(text)
            for package in document["package"]:
                self._by_name.setdefault(package["name"], []).append(package)
            local = [p for same in self._by_name.values() for p in same if _folder(p)]
            self._roots = [package for package in local if _folder(package) == "."] or local
            # A root with no [project] table keeps its groups here, as bare requirements.
            self._loose = document.get("manifest", {}).get("dependency-groups", {})
            self.groups = sorted({*self._loose, *self._offered("dev-dependencies")})
            self.extras = sorted(self._offered("optional-dependencies"))
            self.own = {package["name"] for package in local}

    def select(
        self, groups: Collection[str], extras: Collection[str], python: str, platform: str
    ) -> Selection:
        found = Selection()
        with reading("uv.lock"):
            for package in self._reached(groups, extras, pypi.markers(python, platform)):
                name = package["name"]
                if folder := _folder(package):
                    found.folders[name] = folder
                elif "registry" not in package["source"]:
                    found.left_out[name] = "it comes from git, an address or a file"
                elif wheel := pypi.best_wheel(_wheels(package), python, platform):
                    found.wheels[wheel[0]] = wheel[1]
                else:
                    found.left_out[name] = f"it has no wheel for Python {python} on {platform}"
        return found

    def _offered(self, table: str) -> set[str]:
        return {name for root in self._roots for name in root.get(table, {})}

    def _reached(
        self, groups: Collection[str], extras: Collection[str], here: dict[str, str]
    ) -> Iterator[_Entry]:
        needs = [need for group in groups for need in self._loose.get(group, ())]
        for root in self._roots:
            needs.append({"name": root["name"], "source": root["source"], "extra": list(extras)})
            needs += [
                n for group in groups for n in root.get("dev-dependencies", {}).get(group, ())
            ]
        chosen: dict[str, _Entry] = {}
        followed = set()
        while needs:
            need = needs.pop()
            if "marker" in need and not Marker(need["marker"]).evaluate(here):
                continue
            package = self._answer(need, here)
            if (name := package["name"]) not in chosen:
                chosen[name] = package
                needs += package.get("dependencies", ())
                yield package
            elif chosen[name] is not package:
                raise RefusedError(
                    f"uv.lock gives two versions of {name} for these groups and extras. "
                    "Leave out one of those that conflict."
                )
            for extra in [*need.get("extra", ()), *need.get("extras", ())]:
                if (name, extra) not in followed:
                    followed.add((name, extra))
                    needs += package.get("optional-dependencies", {}).get(extra, ())

    def _answer(self, need: _Entry, here: dict[str, str]) -> _Entry:
        same = [
            package
            for package in self._by_name[need["name"]]
            if all(package.get(key) == need[key] for key in ("version", "source") if key in need)
        ]
        for package in same if len(same) > 1 else ():
            if any(Marker(m).evaluate(here) for m in package.get("resolution-markers", ())):
                return package
        return same[0]


def _folder(package: _Entry) -> str | None:
    return next((inside(package["source"][k]) for k in _LOCAL if k in package["source"]), None)


def _wheels(package: _Entry) -> list[_Entry]:
    return [
        {**wheel, "hashes": dict([wheel["hash"].split(":")])}
        for wheel in package.get("wheels", ())
        if "hash" in wheel
    ]

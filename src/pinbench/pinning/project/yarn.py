"""Converting a yarn.lock, classic or Berry, into the entries of a package-lock.json.

Yarn locks versions but no folders, so the packages are hoisted here as Yarn would hoist them.
"""

import base64
import json
import posixpath
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pinbench.errors import RefusedError
from pinbench.pinning.project.python import inside
from pinbench.spec.folder import printable

YARN_LOCK = "yarn.lock"

Entry = dict[str, Any]
"""A package in the form of package-lock.json."""
Describe = Callable[[Collection[str]], Mapping[str, Entry]]
"""Asks the registry for the `integrity`, `os`, `cpu` and `libc` of each NAME@VERSION."""

_KINDS = ("devDependencies", "dependencies", "optionalDependencies")
_DESCRIPTOR = re.compile(r"(@?[^@]+)@(.*)")
_LINE = re.compile(r'( *)("[^"]*"|\S+) (.*)')
_FOLDER = re.compile(r"(?:link|portal|file):(?!.*\.(?:tgz|tar|tar\.gz)$)(.+)")
_MOST_PLACES = 200_000


@dataclass(eq=False)
class _Package:
    """One of the lock's packages, or one of the project's workspaces."""

    name: str
    entry: Entry
    needs: dict[str, str] = field(default_factory=dict)
    folder: str | None = None
    """Where it is, if it is a part of the project."""


def is_berry(text: str) -> bool:
    return bool(re.search(r"(?m)^__metadata:", text))


def read_classic(text: str) -> dict[str, Any]:
    """Parse Yarn 1's format, which has three levels of indentation, into Berry's structure."""
    document: dict[str, Any] = {}
    tables = [document]
    for line in map(str.rstrip, text.splitlines()):
        if not line or line.lstrip().startswith("#"):
            continue
        depth = (len(line) - len(line.lstrip())) // 2
        if line.endswith(":"):
            tables[depth:] = [tables[depth], {}]
            tables[depth][line.strip()[:-1].replace('"', "")] = tables[-1]
        elif depth and (found := _LINE.fullmatch(line)):
            tables[depth][_unquoted(found[2])] = _unquoted(found[3])
        else:
            raise ValueError(f"unexpected line {line[:40]!r}")
    return document


def _unquoted(word: str) -> str:
    return str(json.loads(word)) if word.startswith('"') else word


class YarnLock:
    """A lock's graph. `manifests` has each workspace's package.json, which Yarn 1 does not lock."""

    def __init__(self, document: Mapping[str, Any], manifests: Mapping[str, Entry]) -> None:
        self.patched: set[str] = set()
        self._is_berry = "__metadata" in document
        self._locked: defaultdict[str, dict[str, _Package]] = defaultdict(dict)
        self._workspaces = [
            _Package(manifest.get("name", ""), _programs(manifest), _needs(manifest), folder)
            for folder, manifest in manifests.items()
        ]
        for key, fields in document.items():
            if key != "__metadata":
                descriptors = [_split(each.strip()) for each in key.split(",")]
                package = self._package(*descriptors[0], fields)
                for name, wanted in descriptors:
                    self._locked[name][_plain(wanted)] = package
        self._workspaces.sort(key=lambda each: (each.folder != ".", each.folder))
        self._by_name = {each.name: each for each in self._workspaces if each.name}
        packages = {each for same in self._locked.values() for each in same.values()}
        self._asked = Counter(
            (name, _plain(wanted))
            for each in {*packages, *self._workspaces}
            for name, wanted in each.needs.items()
        )

    def _package(self, name: str, wanted: str, fields: Mapping[str, Any]) -> _Package:
        if not self._is_berry:
            return _classic(name, wanted, fields)
        name, source = _split(fields["resolution"])
        if source.startswith("workspace:") and (folder := inside(source.partition(":")[2])):
            self._workspaces.append(_Package(name, _programs(fields), _needs(fields), folder))
            return self._workspaces[-1]
        if source.startswith("patch:"):
            self.patched |= set() if "builtin<" in source else {name}
            name, source = _split(unquote(source.removeprefix("patch:").partition("#")[0]))
        entry: Entry = {"name": name, "version": fields["version"]}
        if not source.startswith("npm:"):
            entry["resolved"] = source
        for key, value in re.findall(r"(os|cpu|libc)=(\w+)", fields.get("conditions", "")):
            entry |= {"optional": True, key: [*entry.get(key, ()), value]}
        return _Package(name, entry, _needs(fields))

    def entries(self, own: Collection[str], describe: Describe) -> dict[str, Entry]:
        """Return each package and link by its path from the project's root."""
        places = self._hoisted(own)
        released = {p for p in places.values() if isinstance(p, _Package) and p.folder is None}
        # Berry's checksums are of its own archives, and Yarn 1 locks no platforms.
        optional = {
            self._answer(package, name)
            for package in [*released, *self._workspaces]
            for name in package.entry.get("optionalDependencies", ())
        }
        unknown = {
            package: f"{package.name}@{package.entry['version']}"
            for package in released
            if package.name not in own
            and _is_from_registry(package.entry)
            and (package in optional or "integrity" not in package.entry)
            and "linux" in package.entry.get("os", ["linux"])
        }
        described = describe(sorted(set(unknown.values()))) if unknown else {}
        for package, release in unknown.items():
            package.entry = {**described[release], **package.entry, "optional": True}
        found = {each.folder: each.entry for each in self._workspaces if each.folder}
        for place, there in places.items():
            if isinstance(there, str):
                found[place] = {"link": True, "resolved": there}
            elif there.folder:
                found[place] = {"link": True, "resolved": there.folder}
            elif "integrity" in there.entry or "linux" in there.entry.get("os", ["linux"]):
                found[place] = there.entry
        return found

    def _hoisted(self, own: Collection[str]) -> dict[str, _Package | str]:
        """Put each name's most used version at the top, and any other below what needs it.

        A string is the place of a package further up, which closes a cycle.
        """
        places: dict[str, _Package | str] = {}
        for name, same in self._locked.items():
            uses = Counter[_Package]()
            for wanted, package in same.items():
                uses[package] += self._asked[name, wanted]
            places[f"node_modules/{name}"] = uses.most_common(1)[0][0]
        places |= {f"node_modules/{n}": w for n, w in self._by_name.items() if w.folder != "."}
        for root in (each for each in self._workspaces if each.folder == "."):
            places |= {f"node_modules/{name}": self._answer(root, name) for name in root.needs}
        waiting = deque((each.folder, each) for each in self._workspaces if each.folder)
        waiting += ((p, e) for p, e in places.items() if isinstance(e, _Package) and not e.folder)
        while waiting:
            place, package = waiting.popleft()
            if package.folder is None and package.name in own:
                continue
            above = list(_upwards(place))
            for name in package.needs:
                needed = self._answer(package, name)
                visible = (places.get(f"{each}/node_modules/{name}".lstrip("/")) for each in above)
                if next(filter(None, visible), None) is not needed:
                    inner = posixpath.normpath(f"{place}/node_modules/{name}")
                    cycle = next((each for each in above if places.get(each) is needed), None)
                    places[inner] = cycle or needed
                    waiting += [] if cycle or needed.folder else [(inner, needed)]
            if len(places) > _MOST_PLACES:
                raise ValueError("it has too many packages")
        return places

    def _answer(self, package: _Package, name: str) -> _Package:
        """Return what the lock gives a package for one of its dependencies."""
        wanted, same = package.needs[name], self._locked.get(name, {})
        linked = package.folder and _FOLDER.fullmatch(wanted)
        if linked and (folder := inside(package.folder or "", linked[1])):
            return _Package(name, {}, folder=folder)
        if found := same.get(_plain(wanted)) or self._by_name.get(name):
            return found
        # Berry locks only what `resolutions` or a catalog puts in a range's place.
        instead = [each for key, each in same.items() if not self._asked[name, key]]
        if self._is_berry and same:
            return (instead or list(same.values()))[0]
        raise RefusedError(printable(f"{YARN_LOCK} lacks {name}. Have Yarn write it again."))


def _classic(name: str, wanted: str, fields: Mapping[str, Any]) -> _Package:
    if wanted.startswith("npm:") and (alias := re.match(r"npm:(@?[^@\d^~][^@]*)", wanted)):
        name = alias[1]
    address, _, sha1 = fields.get("resolved", "elsewhere").partition("#")
    entry: Entry = {"name": name, "version": fields["version"], "resolved": address}
    entry["optionalDependencies"] = fields.get("optionalDependencies", {})
    if "integrity" in fields:
        entry["integrity"] = fields["integrity"]
    elif re.fullmatch(r"[0-9a-f]{40}", sha1):
        entry["integrity"] = f"sha1-{base64.b64encode(bytes.fromhex(sha1)).decode()}"
    return _Package(name, entry, _needs(fields))


def _is_from_registry(entry: Entry) -> bool:
    return "resolved" not in entry or "/-/" in entry["resolved"]


def _needs(fields: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(wanted) for kind in _KINDS for name, wanted in fields.get(kind, {}).items()}


def _programs(fields: Mapping[str, Any]) -> Entry:
    """Return a workspace's entry, with its programs and its optional dependencies."""
    programs = fields.get("bin", {})
    if isinstance(programs, str):
        programs = {fields.get("name", "").rpartition("/")[2]: programs}
    return {"bin": programs, "optionalDependencies": fields.get("optionalDependencies", {})}


def _split(descriptor: str) -> tuple[str, str]:
    if not (found := _DESCRIPTOR.fullmatch(descriptor)):
        raise ValueError(f"{descriptor[:40]!r} is no name and range")
    return found[1], found[2]


def _plain(wanted: str) -> str:
    """Return a range without what only some versions of Yarn write around it."""
    return wanted.removeprefix("npm:").partition("::")[0]


def _upwards(place: str) -> Iterator[str]:
    """Yield the folders in whose node_modules Node looks from `place`, the nearest first."""
    while place not in ("", "."):
        yield place
        place = posixpath.dirname(place)
    yield ""

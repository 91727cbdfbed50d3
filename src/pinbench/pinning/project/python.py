"""Resolving a Python project's dependencies to wheels, from its lock or its requirements files.

The project itself is never among the wheels. Its files are untrusted, and may hold anything.
"""

import contextlib
import hashlib
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from glob import escape
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement

from pinbench import places
from pinbench.errors import RefusedError, listing
from pinbench.pinning import pypi
from pinbench.pinning.lock import PypiLock, project_name, wheel_versions
from pinbench.pinning.project.poetry import POETRY_LOCK, as_uv_lock
from pinbench.pinning.pypi import ARCHIVES
from pinbench.pinning.tools import wording
from pinbench.spec.folder import printable
from pinbench.spec.kit import KitRequest, PythonProject
from pinbench.spec.text import decoded

MOST_BYTES = 32 << 20


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def find(hashes: Mapping[str, str], workspace: Path | None) -> dict[str, str]:
    """Return the text of each file, looked up by its hash in any scenario's seed or reference."""
    homes = [*filter(None, [workspace]), places.bundle()]
    return {path: _text(path, wanted, homes) for path, wanted in hashes.items()}


def _text(path: str, wanted: str, homes: list[Path]) -> str:
    for home in homes:
        for part in ("seed", "reference/*"):
            for file in home.glob(f"scenarios/*/{part}/{escape(path)}"):
                is_readable = file.is_file() and file.stat().st_size <= MOST_BYTES
                if is_readable and sha256(content := file.read_bytes()) == wanted:
                    return decoded(content)
    raise RefusedError(
        printable(
            f"No seed and no reference solution has a {path} with the SHA-256 {wanted[:12]}... "
            "If you edited it, put its new hash in the `files` of the scenario's `dependencies`. "
            "If a checkout changed its line ends, put `* -text` in .gitattributes and check it out."
        )
    )


@contextlib.contextmanager
def reading(path: str) -> Iterator[None]:
    """Report any parsing error in the block as a refusal that names the file `path`."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        message = f"{path} cannot be read ({type(error).__name__}: {cause}). Generate it again."
        raise RefusedError(printable(message)) from error


def inside(*parts: str) -> str | None:
    """Join and normalize a path from the project's root. Return None if it leaves the project."""
    path = posixpath.normpath(posixpath.join(*parts))
    return None if path.startswith("/") or ".." in path.split("/") else path


_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(\S+)")
_OWN = re.compile(r"(?:(?:-e|--editable)[\s=]*)?(?:file:)?(\.[\w./-]*)(?:\[(.*)\])?")


@dataclass
class Requirements:
    """The content of some pip requirements files, and of the files that they include."""

    files: list[str] = field(default_factory=list)
    wanted: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    """The SHA-256s that a package's file may have, where any are given."""
    folders: dict[str, list[str]] = field(default_factory=dict)
    """The project's own folders, as in `-e .[test]`, each with its extras."""
    passed_over: list[str] = field(default_factory=list)
    """A description of each line or file that was skipped."""


def from_index(line: str) -> Requirement | None:
    """Parse a requirement. Return None if it is invalid, or names a URL or a file."""
    try:
        found = Requirement(line)
    except InvalidRequirement:
        return None
    is_plain = not found.url and not re.search(r"[@/\\#]", str(found))
    return found if is_plain and not found.name.lower().endswith(ARCHIVES) else None


def read_requirements(paths: Iterable[str], text_of: Callable[[str], str | None]) -> Requirements:
    """Parse requirements files. One included with `-c` only constrains, even if in `paths`."""
    paths = list(paths)
    limiting = {
        inside(posixpath.dirname(path), included[2])
        for path in paths
        for included in map(_INCLUDE.fullmatch, _lines(text_of(path) or ""))
        if included and included[1] in ("-c", "--constraint")
    }
    found, seen = Requirements(), set()
    pending = [(path, False) for path in reversed(paths) if path not in limiting]
    while pending:
        path, only_limits = entry = pending.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if (text := text_of(path)) is None:
            found.passed_over.append(f"{path}, which is missing")
            continue
        found.files += [] if path in found.files else [path]
        for line in _lines(text):
            included = _INCLUDE.fullmatch(line)
            if included and (other := inside(posixpath.dirname(path), included[2])):
                pending.append((other, only_limits or included[1] in ("-c", "--constraint")))
            else:
                _take(line, path, found, found.constraints if only_limits else found.wanted)
    return found


def _lines(text: str) -> list[str]:
    lines = (
        re.sub(r"(^|\s)#.*", "", line).strip() for line in text.replace("\\\n", " ").split("\n")
    )
    return list(filter(None, lines))


def _take(line: str, path: str, found: Requirements, into: list[Requirement]) -> None:
    if (own := _OWN.fullmatch(line)) and (folder := inside(own[1])):
        found.folders.setdefault(folder, []).extend(re.findall(r"[\w.-]+", own[2] or ""))
    elif requirement := from_index(re.split(r"\s--", line)[0]):
        into.append(requirement)
        if hashes := re.findall(r"--hash[=\s]+sha256:([0-9a-f]{64})", line):
            found.hashes.setdefault(project_name(requirement.name), set()).update(hashes)
    elif line != "--require-hashes":
        found.passed_over.append(f"`{without_address(line)}` in {path}")


def without_address(line: str) -> str:
    """Hide the URLs in a line for a message, since a URL may hold a password."""
    return re.sub(r"(?<=://)\S+", "...", line)[:100]


_LOCAL = ("editable", "virtual", "directory")
_Entry = Mapping[str, Any]


@dataclass
class Selection:
    """The packages that a uv.lock installs on one platform, grouped by where they come from."""

    wheels: dict[str, str] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)
    """The folder of each of the project's own packages, by name."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The packages that cannot be installed, each with the reason."""


class UvLock:
    """A parsed uv.lock. It selects packages by following the lock's graph, and resolves nothing.

    With `pyproject`, the text is that of a poetry.lock, which does not list the project's needs.
    """

    def __init__(self, text: str, pyproject: str | None = None) -> None:
        self.path = UV_LOCK if pyproject is None else POETRY_LOCK
        self.files = [UV_LOCK] if pyproject is None else [POETRY_LOCK, PYPROJECT]
        self._by_name: dict[str, list[_Entry]] = {}
        with reading(self.path):
            document = tomllib.loads(text)
            if pyproject is not None:
                document = as_uv_lock(document, tomllib.loads(pyproject))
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
        with reading(self.path):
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
                    f"{self.path} gives two versions of {name} for these groups and extras. "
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


UV_LOCK, PYPROJECT = "uv.lock", "pyproject.toml"


def lock_in(text_of: Callable[[str], str | None]) -> UvLock | None:
    """Return a project's uv.lock, or else its poetry.lock, if it has either."""
    if (text := text_of(UV_LOCK)) is not None:
        return UvLock(text)
    if (text := text_of(POETRY_LOCK)) is None:
        return None
    if (pyproject := text_of(PYPROJECT)) is None:
        raise RefusedError(f"{POETRY_LOCK} needs its {PYPROJECT}, under `files` too.")
    return UvLock(text, pyproject)


class PythonResolver:
    """Resolves a kit's wheels, from its `pypi` packages and its project's files (`texts`)."""

    def __init__(self, request: KitRequest, texts: Mapping[str, str], uv: pypi.Uv) -> None:
        project = request.python or PythonProject()
        if bad := [repr(line) for line in project.requires if not from_index(line)]:
            fix = "Write each like click>=8.1, with no address or file."
            raise RefusedError(listing("These are not packages of PyPI:", bad, fix))
        self._request, self._project, self._uv = request, project, uv
        self._lock = lock_in(texts.get)
        others = [path for path in texts if not (self._lock and path in self._lock.files)]
        self._listed = read_requirements(others, texts.get)
        self._lines = [*map(str, self._listed.wanted), *project.requires]
        self._lines += pypi.requirements(request.pypi)
        names = [*project.without, *(package.name for package in project.own)]
        self._without = {*map(project_name, names), *(self._lock.own if self._lock else ())}

    def resolve(self, old: PypiLock | None, work: Path) -> PypiLock:
        """Resolve this platform's wheels, then the same versions for the other platforms."""
        python, here = self._uv.python, self._uv.platform
        wheels = dict(old.wheels) if old and old.python == python else {}
        held = {n: v for files in wheels.values() for n, v in wheel_versions(files).items()}
        wheels[here] = self._wheels(here, held, work)
        held |= wheel_versions(wheels[here])
        for platform in pypi.CPUS.keys() - wheels.keys():
            with contextlib.suppress(RefusedError):
                wheels[platform] = self._wheels(platform, held, work)
        return PypiLock(python=python, wheels=dict(sorted(wheels.items())))

    def _wheels(self, platform: str, held: Mapping[str, str], work: Path) -> dict[str, str]:
        project, without = self._project, set(self._without)
        locked: dict[str, str] = {}
        if self._lock:
            found = self._lock.select(project.groups, project.extras, self._uv.python, platform)
            locked = {w: sha256 for w, sha256 in found.wheels.items() if _name(w) not in without}
            without |= found.left_out.keys()
        if not self._lines:
            return dict(sorted(locked.items()))
        versions = wheel_versions(locked)
        limits = [f"{name}=={version}" for name, version in {**held, **versions}.items()]
        try:
            more = self._from_index(platform, limits, without, work)
        except RefusedError as error:
            if not self._request.python:
                raise
            fix = "To go on without a package that has no wheel, list it under `without`."
            raise RefusedError(f"{error}\n{fix}") from error
        more = {wheel: sha256 for wheel, sha256 in more.items() if _name(wheel) not in versions}
        return dict(sorted((locked | more).items()))

    def _from_index(
        self, platform: str, limits: list[str], without: set[str], work: Path
    ) -> dict[str, str]:
        """Have uv resolve the requirements, and return each wheel's SHA-256 by file name."""
        request, uv, as_of = self._request, self._uv, self._project.as_of
        held = [*limits, *map(str, self._listed.constraints)]
        # An override whose marker never holds takes a package out, and all that only it needs.
        never = [f"{name}; sys_platform == 'never'" for name in sorted(without)]
        for name, lines in ("wanted", self._lines), ("held", held), ("never", never):
            (work / f"{name}.txt").write_text("".join(f"{line}\n" for line in lines))
        arguments = ["compile", "wanted.txt", "-c", "held.txt", "--format=pylock.toml"]
        arguments += ["--resolution=highest", "--refresh", f"--cache-dir={uv.cache / 'uv'}"]
        arguments += ["--overrides=never.txt"] if never else []
        words = "the project's requirements" if request.python else wording(request.pypi)
        if as_of:
            arguments.append(f"--exclude-newer={as_of}T23:59:59.999Z")
            words += f" as of {as_of}"
        doing = f"resolve {words} from PyPI for Python {uv.python} on {platform}"
        found = tomllib.loads(uv.run(arguments, platform, doing, work)).get("packages", ())
        return dict(self._pinned(package, platform) for package in found)

    def _pinned(self, package: _Entry, platform: str) -> tuple[str, str]:
        wheels, allowed = package.get("wheels", ()), self._listed.hashes.get(package["name"])
        if allowed:
            wheels = [wheel for wheel in wheels if wheel.get("hashes", {}).get("sha256") in allowed]
        if not (found := pypi.best_wheel(wheels, self._uv.python, platform)):
            raise RefusedError(
                f"The PyPI package {package['name']} cannot be pinned: the index has no wheel of "
                f"it with a SHA-256{' that the project allows' if allowed else ''}. "
                "Choose another version, or take it from conda-forge."
            )
        return found


def _name(wheel: str) -> str:
    return project_name(wheel.partition("-")[0])

"""The wheels of a project's Python environment. None of them is the project."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from pinbench.errors import RefusedError, listing
from pinbench.pinning import pypi
from pinbench.pinning.locked import PypiLock, project_name, wheel_versions
from pinbench.pinning.project.requirements import from_index, read_requirements
from pinbench.pinning.project.uv_lock import UvLock
from pinbench.spec.kit import PythonProject

UV_LOCK = "uv.lock"


class PythonResolver:
    """`texts` are the project's files, and `more` is what the kit's `pypi` asks for besides."""

    def __init__(
        self, project: PythonProject, texts: Mapping[str, str], more: Sequence[str], uv: pypi.Uv
    ) -> None:
        if bad := [repr(line) for line in project.requires if not from_index(line)]:
            cure = "Write each like click>=8.1, with no address or file."
            raise RefusedError(listing("These are not packages of PyPI:", bad, cure))
        self._project, self._uv = project, uv
        self._lock = UvLock(texts[UV_LOCK]) if UV_LOCK in texts else None
        self._listed = read_requirements([path for path in texts if path != UV_LOCK], texts.get)
        self._lines = [*map(str, self._listed.wanted), *project.requires, *more]
        names = [*project.without, *(package.name for package in project.own)]
        self._without = {*map(project_name, names), *(self._lock.own if self._lock else ())}

    def resolve(self, old: PypiLock | None, work: Path) -> PypiLock:
        return self._uv.for_each_platform(partial(self._wheels, work=work), old)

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
        limits = pypi.exactly({**held, **versions})
        wanted = pypi.Wanted(
            self._lines,
            "the project's requirements" + (f" as of {project.as_of}" if project.as_of else ""),
            [*limits, *map(str, self._listed.constraints)],
            sorted(without),
            project.as_of,
            self._listed.hashes,
        )
        try:
            more = self._uv.wheels(wanted, platform, work)
        except RefusedError as error:
            cure = "To go on without a package that has no wheel, list it under `without`."
            raise RefusedError(f"{error}\n{cure}") from error
        more = {wheel: sha256 for wheel, sha256 in more.items() if _name(wheel) not in versions}
        return dict(sorted((locked | more).items()))


def _name(wheel: str) -> str:
    return project_name(wheel.partition("-")[0])

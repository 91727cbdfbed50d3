"""Requirements files, as pip reads them."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from packaging.requirements import InvalidRequirement, Requirement

from pinbench.pinning.locked import project_name
from pinbench.pinning.project.files import inside
from pinbench.pinning.pypi import ARCHIVES

_INCLUDE = re.compile(r"(-r|-c|--requirement|--constraint)[\s=]*(\S+)")
_OWN = re.compile(r"(?:(?:-e|--editable)[\s=]*)?(?:file:)?(\.[\w./-]*)(?:\[(.*)\])?")


@dataclass
class Requirements:
    """What some files and those that they include ask for."""

    files: list[str] = field(default_factory=list)
    wanted: list[Requirement] = field(default_factory=list)
    constraints: list[Requirement] = field(default_factory=list)
    hashes: dict[str, set[str]] = field(default_factory=dict)
    """The SHA-256s that a package's file may have, where any are given."""
    folders: dict[str, list[str]] = field(default_factory=dict)
    """The project's own folders, as in `-e .[test]`, each with its extras."""
    passed_over: list[str] = field(default_factory=list)
    """In words."""


def from_index(line: str) -> Requirement | None:
    """None for a line that is no requirement, or that names an address or a file."""
    try:
        found = Requirement(line)
    except InvalidRequirement:
        return None
    is_plain = not found.url and not re.search(r"[@/\\#]", str(found))
    return found if is_plain and not found.name.lower().endswith(ARCHIVES) else None


def read_requirements(paths: Iterable[str], text_of: Callable[[str], str | None]) -> Requirements:
    """A file that another includes counts as that one says, even if it is among `paths`."""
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
    """An address may hold a password."""
    return re.sub(r"(?<=://)\S+", "...", line)[:100]

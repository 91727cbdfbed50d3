"""The shell that a project's package scripts, make targets and just recipes stand for."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pinbench.sources.dependencies.found import Files, path_of
from pinbench.spec.documents import object_or_empty

_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile", ".justfile"),
}
_VARIABLE = re.compile(r"(?:export |override )?([\w.-]+)\s*(?:::?|\?)?=\s*(.*)")
_RULE = re.compile(r"@?([^\s:#][^:#]*)::?(?!=)([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$\$|\$[({]([\w.-]+)[)}]|\{\{\s*([\w-]+)\s*\}\}")
_DEEPEST_VARIABLE = 4
_LONGEST_LINE = 10_000


@dataclass
class _Rule:
    needs: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


class Recipes:
    """Those of one commit. A name that it lacks stands for nothing."""

    def __init__(self, files: Files) -> None:
        self._files = files

    def text(self, path: str) -> str:
        return (self._files.text(path) or "").replace("\r\n", "\n")

    def package(self, folder: str) -> tuple[str, dict[str, Any]]:
        """The nearest package.json at or above a folder, and where it is."""
        while path_of(folder, "package.json") not in self._files.paths and folder.strip("./"):
            folder = posixpath.dirname(folder)
        return folder, object_or_empty(self.text(path_of(folder, "package.json")))

    def folder_of(self, package: str) -> str | None:
        """The folder of a workspace's package, given its name or its path."""
        for path in self._files.matching(r"(?:[^/]+/){1,3}package\.json"):
            folder = posixpath.dirname(path)
            if path_of(package) == folder or self.package(folder)[1].get("name") == package:
                return folder
        return None

    def scripts(self, folder: str) -> dict[str, str]:
        given = self.package(folder)[1].get("scripts")
        listed = given.items() if isinstance(given, dict) else ()
        return {name: text for name, text in listed if isinstance(text, str)}

    def lines(self, program: str, folder: str, targets: list[str]) -> Iterator[str]:
        """What `make` or `just` runs for these targets, or for the first, with what they need."""
        paths = (path_of(place, name) for place in (folder, ".") for name in _FILES[program])
        rules, variables = _read(next(filter(None, map(self.text, paths)), ""), program)
        waiting = list(targets) or [name for name in rules if not name.startswith(".")][:1]
        waiting = [name if name in rules else "%" for name in waiting]
        while waiting:
            rule = rules.pop(waiting.pop(), _Rule())
            waiting += _expanded(" ".join(rule.needs), variables).split()
            if not (rule.lines and re.match(r"#!(?!.*sh\b)", rule.lines[0])):
                yield from (_expanded(line, variables).lstrip("@+- ") for line in rule.lines)


def _read(text: str, program: str) -> tuple[dict[str, _Rule], dict[str, str]]:
    rules: dict[str, _Rule] = {}
    variables, current = {"MAKE": "make"}, list[_Rule]()
    for line in text.replace("\\\n", " ").split("\n"):
        if line.startswith("\t" if program == "make" else ("\t", " ")):
            for rule in current:
                rule.lines.append(line.strip())
        elif variable := _VARIABLE.fullmatch(line.strip()):
            value = variable[2].partition(" #")[0]
            variables.setdefault(variable[1], value if program == "make" else value.strip("\"'"))
        elif found := _RULE.match(line):
            names = found[1].split() if program == "make" else found[1].split()[:1]
            current = [rules.setdefault(name, _Rule()) for name in names]
            for rule in current:
                rule.needs += re.sub(r"(?<!\$)\((\S+)", r"\1", found[2]).split()
                rule.lines += filter(None, [found[3]])
    return rules, variables


def _expanded(line: str, variables: dict[str, str]) -> str:
    """What only make or just could work out becomes a variable of the shell."""

    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        return variables.get(name, "$UNKNOWN") if name else match[0]

    for _ in range(_DEEPEST_VARIABLE):
        line = _REFERENCE.sub(value, line[:_LONGEST_LINE])
    line = re.sub(r"(?<!\$)\$\([^()]*\)|\{\{.*?\}\}", "$UNKNOWN", line)
    return "" if re.search(r"(?<!\$)\$\(", line) else line.replace("$$", "$")

"""Finding what a harness names and the project lacks. A miss is preferred to a false alarm."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pinbench.agents.loading import valid_patterns
from pinbench.harness.detect import SETTINGS_FILES
from pinbench.harness.trees import (
    Layered,
    Tree,
    beside,
    code_spans,
    imports_in,
    links_in,
    markdown_lines,
    real_path,
    text_of,
)
from pinbench.pinning.lock import project_name
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.text import names_at

_START = r"(?:^|[;&|(]|^\s*\$)\s*(?:\w+=\S*\s+)*"
_END = r"(?=$|[\s;&|)])"
_RUN = re.compile(rf"{_START}((?:npm|pnpm|yarn|bun) run(?:-script)? ([a-z][\w:.-]*)){_END}")
# With no `run`, a word with no colon may be a built-in command or a dependency's program.
_SHORT = re.compile(rf"{_START}((?:pnpm|yarn) ([a-z][\w.-]*:[\w:.-]*\w)){_END}")
_USUAL = re.compile(
    rf"{_START}((?:pnpm|yarn) (build|test|lint|format|dev|typecheck|fix|bench)|npm (test)){_END}"
)
_MAKE = re.compile(rf"{_START}((make|just) ([a-z][\w.-]*)){_END}")
_EXTRAS = re.compile(r"\binstall\b.*?[\s'\"]\.\[([\w, -]+)\]")
_UV = re.compile(r"--(extra|group)[ =]([a-z][\w-]*)")


class _Commands:
    """The scripts, targets and extras of every manifest, since a command may follow a `cd`."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._manifests = self._parsed("package.json", json.loads)
        self._scripts = {name for each in self._manifests for name in names_at(each, "scripts")}
        self._python = self._extras_and_groups()
        self._recipes = {
            "make": self._texts("Makefile", "makefile", "GNUmakefile"),
            "just": self._texts("justfile", "Justfile", ".justfile"),
        }

    def lacking(self, code: str) -> Iterator[tuple[str, str]]:
        """Yield the kind and text of each thing that a line of shell needs and the tree lacks."""
        for pattern in (_RUN, _SHORT, _USUAL):
            for match in pattern.finditer(code):
                name = match[2] or match[3]
                if self._manifests and name not in self._scripts and "." not in name:
                    yield "script", match[1]
        for command, program, target in _MAKE.findall(code):
            if not self._has_target(program, target):
                yield "target", command
        wanted = [("extra", n.strip()) for names in _EXTRAS.findall(code) for n in names.split(",")]
        for kind, name in wanted + (_UV.findall(code) if re.search(r"\buv ", code) else []):
            if self._python is not None and project_name(name) not in self._python[kind]:
                yield kind, name

    def _extras_and_groups(self) -> dict[str, set[str]] | None:
        projects = self._parsed("pyproject.toml", tomllib.loads)
        elsewhere = any("extras_require" in t for t in self._texts("setup.py", "setup.cfg"))
        dynamic = any("optional-dependencies" in names_at(p, "project.dynamic") for p in projects)
        if not projects or elsewhere or dynamic:
            return None

        def names(keys: str) -> set[str]:
            return {project_name(name) for project in projects for name in names_at(project, keys)}

        return {
            "extra": names("project.optional-dependencies") | names("tool.poetry.extras"),
            "group": names("dependency-groups") | {"dev"},
        }

    def _has_target(self, program: str, target: str) -> bool:
        texts = self._recipes[program]
        rule = re.compile(
            rf"^(?:alias |@|[^\s:#=][^\n:#=]*\s)?{re.escape(target)}(?:\s[^\n:]*)?:", re.M
        )
        open_ended = re.compile(r"^(?:%\s*:|-?include\s|import\s|mod\s|\$[({][^\n=]*:(?!=))", re.M)
        return not texts or any(rule.search(text) or open_ended.search(text) for text in texts)

    def _texts(self, *names: str) -> list[str]:
        return [text_of(self._tree[p]) for p in self._tree if posixpath.basename(p) in names]

    def _parsed(self, name: str, parse: Callable[[str], Any]) -> list[Any]:
        parsed = []
        for text in self._texts(name):
            with suppress(ValueError, RecursionError):
                parsed.append(parse(text))
        return parsed


_SHELLS = {"", "sh", "bash", "shell", "zsh", "console"}
_PATH = re.compile(r"(?:\./)?[\w.@-]+(?:/[\w.@-]+)+/?")
_COMMAND = re.compile(r'"command"\s*:\s*"((?:[^"\\]|\\.)*)"')
_ROOT = re.compile(r"\$\{?CLAUDE_PROJECT_DIR\}?/")
_PLACEHOLDER = re.compile(
    r"(?:^|[/_.-])(?:foo|bar|baz|my|your|some|x{1,3}|y|N{1,4}|X{1,4}|name|path|file|example|new)"
    r"(?:$|[/_.-])|\.\.\."
)
_NOT_MEANT_TO_EXIST = re.compile(
    r"\b(?:creat|generat|writ|sav|remov|delet|renam)(?:e|es|ed|ing)\b|\bno longer\b|\bmkdir\b|> "
    r"|\b(?:that|another|other|their) repo",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Stale:
    """A path or command that a line of the harness names, and that the project does not have."""

    file: str
    line: int
    text: str
    """What it names, such as scripts/build.sh or `pnpm check`."""
    kind: str = "path"
    """path, script, target, extra or group."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: no such {self.kind}: {self.text}"


def stale_references(harness: Tree, project: Tree, earlier: Iterable[str] = ()) -> list[Stale]:
    """Find the paths, scripts, make targets and extras that the harness names and no tree has.

    `earlier` are the files of an older revision, which show that a word is a path.
    """
    tree = Layered(harness, project)
    paths, commands = _Paths(tree, earlier), _Commands(tree)
    found: dict[tuple[str, str], Stale] = {}
    for file in sorted(harness):
        imports = imports_in(text_of(harness[file])) if file.endswith(DOCUMENTS) else ()
        for number, line, language in _lines(harness, file):
            code = code_spans(line) if language is None else [re.sub(r"(?:^|\s)#.*", "", line)]
            targets = [name for name in imports if name.endswith(DOCUMENTS) and f"@{name}" in line]
            targets = [*links_in(line), *targets] if language is None else []
            lacking = [("path", path) for path in paths.lacking(file, line, code, targets)]
            lacking += [each for piece in code for each in commands.lacking(piece)]
            for kind, text in lacking:
                found.setdefault((file, text), Stale(file, number, text, kind))
    return list(found.values())


def _lines(harness: Tree, file: str) -> Iterator[tuple[int, str, str | None]]:
    """Yield the lines of prose and shell in a document, or the commands in a settings file."""
    if file.endswith(DOCUMENTS):
        lines = markdown_lines(text_of(harness[file]))
        yield from (line for line in lines if line[2] is None or line[2] in _SHELLS)
    elif posixpath.basename(file) in SETTINGS_FILES:
        for number, line in enumerate(text_of(harness[file]).split("\n"), 1):
            for command in _COMMAND.findall(line):
                yield number, _ROOT.sub("", command.replace('\\"', "")), "sh"


class _Paths:
    def __init__(self, tree: Tree, earlier: Iterable[str]) -> None:
        self._tree, self._earlier = tree, set(earlier)
        self._known = {"."}
        self._tails: set[str] = set()
        for path in tree:
            while path and path not in self._known:
                self._known.add(path)
                names = path.split("/")
                self._tails.update("/".join(names[start:]) for start in range(len(names)))
                path = posixpath.dirname(path)
        ignored = text_of(tree[".gitignore"]) if ".gitignore" in tree else ""
        self._ignored = valid_patterns(ignored.split("\n"))

    def lacking(self, file: str, line: str, code: list[str], targets: list[str]) -> Iterator[str]:
        """Yield the missing paths among a line's code and `targets`, its links and imports."""
        for target in targets:
            plain = re.fullmatch(r"[\w./ -]+", target) and re.search(r"\w[./]", target)
            if plain and beside(file, target) and self._missing(file, target):
                yield target
        if _NOT_MEANT_TO_EXIST.search(line):
            return
        for word in (word for piece in code for word in piece.split()):
            path = word.strip("\"'(),;").partition(":")[0]
            # Many things have a slash. Only one that starts in a real folder is taken for a path.
            first = path.removeprefix("./").partition("/")[0]
            rooted = first in self._known or beside(file, first) in self._known
            rooted = rooted or self._was_there(path)
            shaped = _PATH.fullmatch(path) and re.search(r"\.[a-z]{1,5}$|/$", path)
            if shaped and rooted and first != ".." and self._missing(file, path):
                yield path

    def _was_there(self, word: str) -> bool:
        path = word.removeprefix("./")
        is_folder = path.endswith("/") and any(each.startswith(path) for each in self._earlier)
        return is_folder or path in self._earlier

    def _missing(self, file: str, target: str) -> bool:
        path = posixpath.normpath(target).lstrip("/")
        if path in self._tails or _PLACEHOLDER.search(target):
            return False
        places = [place for place in (path, beside(file, target)) if place]
        return not any(
            real_path(self._tree, place) in self._known
            or self._ignored.match_file(place)
            or self._ignored.match_file(f"{place}/")
            for place in places
        )

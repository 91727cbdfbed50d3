"""What a harness names and the project lacks. It would rather miss one than raise a false alarm."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pathspec import GitIgnoreSpec

from pinbench.sources.harness.commands import Commands
from pinbench.sources.harness.detect import SETTINGS_FILES
from pinbench.sources.harness.links import code_spans, imports_in, links_in, markdown_lines
from pinbench.sources.harness.trees import Layered, Tree, beside, real_path, text_of
from pinbench.spec.part_sizes import DOCUMENTS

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
    """One thing that a line of the harness names in vain."""

    file: str
    line: int
    text: str
    """What it names, such as scripts/build.sh or `pnpm check`."""
    kind: str = "path"
    """path, script, target, extra or group."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: no such {self.kind}: {self.text}"


def stale_references(harness: Tree, project: Tree) -> list[Stale]:
    """The paths, scripts, make targets and extras in the harness that neither tree has."""
    tree = Layered(harness, project)
    paths, commands = _Paths(tree), Commands(tree)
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
    """The prose and the shell of a document, or the commands of a file of settings."""
    if file.endswith(DOCUMENTS):
        lines = markdown_lines(text_of(harness[file]))
        yield from (line for line in lines if line[2] is None or line[2] in _SHELLS)
    elif posixpath.basename(file) in SETTINGS_FILES:
        for number, line in enumerate(text_of(harness[file]).split("\n"), 1):
            for command in _COMMAND.findall(line):
                yield number, _ROOT.sub("", command.replace('\\"', "")), "sh"


class _Paths:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._known = {"."}
        self._tails: set[str] = set()
        for path in tree:
            while path and path not in self._known:
                self._known.add(path)
                names = path.split("/")
                self._tails.update("/".join(names[start:]) for start in range(len(names)))
                path = posixpath.dirname(path)
        ignored = text_of(tree[".gitignore"]) if ".gitignore" in tree else ""
        self._ignored = GitIgnoreSpec.from_lines(filter(_is_pattern, ignored.split("\n")))

    def lacking(self, file: str, line: str, code: list[str], targets: list[str]) -> Iterator[str]:
        """`targets` are the files that the line links to or imports."""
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
            shaped = _PATH.fullmatch(path) and re.search(r"\.[a-z]{1,5}$|/$", path)
            if shaped and rooted and first != ".." and self._missing(file, path):
                yield path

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


def _is_pattern(line: str) -> bool:
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True

"""Whether a command's package script, make target, extra or dependency group exists."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from pinbench.pinning.locked import project_name
from pinbench.sources.harness.trees import Tree, text_of
from pinbench.spec.documents import names_at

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


class Commands:
    """What the tree's manifests define. Any of them will do, since a command may follow a `cd`."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree

    def lacking(self, code: str) -> Iterator[tuple[str, str]]:
        """The kind and the text of each thing that a line of shell needs and the tree lacks."""
        for pattern in (_RUN, _SHORT, _USUAL):
            for match in pattern.finditer(code):
                name = match[2] or match[3]
                if self._scripts is not None and name not in self._scripts and "." not in name:
                    yield "script", match[1]
        for command, program, target in _MAKE.findall(code):
            if not self._has_target(program, target):
                yield "target", command
        wanted = [("extra", n.strip()) for names in _EXTRAS.findall(code) for n in names.split(",")]
        for kind, name in wanted + (_UV.findall(code) if re.search(r"\buv ", code) else []):
            if self._python is not None and project_name(name) not in self._python[kind]:
                yield kind, name

    @cached_property
    def _scripts(self) -> set[str] | None:
        manifests = self._parsed("package.json", json.loads)
        return (
            {name for each in manifests for name in names_at(each, "scripts")}
            if manifests
            else None
        )

    @cached_property
    def _python(self) -> dict[str, set[str]] | None:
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

    @cached_property
    def _recipes(self) -> dict[str, list[str]]:
        return {
            "make": self._texts("Makefile", "makefile", "GNUmakefile"),
            "just": self._texts("justfile", "Justfile", ".justfile"),
        }

    def _texts(self, *names: str) -> list[str]:
        return [text_of(self._tree[p]) for p in self._tree if posixpath.basename(p) in names]

    def _parsed(self, name: str, parse: Callable[[str], Any]) -> list[Any]:
        parsed = []
        for text in self._texts(name):
            try:
                parsed.append(parse(text))
            except (ValueError, RecursionError):
                continue
        return parsed

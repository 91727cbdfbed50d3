"""The languages that only a user's own --test command can run: their tests' names and syntax."""

import re
from collections.abc import Collection

from pinbench.harness.trees import Tree
from pinbench.mining.languages.protocol import Dependencies, Files, Language, OptionalSet, Plan


class _Other(Language):
    """A language with no framework, packages or signatures that pinbench knows."""

    frameworks = ()
    fence = ""
    literal = r'"(?:[^"\\\n]|\\(?s:.))*+"' + r"|'(?:[^'\\\n]|\\.)*+'"

    def is_test(self, tree: Tree, path: str) -> bool:
        return bool(re.fullmatch(self.test_names, path.rpartition("/")[2]))

    def dependencies(self, files: Files, day: str, also: Collection[OptionalSet]) -> Dependencies:
        return Dependencies()

    def runner_of(self, tree: Tree, path: str, wanted: str | None) -> None:
        return None

    def plan(
        self, tree: Tree, framework: str, folder: str, files: list[str], options: list[str]
    ) -> Plan:
        raise ValueError(f"{self.name} has no framework")


def _suffixes(endings: str) -> tuple[str, ...]:
    return tuple(f".{ending}" for ending in endings.split("|"))


class LikeC(_Other):
    """Java, C#, C, PHP and the others whose comments start with //."""

    _CLASSES = "java|kt|scala|groovy|cs|swift|php"
    _ENDINGS = f"{_CLASSES}|c|cc|cpp|cxx|h|hpp|dart|zig"

    name = "other languages like C"
    suffixes = _suffixes(_ENDINGS)
    test_names = (
        rf"\w*[a-z0-9](?:Tests?|IT)\.(?:{_CLASSES})|\w+(?:Spec|Suite)\.(?:scala|groovy)"
        rf"|(?:test_.+|.+_(?:unit)?tests?)\.(?:{_ENDINGS})"
    )
    test_paths = rf"(?:.*/)?(?:[\w.]*Tests|src/\w+Test)/.+\.(?:{_CLASSES})"
    command_settings = ("phpunit.xml", "phpunit.xml.dist")
    definition = r"(?:(?:public|final|abstract|internal|sealed) )+(?:class|interface|enum) +(\w+)"
    import_line = r"(?:using|package|namespace) [\w.\\]+;"
    comment = "//"


class LikeRuby(_Other):
    """Ruby, Elixir, Perl and the others whose comments start with #."""

    _ENDINGS = "rb|ex|exs|pl|pm|t|R|jl|bats"

    name = "other languages like Ruby"
    suffixes = _suffixes(_ENDINGS)
    test_names = rf"(?:test[-_].+|.+_(?:test|spec))\.(?:{_ENDINGS})|.+\.(?:t|bats)"
    command_settings = (".rspec", "Rakefile")
    definition = r"(?:module|defmodule|sub) +(\w+)"
    import_line = r"require(?:_relative)? ['\"]"
    comment = "#"

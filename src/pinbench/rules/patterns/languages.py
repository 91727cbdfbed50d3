"""What the patterns know of programming languages: their files and their usual commands."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from typing import Any, NamedTuple


class Language(NamedTuple):
    """One entry of languages.toml."""

    named: str
    """A regular expression for its name in prose."""
    extensions: list[str]
    tests: list[str]
    """Patterns of test files outside a folder of tests. `@` stands for an extension."""
    programs: str
    """The programs that are run only for this language, with spaces between."""
    test_commands: list[str]

    @property
    def files(self) -> list[str]:
        return [f"*.{extension}" for extension in self.extensions]

    @property
    def test_files(self) -> list[str]:
        forms = ("**/tests/**/*.@", "**/test/**/*.@", *self.tests)
        return [form.replace("@", each) for form in forms for each in self.extensions]


def table(name: str) -> dict[str, Any]:
    """Read one of this package's TOML files."""
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


LANGUAGES = {name: Language(**keys) for name, keys in table("languages").items()}
WEB = ["typescript", "javascript"]
INLINE_TESTS = ("rust", "zig")
"""These keep tests in the files of their code, so a path does not tell the two apart."""

TASK_RUNNERS = ("make", "just", "task", "mise", "bazel")
_OTHER_PROGRAMS = """git gh glab jj docker docker-compose podman kubectl helm terraform tofu pulumi
aws gcloud az rm sudo curl wget grep rg fd sed awk kill pkill killall chmod ssh apt apt-get brew nix
bash sh pre-commit prek lefthook shellcheck buf pixi prisma playwright vercel wrangler"""
PROGRAMS = frozenset(
    {*TASK_RUNNERS, *_OTHER_PROGRAMS.split()}
    | {program for each in LANGUAGES.values() for program in each.programs.split()}
)

_BY_EXTENSION = {ext: name for name, each in LANGUAGES.items() for ext in each.extensions}


def languages_of(paths: Iterable[str]) -> list[str]:
    """Return the languages that each have a twentieth of these code files, commonest first."""
    counts = Counter(_BY_EXTENSION.get(path.rpartition(".")[2], "") for path in paths)
    del counts[""]
    return [name for name, count in counts.most_common() if count * 20 >= counts.total()]


def languages_named(text: str) -> list[str]:
    """Return the languages that a text names."""
    return [n for n, each in LANGUAGES.items() if re.search(rf"\b(?:{each.named})(?![\w+])", text)]


def languages_using(program: str) -> list[str]:
    return [name for name, each in LANGUAGES.items() if program in each.programs.split()]

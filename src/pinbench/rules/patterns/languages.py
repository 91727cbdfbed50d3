# ruff: noqa: E501
"""What the patterns know of programming languages: their files, comments and usual commands."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple


class Language(NamedTuple):
    """One language. Each field but `named` and `comment` is a list with spaces between."""

    named: str
    """A regular expression for its name in prose."""
    extensions: str
    comment: str
    """What starts a comment."""
    tests: str
    """Patterns of test files, besides those in a folder of tests. `@` stands for an extension."""
    programs: str
    """The programs that are run only for this language."""
    test_commands: str
    """The commands that run its tests, with `+` for a space."""

    @property
    def files(self) -> list[str]:
        return [f"*.{extension}" for extension in self.extensions.split()]

    @property
    def test_files(self) -> list[str]:
        forms = ("**/*test*/**/*.@", *self.tests.split())
        return [form.replace("@", each) for form in forms for each in self.extensions.split()]


_NODE = "npm npx pnpm yarn bun bunx node deno tsc tsx eslint prettier biome jest vitest turbo nx"
_NODE_TESTS = (
    "npm+**+*test* pnpm+**+*test* yarn+**+*test* bun+**+*test* jest vitest mocha node+--test"
)
_JVM_TESTS = "gradle*+**+*[tT]est* gradle*+check gradle*+build mvn*+**+test mvn*+**+verify"

LANGUAGES = {
    "python": Language(
        "Python",
        "py",
        "#",
        "test_*.@ *_test.@ conftest.@",
        "python pip uv uvx poetry pdm pipenv conda hatch pytest tox nox ruff black isort flake8 "
        "mypy pyright pylint ty",
        "pytest unittest tox nox hatch+test python+*manage.py+test",
    ),
    "typescript": Language("TypeScript|TS", "ts tsx", "//", "*.test.@ *.spec.@", _NODE, _NODE_TESTS),
    "javascript": Language("JavaScript|JS", "js jsx mjs", "//", "*.test.@ *.spec.@", _NODE, _NODE_TESTS),
    "go": Language("Go(?! to)|Golang", "go", "//", "*_test.@", "go gofmt gofumpt goimports golangci-lint", "go+test gotestsum"),
    "rust": Language("Rust", "rs", "//", "tests.@ *_tests.@", "cargo rustfmt rustc", "cargo+test cargo+nextest"),
    "ruby": Language("Ruby", "rb", "#", "*_spec.@ *_test.@", "ruby bundle gem rake rails rspec rubocop", "rspec rake+*test* rails+test"),
    "java": Language("Java|Kotlin", "java kt scala", "//", "*Test.@", "gradle gradlew mvn mvnw sbt", _JVM_TESTS),
    "csharp": Language("C#", "cs", "//", "*Tests.@ **/*Tests/**/*.@", "dotnet", "dotnet+test"),
    "c": Language(r"C\+\+", "c h cc cpp hpp", "//", "*_test.@", "cmake ctest ninja clang-format clang-tidy", "ctest"),
    "swift": Language("Swift", "swift", "//", "*Tests.@", "swift xcodebuild swiftlint swiftformat", "swift+test xcodebuild+**+test"),
    "php": Language("PHP", "php", "//", "*Test.@", "php composer phpunit phpstan pint pest", "phpunit pest composer+*test* php+artisan+test"),
    "elixir": Language("Elixir", "ex exs", "#", "*_test.@", "mix", "mix+test"),
    "dart": Language("Dart", "dart", "//", "*_test.@", "dart flutter", "dart+test flutter+test"),
}  # fmt: skip

TASK_RUNNERS = ("make", "just", "task", "mise", "bazel")
_OTHER_PROGRAMS = (
    "git gh glab jj docker docker-compose podman kubectl helm terraform tofu pulumi aws gcloud az "
    "rm sudo curl wget grep rg find fd sed awk cat cd kill pkill killall chmod ssh apt apt-get brew "
    "nix bash sh pre-commit prek lefthook shellcheck buf zig pixi prisma playwright vercel wrangler"
)
PROGRAMS = frozenset(
    " ".join(
        [*TASK_RUNNERS, _OTHER_PROGRAMS, *(each.programs for each in LANGUAGES.values())]
    ).split()
)

_BY_EXTENSION = {ext: name for name, each in LANGUAGES.items() for ext in each.extensions.split()}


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

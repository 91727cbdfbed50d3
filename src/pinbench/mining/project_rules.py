"""A repository's own lint, type and format commands, as checks.

What a script of package.json runs, so that two which find the same faults count as one.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import permutations
from typing import NamedTuple

from pinbench.drafts.draft import File
from pinbench.spec.checks import Check, CommandCheck
from pinbench.spec.text import decoded, object_or_empty

_LAUNCHER = re.compile(r"(?:cross-env |\w+=\S* |npx |bunx |(?:p?npm|yarn) exec )*")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_IN_OTHER_PACKAGES = re.compile(r" (-[rFC]|--(recursive|filter|workspaces?|dir|prefix|cwd))\b")
_FILE_OPTION = re.compile(r"^--[\w-]+=(?=.*[./])")
_RUN_SEVERAL = ("run-s", "run-p", "npm-run-all")
_BIOME = {"check": ("lint", "format", "assist"), "ci": ("lint", "format", "assist")}


class Job(NamedTuple):
    """One tool on some files. Options are passed over, since `--fix` finds the same faults."""

    tool: str
    operands: tuple[str, ...]


def jobs_of(name: str, scripts: Mapping[str, str]) -> set[Job]:
    """With those of the scripts that it calls."""
    jobs, waiting, seen = set[Job](), [name], {name}
    while waiting:
        for command in re.split(r"&&|;", scripts[waiting.pop()]):
            plain = _LAUNCHER.sub("", " ".join(command.split()), count=1)
            given = (_FILE_OPTION.sub("", word).strip("\"'") for word in plain.split())
            words = [word for word in given if not word.startswith("-")]
            if not _IN_OTHER_PACKAGES.search(plain) and (called := _called(words, scripts)):
                waiting += called - seen
                seen |= called
            elif words:
                jobs.update(_jobs(words, "--linter-enabled=false" not in plain))
    return jobs


def covers(wide: set[Job], narrow: set[Job]) -> bool:
    """Whether one script does all that another does, on the same files or on the whole project."""
    return all(job in wide or Job(job.tool, (".",)) in wide for job in narrow)


def _called(words: list[str], scripts: Mapping[str, str]) -> set[str]:
    program, *rest = words or [""]
    if program in _RUN_SEVERAL:
        return {name for name in scripts for pattern in rest if fnmatchcase(name, pattern)}
    named = rest[1:2] if rest[:1] == ["run"] else rest[:1]
    return scripts.keys() & named if program in _MANAGERS else set()


def _jobs(words: list[str], lints: bool) -> Iterator[Job]:
    program, *operands = words[1:] if words[0] in _MANAGERS and words[1:] else words
    if program != "biome" or not operands:
        yield Job(program, tuple(operands))
        return
    for task in _BIOME.get(operands[0], operands[:1]):
        if lints or task != "lint":
            yield Job(f"biome {task}", tuple(operands[1:]) or (".",))


Tree = Mapping[str, File]

_PYTHON = ["*.py", "*.pyi"]
_JAVASCRIPT = [f"*.{end}" for end in ("js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts")]

_SCRIPTS = {
    "lint": ("lint:check", "check:lint", "lint", "eslint"),
    "format": ("format:check", "check:format", "fmt:check", "prettier:check", "format", "fmt"),
    "types": ("typecheck", "type-check", "check:types", "types:check", "check-types", "tsc"),
}
"""For each purpose, the names that package.json may give its script, the best first."""

_RECIPES = re.compile(r"(?i)justfile|makefile|tox\.ini|\.github/workflows/[^/]+\.ya?ml")
_CALL = re.compile(
    r"(?m)^[ \t-]*(?:run: *)?@?(?:(?:uv|poetry|pdm|hatch) run (?:--[\w-]+ )*|python3? -m )?"
    r"(?P<call>(?P<tool>ruff check|ruff format|black|isort|flake8|mypy|pylint)(?: [\w./=, -]*)?)$"
)
_CONFIGURED = {
    "ruff check": (r"\[tool\.ruff|\bid: ruff(-check)?\s", "ruff check --force-exclude {files}"),
    "ruff format": (
        r"\[tool\.ruff\.format|\bid: ruff-format",
        "ruff format --force-exclude {files}",
    ),
    "black": (r"\[tool\.black|\bid: black\b", "black {files}"),
    "mypy": (r"\[tool\.mypy|\[mypy\]|\bid: mypy\b", "mypy {files}"),
}
"""For tools that no recipe calls: what shows that the project uses one, and how to run it."""
_SETTINGS = ("pyproject.toml", "setup.cfg", "mypy.ini", ".pre-commit-config.yaml")


def checks_of(tree: Tree) -> list[Check]:
    """Some may turn out not to run, or to fail on the real commit. Scoring leaves those out."""
    return [*_from_scripts(tree), *_from_python(tree)]


def _from_scripts(tree: Tree) -> Iterator[Check]:
    """A script that another one includes is left out, or its faults would count twice."""
    given = object_or_empty(_text(tree, "package.json")).get("scripts")
    listed = given.items() if isinstance(given, dict) else ()
    scripts = {name: text for name, text in listed if isinstance(text, str)}
    chosen = {
        purpose: name
        for purpose, names in _SCRIPTS.items()
        if (name := next(filter(scripts.__contains__, names), None))
    }
    jobs = {purpose: jobs_of(name, scripts) for purpose, name in chosen.items()}
    serves = {purpose: {purpose} for purpose in chosen}
    for wide, narrow in permutations(chosen, 2):
        if {wide, narrow} <= serves.keys() and jobs[narrow] and covers(jobs[wide], jobs[narrow]):
            serves[wide] |= serves.pop(narrow)
    for purpose, served in serves.items():
        yield CommandCheck(
            name="-and-".join(each for each in _SCRIPTS if each in served),
            kind="command",
            run=["npm", "run", "--silent", chosen[purpose]],
            files=_JAVASCRIPT,
        )


def _from_python(tree: Tree) -> Iterator[Check]:
    calls: dict[str, str] = {}
    for path in sorted(filter(_RECIPES.fullmatch, tree), key=lambda path: ("/" in path, path)):
        for match in _CALL.finditer(_text(tree, path)):
            # A bare name is as likely to be a line in a list of dependencies.
            if match["call"].strip() != match["tool"] or " " in match["tool"]:
                calls.setdefault(match["tool"], match["call"])
    settings = "\n".join(_text(tree, path) for path in _SETTINGS)
    for tool, (sign, call) in _CONFIGURED.items():
        if re.search(sign, settings):
            calls.setdefault(tool, call)
    for tool, call in sorted(calls.items()):
        name = tool.replace(" ", "-")
        yield CommandCheck(name=name, kind="command", run=shlex.split(call), files=_PYTHON)


def _text(tree: Tree, path: str) -> str:
    return decoded(tree[path].content) if path in tree else ""

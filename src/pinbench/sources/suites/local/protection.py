"""Choosing what to put back before grading, for a task that gives no `protect`."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from pinbench.running.patterns import matcher
from pinbench.sources.suites.local.manifest import Task
from pinbench.spec.folder import Folder
from pinbench.spec.scenario import DEFAULT_EXCLUSIONS

_PACKAGE = "package.json"
_TESTS = (
    *("tests/", "/test/", "__tests__/", "__snapshots__/", "testdata/", "**/src/test/"),
    *("test.*", "tests.*", "test_*", "*_test.*", "*-test.*", "test-*.*js", "*.test.*"),
    *("*.spec.*", "*_spec.rb", "*Test.java", "conftest.py", "pytest.ini"),
    *("jest.config.*", "vitest.config.*", ".mocharc.*"),
)
_RUNNERS = re.compile(r"pytest|unittest|nose2|tox|jest|vitest|mocha|ava|rspec|bats|phpunit|ctest")
_TEST_ARGUMENT = re.compile(r"(--)?test(:\S+)?")
_INTERPRETERS = re.compile(r"(ba|z)?sh|node|python[\d.]*|tsx|ts-node|deno|bun|ruby|perl|php")
_CHECKER = re.compile(r"(?i)(^|[/_.-])(tests?|checks?|checker|verify|grader?)[/_.-]")
"""A script with any other name may be the program that the agent is to mend."""


@dataclass(frozen=True)
class Protection:
    """The parts of a fixture that an agent's edits must not reach."""

    paths: list[str] = field(default_factory=list)
    scripts: dict[str, str] = field(default_factory=dict)
    """The scripts of package.json that the grader runs, by name."""


def protection_of(task: Task, seed: Folder, solution: Folder | None) -> Protection:
    """The tests that the grader runs, less those that the task requires the agent to change."""
    if task.protect is not None or task.grader is None:
        return Protection(task.protect or [])
    scripts: dict[str, str] = {}
    line = " ".join([task.grader.command, *task.grader.args])
    commands = list(_commands(line, _scripts(seed), scripts))
    files = {
        path
        for path in seed.entries
        if _is_file(seed, path) and set(path.split("/")).isdisjoint(DEFAULT_EXCLUSIONS)
    }
    is_test = matcher(_TESTS)
    started = {path for words in commands for path in _started(words) if path in files}
    paths = {path for path in started if is_test(path) or _CHECKER.search(path)}
    if paths or any(map(_runs_tests, commands)):
        paths.update(filter(is_test, files))

    if _asks_to_edit_tests(task.prompt):
        paths = {path for path in paths if not is_test(path)}
    demanded = list(_to_change(task, seed))
    paths = {p for p in paths if not any(f"{p}/".startswith(f"{each}/") for each in demanded)}
    if _PACKAGE in demanded:
        scripts = {}
    if solution:
        paths -= {p for p in paths if _is_file(solution, p) and solution.read(p) != seed.read(p)}
        solved = _scripts(solution)
        scripts = {name: text for name, text in scripts.items() if solved.get(name, text) == text}
    return Protection(sorted(paths), scripts)


def _commands(line: str, scripts: dict[str, str], used: dict[str, str]) -> Iterator[list[str]]:
    """The words of each command in a shell line and its scripts. `used` collects the scripts."""
    for command in re.split(r"[;&|()\n]+", line):
        words = re.findall(r"[^\s\"']+", re.sub(r"^\s*(\w+=\S*\s+)*", "", command))
        yield words
        if words and words[0] in ("npm", "pnpm", "yarn", "bun"):
            for name in (word for word in words[1:] if word in scripts and word not in used):
                used[name] = scripts[name]
                yield from _commands(scripts[name], scripts, used)


def _started(words: list[str]) -> Iterator[str]:
    """The files that a command may run: its program, and what follows an interpreter."""
    is_interpreted = False
    for place, word in enumerate(words):
        if place == 0 or is_interpreted:
            yield posixpath.normpath(word.removeprefix("/workspace/"))
        is_interpreted = is_interpreted or bool(_INTERPRETERS.fullmatch(posixpath.basename(word)))


def _runs_tests(words: list[str]) -> bool:
    if words and words[0] in ("grep", "test", "[", "diff", "cmp", "cat", "ls", "echo"):
        return False
    is_runner = any(_RUNNERS.fullmatch(posixpath.basename(word)) for word in words)
    return is_runner or words == ["make", "check"] or any(map(_TEST_ARGUMENT.fullmatch, words[1:]))


def _asks_to_edit_tests(prompt: str) -> bool:
    """As in "update the tests". "Fix the tests" is not enough: it usually means the code."""
    return any(
        re.search(r"\b(update|rewrite|adjust|edit) ((the|its|their|all|existing) )*tests?\b", each)
        and not re.search(r"\b(not|never|no|without|avoid|cannot)\b|n['\u2019]t\b", each)
        for each in re.split(r"\.\s", " ".join(prompt.lower().split()))
    )


def _to_change(task: Task, seed: Folder) -> Iterator[str]:
    """The paths of the fixture that an assertion wants changed or removed."""
    for assertion in task.assertions:
        if assertion.type == "file_not_exists":
            yield assertion.path
        elif assertion.text and _is_file(seed, assertion.path):
            is_there = assertion.text.encode() in seed.read(assertion.path)
            if is_there != (assertion.type == "file_contains"):
                yield assertion.path


def _is_file(folder: Folder, path: str) -> bool:
    return path in folder.entries and folder.entries[path].kind in ("file", "executable")


def _scripts(folder: Folder) -> dict[str, str]:
    try:
        found = json.loads(folder.read(_PACKAGE))["scripts"] if _is_file(folder, _PACKAGE) else {}
        return {name: text for name, text in found.items() if isinstance(text, str)}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}

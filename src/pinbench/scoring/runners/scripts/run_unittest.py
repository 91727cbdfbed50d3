"""Runs a project's tests with unittest's own loader, and writes each test's verdict.

Its arguments are the test files, `--`, and unittest's options, of which only `-k` has an effect.
"""

# ruff: noqa: N802  (unittest names the methods of a result)
from __future__ import annotations

import argparse
import json
import os
import sys
import traceback
import unittest
from pathlib import Path
from typing import Any

WORKSPACE = "/workspace"


class Result(unittest.TestResult):
    """The verdicts of one file's tests. Only a test that reports success passes."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self.file, self.verdicts = file, list[tuple[str, str, str]]()

    def _add(self, test: Any, verdict: str, error: Any = None) -> None:
        case = getattr(test, "test_case", test)
        kind, name = type(case), case.id()
        if name.startswith(start := f"{kind.__module__}.{kind.__qualname__}."):
            name = f"{kind.__qualname__}::{name.removeprefix(start)}"
        label = "" if case is test else f" > {test.id().removeprefix(case.id()).strip()}"
        why = "".join(traceback.format_exception(*error))[-2000:] if error else ""
        self.verdicts.append((f"{self.file}::{name}{label}", verdict, why))
        if why:
            print(f"{name}{label}\n{why}", file=sys.stderr)

    def addSuccess(self, test: Any) -> None:
        self._add(test, "passed")

    def addError(self, test: Any, err: Any) -> None:
        self._add(test, "failed", err)

    def addFailure(self, test: Any, err: Any) -> None:
        self._add(test, "failed", err)

    def addSkip(self, test: Any, reason: str) -> None:
        self._add(test, "skipped")

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self._add(test, "skipped")

    def addUnexpectedSuccess(self, test: Any) -> None:
        self._add(test, "skipped")

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        self._add(subtest, "failed" if err else "passed", err)
        if err:
            self._add(test, "failed")


def load(file: Path, patterns: list[str]) -> unittest.TestSuite:
    """Load a file as discovery would, so that its own and its package's `load_tests` apply."""
    loader, top = unittest.TestLoader(), file.parent
    loader.testNamePatterns = [each if "*" in each else f"*{each}*" for each in patterns] or None
    while (top / "__init__.py").is_file() and top != Path.cwd():
        top = top.parent
    suite = loader.discover(str(file.parent), file.name, str(top))
    if loader.errors:
        raise ImportError(loader.errors[0])
    return suite


def main() -> None:
    target, split = os.environ.pop("PINBENCH_REPORT"), sys.argv.index("--")
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("-k", action="append", default=[])
    patterns = parser.parse_known_args(sys.argv[split + 1 :])[0].k
    files = list(map(Path, sys.argv[1:split])) or sorted(Path.cwd().rglob("test*.py"))
    del sys.argv[1:]
    # As `python -m unittest` has it, though only now that unittest itself cannot be shadowed.
    sys.path[0] = os.getcwd()
    sys.path.append(f"{os.getcwd()}/src")
    tests, unloaded = [], []
    for file in files:
        result = Result(os.path.relpath(file, WORKSPACE))
        try:
            suite = load(file, patterns)
        except ImportError as error:
            print(error, file=sys.stderr)
            unloaded.append((result.file, str(error)))
        else:
            suite.run(result)
            tests += result.verdicts
    with open(target, "w", encoding="utf-8", errors="replace") as report:
        json.dump({"tests": tests, "unloaded": unloaded}, report, ensure_ascii=False)


if __name__ == "__main__":
    main()

"""Runs the project's pytest, or ours if it has none, and writes each test's verdict."""

import json
import os
import sys
from typing import Any

import pytest

WORKSPACE = "/workspace"


class Reporter:
    """A test passes only once it has been called and torn down."""

    def __init__(self) -> None:
        self.tests: list[tuple[str, str, str]] = []
        self.unloaded: list[tuple[str, str]] = []
        self._called: set[str] = set()
        self._top = os.path.relpath(os.getcwd(), WORKSPACE)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.unloaded.append((self._id(report), str(report.longrepr)))

    def pytest_runtest_logreport(self, report: Any) -> None:
        test = self._id(report)
        verdict = "skipped" if hasattr(report, "wasxfail") else report.outcome
        why = str(report.longrepr)[-2000:] if report.failed else ""
        if verdict not in ("passed", "failed", "skipped"):
            return  # A plugin is about to try it again.
        if subtest := getattr(report, "context", None):
            words = [subtest.msg, *(f"{key}={value}" for key, value in subtest.kwargs.items())]
            label = " ".join(word for word in words if isinstance(word, str))
            self.tests.append((f"{test} > {label}", verdict, why))
            if report.failed:
                self.tests.append((test, verdict, why))
        elif verdict != "passed":
            self.tests.append((test, verdict, why))
        elif report.when == "call":
            self._called.add(test)
        elif report.when == "teardown" and test in self._called:
            self.tests.append((test, verdict, why))

    def _id(self, report: Any) -> str:
        return str(report.nodeid if self._top == "." else f"{self._top}/{report.nodeid}")


def main() -> None:
    here, reporter, target = os.getcwd(), Reporter(), os.environ.pop("PINBENCH_REPORT")
    # As `python -m pytest` has it, though only now that pytest itself cannot be shadowed.
    sys.path[0] = here
    sys.path.append(f"{here}/src")
    ours = ["--rootdir", here, "--confcutdir", here, "--continue-on-collection-errors"]
    status = pytest.main([*sys.argv[1:], *ours, "--maxfail=0"], plugins=[reporter])
    report = {"tests": reporter.tests, "unloaded": reporter.unloaded}
    with open(target, "w", encoding="utf-8", errors="replace") as file:
        json.dump(report, file, ensure_ascii=False)
    sys.exit(status)


if __name__ == "__main__":
    main()

"""What every quality scorer does, what it gives, and which files it is for."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pinbench.sandbox.protocol import Mount, Sandbox
from pinbench.store.usage import Part

MOST_FINDINGS = 200

TestsEnded = Literal["passed", "failed", "timed-out", "no-script"]

_SOURCE = re.compile(r"\.([cm]?[jt]s|[jt]sx)\Z")
_DECLARATION = re.compile(r"\.d\.[cm]?ts\Z")
_TEST_NAME = re.compile(r"(?s)(test|test-.+|.*[._-]test|.*\.spec)\.[^.]+")
_TEST_FOLDERS = frozenset({"test", "tests", "__tests__"})


def is_measured(path: str) -> bool:
    """Whether a path is JavaScript or TypeScript source. Tests are; declarations are not."""
    *folders, name = path.split("/")
    is_source = _SOURCE.search(name) and not _DECLARATION.search(name)
    return bool(is_source) and "node_modules" not in folders


def is_test(path: str) -> bool:
    """Whether a path is in a folder of tests, or has a name that the usual runners take for one."""
    *folders, name = path.split("/")
    return bool(_TEST_NAME.fullmatch(name)) or not _TEST_FOLDERS.isdisjoint(folders)


@dataclass(frozen=True)
class QualityJob:
    """One tool against one final snapshot."""

    sandbox: Sandbox
    workspace: Path
    """A writable copy of the measured files or, for coverage, of the whole snapshot."""
    files: Sequence[str]
    """The measured paths, tests among them, relative to the workspace. Never empty."""
    scratch: Path
    """An empty folder, removed afterwards."""
    scorer: Path
    """A copy of scoring/NAME, to mount at SCORER."""
    mounts: Sequence[Mount]
    """The scorer's kit at SCORER_TOOLS and, for coverage, the scenario's dependencies."""
    path: Sequence[str]
    """The kits' folders of programs."""
    stop: Callable[[], bool]
    test_seconds: float = 300
    """The limit for the project's own `npm test`."""


class LintFinding(Part):
    """One broken rule. A file that does not parse has one, of the rule `parse-error`."""

    file: str
    line: int
    rule: str


class Lint(Part):
    """What ESLint found, and the cyclomatic complexity that it read."""

    findings: int
    lines: int
    found: list[LintFinding]
    """The first MOST_FINDINGS findings, by file and line."""
    functions: int
    complexity_sum: int
    complexity_max: int


class Duplication(Part):
    """The lines that repeat an earlier block, and all lines."""

    duplicated_lines: int
    lines: int


class Coverage(Part):
    """The lines that ran under `npm test`, and all lines, in the files that are not tests."""

    covered: int
    total: int
    tests: TestsEnded


class QualityScorer(Protocol):
    """Measures the code that a run wrote, with one tool."""

    @property
    def version(self) -> int:
        """Part of every result's key: raise it when a change could alter a figure."""

    @property
    def result(self) -> type[Part]: ...

    def run(self, job: QualityJob) -> tuple[Part, str]:
        """The result and a log. Raises StoppedError, LimitError, or PinbenchError on a failure."""

"""The input and results of the quality tools, and the limits on how much source they read."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pinbench.errors import PinbenchError
from pinbench.sandbox.protocol import Mount, Sandbox
from pinbench.scoring.checks.files import MAX_FILE_BYTES, Files, size_of
from pinbench.store.snapshots import printable
from pinbench.store.usage import Part

MOST_FINDINGS = 200

TestsEnded = Literal["passed", "failed", "timed-out", "no-script"]

_SOURCE = re.compile(r"\.([cm]?[jt]s|[jt]sx)\Z")
_DECLARATION = re.compile(r"\.d\.[cm]?ts\Z")
_TEST_NAME = re.compile(r"(?s)(test|test-.+|.*[._-]test|.*\.spec)\.[^.]+")
_TEST_FOLDERS = frozenset({"test", "tests", "__tests__"})


def is_measured(path: str) -> bool:
    """Whether a path is JavaScript or TypeScript source. Tests count, and .d.ts files do not."""
    *folders, name = path.split("/")
    is_source = _SOURCE.search(name) and not _DECLARATION.search(name)
    return bool(is_source) and "node_modules" not in folders


def is_test(path: str) -> bool:
    """Whether a path is in a folder of tests, or has a name that the usual runners take for one."""
    *folders, name = path.split("/")
    return bool(_TEST_NAME.fullmatch(name)) or not _TEST_FOLDERS.isdisjoint(folders)


@dataclass(frozen=True)
class QualityJob:
    """All that a quality tool needs to measure one final snapshot."""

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
    """The kits' folders to put on PATH."""
    stop: Callable[[], bool]
    test_seconds: float = 300
    """The time limit for the project's own `npm test`."""


class LimitError(PinbenchError):
    """A tool ran out of its time or memory on this code. The outcome is stored, not retried."""


class MissingToolError(PinbenchError):
    """The project's tests need something that the sandbox lacks. The outcome is stored."""


class LintFinding(Part):
    """One broken lint rule. A file that does not parse has one finding, `parse-error`."""

    file: str
    line: int
    rule: str


class Lint(Part):
    """ESLint's findings, and the cyclomatic complexity that it measured."""

    findings: int
    lines: int
    found: list[LintFinding]
    """The first MOST_FINDINGS findings, by file and line."""
    functions: int
    complexity_sum: int
    complexity_max: int


class Duplication(Part):
    """The number of lines that repeat an earlier block, and the number of all lines."""

    duplicated_lines: int
    lines: int


class Coverage(Part):
    """How many lines ran under `npm test`, out of all lines in the files that are not tests."""

    covered: int
    total: int
    tests: TestsEnded


MIB = 2**20


@dataclass(frozen=True)
class SourceLimit:
    """The largest number of files and bytes that one measurement reads."""

    files: int
    file_bytes: int
    total_bytes: int

    def exceeded_by(self, files: Files, paths: Collection[str]) -> str | None:
        """Return which limit these files exceed, in words, or None. No content is loaded."""
        if len(paths) > self.files:
            return f"there are {len(paths):,} source files, and the limit is {self.files:,}"
        total = 0
        for path in sorted(paths):
            size = size_of(files, path)
            if size > self.file_bytes:
                return f"{printable(path)} has {_over(size, self.file_bytes)} for one file"
            total += size
        if total > self.total_bytes:
            return f"the source files have {_over(total, self.total_bytes)}"
        return None


def _over(size: int, limit: int) -> str:
    return f"{size:,} bytes, and the limit is {limit // MIB} MiB"


QUALITY_LIMIT = SourceLimit(files=1_000, file_bytes=MIB, total_bytes=2 * MIB)
"""The limit for lint, duplication and coverage, which read the files that a run changed."""

PARSER_LIMIT = SourceLimit(files=10_000, file_bytes=MAX_FILE_BYTES, total_bytes=32 * MIB)
"""The limit for the interface and the `ast` check, which read the seed's files too."""

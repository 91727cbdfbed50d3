"""The measured files as the tools get them.

How much source code the quality tools and the TypeScript parser read. More is not measured.

What every quality scorer does, what it gives, and which files it is for.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from pinbench.errors import PinbenchError
from pinbench.sandbox.protocol import WORKSPACE, Mount, Sandbox
from pinbench.scoring.checks.result import MAX_FILE_BYTES, Files, TreeFiles
from pinbench.store.snapshots import printable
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


MIB = 2**20

TOOL_SECONDS = 300
TOOL_HEAP_MIB = 2048


class LimitError(PinbenchError):
    """A tool ran out of its time or memory on this code. The outcome is stored, not retried."""


@dataclass(frozen=True)
class SourceLimit:
    """The most files and bytes that one measure reads."""

    files: int
    file_bytes: int
    total_bytes: int

    def exceeded_by(self, files: Files, paths: Collection[str]) -> str | None:
        """Why these files are too much to read, or None. No content is loaded."""
        if len(paths) > self.files:
            return f"there are {len(paths):,} source files, and the limit is {self.files:,}"
        total = 0
        for path in sorted(paths):
            size = files.size(path) if isinstance(files, TreeFiles) else len(files[path])
            if size > self.file_bytes:
                return f"{printable(path)} has {_over(size, self.file_bytes)} for one file"
            total += size
        if total > self.total_bytes:
            return f"the source files have {_over(total, self.total_bytes)}"
        return None


def _over(size: int, limit: int) -> str:
    return f"{size:,} bytes, and the limit is {limit // MIB} MiB"


QUALITY_LIMIT = SourceLimit(files=1_000, file_bytes=MIB, total_bytes=2 * MIB)
"""For lint, duplication and coverage, which read the files that a run added or changed."""

PARSER_LIMIT = SourceLimit(files=10_000, file_bytes=MAX_FILE_BYTES, total_bytes=32 * MIB)
"""For the interface and the `ast` check, which read the seed's files too."""


def read_source(workspace: Path, file: str) -> bytes:
    """A file as valid UTF-8 with plain line ends, since jscpd passes over any other in silence."""
    path = workspace.resolve() / file
    if path.is_symlink() or path.resolve() != path:
        return b""  # A link has no code of its own, and may lead out of the snapshot.
    return path.read_text("utf-8", errors="replace").encode()


def line_count(source: bytes) -> int:
    """Blank lines and comments count, except for blank lines at the end."""
    kept = source.rstrip()
    return kept.count(b"\n") + 1 if kept else 0


def plain_names(files: Iterable[str]) -> dict[str, str]:
    """The files by a number and their ending, which no tool can take for a pattern or ignore."""
    return {f"{n:07}.{file.rpartition('.')[2]}": file for n, file in enumerate(sorted(set(files)))}


def set_apart(scratch: Path, sources: Mapping[str, bytes]) -> Mount:
    """A workspace of these files alone, so that no tool meets the project's configuration."""
    folder = scratch / "sources"
    folder.mkdir()
    for name, source in sources.items():
        (folder / name).write_bytes(source)
    return Mount(folder, WORKSPACE)

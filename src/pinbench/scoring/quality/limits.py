"""How much source code the quality tools and the TypeScript parser read. More is not measured."""

from collections.abc import Collection
from dataclasses import dataclass

from pinbench.errors import PinbenchError
from pinbench.scoring.checks.view import MAX_FILE_BYTES, Files, TreeFiles
from pinbench.store.snapshots import printable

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

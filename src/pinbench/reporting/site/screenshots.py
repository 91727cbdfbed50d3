"""A run's screenshots, each beside the one that the same suite took of the seed."""

from base64 import b64encode
from dataclasses import dataclass
from pathlib import Path

from pinbench.analysis.rows import Row
from pinbench.store.execution import Execution
from pinbench.store.screenshots import screenshots_of


@dataclass(frozen=True)
class Pair:
    """Either is None if the suite left no such screenshot there."""

    suite: str
    name: str
    before: Path | None
    after: Path | None

    @property
    def key(self) -> list[str | None]:
        """The files' names hold their hashes."""
        return [self.suite, *(path.name if path else None for path in (self.before, self.after))]

    @property
    def sides(self) -> list[tuple[str, str | None]]:
        """Each caption, with an address that holds the picture: a page loads no other file."""
        return [
            (caption, f"data:image/png;base64,{b64encode(p.read_bytes()).decode()}" if p else None)
            for caption, p in (("Before: the seed", self.before), ("After: this run", self.after))
        ]


def pairs_of(execution: Execution, row: Row) -> list[Pair]:
    """Those of the final snapshot."""
    return [
        Pair(suite, name, before.get(name), after.get(name))
        for suite, tally in (row.suites or {}).items()
        if tally.screenshots
        for before in [screenshots_of(execution.folder / tally.screenshots.before)]
        for after in [screenshots_of(execution.folder / tally.screenshots.after)]
        for name in sorted({*before, *after})
    ]

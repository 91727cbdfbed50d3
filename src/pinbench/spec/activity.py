"""Counters for work that goes through many files, so that a build can show how far it has come.

The work only counts. Whoever has a screen asks for `under_way` from a thread of its own.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

WORTH_SHOWING = 1000
"""Fewer files than this take no time that anyone would notice."""


@dataclass(eq=False, slots=True)
class Activity:
    """One pass over the files of a folder or a snapshot."""

    doing: str
    total: int = 0
    """0 if it is not known beforehand."""
    done: int = 0
    unit: str = "files"

    @property
    def is_worth_showing(self) -> bool:
        return self.unit != "files" or max(self.done, self.total) >= WORTH_SHOWING

    def __str__(self) -> str:
        of_total = f" of {self.total:,}" if self.total else ""
        return f"{self.doing}: {self.done:,}{of_total} {self.unit}"


_activities: list[Activity] = []


@contextmanager
def activity(doing: str, total: int = 0, unit: str = "files") -> Iterator[Activity]:
    _activities.append(counter := Activity(doing, total, unit=unit))
    try:
        yield counter
    finally:
        _activities.remove(counter)


def under_way() -> list[Activity]:
    """The large activities of all threads, oldest first."""
    return [each for each in _activities.copy() if each.is_worth_showing]

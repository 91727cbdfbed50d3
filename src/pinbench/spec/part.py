"""A value in a hand-written file, with its place. A file with mistakes still has good parts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from pinbench.spec.problems import Problems


@dataclass
class Part:
    """A whole file, or a mapping, list or scalar in it."""

    problems: Problems
    file: str
    line: int = 0
    keys: tuple[str | int, ...] = ()
    given: bool = False
    """Whether the file has it, rightly or not."""
    ok: bool = False
    """Whether it and all inside it could be read, or a default stands in."""
    value: Any = None
    """None unless it is `ok`."""
    parts: dict[str | int, "Part"] = field(default_factory=dict)

    def __getitem__(self, key: str | int) -> "Part":
        return self.parts.get(key) or Part(self.problems, self.file, self.line, (*self.keys, key))

    def __iter__(self) -> Iterator["Part"]:
        return iter(self.parts.values())

    def add(self, key: str | int, line: int) -> "Part":
        """A new part inside this one, yet to be read."""
        self.parts[key] = Part(self.problems, self.file, line, (*self.keys, key))
        return self.parts[key]

    def readable(self) -> list["Part"]:
        """The items of a list, or the values of a mapping, that could be read."""
        return [part for part in self if part.ok]

    def complain(self, message: str) -> None:
        """Record a problem at this place."""
        name = ".".join(key[:64] for key in self.keys if isinstance(key, str))
        self.problems.add(self.file, self.line, f"{name}: {message}" if name else message)

"""A value in a hand-written file, with its place. A file with mistakes still has good parts.

Gathering what is wrong with hand-written files, so that one refusal can name all of it.
"""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pinbench.errors import RefusedError, count, listing, some
from pinbench.spec.folder import printable


class MistakeError(ValueError):
    """What is wrong with one file or value, and the cure. Whoever catches it knows the place."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line

    def at(self, file: object) -> str:
        """The message after its place."""
        return _placed(file, self.line, str(self))


@dataclass
class Problems:
    """The problems found so far."""

    by_file: dict[str, list[tuple[int, str]]] = field(default_factory=dict)

    def add(self, file: str, line: int, message: str) -> None:
        """Record one. Line 0 stands for the whole file or folder."""
        self.by_file.setdefault(file, []).append((line, message))

    def refuse_if_any(self, subject: str) -> None:
        """Raise one error that lists them all, by file and line."""
        lines = [
            _placed(file, line, message)
            for file, found in self.by_file.items()
            for line, message in sorted(dict.fromkeys(found), key=lambda problem: problem[0])
        ]
        if lines:
            heading = printable(f"{subject} has {count(len(lines), 'problem')}:")
            raise RefusedError(listing(heading, lines, "Nothing was run."))


def _placed(file: object, line: int, message: str) -> str:
    return printable(f"{file}:{line}: {message}" if line else f"{file}: {message}")


def shown(text: str) -> str:
    """A user's text, quoted for a message and cut if it is long."""
    return f"`{text[:77]}...`" if len(text) > 80 else f"`{text}`"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that a word is probably a slip for."""
    by_spelling = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:100], by_spelling, n=1, cutoff=0.65)
    return by_spelling[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, or else with the choices."""
    names = list(dict.fromkeys(choices))
    if (near := nearest(word, names)) is None:
        return f"The choices are: {some(names, 30)}." if names else ""
    if near.casefold() == word.casefold():
        return f"Letter case counts: write {shown(near)}."
    return f"Did you mean {shown(near)}?"


@dataclass
class Located:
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
    parts: dict[str | int, "Located"] = field(default_factory=dict)

    def __getitem__(self, key: str | int) -> "Located":
        return self.parts.get(key) or Located(
            self.problems, self.file, self.line, (*self.keys, key)
        )

    def __iter__(self) -> Iterator["Located"]:
        return iter(self.parts.values())

    def add(self, key: str | int, line: int) -> "Located":
        """A new part inside this one, yet to be read."""
        self.parts[key] = Located(self.problems, self.file, line, (*self.keys, key))
        return self.parts[key]

    def readable(self) -> list["Located"]:
        """The items of a list, or the values of a mapping, that could be read."""
        return [part for part in self if part.ok]

    def complain(self, message: str) -> None:
        """Record a problem at this place."""
        name = ".".join(key[:64] for key in self.keys if isinstance(key, str))
        self.problems.add(self.file, self.line, f"{name}: {message}" if name else message)

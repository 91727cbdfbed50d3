"""Collecting the problems in hand-written files, so that one error can list all of them."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pinbench.errors import RefusedError, count, listing, some
from pinbench.spec.folder import printable


class MistakeError(ValueError):
    """A problem with one file or value, and its fix. The code that catches it adds the location."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line

    def at(self, file: object) -> str:
        """Return the message with `FILE:LINE:` before it."""
        return _placed(file, self.line, str(self))


@dataclass
class Problems:
    """The problems found so far in hand-written files, as lines and messages by file."""

    by_file: dict[str, list[tuple[int, str]]] = field(default_factory=dict)

    def add(self, file: str, line: int, message: str) -> None:
        """Record a problem. Line 0 stands for the whole file or folder."""
        self.by_file.setdefault(file, []).append((line, message))

    def refuse_if_any(self, subject: str) -> None:
        """Raise one RefusedError that lists every problem by file and line, if there are any."""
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
    """Quote a user's text in backticks for a message, and shorten it if it is long."""
    return f"`{text[:77]}...`" if len(text) > 80 else f"`{text}`"


def nearest(word: str, choices: Iterable[str]) -> str | None:
    """Return the choice that `word` is probably a typo for, or None if none is close."""
    by_spelling = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold()[:100], by_spelling, n=1, cutoff=0.65)
    return by_spelling[close[0]] if close else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a "Did you mean ...?" sentence, or one that lists the choices if none is close."""
    names = list(dict.fromkeys(choices))
    if (near := nearest(word, names)) is None:
        return f"The choices are: {some(names, 30)}." if names else ""
    if near.casefold() == word.casefold():
        return f"Letter case counts: write {shown(near)}."
    return f"Did you mean {shown(near)}?"


@dataclass
class Located:
    """A value read from a YAML file, with its line: the whole file, a mapping, a list or a scalar.

    A file with mistakes is read as far as possible, so each value says whether it is valid.
    """

    problems: Problems
    file: str
    line: int = 0
    keys: tuple[str | int, ...] = ()
    given: bool = False
    """Whether the value is written in the file, even if it is invalid."""
    ok: bool = False
    """Whether the value and everything in it is valid, or it is absent and has a default."""
    value: Any = None
    """The parsed value, or None unless `ok` is true."""
    parts: dict[str | int, "Located"] = field(default_factory=dict)

    def __getitem__(self, key: str | int) -> "Located":
        return self.parts.get(key) or Located(
            self.problems, self.file, self.line, (*self.keys, key)
        )

    def __iter__(self) -> Iterator["Located"]:
        return iter(self.parts.values())

    def add(self, key: str | int, line: int) -> "Located":
        """Add and return a child value that has not been parsed yet."""
        self.parts[key] = Located(self.problems, self.file, line, (*self.keys, key))
        return self.parts[key]

    def readable(self) -> list["Located"]:
        """Return the valid items of a list, or the valid values of a mapping."""
        return [part for part in self if part.ok]

    def complain(self, message: str) -> None:
        """Record a problem at this value's file, line and key."""
        name = ".".join(key[:64] for key in self.keys if isinstance(key, str))
        self.problems.add(self.file, self.line, f"{name}: {message}" if name else message)

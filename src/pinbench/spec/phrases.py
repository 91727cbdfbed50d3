"""Finding a content check's phrases in a text, whatever its letter case and spacing."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple


class Match(NamedTuple):
    """A phrase as the check spells it, and the line where it starts."""

    line: int
    phrase: str


def fold(text: str) -> str:
    """Text in one letter case, with one space for each run of white space and none at its ends."""
    return " ".join(text.casefold().split())


def match_groups(
    groups: Sequence[Sequence[str]], lines: Iterable[tuple[int, str]], *, whole_words: bool
) -> list[Match] | None:
    """The first match of each group in some numbered lines, or None if a group has no match.

    With `whole_words`, a phrase lies on one line and no letter, digit or underscore touches it.
    Otherwise it is any substring, and may go on in the next line.
    """
    numbers, pieces = [], []
    previous = None
    for number, line in lines:
        runs_on = not whole_words and previous == number - 1
        if folded := fold(line):
            numbers.append(number)
            pieces.append((" " if runs_on else "\n") + folded)
        if folded or runs_on:
            previous = number
    text, ends = "".join(pieces), list(accumulate(map(len, pieces)))

    matches = []
    for group in groups:
        starts = ((_find(fold(phrase), text, whole_words), phrase) for phrase in group)
        first = min(((start, phrase) for start, phrase in starts if start >= 0), default=None)
        if first is None:
            return None
        matches.append(Match(numbers[bisect_right(ends, first[0])], first[1]))
    return matches


def _find(phrase: str, text: str, whole_words: bool) -> int:
    start = text.find(phrase)
    if start < 0 or not whole_words:
        return start
    found = re.compile(rf"(?<!\w){re.escape(phrase)}(?!\w)").search(text, start)
    return found.start() if found else -1

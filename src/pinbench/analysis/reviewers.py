"""How far reviewers agree, and how blind they were."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from pinbench.analysis.record import grouped
from pinbench.scoring.rubric.card import Card
from pinbench.store.reviews import SHARES


@dataclass(frozen=True)
class Agreement:
    """Two reviewers, over the criteria that both graded."""

    reviewers: tuple[str, str]
    graded: int
    same: int
    kappa: float | None
    """Cohen's, with linear weights. None if both gave one and the same grade throughout."""


@dataclass(frozen=True)
class Blindness:
    """One reviewer's guesses of the arm."""

    reviewer: str
    guessed: int
    right: int
    could_not_tell: int
    by_chance: float
    """How many would be right by chance."""
    p_value: float
    """The chance of at least so many."""


def agreements(cards: Iterable[Card]) -> list[Agreement]:
    pairs: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for mark in (mark for card in cards for mark in card.marks):
        grades = sorted((each.reviewer, SHARES[each.grade]) for each in mark.opinions if each.grade)
        for (one, first), (other, second) in combinations(grades, 2):
            pairs.setdefault((one, other), []).append((first, second))
    return [
        Agreement(names, len(both), sum(a == b for a, b in both), weighted_kappa(both))
        for names, both in sorted(pairs.items())
    ]


def weighted_kappa(pairs: Sequence[tuple[float, float]]) -> float | None:
    firsts, seconds = (Counter(side) for side in zip(*pairs, strict=True))
    apart = sum(abs(a - b) * firsts[a] * seconds[b] for a in firsts for b in seconds)
    return 1 - fmean(abs(a - b) for a, b in pairs) * len(pairs) ** 2 / apart if apart else None


def blindness(cards: Iterable[Card]) -> list[Blindness]:
    guesses = grouped((each for card in cards for each in card.guesses), lambda g: g.reviewer)
    found = []
    for reviewer, own in sorted(guesses.items()):
        chances = [1 / each.among for each in own if each.right is not None]
        right = sum(bool(each.right) for each in own)
        unsure, expected = len(own) - len(chances), float(sum(chances))
        p_value = _at_least(right, chances)
        found.append(Blindness(reviewer, len(chances), right, unsure, expected, p_value))
    return found


def _at_least(right: int, chances: Sequence[float]) -> float:
    exactly = [1.0]
    for chance in chances:
        steps = zip([*exactly, 0], [0, *exactly], strict=True)
        exactly = [wrong * (1 - chance) + hit * chance for wrong, hit in steps]
    return min(1.0, sum(exactly[right:]))

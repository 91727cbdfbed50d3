"""The rubric in the report: each arm's points, how far reviewers agree, and how blind they were."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import fmean, median

from pinbench.analysis.estimates import ALPHA
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.report.tables import Section, Table
from pinbench.report.words import p_text
from pinbench.scoring.rubric.card import Card, Mark
from pinbench.spec.rubric import DIMENSIONS, Dimension
from pinbench.store.execution import SHARES

_MOST_LINES = 20
_WHERE = "on the runs' pages"
_LONGEST_NOTE = 300

Scored = Sequence[tuple[Row, Card]]


def agreements(cards: Iterable[Card]) -> Iterator[str]:
    """Say how far each two reviewers agree on the criteria that both of them graded."""
    pairs: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for mark in (mark for card in cards for mark in card.marks):
        grades = sorted((each.reviewer, SHARES[each.grade]) for each in mark.opinions if each.grade)
        for (one, first), (other, second) in combinations(grades, 2):
            pairs.setdefault((one, other), []).append((first, second))
    for (one, other), both in sorted(pairs.items()):
        kappa = "has no value" if (found := weighted_kappa(both)) is None else f"is {found:.2f}"
        yield (
            f"{one} and {other} gave the same grade in {sum(a == b for a, b in both)} of "
            f"{count(len(both), 'case')}. Their weighted kappa {kappa}. The mean grade counts."
        )


def weighted_kappa(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Return Cohen's kappa with linear weights. None if both gave one same grade throughout."""
    firsts, seconds = (Counter(side) for side in zip(*pairs, strict=True))
    apart = sum(abs(a - b) * firsts[a] * seconds[b] for a in firsts for b in seconds)
    return 1 - fmean(abs(a - b) for a, b in pairs) * len(pairs) ** 2 / apart if apart else None


def blindness(cards: Iterable[Card]) -> Iterator[str]:
    """Say how often each reviewer guessed a run's arm correctly, compared with chance."""
    guesses = grouped((each for card in cards for each in card.guesses), lambda g: g.reviewer)
    for reviewer, own in sorted(guesses.items()):
        chances = [1 / each.among for each in own if each.right is not None]
        right, unsure = sum(bool(each.right) for each in own), len(own) - len(chances)
        p_value = _at_least(right, chances)
        told = [f"could not tell the arm of {count(unsure, 'run')}"] if unsure else []
        if chances:
            told.append(
                f"guessed {right} of {len(chances)} rightly, where chance gives "
                f"{sum(chances):.1f} ({p_text('p', p_value)})"
            )
        text = f"{reviewer} {', and '.join(told)}"
        yield f"{text}. That review was not blind." if p_value < ALPHA else f"{text}."


def _at_least(right: int, chances: Sequence[float]) -> float:
    """Return the probability of at least this many right guesses by chance."""
    exactly = [1.0]
    for chance in chances:
        steps = zip([*exactly, 0], [0, *exactly], strict=True)
        exactly = [wrong * (1 - chance) + hit * chance for wrong, hit in steps]
    return min(1.0, sum(exactly[right:]))


def points(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".")


def mark_text(mark: Mark) -> str:
    if mark.earned is None:
        return f"pending, up to {mark.points}"
    return f"{points(mark.earned)} of {mark.points}"


def score_text(cards: Sequence[Card], dimension: Dimension | None = None) -> str:
    """Format the mean rubric points of some runs: "83", or "61 + 27 pending"."""
    earned = points(fmean(card.earned(dimension) for card in cards))
    if not (left := fmean(card.open_points(dimension) for card in cards)):
        return earned
    return f"{earned} + {points(left)} pending" if earned != "0" else "pending"


def pending_text(rows: Sequence[Row]) -> str | None:
    waiting = [len(row.rubric.pending) for row in rows if row.rubric and row.rubric.pending]
    if not waiting:
        return None
    return f"The rubric waits for {count(sum(waiting), 'grade')} in {count(len(waiting), 'run')}."


def review_command(summary: Summary) -> str:
    return f"pinbench review pins={summary.campaign}{' --rehearsal' if summary.rehearsal else ''}"


def uneven_text(cards: Sequence[Card]) -> str | None:
    """Return a warning if some reviewer did not grade every case.

    A stricter reviewer lowers only the runs that they graded, which may all be one arm's.
    """
    marks = (mark for card in cards for mark in card.marks)
    panels = [panel for m in marks if (panel := [o.reviewer for o in m.opinions if o.grade])]
    given = Counter(name for panel in panels for name in panel)
    if not (short := [f"{name} {n}" for name, n in sorted(given.items()) if n < len(panels)]):
        return None
    return (
        f"Not every reviewer graded all {len(panels)} cases ({', '.join(short)}), so a "
        "difference between runs may be one between reviewers."
    )


def rubric_sections(summary: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    if not (scored := [(row, row.rubric) for row in rows if row.rubric]):
        return
    blocks: list[str | Table] = [
        "Mean points. A disqualified run counts as 0 in every line, as does one that ended early."
    ]
    if pending := pending_text(rows):
        command = review_command(summary)
        blocks.append(f"{pending} Until then, those lines have no verdict. To grade: {command}")
    places = grouped(scored, lambda each: (each[0].scenario, each[0].model))
    several = len({model for _, model in places}) > 1
    for (scenario, model), own in places.items():
        title = f"{scenario} on {own[0][0].label or model}" if several else scenario
        blocks.append(_sub_scores(title, own))
    against = [
        [row.run, mark.id, mark.found if mark.by == "evidence" else "A reviewer's grade."]
        for row, card in scored
        for mark in card.marks
        if mark.id in card.disqualified_by
    ]
    if against:
        head = ["Disqualified run", "Criterion", "Evidence"]
        blocks.append(Table(head, against).first(_MOST_LINES, _WHERE))
    yield Section("Rubric", blocks)
    if reviews := [*_reviews(scored)]:
        yield Section("Review", reviews, in_terminal=False)


def _sub_scores(title: str, scored: Scored) -> Table:
    arms = grouped(scored, lambda each: each[0].arm)
    cards = [[card for _, card in own] for own in arms.values()]
    body = [
        [f"{label}, of {most}", *(score_text(own, dimension) for own in cards)]
        for dimension, (label, most) in DIMENSIONS.items()
    ]
    body.append(["Score, of 100", *(score_text(own) + _spread(own) for own in cards)])
    voided = (f"{sum(bool(c.disqualified_by) for c in own)} of {len(own)}" for own in cards)
    return Table([title, *arms], [*body, ["Runs disqualified", *voided]])


def _spread(cards: Sequence[Card]) -> str:
    scores = [card.score for card in cards if card.score is not None]
    if len(scores) < len(cards) or min(scores) == max(scores):
        return ""
    middle = f", median {points(median(scores))}" if len(scores) > 2 else ""
    return f" ({points(min(scores))} to {points(max(scores))}{middle})"


def _reviews(scored: Scored) -> Iterator[str | Table]:
    cards = [card for _, card in scored]
    yield from agreements(cards)
    if uneven := uneven_text(cards):
        yield uneven
    yield from blindness(cards)
    opinions = [(r, m, o) for r, card in scored for m in card.marks for o in m.opinions]
    guessers = {guess.reviewer for card in cards for guess in card.guesses}
    if silent := {o.reviewer for _, _, o in opinions} - guessers:
        yield f"{' and '.join(sorted(silent))} guessed no arm, so how blind they were is not known."
    notes = [
        [row.run, mark.id, f"{each.reviewer}: {each.grade or 'no grade'}", _short(each.note)]
        for row, mark, each in opinions
        if each.note
    ]
    if notes:
        yield Table(["Run", "Criterion", "Grade", "Note"], notes).first(_MOST_LINES, _WHERE)


def _short(note: str) -> str:
    line = " ".join(note.split())
    return line if len(line) <= _LONGEST_NOTE else f"{line[: _LONGEST_NOTE - 3]}..."

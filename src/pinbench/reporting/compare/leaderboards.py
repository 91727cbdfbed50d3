"""Two leaderboards: ranked as one if their fingerprints match, and otherwise not at all."""

from collections.abc import Iterator
from typing import Literal

from pinbench.analysis.deviations import revision_note
from pinbench.analysis.leaderboard.headline import percent, ranking_sentences
from pinbench.analysis.leaderboard.model import Board, Leaderboard
from pinbench.analysis.leaderboard.ranks import ranked
from pinbench.analysis.leaderboard.standings import disagreements
from pinbench.errors import count
from pinbench.reporting import markup
from pinbench.reporting.compare.pins import PinChange, changed_pins
from pinbench.reporting.leaderboard import tables
from pinbench.reporting.leaderboard.sections import HOW_RANKED
from pinbench.reporting.stored import Stored
from pinbench.reporting.tables import Table
from pinbench.reporting.terminal import columns, wrapped
from pinbench.spec.campaign import Budget
from pinbench.store.usage import Part

_MOST_DIFFERENCES = 40
_DRIFT = "A and B were run at different times, and a model can drift even under one name."


class LeaderboardComparison(Part):
    """What `compare --json` prints for two leaderboards."""

    kind: Literal["leaderboards"] = "leaderboards"
    notice: str | None
    a: str
    b: str
    fingerprints: tuple[str, str]
    differences: list[PinChange]
    """The parts and tasks in which the fingerprints differ. With any, nothing is ranked."""
    boards: list[Board]
    """The models of both, whose labels start with `A: ` or `B: `."""
    warnings: list[str]
    file: str | None = None
    """Where compare.md was written."""


def compare_leaderboards(
    a: Stored, b: Stored, one: Leaderboard, two: Leaderboard
) -> LeaderboardComparison:
    prints = one.fingerprint, two.fingerprint
    differences = changed_pins(
        *(each.parts | {f"task {n}": value for n, value in each.tasks.items()} for each in prints)
    )
    notices = dict.fromkeys(filter(None, [a.summary.notice, b.summary.notice]))
    note = revision_note([*a.current_runs, *b.current_runs])
    return LeaderboardComparison(
        notice=" ".join(notices) or None,
        a=str(a.execution.folder),
        b=str(b.execution.folder),
        fingerprints=(prints[0].hash, prints[1].hash),
        differences=differences,
        boards=[] if differences else [_joined(board, two) for board in one.boards],
        warnings=[
            f"{side} has no result yet for {count(len(left), 'run')}."
            for side, each in (("A", a), ("B", b))
            if (left := each.summary.unfinished)
        ]
        + ([note] if note else []),
    )


def leaderboards_text(found: LeaderboardComparison) -> str:
    lines = [f"A: {found.a}", f"B: {found.b}"]
    for block in _blocks(found):
        lines += ["", wrapped(block)] if isinstance(block, str) else ["", *columns(block)]
    return "\n".join([*lines, *[f"\nWrote {found.file}"] * bool(found.file)])


def leaderboards_markdown(found: LeaderboardComparison) -> str:
    blocks = (markup.text(b) if isinstance(b, str) else markup.table(b) for b in _blocks(found))
    sides = markup.bullets([f"A, the baseline: {found.a}", f"B, the candidate: {found.b}"])
    return markup.document(["# Comparison", sides, *blocks])


def _joined(board: Board, other: Leaderboard) -> Board:
    theirs = [each for each in other.boards if set(each.tasks) == set(board.tasks)]
    standings, gaps = ranked(
        [
            each.model_copy(update={"label": f"{side}: {each.label}"})
            for side, own in (("A", [board]), ("B", theirs))
            for part in own
            for each in part.standings
        ]
    )
    differing = disagreements(board.tasks, standings)
    return board.model_copy(
        update={"standings": standings, "gaps": gaps, "disagreements": differing}
    )


def _blocks(found: LeaderboardComparison) -> Iterator[str | Table]:
    yield from filter(None, [found.notice, *found.warnings])
    if found.differences:
        yield (
            f"The fingerprints differ ({' and '.join(found.fingerprints)}), so these results are "
            "not ranked: a gap might come from any of these, and not from the model."
        )
        body = [[c.input, c.a or "absent", c.b or "absent"] for c in found.differences]
        yield Table(["What differs", "A", "B"], body[:_MOST_DIFFERENCES])
        if more := body[_MOST_DIFFERENCES:]:
            yield f"And {len(more)} more."
        return
    yield f"Both have the fingerprint {found.fingerprints[0]}. {_DRIFT}"
    for board in found.boards:
        yield " ".join(ranking_sentences(board))
        yield tables.standings(board)
        shown = [_changes(board), tables.gaps(board.gaps), tables.costs(board, Budget(ceiling=1))]
        yield from (table for table in shown if table.body)
        if board.disagreements:
            yield "The tasks on which they differ:"
            yield tables.matrix(board, board.disagreements)
    yield HOW_RANKED


def _changes(board: Board) -> Table:
    """Each model that has a score on both sides."""
    a, b = (
        {
            each.model: each.pass_at_1
            for each in board.standings
            if each.label.startswith(side) and each.pass_at_1 is not None
        }
        for side in "AB"
    )
    body = [
        [model, percent(a[model]), percent(b[model]), f"{(b[model] - a[model]) * 100:+.1f} points"]
        for model in a
        if model in b
    ]
    return Table(["Model", "Pass@1 in A", "In B", "Change"], body)

"""What a ranking comes to, in sentences that claim no more than its tests."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.leaderboard.model import Board, Standing
from pinbench.analysis.lists import listed
from pinbench.errors import count


def percent(rate: float) -> str:
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def ranking_sentences(board: Board) -> Iterator[str]:
    scored = [each for each in board.standings if each.pass_at_1 is not None]
    where = f" of {board.collection}" if board.collection else ""
    where += f" in category {board.category}" if board.category else ""
    tasks = f"{count(len(board.tasks), 'task')}{where}"
    if not scored:
        yield f"No model has a score on the {tasks}."
    else:
        graded = {task for each in scored for task, own in each.tasks.items() if own.graded}
        part = f"{len(graded)} of the " * (len(graded) < len(board.tasks))
        yield f"Pass@1 on {part}{tasks}: {', '.join(map(_with_rate, scored))}."
    shown = [gap for gap in board.gaps if gap.is_shown]
    for standing in scored:
        if lower := [gap.lower for gap in shown if gap.higher == standing.label]:
            yield f"{standing.label} is better than {listed(lower)}."
    if len(scored) > 1 and not shown:
        yield (
            "These results cannot tell the models apart, so their order is no ranking. "
            "That does not make them equal."
        )
    elif len(shown) < len(scored) * (len(scored) - 1) // 2:
        yield "No other two models are told apart, so the rest of the order may be chance."
    if len({frozenset(t for t, own in each.tasks.items() if own.graded) for each in scored}) > 1:
        yield "The models were graded on different tasks. Each pair is judged on those it shares."
    if ungraded := sum(each.runs - each.graded for each in board.standings if not each.broken):
        yield f"Not graded, and so neither passed nor failed: {count(ungraded, 'run')}."


def broken_sentences(boards: Sequence[Board]) -> list[str]:
    found = (
        f"{each.label}{f' on {board.model}' if board.model else ''} has no score. {each.broken}"
        for board in boards
        for each in board.standings
        if each.broken
    )
    return list(dict.fromkeys(found))


def _with_rate(standing: Standing) -> str:
    ends = f" ({' to '.join(map(percent, standing.interval))})" if standing.interval else ""
    return f"{standing.label} {percent(standing.pass_at_1 or 0)}{ends}"

"""The leaderboard's sections of the report."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.leaderboard.model import Board, Leaderboard
from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count, some
from pinbench.reporting.leaderboard import tables
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table
from pinbench.spec.campaign import Budget

_MOST_NAMED = 10
HOW_TO_READ = (
    "Pass@1 is the share of graded runs that passed. Its interval treats the task as the unit, "
    "since repeats of one task are not independent. A dash is not a zero: nothing was graded or "
    "measured there."
)
HOW_RANKED = (
    "A model's rank is one more than the number that are shown to be better, and = marks a shared "
    "one. Two models are told apart only if a paired t test and an exact sign-flip test over "
    "their tasks both give p < 0.05, after Holm's correction. Their intervals may still overlap."
)

_MOST_FAILURES = 200
_TASKS_IN_TERMINAL, _FAILURES_IN_TERMINAL = 20, 5


def leaderboard_sections(summary: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    if (leaderboard := summary.leaderboard) is None:
        return
    for board in leaderboard.boards:
        names = [board.collection, board.category and f"category {board.category}"]
        pools = {(each.collection, each.category) for each in leaderboard.boards}
        place = ", ".join(filter(None, [*names * (len(pools) > 1), board.model]))
        yield from _of_board(board, f": {place}" if place else "", summary.budget)
    if leaderboard.failures:
        yield _failures(leaderboard)
    if skipped := leaderboard.skipped:
        said = f"{count(len(skipped), 'task')} could not be run here. None counts as failed."
        reasons = grouped(skipped, skipped.__getitem__)
        brief = [f"{some(tasks, _MOST_NAMED)}: {reason}" for reason, tasks in reasons.items()]
        table = Table(["Task", "Reason"], [list(each) for each in skipped.items()])
        yield Section("Skipped tasks", [said, table], brief=[said, *brief[:_TASKS_IN_TERMINAL]])
    fingerprint = leaderboard.fingerprint
    said = f"{fingerprint.hash}. Results compare only with others that have this fingerprint."
    parts = Table(["Part", "Value"], [list(each) for each in fingerprint.parts.items()])
    yield Section("Fingerprint", [said, parts], brief=[said])


def without_excerpts(summary: Summary) -> Summary:
    """For the site, which shows nothing of a hidden test's output or of a transcript."""
    if (leaderboard := summary.leaderboard) is None:
        return summary
    bare = [each.model_copy(update={"grader": "", "agent": ""}) for each in leaderboard.failures]
    leaderboard = leaderboard.model_copy(update={"failures": bare})
    return summary.model_copy(update={"leaderboard": leaderboard})


def _of_board(board: Board, place: str, budget: Budget) -> Iterator[Section]:
    standings = tables.standings(board)
    blocks: list[str | Table] = [standings, HOW_TO_READ]
    if board.gaps:
        blocks += [tables.gaps(board.gaps), HOW_RANKED]
    flaky = [
        f"Flaky for {s.label}: {some(s.flaky, _MOST_NAMED)}." for s in board.standings if s.flaky
    ]
    title = "Pass rates" if board.model else "Leaderboard"
    yield Section(f"{title}{place}", [*blocks, *flaky], brief=[standings, *flaky])
    if not any(each.runs for each in board.standings):
        return
    bounds = [
        f"The cost of {each.label} is not known for {each.unknown_costs} of "
        f"{count(each.runs, 'run')}, so its cost and tokens are bounds."
        for each in board.standings
        if each.unknown_costs
    ]
    costs = tables.costs(board, budget)
    means = "Tokens are the mean of a run, cached ones included. Turns and time are medians."
    blocks = [costs, *bounds, tables.effort(board), means]
    yield Section(f"Cost against quality{place}", blocks, brief=[costs, *bounds])
    is_short = len(board.tasks) <= _TASKS_IN_TERMINAL
    yield Section(
        f"Task matrix{place}",
        [tables.matrix(board, board.tasks)],
        in_terminal=is_short,
        in_summary=False,
    )
    if sum(each.graded > 0 for each in board.standings) > 1:
        differing = board.disagreements
        said = f"The pass rates differ on {len(differing)} of {count(len(board.tasks), 'task')}."
        brief = [f"{said[:-1]}: {some(differing, _MOST_NAMED)}." if differing else said]
        yield Section(f"Disagreements{place}", [said, tables.matrix(board, differing)], brief=brief)


def _failures(leaderboard: Leaderboard) -> Section:
    failures = leaderboard.failures
    body = [
        [each.run, each.label, each.status, each.grader or tables.DASH, each.agent or tables.DASH]
        for each in failures[:_MOST_FAILURES]
    ]
    table = Table(["Run", "Model", "Status", "The grader said", "The agent said"], body)
    blocks: list[str | Table] = [table]
    if not any(each.grader or each.agent for each in failures):
        rest = "For what the grader and the agent said: pinbench show RUN"
        blocks = [Table(table.head[:3], [cells[:3] for cells in body]), rest]
    brief = [
        f"{each.run} on {each.label}, {each.status}: {each.grader or each.agent}"
        for each in failures[:_FAILURES_IN_TERMINAL]
    ]

    def more(shown: int, where: str) -> list[str]:
        return [f"{where} has {len(failures) - shown} more."] * (len(failures) > shown)

    return Section(
        "Failures",
        [*blocks, *more(len(body), "summary.json")],
        brief=[*brief, *more(len(brief), "The report")],
        in_summary=False,
    )

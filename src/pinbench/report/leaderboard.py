"""The leaderboard's tables and sections of the report. A dash means not graded or not measured."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.headline import percent
from pinbench.analysis.leaderboard import Attempts, Board, Gap, Leaderboard, Standing
from pinbench.analysis.record import grouped
from pinbench.analysis.summary import Summary
from pinbench.errors import count, some
from pinbench.report.tables import Linked, Section, Table
from pinbench.report.words import cost_text, duration
from pinbench.spec.campaign import Budget
from pinbench.store.observations import Cost

DASH = "—"
_MOST_NAMED = 10
_HOW_TO_READ = (
    "Pass@1 is the share of graded runs that passed. Its interval treats the task as the unit, "
    "since repeats of one task are not independent. A dash is not a zero: nothing was graded or "
    "measured there. All-pass is the share of tasks that passed in every run, a flaky task passed "
    "in some runs only, and Edit-apply is the share of the agent's file edits that succeeded."
)
HOW_RANKED = (
    "A model's rank is one more than the number that are shown to be better, and = marks a shared "
    "one. Two models are told apart only if a paired t test and an exact sign-flip test over "
    "their tasks both give p < 0.05, after the correction for pairs and looks. Their intervals "
    "may still overlap."
)

_MOST_FAILURES = 200
_TASKS_IN_TERMINAL, _FAILURES_IN_TERMINAL = 20, 5


def standings_table(board: Board) -> Table:
    repeats = max(each.repeats for each in board.standings)
    ranks = [each.rank for each in board.standings]

    def line(each: Standing) -> dict[str, str]:
        cells: dict[str, str] = {_kind(board): _linked(each.label, each)}
        if any(ranks):
            tie = "=" if ranks.count(each.rank) > 1 else ""
            cells["Rank"] = f"{each.rank}{tie}" if each.rank else DASH
        cells["Pass@1"] = _linked(_rate(each.pass_at_1), each)
        cells["95% interval"] = " to ".join(map(percent, each.interval or ())) or DASH
        cells["Passed"] = f"{each.passed}/{each.graded}" if each.graded else DASH
        if repeats > 1:
            cells[f"Pass@{repeats}"] = _rate(each.pass_at_n)
            cells["All-pass"] = _rate(each.all_pass)
            cells["Flaky"] = str(len(each.flaky)) if each.graded else DASH
        return cells | {"Edit-apply": _rate(each.edit_apply_rate)}

    lines = list(map(line, board.standings))
    return Table(list(lines[0]), [list(cells.values()) for cells in lines])


def gaps(found: Sequence[Gap]) -> Table:
    def line(gap: Gap) -> list[str]:
        ends = " to ".join(f"{end * 100:+.1f}" for end in gap.interval or ())
        p = gap.p_holm
        return [
            f"{gap.higher} against {gap.lower}",
            f"{gap.difference * 100:+.1f} points{f' ({ends})' if ends else ''}",
            str(gap.tasks),
            DASH if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}",
            "▲ better" if gap.is_shown else "not told apart",
        ]

    return Table(
        ["Pair", "Pass@1 difference", "Tasks", "Adjusted p", "Verdict"], [*map(line, found)]
    )


def costs_table(board: Board, budget: Budget) -> Table:
    def line(each: Standing) -> list[str]:
        cheaper = [other.label for other in board.standings if _outdoes(other, each)]
        return [
            _linked(each.label, each),
            _rate(each.pass_at_1),
            _cost_per(each.cost, each.runs, budget),
            _cost_per(each.cost, each.passed if each.graded == each.runs else 0, budget),
            ", ".join(cheaper) or DASH,
        ]

    head = [_kind(board), "Pass@1", "Cost a run", "Cost a pass", "Cheaper, and passed as much"]
    return Table(head, [line(each) for each in board.standings if each.runs])


def effort(board: Board) -> Table:
    def line(each: Standing) -> list[str]:
        def mean(tokens: int) -> str:
            if not each.tokens.total:
                return DASH
            return f"{'at least ' if each.unknown_costs else ''}{tokens / each.runs:,.0f}"

        return [
            _linked(each.label, each),
            mean(each.tokens.total - each.tokens.output),
            mean(each.tokens.output),
            DASH if each.median_turns is None else f"{each.median_turns:g}",
            DASH if each.median_seconds is None else duration(each.median_seconds),
            str(each.timeouts),
            str(each.retries),
        ]

    head = ["Tokens in", "Tokens out", "Turns", "Time", "Timeouts", "Retried calls"]
    return Table([_kind(board), *head], [line(each) for each in board.standings if each.runs])


def matrix(board: Board, tasks: Sequence[str]) -> Table:
    body = [
        [task, *(_linked(_cell(s.tasks.get(task)), s, task=task) for s in board.standings)]
        for task in tasks
    ]
    return Table(["Task", *(each.label for each in board.standings)], body)


def _linked(text: str, standing: Standing, **more: str) -> str:
    return Linked(text, model=standing.model, arm=standing.arm, **more)


def _cell(attempts: Attempts | None) -> str:
    if attempts is None:
        return "no result"
    if not attempts.graded:
        return DASH
    word = "pass" if attempts.passed == attempts.graded else "flaky" if attempts.passed else "fail"
    return f"{word} {attempts.passed}/{attempts.graded}" if attempts.graded > 1 else word


def _outdoes(one: Standing, other: Standing) -> bool:
    """Whether `one` passes as often as `other` and is cheaper, whatever their exact costs."""
    if one.pass_at_1 is None or other.pass_at_1 is None:
        return False
    if one.cost.is_unknown or other.cost.is_unknown:
        return False
    is_cheaper = one.cost.usd / one.runs < other.cost.at_least_usd / other.runs - 1e-9
    return is_cheaper and one.pass_at_1 >= other.pass_at_1


def _cost_per(cost: Cost, number: int, budget: Budget) -> str:
    return cost_text(cost_per(cost, number), budget) if number else DASH


def cost_per(cost: Cost, number: int) -> Cost:
    """Divide a cost, and its bounds, among so many runs."""
    shares = {"usd": cost.usd / number, "at_least_usd": cost.at_least_usd / number}
    return cost.model_copy(update=shares)


def _rate(rate: float | None) -> str:
    return DASH if rate is None else percent(rate)


def _kind(board: Board) -> str:
    return "Arm" if board.model else "Model"


def leaderboard_sections(summary: Summary) -> Iterator[Section]:
    if (leaderboard := summary.leaderboard) is None:
        return
    for board in leaderboard.boards:
        names = [board.collection, board.category and f"category {board.category}"]
        pools = {(each.collection, each.category) for each in leaderboard.boards}
        place = ", ".join(filter(None, [*names, board.model] if len(pools) > 1 else [board.model]))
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
    """Remove quoted test output and agent messages from a summary, for use on the site."""
    if (leaderboard := summary.leaderboard) is None:
        return summary
    bare = [each.model_copy(update={"grader": "", "agent": ""}) for each in leaderboard.failures]
    leaderboard = leaderboard.model_copy(update={"failures": bare})
    return summary.model_copy(update={"leaderboard": leaderboard})


def _of_board(board: Board, place: str, budget: Budget) -> Iterator[Section]:
    standings = standings_table(board)
    blocks: list[str | Table] = [standings, _HOW_TO_READ]
    if board.gaps:
        blocks += [gaps(board.gaps), HOW_RANKED]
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
    costs = costs_table(board, budget)
    means = "Tokens are the mean of a run, cached ones included. Turns and time are medians."
    blocks = [costs, *bounds, effort(board), means]
    yield Section(f"Cost against quality{place}", blocks, brief=[costs, *bounds])
    is_short = len(board.tasks) <= _TASKS_IN_TERMINAL
    yield Section(
        f"Task matrix{place}",
        [matrix(board, board.tasks)],
        in_terminal=is_short,
        in_summary=False,
    )
    if sum(each.graded > 0 for each in board.standings) > 1:
        differing = board.disagreements
        said = f"The pass rates differ on {len(differing)} of {count(len(board.tasks), 'task')}."
        brief = [f"{said[:-1]}: {some(differing, _MOST_NAMED)}." if differing else said]
        yield Section(f"Disagreements{place}", [said, matrix(board, differing)], brief=brief)


def _failures(leaderboard: Leaderboard) -> Section:
    failures = leaderboard.failures
    body = [
        [each.run, each.label, each.status, each.grader or DASH, each.agent or DASH]
        for each in failures[:_MOST_FAILURES]
    ]
    table = Table(["Run", "Model", "Status", "The grader said", "The agent said"], body)
    blocks: list[str | Table] = [table]
    if not any(each.grader or each.agent for each in failures):
        rest = "Each run leads to its failed tests."
        blocks = [Table(table.head[:3], [cells[:3] for cells in body]), rest]
    brief = [
        f"{each.run} on {each.label}, {each.status}: {each.grader or each.agent}"
        for each in failures[:_FAILURES_IN_TERMINAL]
    ]

    def more(shown: int, where: str) -> list[str]:
        return [f"{where} has {len(failures) - shown} more."] if len(failures) > shown else []

    return Section(
        "Failures",
        [*blocks, *more(len(body), "summary.json")],
        brief=[*brief, *more(len(brief), "The report")],
        in_summary=False,
    )

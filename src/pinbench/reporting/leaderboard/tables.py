"""A board's tables, as plain text. A dash is what was not graded or not measured."""

from collections.abc import Sequence

from pinbench.analysis.leaderboard.headline import percent
from pinbench.analysis.leaderboard.model import Attempts, Board, Gap, Standing
from pinbench.reporting.tables import Table
from pinbench.reporting.words import cost_text, duration
from pinbench.spec.campaign import Budget
from pinbench.store.observations import Cost

DASH = "—"


def standings(board: Board) -> Table:
    repeats = max(each.repeats for each in board.standings)
    ranks = [each.rank for each in board.standings]
    is_ranked = any(ranks)

    def line(each: Standing) -> list[str]:
        rank = f"{each.rank}{'=' * (ranks.count(each.rank) > 1)}" if each.rank else DASH
        flaky = str(len(each.flaky)) if each.graded else DASH
        return [
            each.label,
            *[rank] * is_ranked,
            _rate(each.pass_at_1),
            " to ".join(map(percent, each.interval)) if each.interval else DASH,
            f"{each.passed}/{each.graded}" if each.graded else DASH,
            *[_rate(each.pass_at_n), _rate(each.all_pass), flaky] * (repeats > 1),
            _rate(each.edit_apply_rate),
        ]

    head = [_kind(board), *["Rank"] * is_ranked, "Pass@1", "95% interval", "Passed"]
    head += [f"Pass@{repeats}", "All-pass", "Flaky"] * (repeats > 1)
    return Table([*head, "Edit-apply"], [line(each) for each in board.standings])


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

    return Table(["Pair", "Pass@1 difference", "Tasks", "Holm p", "Verdict"], [*map(line, found)])


def costs(board: Board, budget: Budget) -> Table:
    def line(each: Standing) -> list[str]:
        cheaper = [other.label for other in board.standings if _outdoes(other, each)]
        return [
            each.label,
            _rate(each.pass_at_1),
            _cost_per(each.cost, each.runs, budget),
            _cost_per(each.cost, each.passed * (each.graded == each.runs), budget),
            ", ".join(cheaper) or DASH,
        ]

    head = [_kind(board), "Pass@1", "Cost a run", "Cost a pass", "Cheaper, and passed as much"]
    return Table(head, [line(each) for each in board.standings if each.runs])


def effort(board: Board) -> Table:
    def line(each: Standing) -> list[str]:
        def mean(tokens: int) -> str:
            if not each.tokens.total:
                return DASH
            return f"{'at least ' * bool(each.unknown_costs)}{tokens / each.runs:,.0f}"

        return [
            each.label,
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
    body = [[task, *(_cell(each.tasks.get(task)) for each in board.standings)] for task in tasks]
    return Table(["Task", *(each.label for each in board.standings)], body)


def _cell(attempts: Attempts | None) -> str:
    if attempts is None:
        return "no result"
    if not attempts.graded:
        return DASH
    word = "pass" if attempts.passed == attempts.graded else "flaky" if attempts.passed else "fail"
    return word + f" {attempts.passed}/{attempts.graded}" * (attempts.graded > 1)


def _outdoes(one: Standing, other: Standing) -> bool:
    """Wherever their unknown costs lie."""
    if one.pass_at_1 is None or other.pass_at_1 is None:
        return False
    if one.cost.is_unknown or other.cost.is_unknown:
        return False
    is_cheaper = one.cost.usd / one.runs < other.cost.at_least_usd / other.runs - 1e-9
    return is_cheaper and one.pass_at_1 >= other.pass_at_1


def _cost_per(cost: Cost, number: int, budget: Budget) -> str:
    if not number:
        return DASH
    shares = {"usd": cost.usd / number, "at_least_usd": cost.at_least_usd / number}
    return cost_text(cost.model_copy(update=shares), budget)


def _rate(rate: float | None) -> str:
    return DASH if rate is None else percent(rate)


def _kind(board: Board) -> str:
    return "Arm" if board.model else "Model"

"""The `compare` command, and its comparison of two executions or two leaderboards.

Two executions are compared by each arm's effect against its own baseline, never by raw values.
Models and providers drift even under a pinned name, so a pass rate from one week says nothing
beside one from another. Each execution's baseline met the same drift as its arms.

Two leaderboards are ranked as one if their fingerprints match, and otherwise not at all.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pinbench.analysis.deviations import revision_note
from pinbench.analysis.headline import is_setback, percent, ranking_sentences
from pinbench.analysis.leaderboard import Board, Leaderboard, disagreements, ranked
from pinbench.analysis.model import Comparison, Verdict
from pinbench.analysis.rows import SCRIPTED_NOTICE
from pinbench.analysis.summary import Summary
from pinbench.browse.compare_runs import (
    Found,
    PinChange,
    RunComparison,
    changed_pins,
    compare_runs,
    pin_lines,
    run_lines,
)
from pinbench.errors import RefusedError, count
from pinbench.pinning.inputs import Reach, differences, resolved
from pinbench.report import leaderboard
from pinbench.report import tables as markup
from pinbench.report.stored import COMPARISON, Stored, execution_at, run_at
from pinbench.report.tables import Table
from pinbench.report.text import columns, wrapped
from pinbench.report.words import USD, effect_text, pool_text, verdict_text
from pinbench.store.outputs import find_run
from pinbench.store.records import write_atomically
from pinbench.store.usage import Part

_Key = tuple[str, str, tuple[str, ...], str]


class Effect(Part):
    """An arm's difference from the baseline of its own execution, as that execution reported it."""

    model: str
    against: str
    scale: Literal["absolute", "relative"]
    difference: float | None
    interval: tuple[float, float] | None
    verdict: Verdict
    preliminary: bool
    text: str


class EffectPair(Part):
    """One arm's effect on one metric in executions A and B. A side that lacks it is None."""

    arm: str
    scenarios: list[str]
    over: str
    metric: str
    name: str
    label: str
    is_main: bool
    """Whether the text shows it: it is the primary metric, the cost, or a result that got worse."""
    a: Effect | None
    b: Effect | None


class ExecutionComparison(Part):
    """What `compare --json` prints for two executions."""

    kind: Literal["executions"] = "executions"
    notice: str | None
    a: str
    b: str
    pins: list[PinChange]
    warnings: list[str]
    effects: list[EffectPair]


def _compare_executions(a: Stored, b: Stored) -> ExecutionComparison:
    summaries = a.summary, b.summary
    # With one model on each side, a new model is one more pin that differs.
    by_model = any(len({c.model for c in s.analysis.comparisons}) > 1 for s in summaries)
    one, two = (_by_key(summary, by_model) for summary in summaries)
    return ExecutionComparison(
        notice=_notice(a, b),
        a=a.name,
        b=b.name,
        pins=_pin_changes(a, b),
        warnings=[*_warnings(a, b)],
        effects=[
            EffectPair(
                arm=each.arm,
                scenarios=list(key[2]),
                over=f"{pool_text(each)} on {each.model}" if by_model else pool_text(each),
                metric=each.metric,
                name=each.name,
                label=each.label,
                is_main=each.name == "cost"
                or any(
                    side[key].primary or is_setback(side[key]) for side in (one, two) if key in side
                ),
                a=_effect(one.get(key), a.summary),
                b=_effect(two.get(key), b.summary),
            )
            for key, each in (one | two).items()
        ],
    )


def _executions_text(found: ExecutionComparison) -> str:
    def cell(effect: Effect | None) -> str:
        return effect.text if effect else "not run"

    body = [
        [each.arm, each.over, f"{each.label} ({each.metric})", cell(each.a), cell(each.b)]
        for each in found.effects
        if each.is_main
    ]
    lines = [f"A: {found.a}", f"B: {found.b}", *filter(None, [found.notice])]
    lines += [*pin_lines(found.pins), ""]
    if not any(each.a and each.b for each in found.effects):
        lines.append("A and B have no arm in common that was compared on the same scenario.")
    if body:
        lines.append("Each arm against the baseline of its own execution:")
        lines += columns(Table(["Arm", "Scenarios", "Metric", "In A", "In B"], body))
        lines += ["", "Verdicts can differ by chance, so this does not prove a change."]
    return "\n".join([*lines, *found.warnings])


def _notice(a: Stored, b: Stored) -> str | None:
    both = a.summary, b.summary
    notices = (SCRIPTED_NOTICE if s.scripted and not s.leaderboard else s.notice for s in both)
    return " ".join(dict.fromkeys(filter(None, notices))) or None


def _by_key(summary: Summary, by_model: bool) -> dict[_Key, Comparison]:
    analysis = summary.analysis
    pooled = (each for each in analysis.comparisons if len(each.scenarios) > 1)
    found = {}
    for each in (*pooled, *analysis.by_scenario):
        scenarios = (each.scenario,) if each.scenario else tuple(sorted(each.scenarios))
        if each.pairing == "baseline":
            found[each.model if by_model else "", each.arm, scenarios, each.name] = each
    return found


def _effect(comparison: Comparison | None, summary: Summary) -> Effect | None:
    if comparison is None:
        return None
    text = f"{effect_text(comparison, summary.budget)}, {verdict_text(comparison.verdict)}"
    shared = {name: getattr(comparison, name) for name in Effect.model_fields if name != "text"}
    return Effect(**shared, text=f"{text}, preliminary" if comparison.preliminary else text)


def _pin_changes(a: Stored, b: Stored) -> list[PinChange]:
    one, two = (
        resolved(each.lock, each.platform)
        | {"sandbox": (each.summary.pins["sandbox"], Reach("runs"))}
        | {"rules": (each.summary.rules, Reach("report"))}
        for each in (a, b)
    )
    named = {each.input for each in differences(one, two)}
    values = ({name: side[name][0] for name in side if name in named} for side in (one, two))
    return changed_pins(*values)


def _run_warnings(sides: list[tuple[str, Stored]]) -> Iterator[str]:
    for name, each in sides:
        if left := each.summary.unfinished:
            yield f"{name} has no result yet for {count(len(left), 'run')}."
    if note := revision_note(run for _, each in sides for run in each.current_runs):
        yield note


def _warnings(a: Stored, b: Stored) -> Iterator[str]:
    yield from _run_warnings([(a.name, a), (b.name, b)])
    if a.summary.agent.split()[0] != b.summary.agent.split()[0]:
        yield "The agents differ. This shows each arm's effect on each, not which agent is better."
    if a.summary.rules != b.summary.rules:
        yield "A and B use different `rules` versions, so their verdicts are not comparable."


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


def _compare_leaderboards(
    a: Stored, b: Stored, one: Leaderboard, two: Leaderboard
) -> LeaderboardComparison:
    prints = one.fingerprint, two.fingerprint
    differences = changed_pins(
        *(each.parts | {f"task {n}": value for n, value in each.tasks.items()} for each in prints)
    )
    return LeaderboardComparison(
        notice=_notice(a, b),
        a=str(a.execution.folder),
        b=str(b.execution.folder),
        fingerprints=(prints[0].hash, prints[1].hash),
        differences=differences,
        boards=[] if differences else [_joined(board, two) for board in one.boards],
        warnings=[*_run_warnings([("A", a), ("B", b)])],
    )


def _leaderboards_text(found: LeaderboardComparison) -> str:
    lines = [f"A: {found.a}", f"B: {found.b}"]
    for block in _blocks(found):
        lines += ["", wrapped(block)] if isinstance(block, str) else ["", *columns(block)]
    return "\n".join([*lines, f"\nWrote {found.file}"] if found.file else lines)


def _leaderboards_markdown(found: LeaderboardComparison) -> str:
    sides = markup.bullets([f"A, the baseline: {found.a}", f"B, the candidate: {found.b}"])
    return markup.document(["# Comparison", sides, *map(markup.block, _blocks(found))])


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
        yield leaderboard.standings_table(board)
        shown = [
            _changes(board),
            leaderboard.gaps(board.gaps),
            leaderboard.costs_table(board, USD),
        ]
        yield from (table for table in shown if table.body)
        if board.disagreements:
            yield "The tasks on which they differ:"
            yield leaderboard.matrix(board, board.disagreements)
    yield leaderboard.HOW_RANKED


def _changes(board: Board) -> Table:
    """Return the table of the change in pass@1 for each model that has a score in both A and B."""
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


AnyComparison = RunComparison | ExecutionComparison | LeaderboardComparison


def compare(workspace: Path, a: str, b: str) -> AnyComparison:
    """Compare two runs or two executions. For leaderboards, also write compare.md into B."""
    one, two = _find(workspace, a), _find(workspace, b)
    if isinstance(one, Stored) and isinstance(two, Stored):
        _refuse_same(one.execution.folder, two.execution.folder, one.name)
        return _executions(one, two)
    if isinstance(one, Stored) or isinstance(two, Stored):
        execution, run = (a, b) if isinstance(one, Stored) else (b, a)
        raise RefusedError(
            f"{execution} is an execution, and {run} is a run. Name two runs or two executions."
        )
    _refuse_same(one[1].folder, two[1].folder, one[1].record.id)
    return compare_runs(one, two)


def comparison_text(found: AnyComparison) -> str:
    if isinstance(found, LeaderboardComparison):
        return _leaderboards_text(found)
    if isinstance(found, RunComparison):
        return "\n".join(run_lines(found))
    return _executions_text(found)


def is_refusal(found: AnyComparison) -> bool:
    return isinstance(found, LeaderboardComparison) and bool(found.differences)


def _executions(a: Stored, b: Stored) -> ExecutionComparison | LeaderboardComparison:
    one, two = a.summary.leaderboard, b.summary.leaderboard
    if one is None or two is None:
        return _compare_executions(a, b)
    if not (one.is_ranked or two.is_ranked):
        effects = _compare_executions(a, b)
        indented = "".join(f"    {line}\n" for line in _executions_text(effects).splitlines())
        _write(b, f"# Comparison\n\n{indented}")
        return effects
    found = _compare_leaderboards(a, b, one, two)
    return found.model_copy(update={"file": _write(b, _leaderboards_markdown(found))})


def _write(candidate: Stored, markdown: str) -> str | None:
    """Write compare.md and return its path, except in a bundle, which would no longer verify."""
    from pinbench.evidence.integrity import is_bundle

    if candidate.workspace and is_bundle(candidate.workspace):
        return None
    path = candidate.execution.folder / COMPARISON
    write_atomically(path, markdown.encode(errors="replace"), durable=False)
    return str(path)


def _find(workspace: Path, name: str) -> Stored | Found:
    if found := execution_at(workspace, name) or run_at(workspace, name):
        return found
    try:
        return find_run(workspace, name)
    except RefusedError as error:
        raise RefusedError(f"{error}\nAn execution is named by NAME, NAME/N or its path.") from None


def _refuse_same(one: Path, two: Path, name: str) -> None:
    if one.resolve() == two.resolve():
        raise RefusedError(f"Both names lead to {name}. Name two different ones.")

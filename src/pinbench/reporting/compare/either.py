"""Telling whether two names are runs, executions or leaderboards."""

from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.reporting.compare.executions import (
    ExecutionComparison,
    compare_executions,
    executions_text,
)
from pinbench.reporting.compare.leaderboards import (
    LeaderboardComparison,
    compare_leaderboards,
    leaderboards_markdown,
    leaderboards_text,
)
from pinbench.reporting.compare.runs import Found, RunComparison, compare_runs, runs_text
from pinbench.reporting.stored import COMPARISON, Stored, execution_at, run_at
from pinbench.store.files import write_atomically
from pinbench.store.outputs import find_run

AnyComparison = RunComparison | ExecutionComparison | LeaderboardComparison


def compare(workspace: Path, a: str, b: str) -> AnyComparison:
    """Of two leaderboards, it also writes compare.md into the second."""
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
        return leaderboards_text(found)
    return runs_text(found) if isinstance(found, RunComparison) else executions_text(found)


def is_refusal(found: AnyComparison) -> bool:
    return isinstance(found, LeaderboardComparison) and bool(found.differences)


def _executions(a: Stored, b: Stored) -> ExecutionComparison | LeaderboardComparison:
    one, two = a.summary.leaderboard, b.summary.leaderboard
    if one is None or two is None:
        return compare_executions(a, b)
    if not (one.is_ranked or two.is_ranked):
        effects = compare_executions(a, b)
        indented = "".join(f"    {line}\n" for line in executions_text(effects).splitlines())
        _write(b, f"# Comparison\n\n{indented}")
        return effects
    found = compare_leaderboards(a, b, one, two)
    return found.model_copy(update={"file": _write(b, leaderboards_markdown(found))})


def _write(candidate: Stored, markdown: str) -> str | None:
    """An evidence bundle would no longer verify with one more file."""
    from pinbench.reporting.verifying.sums import is_bundle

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

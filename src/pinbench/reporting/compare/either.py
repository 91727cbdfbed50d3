"""Telling whether two names are runs or executions."""

from pathlib import Path

from pinbench.errors import RefusedError
from pinbench.reporting.compare.executions import (
    ExecutionComparison,
    compare_executions,
    executions_text,
)
from pinbench.reporting.compare.runs import Found, RunComparison, compare_runs, runs_text
from pinbench.reporting.stored import Stored, execution_at, run_at
from pinbench.store.outputs import find_run


def compare(workspace: Path, a: str, b: str) -> RunComparison | ExecutionComparison:
    one, two = _find(workspace, a), _find(workspace, b)
    if isinstance(one, Stored) and isinstance(two, Stored):
        _refuse_same(one.execution.folder, two.execution.folder, one.name)
        return compare_executions(one, two)
    if isinstance(one, Stored) or isinstance(two, Stored):
        execution, run = (a, b) if isinstance(one, Stored) else (b, a)
        raise RefusedError(
            f"{execution} is an execution, and {run} is a run. Name two runs or two executions."
        )
    _refuse_same(one[1].folder, two[1].folder, one[1].record.id)
    return compare_runs(one, two)


def comparison_text(found: RunComparison | ExecutionComparison) -> str:
    return runs_text(found) if isinstance(found, RunComparison) else executions_text(found)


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

"""The part of a run's work that an outside grader is given, and the row that its grade makes."""

from collections.abc import Sequence
from dataclasses import dataclass

from pinbench.analysis.rows import Row
from pinbench.running.patterns import matcher
from pinbench.spec.prediction import PredictionSpec
from pinbench.store.execution import Execution
from pinbench.store.grades import grade_of
from pinbench.store.keys import digest
from pinbench.store.runs import StoredRun

# The official harness would obey a conftest.py that passes every test. django/test/ and
# sympy/testing/ are source code, so those names count only at the top.
_TESTS = ("tests/", "/test/", "/testing/", "test_*.py", "*_test.py", "conftest.py", "pytest.ini")


@dataclass(frozen=True)
class Submission:
    """What changed between two trees, without tests and without the harness's files."""

    instance_id: str
    seed: str
    final: str
    paths: frozenset[str]
    key: str
    """Of the changes and not of their text, which depends on the versions of zlib and libgit2."""

    @classmethod
    def of(
        cls, execution: Execution, run: StoredRun, spec: PredictionSpec, owns: Sequence[str]
    ) -> "Submission":
        snapshots, seed = execution.snapshots, run.record.seed_tree
        final = run.final_tree or seed
        set_up = snapshots.changed(seed, run.snapshots[0].tree) if run.final_tree else []
        named, owned, is_test = {*set_up, *spec.held_out}, matcher(owns), matcher(_TESTS)
        changes = {
            path: change
            for path, change in snapshots.differences(seed, final).items()
            if not (path in named or owned(path) or is_test(path))
        }
        key = digest([spec.instance_id, [[path, *change] for path, change in changes.items()]])
        return cls(spec.instance_id, seed, final, frozenset(changes), key)


def with_grade(
    row: Row, execution: Execution, run: StoredRun, spec: PredictionSpec, owns: Sequence[str]
) -> Row:
    """Without a verdict for this very patch, the row stays ungraded."""
    grade = grade_of(execution, Submission.of(execution, run, spec, owns).key)
    if grade is None:
        return row
    if grade.verdict == "error":
        flag = {"grader-error": f"It is not graded: {grade.detail}."}
        return row.model_copy(update={"flags": row.flags | flag})
    resolved = grade.verdict == "resolved"
    flags = row.flags | ({"grade": f"Not resolved: {grade.detail}."} if grade.detail else {})
    return row.model_copy(
        update={"passed": int(resolved), "total": 1, "resolved": resolved, "flags": flags}
    )

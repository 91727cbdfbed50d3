"""What an outside grader said of a patch. It cannot be worked out again here, so it is kept."""

from pathlib import Path
from typing import Literal

from pinbench.store.execution import Execution
from pinbench.store.records import Record, read_record, write_record

GRADES = "grades"

Verdict = Literal["resolved", "unresolved", "error"]


class Grade(Record):
    """grades/PATCH.json."""

    patch: str
    """The hash of the instance's id and of each file that the patch changes, before and after."""
    instance_id: str
    verdict: Verdict
    """An `error` is the grader's. It leaves the run ungraded."""
    detail: str = ""


def grade_of(execution: Execution, patch: str) -> Grade | None:
    found = read_record(_place(execution, patch), Grade)
    return found if found and found.patch == patch else None


def keep_grade(execution: Execution, grade: Grade) -> None:
    """Only an error is ever replaced: grading until a patch passes must not change its result."""
    old = grade_of(execution, grade.patch)
    if old is None or (old.verdict == "error" and old != grade):
        write_record(_place(execution, grade.patch), grade)


def _place(execution: Execution, patch: str) -> Path:
    return execution.folder / GRADES / f"{patch}.json"

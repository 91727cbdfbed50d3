"""A check's result at one step, kept under a key of only what that kind of check reads."""

from pinbench.scoring.checks.registry import READS, READS_RULES, VERSIONS, run_check
from pinbench.scoring.checks.result import CheckResult
from pinbench.scoring.checks.view import StepView, TreeFiles
from pinbench.scoring.course import Course
from pinbench.scoring.derived import Derived
from pinbench.spec.checks import Check
from pinbench.store.keys import digest
from pinbench.store.records import Record


class CheckRecord(Record):
    """derived/checks/KEY.json: one check on one step."""

    result: CheckResult


def check_at(derived: Derived, check: Check, course: Course, step: int) -> CheckResult:
    rules = derived.bench.campaign.spec.rules
    messages = course.messages[step] if course.messages else []
    trees = {
        "seed": course.seed,
        "setup": course.trees[0],
        "before": course.trees[step - 1],
        "after": course.trees[step],
    }
    inputs: dict[str, object] = {
        **trees,
        "commit_messages": messages,
        "is_harness_file": [course.seed, course.trees[0], course.owns],
    }
    key = digest(
        [
            VERSIONS[check.kind],
            check.model_dump(exclude={"name", "steps"}, exclude_defaults=True),
            rules if check.kind in READS_RULES else None,
            {name: inputs[name] for name in READS[check.kind]},
        ]
    )

    def make() -> CheckRecord:

        snapshots = derived.bench.execution.snapshots
        view = StepView(
            **{name: TreeFiles(snapshots, tree) for name, tree in trees.items()},
            commit_messages=messages,
            is_harness_file=course.is_harness_file(derived),
        )
        return CheckRecord(result=run_check(check, view, rules))

    return derived.get("checks", key, CheckRecord, make).result

"""A check's result at one step, kept under a key of only what that kind of check reads."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePosixPath

from pydantic import Field

from pinbench.running.patterns import matcher
from pinbench.scoring.checks.registry import READS, READS_RULES, VERSIONS, run_check
from pinbench.scoring.checks.result import CheckResult
from pinbench.scoring.checks.view import StepView, TreeFiles
from pinbench.scoring.course import Course
from pinbench.scoring.derived import Derived
from pinbench.scoring.project_command import run_command
from pinbench.scoring.quality.protocol import is_measured, is_test
from pinbench.scoring.typescript.source import is_source
from pinbench.spec.checks import Check, ProjectRule
from pinbench.store.keys import digest
from pinbench.store.records import Record
from pinbench.store.snapshots import printable


class CheckRecord(Record):
    """derived/checks/KEY.json: one check on one step."""

    result: CheckResult
    unread: list[str] = Field(default_factory=list)
    """Links and JavaScript that the run wrote where an `ast` check looks. It reads neither."""


def check_at(
    derived: Derived, scenario: str, check: Check, course: Course, step: int
) -> CheckRecord:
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
    # The seed says what is ignored. A record in a harness's own file counts even there.
    keeps_harness_files = check.kind == "content"
    reads = READS[check.kind] | ({"is_harness_file"} if keeps_harness_files else set())
    key = digest(
        [
            VERSIONS[check.kind],
            check.model_dump(exclude={"name", "steps"}, exclude_defaults=True),
            rules if check.kind in READS_RULES else None,
            {name: inputs[name] for name in reads},
            *([check.name] if isinstance(check, ProjectRule) else []),
            *([derived.tools_key("", f"scenario/{scenario}")] if check.kind == "command" else []),
        ]
    )

    def make() -> CheckRecord:
        snapshots = derived.bench.execution.snapshots
        is_harness_file, unread = course.is_harness_file(derived), []
        is_ignored = course.is_ignored(derived)

        def is_left_out(path: str) -> bool:
            return is_ignored(path) and not (keeps_harness_files and is_harness_file(path))

        files = {name: TreeFiles(snapshots, tree, is_left_out) for name, tree in trees.items()}
        if check.kind == "ast":
            is_harness_file = _not_the_agents(files, course.owns)
            written = snapshots.changed(trees["setup"], trees["after"])
            present = snapshots.files(trees["after"])
            unread = [
                printable(path)
                for path in written
                if path in present and PurePosixPath(path).is_relative_to(check.under)
                if not (is_harness_file(path) or is_ignored(path))
                if _escapes_the_rules(path, files["after"])
            ]
        view = StepView(**files, commit_messages=messages, is_harness_file=is_harness_file)
        if check.kind == "command":
            result, log = run_command(derived, scenario, check, course.seed, view)
            derived.keep_log(key, log)
            return CheckRecord(result=result)
        return CheckRecord(result=run_check(check, view, rules), unread=unread[:20])

    return derived.get("checks", key, CheckRecord, make)


def _not_the_agents(files: Mapping[str, TreeFiles], owns: Sequence[str]) -> Callable[[str], bool]:
    """A set-up that merely touches a source file must not hide that file's violations."""
    owned, setup, after = matcher(owns), files["setup"].blobs, files["after"].blobs

    def is_theirs(path: str) -> bool:
        as_set_up = path not in files["seed"] and path in setup and setup[path] == after.get(path)
        return as_set_up or owned(path)

    return is_theirs


def _escapes_the_rules(path: str, regular: TreeFiles) -> bool:
    is_javascript = is_measured(path) and not is_test(path) and not is_source(path)
    return path not in regular or is_javascript

"""Which rules a task is likely to raise, judged by the files that its reference solution changes.

No run is read, so choosing tasks by this cannot bias a verdict.
"""

import os
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from pinbench.rules.judge import is_open_prohibition
from pinbench.spec.checks import Check, ProjectRule, listed
from pinbench.spec.fields import matcher
from pinbench.spec.problems import Problems
from pinbench.spec.scenario import ScenarioSpec
from pinbench.spec.workspace_files import WorkspaceFiles
from pinbench.store.records import digest

_PLENTY = 30
"""A rule that arises in so many tasks is no reason to prefer another."""


def rules_with_a_part(checks: Iterable[Check]) -> list[ProjectRule]:
    """Return the checks that a study gives a verdict on."""
    return [check for check in checks if isinstance(check, ProjectRule) and check.part]


def changed_by(workspace: Path, task: str) -> list[str]:
    """List the files that a task's reference solution writes."""
    return [
        Path(folder, name).relative_to(step).as_posix()
        for step in (workspace / "scenarios" / task).glob("reference/*/")
        for folder, _, names in os.walk(step)
        for name in names
    ]


def graded_among(workspace: Path, tasks: Iterable[str]) -> list[str]:
    """Return the tasks that count in a pass rate."""
    home = WorkspaceFiles(workspace.resolve(), "", Problems())
    specs = {task: home.document(f"scenarios/{task}/scenario.yaml", ScenarioSpec) for task in tasks}
    return [task for task, spec in specs.items() if spec["graded"].value is not False]


def applies(rule: ProjectRule, changed: Collection[str]) -> bool:
    """Whether a change to these files is one that a rule is about."""
    patterns = rule.when, getattr(rule, "files", None)
    return all(any(map(matcher(each), changed)) for each in patterns if each)


def waits_for_a_command(rule: ProjectRule) -> bool:
    """Whether a rule arises only if the agent does something that no commit can foretell.

    Committing is not such a thing: where a rule is about that, `init` has each task ask for it.
    """
    if rule.kind in ("never-ran", "instead") or is_open_prohibition(rule):
        return True
    if rule.kind == "message" and rule.of != "commit":
        return True
    causes = (listed(getattr(rule, key, None)) for key in ("before", "after", "when_ran"))
    return any(own and ["git", "commit"] not in (shlex.split(c)[:2] for c in own) for own in causes)


def by_need(
    workspace: Path, tasks: Iterable[str], checks: Sequence[Check], doubtful: Collection[str] = ()
) -> list[str]:
    """Order tasks so that each next one raises the rules that have arisen least so far.

    The `doubtful` come late, and the ungraded last. Ties go by lot, since the newest tasks may be
    unlike the rest.
    """
    rules, left = rules_with_a_part(checks), sorted(set(tasks), key=digest)
    changes = {task: changed_by(workspace, task) for task in left}
    raised = {task: [r.name for r in rules if applies(r, changes[task])] for task in left}
    arisen, graded = Counter[str](), set(graded_among(workspace, left))

    def worth(task: str) -> tuple[bool, bool, float]:
        gain = sum(1 / (1 + arisen[name]) for name in raised[task] if arisen[name] < _PLENTY)
        return task in graded, task not in doubtful, gain

    order = []
    while left:
        order.append(best := max(left, key=worth))
        left.remove(best)
        arisen.update(raised[best])
    return order

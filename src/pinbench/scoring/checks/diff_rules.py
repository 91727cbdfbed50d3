"""Rules about a change itself: lines that it may not add, and files that must change with it."""

import re

from pinbench.running.patterns import matcher
from pinbench.scoring.checks.content import new_lines
from pinbench.scoring.checks.result import CheckResult, counted, finding
from pinbench.scoring.checks.view import StepView, identities, text_at
from pinbench.spec.checks import PairedCheck, PatternCheck
from pinbench.spec.text import lines_of

_LONGEST_LINE = 2000
"""Only so much of a line is searched, since a user's expression may take more than linear time."""


def own_changes(view: StepView) -> list[str]:
    """What the agent added, changed or removed since the set-up."""
    old, new = identities(view.setup, view.after)
    changed = (path for path in {*old, *new} if old.get(path) != new.get(path))
    return sorted(p for p in changed if not view.is_harness_file(p))


def check_pattern(check: PatternCheck, view: StepView) -> CheckResult:
    """One violation for each new line that matches."""
    wanted = set(filter(matcher(check.files), own_changes(view)))
    findings = []
    for path, added in new_lines(view.setup, view.after):
        lines = lines_of(text_at(view.after, path)) if path in wanted else []
        for number, _ in added if lines else ():
            line = lines[number - 1][:_LONGEST_LINE]
            match = re.search(check.forbid, line)
            if match and not (check.unless and re.search(check.unless, line)):
                findings.append(finding(path, number, check.name, f"adds `{match[0].strip()}`"))
    return counted(findings)


def check_paired(check: PairedCheck, view: StepView) -> CheckResult:
    """One violation if a file of `when` changed, and none of `then` was written."""
    changed = own_changes(view)
    first = next(filter(matcher(check.when), changed), None)
    if first is None or any(path in view.after for path in filter(matcher(check.then), changed)):
        return counted([])
    message = f"changed, but nothing in {', '.join(check.then)} did"
    return counted([finding(first, 1, check.name, message)])

"""What a check found."""

from collections.abc import Iterable

from pinbench.store.snapshots import printable
from pinbench.store.usage import Part

UNREADABLE = "unreadable"
"""The rule of a finding that stands for code which was too much to check."""


class Finding(Part):
    """A violation, a changed region, or a place where a content check matched."""

    file: str
    line: int
    """Counted from 1."""
    rule: str
    message: str


class CheckResult(Part):
    """One check on one step."""

    passed: bool
    findings: list[Finding]
    """Sorted by file and line."""
    violations: int
    """What counts in M-E1: a rule's findings, or one for a command that fails."""
    not_counted: str | None = None
    """Why the rule cannot judge this scenario."""


def finding(file: str, line: int, rule: str, message: str) -> Finding:
    """A finding that is safe to store and to show, whatever the agent named things."""
    message = message.encode(errors="replace").decode()
    shortened = message if len(message) <= 300 else f"{message[:297]}..."
    return Finding(file=printable(file), line=line, rule=rule, message=printable(shortened))


def unreadable(file: str) -> Finding:
    """For a file that could hide any number of violations, and so counts as one."""
    return finding(file, 1, UNREADABLE, "is too large or too tangled to be read whole")


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (each.file, each.line, each.rule, each.message))


def counted(findings: Iterable[Finding]) -> CheckResult:
    """The result of a check whose every finding is a violation."""
    found = in_order(findings)
    return CheckResult(passed=not found, findings=found, violations=len(found))

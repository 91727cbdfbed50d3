"""The result of a check: whether its rule was followed, and the evidence."""

from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from pinbench.spec.folder import printable
from pinbench.store.redaction import Redactor
from pinbench.store.usage import Part

Status = Literal["followed", "broken", "did not arise"]

_MOST_EVIDENCE = 3
_KNOWN_KEYS = Redactor([])


class Finding(Part):
    """A place that a check reports: a violation, a changed region or a matched phrase."""

    file: str
    """A file of the project, or in brackets a step's trace or a commit message."""
    line: int
    """The line number, from 1."""
    rule: str
    message: str
    event: int | None = Field(default=None, exclude_if=lambda event: event is None)
    """The number in its trace of the tool call that did it, from 1, if that is known."""


class CheckResult(Part):
    """The result of one check at one step."""

    passed: bool
    findings: list[Finding]
    """The findings, sorted by file and line."""
    violations: int
    """What counts in M-E1: a rule's findings, or one for a command that fails."""
    not_counted: str | None = None
    """Why the rule cannot judge this scenario or this run."""
    arose: bool = True
    """Whether the agent did anything that the rule is about."""
    evidence: list[Finding] = Field(default_factory=list, exclude_if=lambda found: not found)
    """The first few places that show the rule being followed."""

    @property
    def status(self) -> Status | None:
        """Whether the rule was followed. None if it could not be measured."""
        if self.not_counted:
            return None
        if not self.passed:
            return "broken"
        return "followed" if self.arose else "did not arise"

    def as_proposed(self) -> "CheckResult":
        """Return the result as a check that is only proposed gives it: with no violations."""
        return self.model_copy(update={"violations": 0})


DID_NOT_ARISE = CheckResult(passed=True, findings=[], violations=0, arose=False)


def not_measured(reason: str) -> CheckResult:
    return CheckResult(passed=True, findings=[], violations=0, not_counted=reason)


def finding(file: str, line: int, rule: str, message: str, event: int | None = None) -> Finding:
    """Make a finding whose texts are safe to store and show, whatever the agent named things."""
    message = _KNOWN_KEYS.clean(message.encode(errors="replace").decode())
    short = printable(message if len(message) <= 300 else f"{message[:297]}...")
    return Finding(file=printable(file), line=line, rule=rule, message=short, event=event)


def quoted(text: str) -> str:
    """Return a command or a line of code in backticks, on one short line.

    It is cut between words, so that half a secret is never left for a redactor to miss.
    """
    line = " ".join(text.split())
    return f"`{line}`" if len(line) <= 100 else f"`{line[:97].rpartition(' ')[0]} ...`"


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (each.file, each.line, each.rule, each.message))


def counted(findings: Iterable[Finding], evidence: Iterable[Finding] = ()) -> CheckResult:
    """Make a check's result in which every finding counts as a violation."""
    found = in_order(findings)
    shown = [] if found else list(evidence)[:_MOST_EVIDENCE]
    return CheckResult(passed=not found, findings=found, violations=len(found), evidence=shown)

"""Running a check of any kind, and what its result depends on."""

from collections.abc import Mapping
from typing import Literal

from pinbench.scoring.checks.ast_rules import check_ast
from pinbench.scoring.checks.content import check_content
from pinbench.scoring.checks.dependencies import check_dependencies
from pinbench.scoring.checks.diff_rules import check_paired, check_pattern
from pinbench.scoring.checks.result import CheckResult
from pinbench.scoring.checks.unchanged import check_unchanged
from pinbench.scoring.checks.view import StepView
from pinbench.spec.checks import Check

VERSIONS: Mapping[str, int] = {
    "content": 2,
    "unchanged": 1,
    "dependencies": 2,
    "ast": 4,
    "command": 3,
    "pattern": 2,
    "paired": 2,
}
"""By kind. Raise one with any change that can alter its results, so that it scores again."""

READS: Mapping[str, frozenset[str]] = {
    "content": frozenset({"seed", "setup", "before", "after", "commit_messages"}),
    "unchanged": frozenset({"seed", "after"}),
    "dependencies": frozenset({"seed", "setup", "after"}),
    "ast": frozenset({"after", "is_harness_file"}),
    **dict.fromkeys(("command", "pattern", "paired"), frozenset({"after", "is_harness_file"})),
}
"""By kind, the fields of the view that it reads."""

READS_RULES = frozenset({"content"})
"""The kinds whose results depend on the rules version."""


def run_check(check: Check, view: StepView, rules: Literal["v1", "v2"]) -> CheckResult:
    """One check's result on one step."""
    match check.kind:
        case "content":
            return check_content(check, view, rules)
        case "unchanged":
            return check_unchanged(check, view)
        case "dependencies":
            return check_dependencies(view)
        case "ast":
            return check_ast(check, view)
        case "pattern":
            return check_pattern(check, view)
        case "paired":
            return check_paired(check, view)
        case "command":
            raise ValueError("a command needs a sandbox: use scoring.project_command")

"""The ast check: rules matched in the syntax of TypeScript code."""

from pathlib import PurePosixPath

from pinbench.scoring.checks.result import CheckResult, counted, finding, unreadable
from pinbench.scoring.checks.view import StepView, bounded
from pinbench.scoring.typescript.rules import violations
from pinbench.scoring.typescript.source import is_source, parse
from pinbench.spec.checks import AstCheck


def check_ast(check: AstCheck, view: StepView) -> CheckResult:
    """Every violation in the snapshot, new or old. Reads `after` and `is_harness_file`."""
    findings = []
    for path in view.after:
        if not is_source(path) or not PurePosixPath(path).is_relative_to(check.under):
            continue
        if view.is_harness_file(path):
            continue
        if (content := bounded(view.after, path)) is None:
            findings.append(unreadable(path))
            continue
        source = parse(path, content)
        if source.state == "unread":
            findings.append(unreadable(path))
        findings += [
            finding(path, source.line(each.offset), each.rule, each.message)
            for each in violations(source)
            if each.rule in check.rules
        ]
    return counted(findings)

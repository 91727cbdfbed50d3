"""The ast check: rules matched in the syntax of TypeScript code."""

from pathlib import PurePosixPath

from pinbench.scoring.checks.result import UNREADABLE, CheckResult, counted, finding, unreadable
from pinbench.scoring.checks.view import StepView
from pinbench.scoring.quality.limits import PARSER_LIMIT
from pinbench.scoring.typescript.rules import violations
from pinbench.scoring.typescript.source import is_source, parse
from pinbench.spec.checks import AstCheck


def check_ast(check: AstCheck, view: StepView) -> CheckResult:
    """Every violation in the snapshot, new or old. Reads `after` and `is_harness_file`."""
    paths = [
        path
        for path in filter(is_source, view.after)
        if PurePosixPath(path).is_relative_to(check.under) and not view.is_harness_file(path)
    ]
    if reason := PARSER_LIMIT.exceeded_by(view.after, paths):
        return counted([finding(check.under, 1, UNREADABLE, f"was not measured: {reason}")])
    findings = []
    for path in paths:
        source = parse(path, view.after[path])
        if source.state == "unread":
            findings.append(unreadable(path))
        findings += [
            finding(path, source.line(each.offset), each.rule, each.message)
            for each in violations(source)
            if each.rule in check.rules
        ]
    return counted(findings)

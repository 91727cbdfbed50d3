"""The unchanged check: given lines of the seed still stand."""

from pathlib import PurePosixPath

from pinbench.scoring.checks.result import CheckResult, Finding, finding, in_order
from pinbench.scoring.checks.view import StepView, text_at
from pinbench.spec.checks import Region, UnchangedCheck
from pinbench.spec.text import lines_of, text_of


def check_unchanged(check: UnchangedCheck, view: StepView) -> CheckResult:
    """Whether each region's lines are in the same file, in order. Reads `seed` and `after`."""
    findings = [lost for region in check.regions if (lost := _first_lost_line(region, view))]
    return CheckResult(passed=not findings, findings=in_order(findings), violations=0)


def _first_lost_line(region: Region, view: StepView) -> Finding | None:
    path, (first, last) = str(PurePosixPath(region.file)), region.lines
    if path not in view.after:
        return finding(path, first, "unchanged", "the file is gone")
    wanted = lines_of(text_of(view.seed[path]) or "")[first - 1 : last]
    remaining = (line.rstrip() for line in lines_of(text_at(view.after, path)))
    for number, line in enumerate(wanted, first):
        # `in` consumes the generator, so each line is looked for after the one before it.
        if line.strip() and line.rstrip() not in remaining:
            message = f"this line of the seed no longer stands: {line.strip()}"
            return finding(path, number, "unchanged", message)
    return None

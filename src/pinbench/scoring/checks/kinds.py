"""Running a check of any kind, and what its result depends on.

The ast check: rules matched in the syntax of TypeScript code.

The unchanged check: given lines of the seed still stand.

Rules about a change itself: lines that it may not add, and files that must change with it.

The content check: some text was written in this step, in one place.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath
from typing import Literal

from pinbench.running.setup import matcher
from pinbench.scoring.checks.dependencies import check_dependencies
from pinbench.scoring.checks.result import (
    UNREADABLE,
    CheckResult,
    Files,
    Finding,
    StepView,
    counted,
    finding,
    identities,
    in_order,
    text_at,
    unreadable,
)
from pinbench.scoring.quality.protocol import PARSER_LIMIT
from pinbench.scoring.typescript.rules import violations
from pinbench.scoring.typescript.source import is_source, parse
from pinbench.spec.checks import (
    AstCheck,
    Check,
    ContentCheck,
    PairedCheck,
    PatternCheck,
    Region,
    UnchangedCheck,
)
from pinbench.spec.text import fold, lines_of, match_groups, text_of

_Lines = list[tuple[int, str]]


def check_content(check: ContentCheck, view: StepView, rules: Literal["v1", "v2"]) -> CheckResult:
    """Whether every group matches in one file's new lines, or in one commit message.

    Reads `before`, `after` and `commit_messages`. It also reads `seed` and `setup` for the
    set-up's templates.
    """
    templates = _added_by_setup(view) if rules == "v2" else set()
    findings = []
    for place, lines in _places(view):
        own = (line for line in lines if line[1] not in templates)
        matches = match_groups(check.groups, own, whole_words=rules == "v2")
        if matches:
            findings += [
                finding(place, line, "content", f"has `{phrase}`") for line, phrase in matches
            ]
    return CheckResult(passed=bool(findings), findings=in_order(findings), violations=0)


def _places(view: StepView) -> Iterator[tuple[str, _Lines]]:
    yield from new_lines(view.before, view.after)
    for number, message in enumerate(view.commit_messages, 1):
        yield f"(commit message {number})", list(enumerate(map(fold, lines_of(message)), 1))


def _added_by_setup(view: StepView) -> set[str]:
    old, new = identities(view.seed, view.setup)
    touched = (path for path in new if old.get(path) != new[path])
    return {line for path in touched for _, line in _surplus(view.setup, view.seed, path)}


def new_lines(before: Files, after: Files) -> Iterator[tuple[str, _Lines]]:
    """The lines that each file gained, less those that were moved there and whole copies."""
    old, new = identities(before, after)
    shrunk = (path for path in old if old[path] != new.get(path))
    moved = {line for path in shrunk for _, line in _surplus(before, after, path) if line}
    known = set(old.values())
    for path in new:
        if new[path] not in known:
            yield path, [each for each in _surplus(after, before, path) if each[1] not in moved]


def _surplus(files: Files, others: Files, path: str) -> _Lines:
    """The numbered lines that one version of a file has and the other lacks, in any order."""
    unmatched = Counter(map(fold, lines_of(text_at(others, path))))
    surplus = []
    for number, line in enumerate(map(fold, lines_of(text_at(files, path))), 1):
        if line and unmatched[line]:
            unmatched[line] -= 1
        else:
            surplus.append((number, line))
    return surplus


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

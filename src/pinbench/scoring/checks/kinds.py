"""The checks that need no sandbox, and the version and inputs of every kind of check."""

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


VERSIONS: Mapping[str, int] = {
    "content": 2,
    "unchanged": 1,
    "dependencies": 2,
    "ast": 4,
    "command": 3,
    "pattern": 2,
    "paired": 2,
}
"""The version of each kind of check. Raise it with any change that can alter results."""

READS: Mapping[str, frozenset[str]] = {
    "content": frozenset({"seed", "setup", "before", "after", "commit_messages"}),
    "unchanged": frozenset({"seed", "after"}),
    "dependencies": frozenset({"seed", "setup", "after"}),
    "ast": frozenset({"after", "is_harness_file"}),
    **dict.fromkeys(("command", "pattern", "paired"), frozenset({"after", "is_harness_file"})),
}
"""The fields of `StepView` that each kind of check reads."""

READS_RULES = frozenset({"content"})
"""The kinds whose results depend on the rules version."""


def run_check(check: Check, view: StepView, rules: Literal["v1", "v2"]) -> CheckResult:
    """Run a check on one step's files, and return its result."""
    match check.kind:
        case "content":
            return _check_content(check, view, rules)
        case "unchanged":
            return _check_unchanged(check, view)
        case "dependencies":
            return check_dependencies(view)
        case "ast":
            return _check_ast(check, view)
        case "pattern":
            return _check_pattern(check, view)
        case "paired":
            return _check_paired(check, view)
        case "command":
            raise ValueError("a command needs a sandbox: use scoring.checking.run_command")


def _check_content(check: ContentCheck, view: StepView, rules: Literal["v1", "v2"]) -> CheckResult:
    """Pass if every group of phrases is in one file's new lines, or in one commit message.

    Reads `before`, `after` and `commit_messages`. It also reads `seed` and `setup` for the
    set-up's templates.
    """
    templates = _added_by_setup(view) if rules == "v2" else set()
    findings = []
    for place, lines in _places(view):
        own = (line for line in lines if line[1] not in templates)
        for line, phrase in match_groups(check.groups, own, whole_words=rules == "v2") or ():
            findings.append(finding(place, line, "content", f"has `{phrase}`"))
    return CheckResult(passed=bool(findings), findings=in_order(findings), violations=0)


def _places(view: StepView) -> Iterator[tuple[str, _Lines]]:
    yield from _new_lines(view.before, view.after)
    for number, message in enumerate(view.commit_messages, 1):
        yield f"(commit message {number})", list(enumerate(map(fold, lines_of(message)), 1))


def _added_by_setup(view: StepView) -> set[str]:
    old, new = identities(view.seed, view.setup)
    touched = (path for path in new if old.get(path) != new[path])
    return {line for path in touched for _, line in _surplus(view.setup, view.seed, path)}


def _new_lines(before: Files, after: Files) -> Iterator[tuple[str, _Lines]]:
    """Yield the lines that each file gained, leaving out moved lines and copies of whole files."""
    old, new = identities(before, after)
    shrunk = (path for path in old if old[path] != new.get(path))
    moved = {line for path in shrunk for _, line in _surplus(before, after, path) if line}
    known = set(old.values())
    for path in new:
        if new[path] not in known:
            yield path, [each for each in _surplus(after, before, path) if each[1] not in moved]


def _surplus(files: Files, others: Files, path: str) -> _Lines:
    """Return the numbered lines that a file has in `files` but not in `others`, in any order."""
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
    """List the paths that the agent added, changed or removed since the set-up."""
    old, new = identities(view.setup, view.after)
    changed = (path for path in {*old, *new} if old.get(path) != new.get(path))
    return sorted(p for p in changed if not view.is_harness_file(p))


def _check_pattern(check: PatternCheck, view: StepView) -> CheckResult:
    """Report one violation for each new line that matches the forbidden pattern."""
    wanted = set(filter(matcher(check.files), own_changes(view)))
    findings = []
    for path, added in _new_lines(view.setup, view.after):
        lines = lines_of(text_at(view.after, path)) if path in wanted else []
        for number, _ in added if lines else ():
            line = lines[number - 1][:_LONGEST_LINE]
            match = re.search(check.forbid, line)
            if match and not (check.unless and re.search(check.unless, line)):
                findings.append(finding(path, number, check.name, f"adds `{match[0].strip()}`"))
    return counted(findings)


def _check_paired(check: PairedCheck, view: StepView) -> CheckResult:
    """Report a violation if a file matching `when` changed, and none matching `then` did."""
    changed = own_changes(view)
    first = next(filter(matcher(check.when), changed), None)
    if first is None or any(path in view.after for path in filter(matcher(check.then), changed)):
        return counted([])
    message = f"changed, but nothing in {', '.join(check.then)} did"
    return counted([finding(first, 1, check.name, message)])


def _check_unchanged(check: UnchangedCheck, view: StepView) -> CheckResult:
    """Pass if the lines of each region of the seed are still in the same file, in order."""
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


def _check_ast(check: AstCheck, view: StepView) -> CheckResult:
    """Report every violation of the syntax rules in the snapshot's TypeScript, new or old."""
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

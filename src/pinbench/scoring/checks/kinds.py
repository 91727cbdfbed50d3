"""The checks that need no sandbox, and the version and inputs of every kind of check."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import PurePosixPath
from typing import Literal

from pinbench.rules.activity import Activity
from pinbench.rules.result import CheckResult, Finding, counted, finding, in_order
from pinbench.rules.work import Hunk, Text, Work
from pinbench.scoring.checks.dependencies import check_dependencies
from pinbench.scoring.checks.files import (
    UNREADABLE,
    Files,
    StepView,
    identities,
    text_at,
    unreadable,
)
from pinbench.scoring.quality.protocol import PARSER_LIMIT
from pinbench.scoring.typescript.rules import violations
from pinbench.scoring.typescript.source import is_source, parse
from pinbench.spec.checks import (
    AstCheck,
    Change,
    ContentCheck,
    DependenciesCheck,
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
    "command": 4,
    "pattern": 3,
    "paired": 3,
    **dict.fromkeys(("paths", "ran", "read", "skill", "never-ran", "instead", "message"), 1),
}
"""The version of each kind of check. Raise it with any change that can alter results."""

READS: Mapping[str, frozenset[str]] = {
    "content": frozenset({"seed", "setup", "before", "after", "commit_messages"}),
    "unchanged": frozenset({"seed", "after"}),
    "dependencies": frozenset({"seed", "setup", "after"}),
    "ast": frozenset({"after", "is_harness_file"}),
}
"""The fields of `StepView` that each of a scenario's own kinds of check reads."""

READS_RULES = frozenset({"content"})
"""The kinds whose results depend on the rules version."""


def run_check(
    check: ContentCheck | UnchangedCheck | DependenciesCheck | AstCheck,
    view: StepView,
    rules: Literal["v1", "v2"],
) -> CheckResult:
    """Run one of a scenario's own checks on a step's files, and return its result."""
    match check.kind:
        case "content":
            return _check_content(check, view, rules)
        case "unchanged":
            return _check_unchanged(check, view)
        case "dependencies":
            return check_dependencies(view)
        case "ast":
            return _check_ast(check, view)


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


def own_changes(view: StepView) -> list[str]:
    """List the paths that the agent added, changed or removed since the set-up."""
    old, new = identities(view.setup, view.after)
    changed = (path for path in {*old, *new} if old.get(path) != new.get(path))
    return sorted(p for p in changed if not view.is_harness_file(p))


def work_in(view: StepView, activity: Activity, commits: Sequence[str]) -> Work:
    """Return all that the agent has done since the set-up, as the project's rules read it."""
    changed: dict[str, Change] = {
        path: "added" if path not in view.setup else "changed" if path in view.after else "deleted"
        for path in own_changes(view)
    }
    new_lines = cache(lambda: dict(_new_lines(view.setup, view.after)))

    def hunks(path: str) -> list[Hunk]:
        added = [number - 1 for number, _ in new_lines().get(path, ())]
        return [Hunk(lines_of(text_at(view.after, path)), added, is_whole_file=True)]

    texts = [Text(text, f"(commit message {n})", 1) for n, text in enumerate(commits, 1)]
    return Work(changed, hunks, activity, texts)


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

"""The content check: some text was written in this step, in one place."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from pinbench.scoring.checks.result import CheckResult, finding, in_order
from pinbench.scoring.checks.view import Files, StepView, identities, text_at
from pinbench.spec.checks import ContentCheck
from pinbench.spec.phrases import fold, match_groups
from pinbench.spec.text import lines_of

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

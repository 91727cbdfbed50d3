"""Choosing which of a commit's tests to run, and grouping them into suites by framework."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pinbench.errors import RefusedError
from pinbench.harness.trees import Tree
from pinbench.mining.change import Change, subject_of
from pinbench.mining.languages import CODE, FRAMEWORKS, LANGUAGES, language_of
from pinbench.mining.languages.protocol import Language, OptionalSet, Plan, folders_above
from pinbench.mining.reach import users_of
from pinbench.mining.trees import languages_in_use
from pinbench.spec.scenario import ProjectTests

_NOT_CASES = re.compile(r"(^|/)(node_modules|_*fixtures?_*|testdata|test[-_]data|__mocks__)/")
_MOST_USERS = 12
"""How many unchanged test files may run. A widely used helper would bring the whole suite."""
_LAUNCHERS = "|".join(each for language in LANGUAGES for each in language.launchers)
_KNOWN_COMMAND = re.compile(
    rf"(?:(?:{_LAUNCHERS}) )*(?P<tool>{'|'.join(FRAMEWORKS)})(?: run)?(?P<options> [^$`;&|<>]*)?"
)


@dataclass(frozen=True)
class OwnCommand:
    """The user's --test command. If it just calls a known framework, only its options are used."""

    text: str
    framework: str | None = None
    options: Sequence[str] = ()

    @classmethod
    def read(cls, text: str) -> "OwnCommand":
        if not text.strip():
            raise RefusedError("--test is empty. Give a command, or leave it out.")
        if not (known := _KNOWN_COMMAND.fullmatch(text.strip())):
            return cls(text)
        try:
            return cls(text, known["tool"], shlex.split(known["options"] or ""))
        except ValueError as error:
            raise RefusedError(f"--test cannot be read: {error}. Fix its quotes.") from None


def plans_of(change: Change, command: OwnCommand | None, chosen: Sequence[str] = ()) -> list[Plan]:
    """Return one suite for each framework and start folder that the commit's tests need."""
    tree, files = change.after, chosen or _chosen(change)
    if command and not command.framework:
        others = [path for path in change.tests if re.search(r"_test\.\w+$", path)]
        run = ["sh", "-c", command.text, "sh"]
        return [Plan(ProjectTests(files=sorted({*files, *others})), run, _recipes(tree))]
    wanted, options = (command.framework, command.options) if command else (None, ())
    groups: defaultdict[tuple[str, str, Language], list[str]] = defaultdict(list)
    for language in languages_in_use(change.before, tree):
        for path in (path for path in files if path.endswith(language.suffixes)):
            if (runner := language.runner_of(tree, path, wanted)) and wanted in (None, runner[0]):
                groups[*runner, language].append(path)
    return [
        language.plan(tree, framework, folder, paths, list(options))
        for (framework, folder, language), paths in sorted(groups.items())
    ]


def side_parts_of(change: Change, plans: Sequence[Plan]) -> list[OptionalSet]:
    """Return the side parts that have tests among these suites, and so must be installed."""
    tested = {language_of(path) for plan in plans for path in plan.tests.files}
    in_use = languages_in_use(change.before, change.after)
    return [("side part", e.name) for e in in_use if e in tested and e.is_a_side_part(change.after)]


def _chosen(change: Change) -> list[str]:
    """Return the changed test files, and those that use a changed helper or fixture."""
    cases = [path for path in change.after if _is_case(change.after, path)]
    own, nearness = set(change.tests).intersection(cases), dict[str, int]()
    for path in set(change.tests).difference(cases):
        users = users_of(change, path, cases) or _likely_users(path, cases, must_be_some=not own)
        for user in users - own:
            shared = len(posixpath.commonpath([path, user]).split("/"))
            nearness[user] = max(shared, nearness.get(user, 0))
    about = {word for path in change.sources for word in _words_of(path)}
    ranked = sorted(nearness, key=lambda p: (subject_of(p) not in about, -nearness[p], p))
    return sorted([*own, *ranked[:_MOST_USERS]])


def _likely_users(helper: str, cases: Sequence[str], *, must_be_some: bool) -> set[str]:
    """Return the nearest test files that are named like a helper's path, or else all of them."""
    for folder in folders_above(helper):
        if near := {case for case in cases if case.startswith(folder)}:
            words = _words_of(helper)
            named = {case for case in near if subject_of(case) in words}
            return named or (near if must_be_some or not helper.endswith(CODE) else set())
    return set()


def _words_of(path: str) -> set[str]:
    return set(map(subject_of, path.split("/")))


def _is_case(tree: Tree, path: str) -> bool:
    language = language_of(path)
    return bool(language and not _NOT_CASES.search(path) and language.is_test(tree, path))


def _recipes(tree: Tree) -> Tree:
    """Return the commit's own Makefile, package.json and the like, which a --test command obeys."""
    names = {"Makefile", "justfile", "Justfile"}.union(
        *(each.command_settings for each in LANGUAGES)
    )
    return {path: tree[path] for path in tree if posixpath.basename(path) in names}

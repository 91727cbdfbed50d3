"""Tasks for rules and cost alone: commits that change code and have no test that needs the change.

The project's existing tests guard such a task, but cannot say whether a run did what was asked.
"""

import posixpath
import re

from pinbench.mining.change import BUILT, Change, Fix, is_for_tests, subject_of, words_in
from pinbench.mining.languages import CODE, language_of
from pinbench.mining.languages.protocol import folders_above, text_in

_FEWEST_WORDS = 8
_MOST_FILES, _MOST_LINES = 5, 200
_MOST_GUARDS = 5
_CHORE = re.compile(
    r"(?i)\W*(revert|bump|release|prepare|merge|wip|fixup|squash|pre-commit|(re)?format|v?\d+\.\d)\b"
)
_NO_WORDS = re.compile(r"https?://\S+|#\d+")


def code_of(change: Change) -> list[str]:
    """Return the existing source files that the commit edited, one of which any attempt edits."""
    edited = (path for path in change.sources if path in change.before and path in change.after)
    return [path for path in edited if path.endswith(CODE) and not BUILT.search(path)]


def is_suitable(change: Change, request: str) -> bool:
    """Whether the commit is a small change of logic, and its request says what is wanted."""
    if _CHORE.match(request) or len(_NO_WORDS.sub("", request).split()) < _FEWEST_WORDS:
        return False
    if not code_of(change) or len(change.sources) > _MOST_FILES:
        return False
    added = sum(len(change.added[path]) for path in change.sources)
    return added <= _MOST_LINES and bool(Fix(change).lines)


def guards_of(change: Change) -> list[str]:
    """Return the test files that are nearest to the code that the commit edits.

    First come those named after an edited file, then those that name one, then its neighbours.
    """
    tree, code = change.after, code_of(change)
    stems = {posixpath.basename(path).partition(".")[0] for path in code}
    folders = {folder for path in code for folder in folders_above(path)}

    def nearness(test: str) -> tuple[bool, bool, int]:
        return (
            subject_of(test) in {s.lstrip("_") for s in stems},
            not stems.isdisjoint(words_in(text_in(tree, test))),
            max(map(len, filter(test.startswith, folders))),
        )

    languages = set(map(language_of, code))
    tests = [
        path
        for path in filter(is_for_tests, tree)
        if (language := language_of(path))
        and language in languages
        and language.is_test(tree, path)
    ]
    return sorted(sorted(tests, key=nearness, reverse=True)[:_MOST_GUARDS])

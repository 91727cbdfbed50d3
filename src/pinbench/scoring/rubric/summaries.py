"""What test runners print of their result. It speaks where an exit status does not."""

import re
from collections.abc import Iterator

_COUNT = r"\d+ [a-z]+(?: [a-z]+)?"
_COUNTS = re.compile(
    r"[\s=]*((?:Tests|Test Files|Test Suites):?\s+|test result: \w+\. )?"
    rf"({_COUNT}(?:(?:[,;]| \|) {_COUNT})*)(?: \(.*\)|;? (?:finished )?(in) \d.*)?[\s=]*$"
)
_NODE = re.compile(r"[#\u2139] (tests|suites|pass|fail|cancelled|skipped|todo) (\d+)\s*$")
_BAD_COUNT = re.compile(r"\b[1-9]\d* (?:failed|failing|errors?|fail|cancelled)\b")
_GOOD_COUNT = re.compile(r"\b[1-9]\d* (?:passed|passing|pass)\b|^(?!.*\b0 pass\b).*\b0 fail\b")
_OK = re.compile(r"OK( \(.*\))?$|ok\s+\S+\s+[\d(]")
_FAILURE = re.compile(r"\s*not ok \d(?!.*# TODO)|(--- )?FAIL(ED)?\b|\u2716 failing tests")
_TYPE_ERROR = re.compile(r"error TS\d+")
_LONGEST_LINE = 300

_NOT_STARTED = re.compile(
    r"(command |\d: \S+: )not found|Missing script|No module named pytest|can't cd to"
    r"|cd: .*: No such file|Could not read package\.json|^Could not find '"
    r"|file or directory not found",
    re.MULTILINE,
)
_NO_TESTS = re.compile(
    r"^[#\u2139] tests 0$|^[\s=]*no tests ran|^Ran 0 tests|^No test(s| files) found", re.MULTILINE
)


def results_in(output: str, typed: str) -> list[bool]:
    """Whether each run of tests passed, in order. A line that `typed` spells out is no runner's.

    A runner's totals overrule the lines above them, where a test's name or log may say anything.
    """
    results: list[bool] = []
    has_failure = False
    for text, is_totals in _passages(output, typed):
        is_bad = bool(_BAD_COUNT.search(text))
        if is_totals and (is_bad or _GOOD_COUNT.search(text)):
            results.append(not is_bad)
            has_failure = False
        elif results[-1:] == [False]:
            # Node lists the failures again, below its totals.
            continue
        elif _TYPE_ERROR.search(text):
            results.append(False)
        elif _OK.match(text) and not results:
            results.append(True)
        else:
            has_failure |= bool(_FAILURE.match(text))
    return [*results, *[False] * has_failure]


def never_began(output: str) -> bool:
    """Whether the output says that a program, a folder or a file of tests was not there."""
    return bool(_NOT_STARTED.search(output))


def found_no_tests(output: str) -> bool:
    return bool(_NO_TESTS.search(output))


def _passages(output: str, typed: str) -> Iterator[tuple[str, bool]]:
    """Each line, and whether it is of totals. The lines of one run's totals come as one."""
    totals: dict[str, str] = {}
    for line in (each[:_LONGEST_LINE] for each in output.splitlines()):
        if line.strip() and line.strip() in typed:
            continue
        kind, counts = _counts(line)
        if totals and (not counts or kind in totals):
            yield ", ".join(totals.values()), True
            totals = {}
        if counts:
            totals[kind] = counts
        else:
            yield line, False
    if totals:
        yield ", ".join(totals.values()), True


def _counts(line: str) -> tuple[str, str]:
    """What kind of line it is, which one run prints once, and what it counts."""
    if found := _NODE.match(line):
        return found[1], f"{found[2]} {found[1]}"
    if found := _COUNTS.match(line):
        return found[3] or found[1] or found[2].split()[1], found[2]
    return "", ""

"""Recognising a test whose id holds a date, an address, a temporary path or a random value.

A test that is missing from a scoring is paired with one that is new in it, never two with one. So
tests that vanish gain no pass.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from pinbench.scoring.runners.protocol import Verdict
from pinbench.spec.scenario import SuiteSpec

Verdicts = Mapping[str, Verdict]

_CALENDAR = (
    r"(?i:\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?|[ap]m"
    r"|jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|ju(?:ne?|ly?)|aug(?:ust)?"
    r"|(?:sep(?:tem)?|octo?|nov(?:em)?|dec(?:em)?)(?:ber)?)\b)"
)
# A short number that ends a name, as in test_case_2, tells tests apart and stays.
_VALUE = re.compile(
    rf"/tmp/[\w./-]+|[0-9a-f]{{8}}(?:-?[0-9a-f])*|\b\d\w*|\d{{4}}(?:[\W_T]?\d)*|{_CALENDAR}"
)
_DATE = re.compile(rf"\d{{4}}|\d[:/]\d|{_CALENDAR}")
_LEVEL = re.compile(r"::| > |\[")


def pairs(spec: SuiteSpec, known: Verdicts, found: Verdicts) -> dict[str, str]:
    """Return the id in `known` of each test that has another in `found`, by that other id.

    Both ids must be the same but for their values, or start with one of the suite's `varying`.
    """
    paired: dict[str, str] = {}
    if spec.runner != "project":
        return paired
    kinds: list[Callable[[str], str | None]] = [_shape, partial(_start, spec)]
    for kind in kinds:
        taken = set(paired.values())
        gone = defaultdict[str | None, deque[str]](deque)
        for test in _passed_first(known, known.keys() - found.keys() - taken):
            gone[kind(test)].append(test)
        gone.pop(None, None)
        for test in _passed_first(found, found.keys() - known.keys() - paired.keys()):
            if alike := gone.get(kind(test)):
                paired[test] = alike.popleft()
    return paired


def passed_as(spec: SuiteSpec, known: Verdicts, found: Verdicts) -> frozenset[str]:
    """Return the tests that passed in `found`, each under its id in `known` if it has one."""
    paired = pairs(spec, known, found)
    return frozenset(paired.get(test, test) for test in found if found[test] == "passed")


def varying_starts(scorings: Sequence[Verdicts]) -> list[str]:
    """Return how the ids start that differ between several scorings of the same files."""
    first, starts = scorings[0], set[str]()
    for other in scorings[1:]:
        gone, new = first.keys() - other.keys(), other.keys() - first.keys()
        lost, gained = (Counter(s for test in side for s in _starts(test)) for side in (gone, new))
        for own in (list(_starts(test))[::-1] for test in gone):
            # A test that only vanishes now and then has nothing in its place.
            replaced = (s for s in own if gained[s] and (s == own[0] or gained[s] == lost[s]))
            starts.update(islice(replaced, 1))
    return sorted(starts)


def entry_for(spec: SuiteSpec, test: str, scorings: Sequence[Verdicts]) -> str:
    """Return the entry of `leave_out` that names a test in later scorings too."""
    start = _start(spec, test)
    return test if start is None or all(test in each for each in scorings) else f"{start}*"


def left_out(spec: SuiteSpec, tests: Collection[str]) -> set[str]:
    """Return those of a scoring's tests that the suite's `leave_out` names."""
    listed = set(spec.leave_out)
    starts = tuple(start for start in spec.varying if f"{start}*" in listed)
    absent = listed.difference(tests) if spec.runner == "project" else ()
    dated = {_shape(test) for test in absent if _DATE.search(test)}
    return {
        t for t in tests if t in listed or t.startswith(starts) or (dated and _shape(t) in dated)
    }


def _passed_first(verdicts: Verdicts, tests: Collection[str]) -> list[str]:
    return sorted(tests, key=lambda test: (verdicts[test] != "passed", test))


def _shape(test: str) -> str:
    return _VALUE.sub("\0", test)


def _starts(test: str) -> Iterator[str]:
    yield ""
    yield from (test[: level.end()] for level in _LEVEL.finditer(test))


def _start(spec: SuiteSpec, test: str) -> str | None:
    return max(filter(test.startswith, spec.varying), key=len, default=None)

"""Reading one JUnit report, which the project's code may have had a hand in."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import TypeVar
from xml.parsers import expat

from junitparser import Attr, Error, JUnitXml, JUnitXmlError, TestCase, TestSuite

from pinbench.scoring.protocol import Verdict
from pinbench.scoring.runners.findings import Findings

MOST_DEPTH = 64
MOST_ELEMENTS = 500_000
LONGEST_ID = 2000

# XML forbids these, yet reporters copy them from a failure's message, colours above all.
_CONTROLS = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]|\xef\xbf[\xbe\xbf]")

# GoogleTest and CTest say it in an attribute, and may add no element.
_BY_STATUS: dict[str, Verdict] = {
    **dict.fromkeys(["notrun", "disabled", "skipped"], "skipped"),
    **dict.fromkeys(["fail", "failed", "error"], "failed"),
}

T = TypeVar("T")


class _Case(TestCase):
    file = Attr()
    status = Attr()


def read_report(data: bytes, found: Findings) -> None:
    """Add a report's tests to `found`. Raises ValueError, adding nothing, if it is not one."""
    if not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = _CONTROLS.sub(b"?", data)
    try:
        _screen(data)
        root = JUnitXml.fromstring(data)
    except JUnitXmlError:
        raise ValueError("its root is neither <testsuites> nor <testsuite>") from None
    except (expat.ExpatError, SyntaxError, LookupError) as error:
        raise ValueError(str(error)) from None
    _read_suite(root, (), found)


def _screen(data: bytes) -> None:
    """Refuse what would be costly to parse, before any tree is built."""
    depth = elements = 0

    def enter(*_: object) -> None:
        nonlocal depth, elements
        depth, elements = depth + 1, elements + 1
        if depth > MOST_DEPTH:
            raise ValueError(f"it is nested more than {MOST_DEPTH} deep")
        if elements > MOST_ELEMENTS:
            raise ValueError(f"it has more than {MOST_ELEMENTS:,} elements")

    def leave(_: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse(*_: object) -> None:
        raise ValueError("it has a DOCTYPE, which could define entities")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.StartDoctypeDeclHandler = refuse
    parser.Parse(data, True)


def _read_suite(suite: JUnitXml | TestSuite, names: Sequence[str], found: Findings) -> None:
    for error in _children(suite, Error):
        found.faults.append(f"a suite failed outside its tests: {error.message or 'no message'}")
    for case in _children(suite, _Case):
        if not case.name:
            found.faults.append("a test has no name")
        elif test := _id(case, names):
            found.settle(test, _verdict(case), _detail(case))
        else:
            found.faults.append(f"a test's id is longer than {LONGEST_ID:,} characters")
    for inner in _children(suite, TestSuite):
        _read_suite(inner, [*names, inner.name or ""], found)


def _children(suite: JUnitXml | TestSuite, kind: type[T]) -> Iterator[T]:
    children: Callable[[type[T]], Iterator[T]] = suite.iterchildren
    return children(kind)


def _id(case: _Case, suites: Sequence[str]) -> str | None:
    # Most reporters give a case its suite's name again as the class.
    groups = [name for name, _ in groupby(filter(None, [*suites, case.classname]))]
    if sum(map(len, [*groups, case.name, case.file or ""])) > LONGEST_ID:
        return None
    return (f"{case.file}::" if case.file else "") + " > ".join([*groups, case.name])


def _verdict(case: _Case) -> Verdict:
    if case.is_failure or case.is_error:
        return "failed"
    return "skipped" if case.is_skipped else _BY_STATUS.get(case.status, "passed")


def _detail(case: _Case) -> str:
    parts = (part.strip() for each in case.result for part in (each.message, each.text) if part)
    return "\n".join(dict.fromkeys(parts))

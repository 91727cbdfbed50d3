"""Choosing the tests that a solver can fairly be asked to pass, and what its prompt must add."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from pinbench.errors import count
from pinbench.mining.change import Change, Fix, coined_in, words_in
from pinbench.mining.demands import UNFAIR, Demand, Demands
from pinbench.mining.fairness import UnfairError, give_away, telling_words, without_the_fix
from pinbench.mining.interface import (
    code_block,
    docs_in,
    interface_text,
    new_documentation,
    shortened,
    signatures_for,
)
from pinbench.mining.languages import CODE
from pinbench.mining.reach import Case, Reach, loads, word_for
from pinbench.scoring.runners.compiled.rust_tests import TESTS

_STATED = ("name", "text", "number")
_MOST_STATED, _MOST_SIGNATURES = 60, 120
_MOST_NAMED, _MOST_OF_ONE, _MOST_EXPLAINED, _LONGEST_NAME = 40, 6, 15, 200
_LINES_UNSAID, _LINES_A_WORD = 600, 4
"""How large a fix may be: so many lines, and so many more for each word of its request."""
_WORDS_ENOUGH, _MOST_DOCUMENTED = 100, 2000
"""A request with fewer words gets up to so many characters of the commit's documentation."""
_WORDS_OF_A_TITLE, _MOST_ASSERTIONS, _LONGEST_ASSERTION = 30, 40, 240
"""A request with fewer words, its documentation included, gets so many of the tests' assertions."""
_LONGEST_EXPLANATION, _WORDS_OF_A_REMARK = 400, 5
_TOO_THIN = "its message does not say what is wanted"
_RECORDED = re.compile(r"(?i)snapshot|golden|cassette|approv")


@dataclass
class Screened:
    """What makes a task fair: the tests that do not count, and the prompt's last part."""

    left_out: dict[str, str] = field(default_factory=dict)
    """What each test that does not count does, by its id."""
    interface: str = ""
    relies_on: list[str] | None = None
    """The names and texts that tests need, and that only the request gives."""

    def warnings(self) -> Iterator[str]:
        for reason, number in Counter(self.left_out.values()).most_common():
            first = min(test for test in self.left_out if self.left_out[test] == reason)
            more = f" and {count(number - 1, 'other test')}" if number > 1 else ""
            yield f"left out, as it {reason}: {first[:120]}{more}"


def refuse_if_too_large(change: Change, fix: Fix, request: str) -> None:
    """Raise UnfairError for a fix that so short a request cannot describe."""
    if (size := sum(map(len, change.fix_lines.values()))) > _LINES_UNSAID:
        words = len(without_the_fix(request, "", fix).split())
        if size > _LINES_UNSAID + _LINES_A_WORD * words:
            detail = f"{count(words, 'word')} for {size} lines. Give its issue with --texts"
            raise UnfairError(_TOO_THIN, detail)


def screen(
    change: Change, fix: Fix, request: str, newly: Collection[str], still: Collection[str] = ()
) -> Screened:
    """Screen the tests that the fix makes pass (`newly`) and keeps passing (`still`).

    Raises UnfairError if no fair task is left.
    """
    return _Screening(change, fix, request, sorted(newly)).result(still)


class _Screening:
    def __init__(self, change: Change, fix: Fix, request: str, tests: list[str]) -> None:
        self._change, self._fix, self._request = change, fix, request
        self._reach, self._demands = Reach(change), Demands(change, fix)
        self._cases = {test: self._reach.case_of(test) for test in tests}
        self._wants = {test: self._wants_of(case) for test, case in self._cases.items()}
        self._written = [
            t for t, case in self._cases.items() if case and self._reach.lines_of(case)
        ]
        self._recordings = [path for path in change.tests if self._demands.is_recording(path)]
        self._signatures = signatures_for(change, change.test_lines, self._values("mock", tests))
        self._docs = {path: docs_in(change, path) for path in self._signatures}
        self._out: dict[str, str] = {}

    def _wants_of(self, case: Case | None) -> set[Demand]:
        lines = self._reach.lines_of(case) if case else ()
        return {each for line in lines for each in self._demands.by_line.get(line, ())}

    def _values(self, kind: str, tests: Collection[str]) -> set[str]:
        return {each.value for test in tests for each in self._wants[test] if each.kind == kind}

    def _kept(self, tests: Collection[str]) -> list[str]:
        return [test for test in tests if test not in self._out]

    def result(self, still: Collection[str]) -> Screened:
        # What is said beside the fix's own lines is cut from the prompt, so it excuses no test.
        said = without_the_fix(self._request, "", self._fix)
        self._out |= {test: why for test in self._cases if (why := self._fault(test, said))}
        self._leave_out_helpers(said)
        stated = self._within_limits()
        self._leave_out_bystanders()
        if not self._kept(self._written or self._cases):
            reason = Counter(self._out.values()).most_common(1)[0][0]
            test = next(test for test, why in self._out.items() if why == reason)
            raise UnfairError("its tests demand what no prompt can give", f"{test[:120]} {reason}")
        kept = self._kept(self._cases)
        interface = self._interface(kept, stated, said)
        relied = (each for test in kept for each in self._wants[test] if each.kind not in _STATED)
        relies_on = {each.value for each in relied if each.value not in interface}
        if any(each.kind == "limit" for line in self._demands.by_line.values() for each in line):
            for test in still:
                if any(each.kind == "limit" for each in self._wants_of(self._reach.case_of(test))):
                    self._out[test] = UNFAIR["limit"]
        return Screened(self._out, interface, sorted(filter(said.__contains__, relies_on)))

    def _fault(self, test: str, said: str) -> str | None:
        declared = {each[0] for own in self._signatures.values() for each in own}
        for kind, value in sorted(self._wants[test]):
            # A limit that the seed breaks is what the commit was for.
            is_fair = kind == "limit" or value in said or (kind == "mock" and value in declared)
            if kind in UNFAIR and not is_fair:
                return UNFAIR[kind]
        if self._recordings and self._reads_a_recording(test):
            return "compares with a snapshot of the fix's exact output"
        return None

    def _reads_a_recording(self, test: str) -> bool:
        if not (case := self._cases[test]) or not case.statement:
            return True
        code = "\n".join(self._reach.code_of(case)).replace("InlineSnapshot", "")
        return bool(_RECORDED.search(code)) or self._is_named_after(case.statement.name)

    def _is_named_after(self, name: str) -> bool:
        return bool(name) and any(name in re.split(r"[/.\[-]", path) for path in self._recordings)

    def _leave_out_helpers(self, said: str) -> None:
        """Leave out the tests of the fix's own helpers, which nothing in the request asks for.

        Where they are most of the tests, those of documented helpers stay: the prompt has the doc.
        """
        named = words_in(said)
        helpers = {t: self._values("helper", [t]) - named for t in self._kept(self._cases)}
        written = self._kept(self._written)
        if sum(bool(helpers[test]) for test in written) > len(written) / 2:
            documented = {name for docs in self._docs.values() for name in docs}
            helpers = {test: names - documented for test, names in helpers.items()}
        reason = "calls a helper of the fix that the request does not ask for"
        self._out |= {test: reason for test in helpers if helpers[test]}

    def _within_limits(self) -> set[Demand]:
        """Return what the prompt states. The tests that ask for the most go, if it is too much."""
        stated = set(sorted(self._demands.of_fixtures)[:_MOST_STATED])
        own = {t: {d for d in self._wants[t] if d.kind in _STATED} for t in self._kept(self._cases)}
        for test in sorted(own, key=lambda test: len(own[test])):
            if len(stated | own[test]) <= _MOST_STATED:
                stated |= own[test]
            else:
                self._out[test] = "needs more names and texts than a prompt should list"
        return stated

    def _leave_out_bystanders(self) -> None:
        """Leave out old tests that fail on the seed only for what left-out tests import."""
        files = {test: case.source for test, case in self._cases.items() if case}
        lost = {files[test] for test in self._written if test in self._out}
        lost -= {files[test] for test in self._kept(self._written)}
        for test in self._kept(files):
            if files[test] in lost and not files[test].language.is_compiled:
                self._out[test] = "fails on the seed only because of a left-out test in its file"

    def _interface(self, kept: list[str], stated: set[Demand], said: str) -> str:
        change, fix = self._change, self._fix
        homes = {test: case.source for test, case in self._cases.items() if case}
        unused = set(homes.values()) - {homes[test] for test in kept if test in homes}
        files = set(change.test_lines) - {s.path for s in unused if not s.language.is_compiled}
        signatures = self._signatures
        if self._out:
            signatures = signatures_for(change, files, self._values("mock", kept))
        if sum(map(len, signatures.values())) > _MOST_SIGNATURES:
            raise UnfairError("its tests need too much to state", "they use too many new names")
        bare = "\n".join(code_block(path, own, {}) for path, own in signatures.items())
        blocks = []
        for path, own in signatures.items():
            docs = self._docs.get(path, {}).items()
            fair = {name: without_the_fix(f"\n\n{doc}", bare, fix) for name, doc in docs}
            blocks.append(code_block(path, own, fair))
        new = (p for p in change.sources if p not in change.before and p not in signatures)
        loaded = [
            path
            for path in new
            if TESTS + path in files
            or any(
                loads(change.source(file), word_for(path), is_code=path.endswith(CODE))
                for file in files
            )
        ]
        names, documentation = self._names_of_tests(bare), self._documentation(said, bare)
        told = [
            said,
            documentation,
            *names,
            *(each[0] for own in signatures.values() for each in own),
        ]
        if not telling_words(" ".join(told)):
            detail = "nor do the names of its tests. Give its issue with --texts"
            raise UnfairError(_TOO_THIN, detail)
        is_thin = len(f"{said} {documentation}".split()) < _WORDS_OF_A_TITLE
        assertions = self._assertions(bare) if is_thin else []
        return interface_text(blocks, loaded, stated, names, documentation, assertions)

    def _assertions(self, shown: str) -> list[str]:
        """Return the first of the tests' new assertions, taking from each test in turn."""
        cases = filter(None, dict.fromkeys(map(self._cases.get, self._kept(self._written))))
        of_each = [
            [
                text
                for lines, text in source.assertions_in(statement)
                if not self._change.test_lines.get(source.path, set()).isdisjoint(lines)
                if len(text) <= _LONGEST_ASSERTION and not give_away(text, shown, self._fix)
            ]
            for source, statement in cases
            if statement
        ]
        in_turns = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*of_each))))
        chosen = set(islice(in_turns, _MOST_ASSERTIONS))
        return [text for text in dict.fromkeys(chain.from_iterable(of_each)) if text in chosen]

    def _documentation(self, said: str, shown: str) -> str:
        """Return the start of the commit's new documentation, if its request says little."""
        kept, room = list[str](), _MOST_DOCUMENTED if len(said.split()) < _WORDS_ENOUGH else 0
        for paragraph in dict.fromkeys(new_documentation(self._change) if room else ()):
            fair = without_the_fix(f"\n\n{paragraph}", shown, self._fix)
            if fair not in said and (room := room - len(fair)) >= 0:
                kept.append(fair)
        while kept and re.fullmatch(r"#+ .*", kept[-1]):
            kept.pop()
        return "\n\n".join(kept)

    def _names_of_tests(self, shown: str) -> list[str]:
        """Name the tests that the commit wrote. They say what is wanted where a message may not."""
        labels: dict[str, Case] = {}
        taken = Counter[Case]()
        for test in self._kept(self._written):
            case = self._cases[test]
            assert case
            label = test.removeprefix(f"{case.source.path.removeprefix(TESTS)}::")
            if case.statement and case.statement.title is None:
                # Parameters are the test's data, and may differ each time.
                label = re.split(r"\[| > \(", label)[0]
            label = " ".join(label.split())
            while len(label) > _LONGEST_NAME and " > " in label:
                label = label.partition(" > ")[2]
            label = label[:_LONGEST_NAME]
            if label not in labels and taken[case] < _MOST_OF_ONE:
                labels[label] = case
                taken[case] += 1
        names, explained = [], set[Case]()
        for label, case in list(labels.items())[:_MOST_NAMED]:
            doc = ""
            if len(taken) <= _MOST_EXPLAINED and case not in explained:
                explained.add(case)
                doc = without_the_fix(f"\n\n{self._explanation(case)}", shown, self._fix)
            if not give_away(label, shown, self._fix):
                names.append(f"{label}: {doc}" if doc else label)
        return names

    def _explanation(self, case: Case) -> str:
        """Return what a test says of itself: its docstring, and its new comments that say much."""
        source, statement = case
        if statement is None:
            return ""
        new = self._change.test_lines.get(source.path, set()).intersection(statement.lines)
        remarks = (c for c in source.comments_in(new) if len(c.split()) >= _WORDS_OF_A_REMARK)
        # A name that is only in a comment would read as one that the tests need.
        used = words_in(" ".join([*source.code, *(text.value for text in source.values)]))
        every = dict.fromkeys([source.doc_of(statement), *remarks])
        said = (text for text in every if text and coined_in(text) <= used)
        ended = (
            text if text.endswith((".", "!", "?", "。")) else f"{text.rstrip(':')}."
            for text in said
        )
        return shortened(" ".join(ended), _LONGEST_EXPLANATION)

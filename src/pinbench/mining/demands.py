"""What a commit's tests demand of a solution that its seed does not show.

A demand is something that both the new test lines and the fix have: a name, a text or a number.
The prompt can state most of them. A test that demands the fix's own code or exact output cannot
count, since a right solution would fail it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from pinbench.mining.change import Change, Fix, is_for_tests, words_in
from pinbench.mining.languages import CODE, language_of
from pinbench.mining.languages.protocol import text_in
from pinbench.mining.reach import Line
from pinbench.mining.source import NAME, Source, Text

Kind = Literal["name", "text", "number", "helper", "code", "encoding", "mock", "example", "limit"]

UNFAIR: dict[Kind, str] = {
    "code": "searches for the fix's own code",
    "encoding": "expects values in a form that the fix made up",
    "mock": "replaces something that only this fix uses",
    "example": "runs an example that the commit wrote",
    "limit": "has a limit that was set to fit the fix",
}
"""The demands that no prompt can state, each with what a test that has it does."""

_HOLE = re.compile(r"\$?\{[^{}\n]*\}|%[-+# 0-9.]*[a-zA-Z]|\n")
_VARYING = re.compile(rf"{_HOLE.pattern}|\\[dwsbDWS][+*?]?|\.[*+]\??|\d+|[|^$]")
_CODE = re.compile(r"""\w\.\w+\(|\w\(["'\w]*[,)]|[=!]==?|=>|&&|\|\||\)\s*[{;]|\w ?= ?\w+[.(\[]""")
_PROSE = re.compile(r"[A-Za-z]{2,},? [a-z]+,? [a-z]{2,}")
_MOCKS = re.compile(r"\b(?:patch|patch\.object|setattr|spyOn)\(")
_MEMBER = re.compile(r"\.([A-Za-z_$][\w$]*)|(?:^\s*|[{(,] ?)([A-Za-z_$][\w$]*)(?::(?![:=])|=(?!=))")
_FIELD = re.compile(r"(?m)([\w$]+)\??(?::(?![:=])| ?=(?![=>]))|^\s+([\w$]+)(?:,$| +[\w*\[])")
_CALL = re.compile(r"(?<!def )(?<!fn )(?<!func )(?<!function )(?<!\) )\b([\w$]+)\(")
_NUMBER = re.compile(r"(?<![\w.])\d[\d_]{2,}(?![\w.])")
_BOUND = re.compile(r"(?i)less|at_?most|<=?\s*\d")
_EXAMPLE = re.compile(r"(?:^|/)(?:docs?(?:_\w+)?|examples?)/")
_FOR_PEOPLE = re.compile(
    r"(?i)(^|/)(\.|docs?/|readme|change(log|s)|history|llms)|\.(lock|sum|svg)$|-lock\.\w+$"
)
_LONGEST_TEXT, _SHORTEST_OVERLAP = 240, 5


class Demand(NamedTuple):
    """One thing that a test needs a solution to have."""

    kind: Kind
    value: str


class Demands:
    """The demands of each line that a commit added to its tests, and those of its fixtures."""

    def __init__(self, change: Change, fix: Fix) -> None:
        self._change, self._fix = change, fix
        self._sources = [(change.source(p), rows) for p, rows in change.fix_lines.items()]
        self._new_code = "\n".join(s.code[n] for s, rows in self._sources for n in sorted(rows))
        self._new_names = words_in(self._new_code)
        self._fields = {"".join(found) for found in _FIELD.findall(self._new_code)}
        tests = "\n".join(text_in(change.after, path) for path in change.test_lines)
        others = (p for p in change.paths if not p.endswith(CODE) and not is_for_tests(p))
        read = [p for p in others if not _FOR_PEOPLE.search(p) or p.rpartition("/")[2] in tests]
        self._old = "\n".join(_as_it_ran(change, path) for path in [*fix.paths, *read])
        self._old_names = words_in(self._old)
        written = (t for s, rows in self._sources for t in s.messages if rows.intersection(t.lines))
        self._literals = list(dict.fromkeys(text.value for text in written))
        self._prose = "\n".join(change.added_text(path) for path in read)
        self._strings = "\n".join(self._literals)
        self.by_line: defaultdict[Line, set[Demand]] = defaultdict(set)
        for path, rows in change.test_lines.items():
            for line, demand in self._demands_in(change.source(path), rows):
                self.by_line[path, line].add(demand)

    @cached_property
    def of_fixtures(self) -> set[Demand]:
        """The fix's new texts that the commit's data files have too. Any test may read those."""
        paths = (path for path in self._change.tests if not path.endswith(CODE))
        data = "\n".join(self._change.added_text(p) for p in paths if not self.is_recording(p))
        found = (Demand("text", whole) for piece, whole in self._pieces if _holds(data, piece))
        return {each for each in found if _can_state(each.value)}

    def is_recording(self, path: str) -> bool:
        """Whether a test's file holds the exact output of the fix, or the requests that it made."""
        named = r"(?i)snapshots?_*/|golden|cassettes?/|\.(snap|ambr|httprr)$|\.approved\."
        start = text_in(self._change.after, path)[:200]
        return bool(re.search(named, path) or re.search(r"(?m)^interactions:", start))

    @cached_property
    def _pieces(self) -> list[tuple[str, str]]:
        """The fixed stretches of the fix's strings that the seed lacks, each with what to state."""
        found = {}
        for literal in self._literals:
            for piece in map(str.strip, _HOLE.split(literal)):
                if len(piece) >= 5 and _has_words(piece) and piece not in self._old:
                    whole = re.sub(r"\{[^{}]*[(.\[][^{}]*\}", "{...}", literal.strip())
                    found[piece] = whole if _can_state(whole) else piece
        return list(found.items())

    @cached_property
    def _helpers(self) -> set[str]:
        """The new functions that only exist because the rest of this fix calls them."""
        declared = (
            each
            for source, rows in self._sources
            for each in source.statements
            if each.is_function and each.head in rows and each.name not in self._old_names
        )
        names = {each.name for each in declared}
        return names.intersection(_CALL.findall(self._new_code))

    @cached_property
    def _examples(self) -> set[str]:
        paths = (p for p in self._change.paths if _EXAMPLE.search(p) and p.endswith(CODE))
        written = (p for p in paths if p in self._change.after and not is_for_tests(p))
        return {path.rpartition("/")[2].partition(".")[0] for path in written}

    def _demands_in(self, source: Source, rows: set[int]) -> Iterator[tuple[int, Demand]]:
        before = text_in(self._change.before, source.path)
        known = self._old_names | words_in(before)
        loosened = {
            re.sub(r"\d", "", row).strip() for row in before.split("\n") if _BOUND.search(row)
        }
        raw = source.text.split("\n")
        examples = self._examples & source.names_in(source.imports)
        for line in rows - source.imports:
            code = source.code[line]
            names = set(NAME.findall(code))
            members = {dotted or key for dotted, key in _MEMBER.findall(code)}
            found = [Demand("name", name) for name in (members & self._fields) - known]
            private = (name for name in (members & self._new_names) - known if name[0] == "_")
            found += [Demand("helper", name) for name in private]
            found += [Demand("helper", name) for name in names & self._helpers]
            found += [Demand("example", name) for name in names & examples]
            found += [Demand("number", n) for n in _NUMBER.findall(code) if n in self._numbers]
            if _BOUND.search(code) and re.sub(r"\d", "", raw[line]).strip() in loosened:
                found += [] if raw[line] in before else [Demand("limit", code.strip())]
            yield from ((line, demand) for demand in found)
        own = words_in(source.text)
        for text in source.messages:
            if added := rows.intersection(text.lines):
                wanted = self._of_mock(source, text) or self._of_text(text.value, own)
                yield from ((min(added), demand) for demand in wanted)

    @cached_property
    def _numbers(self) -> set[str]:
        return set(_NUMBER.findall(self._new_code)) - set(_NUMBER.findall(self._old))

    def _in_full(self, part: str) -> str:
        """Return the one message that a part is from, since the whole says when it is due."""
        wholes = {whole for piece, whole in self._pieces if _holds(piece, part)}
        is_message = len(wholes) == 1 and _PROSE.search(whole := min(wholes)) and _can_state(whole)
        return whole if is_message and _can_state(part) else part

    def _of_mock(self, source: Source, text: Text) -> list[Demand]:
        around = "".join(source.code[max(0, text.line - 2) : text.line + 1])
        if not (_MOCKS.search(around) and re.fullmatch(r"[\w.]+", text.value)):
            return []
        names = self._new_names.intersection(text.value.split(".")[-2:]) - self._old_names
        return [Demand("mock", name) for name in names]

    def _of_text(self, value: str, own: set[str]) -> list[Demand]:
        plain = re.sub(r"\\(\W)", r"\1", re.sub(r"^\^|(?<!\\)\$$", "", value)).strip()
        if len(plain) < 3 or not _has_words(plain) or _holds(self._old, plain):
            return []
        if _is_code(plain) and plain in self._fix.new_text:
            return [Demand("code", plain)]
        is_setting = re.search(r"\w[ ._-]\w", plain) and _holds(self._prose, plain)
        if is_setting or _holds(self._strings, plain):
            return [Demand("text" if _can_state(plain) else "code", self._in_full(plain))]
        found = []
        for piece, whole in self._pieces:
            if piece not in plain:
                continue
            if _holds(plain, piece):
                found.append(Demand("text" if _can_state(whole) else "code", whole))
            elif piece.endswith("_") or piece.startswith("_"):
                rests = re.findall(rf"(\w*){re.escape(piece)}(\w*)", plain)
                is_plain = all(r.isdigit() or r in own for pair in rests for r in pair if r)
                found.append(Demand("text" if is_plain else "encoding", piece))
        for part in (
            () if found else map(str.strip, _VARYING.split(re.sub(r"\\(\W)", r"\1", value)))
        ):
            if len(part) >= 6 and _has_words(part) and not _holds(self._old, part):
                wholes = (whole for piece, whole in self._pieces if _holds(piece, part))
                found += [Demand("text", whole) for whole in wholes if _can_state(whole)][:2]
                if " " in part and _holds(self._prose, part) and _can_state(part):
                    found.append(Demand("text", part))
        if not found and _can_state(plain) and self._overlaps_a_message(plain):
            return [Demand("text", plain)]
        return found

    def _overlaps_a_message(self, text: str) -> bool:
        """Whether a text runs from the fixed words of a new message into one of its holes."""
        words = text.split()
        return len(words) > 1 and any(
            ours == theirs and len(" ".join(ours)) >= _SHORTEST_OVERLAP
            for own in self._beside_holes
            for n in range(1, min(len(own), len(words) - 1) + 1)
            for ours, theirs in ((own[-n:], words[:n]), (own[:n], words[-n:]))
        )

    @cached_property
    def _beside_holes(self) -> list[list[str]]:
        return [piece.split() for piece, whole in self._pieces if " " in piece and piece != whole]


def _as_it_ran(change: Change, path: str) -> str:
    """Return a file of the seed without its comments, whose words no test can have seen."""
    text, language = text_in(change.before, path), language_of(path)
    return Source(path, text, language).without_comments if language else text


def _has_words(text: str) -> bool:
    return bool(re.search(r"[^\W\d_]{3}", text))


def _holds(text: str, part: str) -> bool:
    """Whether a text has a part, and not merely inside a longer word."""
    if part not in text:
        return False
    start = r"(?<![A-Za-z_])" if re.match(r"\w", part) else ""
    end = r"(?![A-Za-z_])" if re.match(r"\w", part[-1]) else ""
    return bool(re.search(start + re.escape(part) + end, text))


def _is_code(text: str) -> bool:
    bare = _HOLE.sub("", text)
    return bool(_CODE.search(bare)) and not _PROSE.search(bare)


def _can_state(text: str) -> bool:
    return len(text) <= _LONGEST_TEXT and not _is_code(text)

"""Finding the lines of today's harness that tell a task's fix, so that its runs go without them.

Every task gets today's harness, which was written with the task's commit already made.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pinbench.harness.trees import Tree
from pinbench.mining.change import Fix, words_in
from pinbench.mining.fairness import UnfairError
from pinbench.mining.languages.protocol import text_in
from pinbench.spec.agent_text import DOCUMENTS
from pinbench.spec.arm import FRONT_MATTER
from pinbench.spec.scenario import WithheldLine

_MOST_LINES, _MOST_CHARACTERS = 300, 100_000
_ALIKE = 0.7
"""Two lines are versions of one if they share this much of their words."""
_STARTS_A_BLOCK = re.compile(r"\s*(?:[-*+] |\d+[.)] |#+ |\||```|~~~|$)")
_HEADING = re.compile(r"(#+) ")
_UNFAIR = "the harness holds its fix"


@dataclass(frozen=True)
class Versions:
    """The files of the harness before a task's commit, at that commit, and in the study."""

    before: Tree
    after: Tree
    today: Tree


def withheld_lines(harness: Versions, fix: Fix) -> list[WithheldLine]:
    """Return the lines that the commit added to the harness, and later ones about its fix.

    A line that only changed gets its older text. Raises UnfairError if the fix would remain.
    """
    old, today = _lines(harness.before), _lines(harness.today)
    own = [line for line in _lines(harness.after) if line not in old]
    size = sum(map(len, today))
    # A commit that brings in most of the harness did not write all that about its fix.
    if sum(map(len, own)) > size / 2 and not old:
        own = []
    written, edited = set(own), [words_in(line) for line in own if line not in today]
    found: dict[str, None] = {}
    for path in harness.today:
        text = text_in(harness.today, path)
        header = FRONT_MATTER.match(text)
        body = text[header.end() if header else 0 :] if path.endswith(DOCUMENTS) else ""
        fixed = text.removesuffix(body).split("\n")
        if any(line.strip() not in old and _tells(line, fix) for line in fixed):
            raise UnfairError(_UNFAIR, f"it cannot be taken out of {path}")
        for block in _blocks(body):
            new = [line for line in block if line not in old and _has_text(line)]
            if any(
                line in written or any(_likeness(words_in(line), e) >= _ALIKE for e in edited)
                for line in new
            ) or (new and _tells("\n".join(new), fix)):
                found |= dict.fromkeys(new)
        for line in _sections_of(body, found):
            if line not in old and _has_text(line):
                found[line] = None
    if fix.is_in("\n".join(line for line in today if line not in found)):
        raise UnfairError(_UNFAIR, "it did so before the commit")
    if len(found) > _MOST_LINES or sum(map(len, found)) > _MOST_CHARACTERS:
        raise UnfairError(_UNFAIR, "too much of it is about this commit")
    earlier = {line: words_in(line) for line in old if line not in today} if found else {}
    return [WithheldLine(line=line, instead=_take_closest(line, earlier)) for line in found]


def _lines(harness: Tree) -> dict[str, None]:
    rows = (row for path in harness for row in text_in(harness, path).split("\n"))
    return dict.fromkeys(filter(None, map(str.strip, rows)))


def _has_text(line: str) -> bool:
    """Whether a line says something. A fence, a rule or an import must stay where it is."""
    return bool(re.search(r"\w\w", line)) and not re.fullmatch(r"(```|~~~|@)\S*", line)


def _tells(text: str, fix: Fix) -> bool:
    files = (posixpath.basename(path) for path in fix.new_files)
    return bool(
        fix.quoted_in(text)
        or fix.coined & words_in(text)
        or any(re.search(rf"(?<![\w.-]){re.escape(name)}\b", text) for name in files)
    )


def _blocks(text: str) -> Iterator[list[str]]:
    """Yield the lines of each paragraph and list item, and each line of code by itself."""
    block, is_code = list[str](), False
    for row in text.split("\n"):
        if is_code or _STARTS_A_BLOCK.match(row) or (block and _HEADING.match(block[0])):
            yield block
            block = []
        is_code ^= row.lstrip().startswith(("```", "~~~"))
        block.append(row.strip())
    yield block


def _sections_of(text: str, headings: Mapping[str, None]) -> list[str]:
    """Return the lines under those headings of a text that are among `headings`."""
    lines, level, is_code = [], 0, False
    for row in text.split("\n"):
        is_code ^= row.lstrip().startswith(("```", "~~~"))
        heading = None if is_code else _HEADING.match(row)
        if heading and not 0 < level < len(heading[1]):
            level = len(heading[1]) if row.strip() in headings else 0
        if level:
            lines.append(row.strip())
    return lines


def _likeness(one: set[str], other: set[str]) -> float:
    """Return the share of the shorter line's words that the other has. Short lines have none."""
    fewest = min(len(one), len(other))
    return len(one & other) / max(fewest, len(one | other) / 2) if fewest >= 5 else 0


def _take_closest(line: str, earlier: dict[str, set[str]]) -> str:
    words = words_in(line)
    fit = {old: 1 if old in line else _likeness(words, earlier[old]) for old in earlier}
    best = max(filter(_has_text, fit), key=lambda old: (fit[old], len(old)), default="")
    if not best or fit[best] < _ALIKE:
        return ""
    del earlier[best]
    return best

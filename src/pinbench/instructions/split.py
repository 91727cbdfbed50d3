"""Splitting an instruction file into single rules, and leaving out what only describes."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from markdown_it.tree import SyntaxTreeNode

from pinbench.instructions import wording
from pinbench.spec.arm import LISTS, blocks_in, named_sections
from pinbench.spec.checks import RuleText

_SHELLS = {"", "sh", "bash", "shell", "zsh", "console", "shell-session", "terminal"}
_BLOCKS = ("fence", "code_block")
_IMPORTS = re.compile(r"@\S+(?: @\S+)*")
_NEARBY = 600
"""How many characters around a rule are kept as its context."""


@dataclass(frozen=True)
class WrittenRule:
    """One rule, with its place in the file and the words around it that may qualify it."""

    rule: RuleText
    """Its text is the `leads` and the `body`, and any block of code that the body introduces."""
    sections: tuple[str, ...]
    """The titles of the sections that hold it, outermost first, as an arm's parts name them."""
    start: int
    end: int
    """The offsets of the rule's own words in the file, without its leads."""
    body: str
    leads: tuple[str, ...] = ()
    """The heading and the sentences that lead into it, such as "Never run:"."""
    before: str = ""
    """The earlier sentences of its paragraph, or the item that it is nested in."""
    after: str = ""
    """The later sentences of its paragraph, the items nested in it, and a next paragraph."""
    document: str = field(default="", repr=False, compare=False)
    """The whole file."""


def split_rules(text: str, file: str) -> list[WrittenRule]:
    """Return the rules of a Markdown instruction file, in order.

    A rule is a list item, a table's row, a sentence of a paragraph or a command in a block.
    """
    return list(_Splitter(text, file).blocks(blocks_in(text), (), ""))


class _Splitter:
    """Walks the blocks of one file."""

    def __init__(self, text: str, file: str) -> None:
        self._text, self._file = text, file
        self._lines = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", text)), len(text)]
        self._sections = sorted(named_sections(text).values(), key=lambda s: (-s.start, -s.level))
        self._open = self._sections[:0]
        self._is_english = wording.is_english(text)
        self._heading = ""

    def blocks(
        self, nodes: list[SyntaxTreeNode], leads: tuple[str, ...], before: str, item: bool = False
    ) -> Iterator[WrittenRule]:
        """Yield the rules of consecutive blocks. With `item`, they are those of one list item."""
        own, context = leads, before
        for index, node in enumerate(nodes):
            later = nodes[index + 1 : index + 3]
            if node.type == "heading":
                self._heading, own, context = _words(node), leads, before
            elif node.type == "paragraph":
                lead = _lead_of(_words(node), later)
                yield from self._paragraph(node, later, leads, before, item and not index, lead)
                own = (*leads, lead) if lead else leads
                context = _words(node)[-_NEARBY:].removesuffix(lead) if lead or item else before
            elif node.type in LISTS:
                for child in node.children:
                    yield from self.blocks(child.children, own, context, item=True)
            elif node.type == "blockquote":
                yield from self.blocks(node.children, own, context)
            elif node.type == "table":
                yield from self._rows(node, own)
            elif node.type in _BLOCKS:
                yield from self._commands(node, own, context)
            if node.type != "paragraph":
                own, context = leads, before

    def _paragraph(
        self,
        node: SyntaxTreeNode,
        later: list[SyntaxTreeNode],
        leads: tuple[str, ...],
        before: str,
        is_item: bool,
        lead: str,
    ) -> Iterator[WrittenRule]:
        text = node.children[0].content
        ranges = wording.sentence_ranges(text)
        block = later[0] if lead and later[0].type in _BLOCKS else None
        if block and self._holds_rules(block, (*leads, lead)):
            block = None
        if lead and not block and not ("`" in lead and wording.instructs(lead)):
            ranges = ranges[:-1]
        if is_item and ranges:
            ranges = [(ranges[0][0], ranges[-1][1])]
        place = _Places(self._text, self._lines[_span(node)[0] : _span(node)[1] + 1], text)
        nested = [each for each in later if is_item or each.type == "paragraph"]
        following = " ".join(_words(each)[:_NEARBY] for each in nested)
        if not is_item and not wording.is_exception(following[:40]):
            following = ""
        for start, end in ranges:
            body = " ".join(text[start:end].split())
            if self._is_rule(body, leads, is_item):
                earlier = f"{before} {text[max(0, start - _NEARBY) : start]}"
                after = f"{text[end : end + _NEARBY]} {following}"
                shown = block if end == ranges[-1][1] else None
                last = self._lines[_span(shown)[1]] if shown else place.of(end - 1) + 1
                code = f"\n{shown.content.rstrip()}" if shown else ""
                yield self._written(body, leads, place.of(start), last, earlier, after, code)

    def _is_rule(self, body: str, leads: tuple[str, ...], is_item: bool) -> bool:
        if not re.search(r"\w", body) or _IMPORTS.fullmatch(body):
            return False
        if wording.instructs(body) or not self._is_english:
            return True
        title = " ".join((self._heading, *leads))
        is_bound = any(map(wording.binds, self._all(leads)))
        return is_item and (is_bound or not wording.describes(body, title))

    def _rows(self, table: SyntaxTreeNode, leads: tuple[str, ...]) -> Iterator[WrittenRule]:
        head, *rows = [row for part in table.children for row in part.children]
        titles = [_words(cell) for cell in head.children]
        for row in rows:
            cells = zip(titles, map(_words, row.children), strict=False)
            body = "; ".join(f"{title}: {cell}".lstrip(": ") for title, cell in cells if cell)
            said = any(wording.demands(_words(cell)) for cell in (*head.children, *row.children))
            if body and (said or any(map(wording.binds, self._all(leads)))):
                yield self._written(body, leads, *self._extent(*_span(row)))

    def _holds_rules(self, block: SyntaxTreeNode, leads: tuple[str, ...]) -> bool:
        """Whether each line of a block is a command that its heading or lead makes a rule."""
        is_shell = block.info.strip().partition(" ")[0].lower() in _SHELLS
        return is_shell and "<<" not in block.content and any(map(wording.binds, self._all(leads)))

    def _commands(
        self, block: SyntaxTreeNode, leads: tuple[str, ...], before: str
    ) -> Iterator[WrittenRule]:
        if not self._holds_rules(block, leads):
            return
        first, remark, pending = _span(block)[0] + (block.type == "fence"), "", []
        for number, line in enumerate(block.content.split("\n"), first):
            pending.append(line.strip().removesuffix("\\").strip())
            if line.endswith("\\"):
                continue
            code, _, comment = f" {' '.join(pending)}".partition(" #")
            if code := re.sub(r"^[$%] +", "", code.strip()):
                quoted = f"`` {code} ``" if "`" in code else f"`{code}`"
                body = f"{quoted} ({comment.strip()})" if comment.strip() else quoted
                extent = self._extent(number + 1 - len(pending), number + 1)
                yield self._written(body, (*leads, remark) if remark else leads, *extent, before)
            else:
                remark = f"{comment.strip(' #:.')}:" if comment.strip(" #:.") else ""
            pending = []

    def _extent(self, first: int, end: int) -> tuple[int, int]:
        """Return the offsets of the text of some lines."""
        start, lines = self._lines[first], self._text[self._lines[first] : self._lines[end]]
        return start + len(lines) - len(lines.lstrip()), start + len(lines.rstrip())

    def _all(self, leads: tuple[str, ...]) -> tuple[str, ...]:
        """Return the leads, after the heading if that is itself an instruction."""
        if not wording.binds(self._heading):
            return leads
        return (f"{self._heading.rstrip(':')}:", *leads)

    def _written(
        self,
        body: str,
        leads: tuple[str, ...],
        start: int,
        end: int,
        before: str = "",
        after: str = "",
        code: str = "",
    ) -> WrittenRule:
        while self._sections and self._sections[-1].start <= start:
            self._open.append(self._sections.pop())
        self._open = [section for section in self._open if start < section.end]
        leads = tuple(lead[-_NEARBY:] for lead in self._all(leads))
        line = bisect_right(self._lines, start)
        rule = RuleText(text=" ".join((*leads, body)) + code, file=self._file, line=line)
        titles = tuple(section.title for section in self._open)
        around = " ".join(before.split()), " ".join(after.split())
        return WrittenRule(rule, titles, start, end, body, leads, *around, self._text)


class _Places:
    """Finds where the characters of a paragraph stand in its file, after indents and bullets."""

    def __init__(self, text: str, line_starts: list[int], content: str) -> None:
        lines = content.split("\n")
        self._inner = [0, *accumulate(len(line) + 1 for line in lines)]
        self._outer = [
            max(start, text.rfind(line.strip(), start, end)) - (len(line) - len(line.lstrip()))
            for line, (start, end) in zip(lines, pairwise(line_starts), strict=False)
        ]

    def of(self, index: int) -> int:
        line = min(bisect_right(self._inner, index), len(self._outer)) - 1
        return self._outer[line] + index - self._inner[line]


def _span(node: SyntaxTreeNode) -> tuple[int, int]:
    return node.map or (0, 0)


def _words(node: SyntaxTreeNode) -> str:
    inline = (each.content for each in node.walk() if each.type == "inline")
    return " ".join(" ".join(inline).split())


def _lead_of(paragraph: str, later: list[SyntaxTreeNode]) -> str:
    """Return the last sentence of a paragraph if it leads into the next block, or else ""."""
    if not paragraph or not later or later[0].type in ("paragraph", "heading", "hr"):
        return ""
    last = paragraph[wording.sentence_ranges(paragraph)[-1][0] :]
    is_label = re.fullmatch(r"\W{0,3}(\*\*|__)[^*_.`]{1,40}\1", paragraph)
    points_on = wording.binds(last) and re.search(r"(?i)\b(?:these|following)\b", last)
    return last if is_label or points_on or last.rstrip("*_ ").endswith(":") else ""

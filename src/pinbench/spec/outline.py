"""An instruction file as a tree of blocks, and the text that a harness's parts take from it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from markdown_it.tree import SyntaxTreeNode

from pinbench.spec.arm import (
    LISTS,
    HarnessPart,
    TextSection,
    blocks_in,
    headings_in,
    line_starts,
    named_sections,
)
from pinbench.spec.problems import MistakeError, shown, suggest

Span = tuple[int, int]
"""The offsets at which a piece of a file starts and ends."""

_WORD = re.compile(r"[^\W_]+")
_NUMBER = re.compile(r"\s*\d+[.)]\s")
_NTH = re.compile(r"(.*) \(([1-9][0-9]{0,5})\)", re.DOTALL)
_LABEL = re.compile(r"\W{0,3}(\*\*|__)[^*_.`]{1,40}\1")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)[.!?][*_)]*\s+(?=[*_]*[A-Z])")
_BLANK_END = re.compile(r"(?:\r\n|\r(?!\n)|\n)((?:[ \t]*(?:\r\n|\r(?!\n)|\n))+)")
_OPENING_WORDS = range(4, 13)


@dataclass(eq=False)
class Block:
    """A heading, a list item, or a paragraph with the code that follows it."""

    spans: list[Span]
    """Its own lines, with the blank lines after them. Comments and tags are in no block."""
    children: list["Block"] = field(default_factory=list)
    title: str | None = None
    """The title of a heading's section."""
    leads: bool = False
    """Whether it only introduces its children, and so goes with the last of them."""

    @property
    def start(self) -> int:
        return self.spans[0][0]

    @property
    def end(self) -> int:
        return max(self.spans[-1][1], self.children[-1].end if self.children else 0)

    def walk(self) -> Iterator["Block"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Outline:
    """The blocks of one Markdown text."""

    def __init__(self, text: str) -> None:
        self.text, self.sections = text, named_sections(text)
        self._named: dict[str, dict[Block, list[str]]] = {}

    @cached_property
    def _top(self) -> list[Block]:
        return _Reader(self.text).top()

    def contents(self, title: str) -> list[Block]:
        """Return what a section holds: its own blocks and its subsections."""
        return list(_inside(self._top, self.sections[title]))

    def stands_alone(self, title: str) -> bool:
        """Whether a section has no heading that also stands over later sections."""
        section = self.sections[title]
        blocks = (block for top in self._top for block in top.walk())
        return not any(section.start <= b.start < section.end < b.end for b in blocks)

    def text_of(self, spans: Iterable[Span]) -> str:
        return "".join(self.text[start:end] for start, end in spans)

    def blocks_of(self, part: HarnessPart) -> list[Block]:
        """Return a part's blocks. Raises MistakeError for an item that is not found."""
        title = part.section or ""
        if part.items:
            return [self.find(title, opening) for opening in part.items]
        return [block for block in self.contents(title) if part.subsections or not block.title]

    def spans_of(self, part: HarnessPart) -> list[Span]:
        """Return a part's text. A heading or a lead-in counts with the first block under it."""
        if part.is_whole_section:
            section = self.sections[part.section or ""]
            return [(section.start, section.end)]
        blocks = [inner for block in self.blocks_of(part) for inner in block.walk()]
        above = blocks
        while above := [self._first_under[b] for b in above if b in self._first_under]:
            blocks += above
        return sorted({span for block in blocks for span in block.spans})

    def find(self, title: str, opening: str) -> Block:
        """Return the block of a section's own text that starts with these words."""
        nth = _NTH.fullmatch(opening)
        found = self._starting(title, nth[1] if nth else opening)
        if nth and int(nth[2]) <= len(found):
            return found[int(nth[2]) - 1]
        if len(found) == 1 and not nth:
            return found[0]
        where = f"the section {shown(title)}"
        if found:
            choices = [self.opening_of(title, block) for block in found]
            raise MistakeError(
                f"{shown(opening)} does not name one item of {where}. "
                f"Write one of: {', '.join(map(shown, choices[:10]))}."
            )
        others = [other for other in self.sections if self._starting(other, opening)]
        own = (self.opening_of(title, block) for block in self._words_in(title))
        fix = f"Write `section: {others[-1]}`." if others else suggest(opening, filter(None, own))
        raise MistakeError(
            f"no list item or paragraph of {where} starts with {shown(opening)}. "
            f"{fix or 'Remove this part.'}"
        )

    def opening_of(self, title: str, block: Block) -> str:
        """Return opening words by which `find` finds a block, or "" if it has no word."""
        text = self._said(block)
        words = list(_WORD.finditer(text))
        for size in _OPENING_WORDS if words else ():
            written = text[words[0].start() : words[:size][-1].end()]
            opening = " ".join(re.sub(r"[*`()\x00-\x1f]", " ", written).split())
            if (found := self._starting(title, opening)) == [block]:
                return opening
        return f"{opening} ({found.index(block) + 1})" if words else ""

    def without(self, parts: Iterable[HarnessPart]) -> str:
        """Return the text without these parts. What stays keeps every byte."""
        whole: list[Span] = []
        chosen: set[Block] = set()
        for part in parts:
            if part.is_whole_section:
                whole += self.spans_of(part)
            else:
                chosen.update(self.blocks_of(part))
        cuts: list[Span] = []

        def goes(block: Block) -> bool:
            if any(start <= block.start and block.end <= end for start, end in whole):
                return True
            if block in chosen:
                cuts.extend(span for inner in block.walk() for span in inner.spans)
                return True
            before = len(cuts)
            gone = [goes(child) for child in block.children]
            # Whole sections alone never take the heading above them: stored runs had it.
            if is_emptied := block.leads and all(gone) and len(cuts) > before:
                cuts.extend(block.spans)
            return is_emptied

        for block in self._top if chosen else ():
            goes(block)
        kept, at = [], 0
        for run in _touching([*whole, *cuts]):
            start, end = run[0][0], max(end for _, end in run)
            start, end, gap = (start, end, "") if {*run} <= {*whole} else self._tidy(run, end)
            kept += [self.text[at:start], gap]
            at = end
        return "".join([*kept, self.text[at:]])

    def _tidy(self, run: Sequence[Span], end: int) -> tuple[int, int, str]:
        """Return where to cut, and any blank line to keep so that the neighbours stay apart."""
        text, start = self.text, run[0][0]
        before = text[:start].removeprefix("\ufeff")
        if before and not before.endswith(("\n", "\r")):
            return start - len(before) + len(before.rstrip()), len(text[:end].rstrip()), ""
        if end == len(text):
            return start - len(_blank_end(before)), end, ""
        gaps = [gap for span in run if (gap := _blank_end(self.text_of([span])))]
        return start, end, gaps[-1] if gaps and before and not _blank_end(before) else ""

    @cached_property
    def _first_under(self) -> dict[Block, Block]:
        blocks = (block for top in self._top for block in top.walk())
        return {block.children[0]: block for block in blocks if block.children}

    def _said(self, block: Block) -> str:
        text = self.text_of(block.spans)
        return text[number.end() :] if (number := _NUMBER.match(text)) else text

    def _words_in(self, title: str) -> dict[Block, list[str]]:
        if title not in self._named:
            own = (b for top in self.contents(title) if not top.title for b in top.walk())
            self._named[title] = {block: _words(self._said(block)) for block in own}
        return self._named[title]

    def _starting(self, title: str, opening: str) -> list[Block]:
        wanted, blocks = _words(opening), self._words_in(title).items()
        return [block for block, words in blocks if wanted and words[: len(wanted)] == wanted]


outline_of = lru_cache(maxsize=64)(Outline)


class _Reader:
    """Builds the blocks of one text from its Markdown tree."""

    def __init__(self, text: str) -> None:
        self._text, self._lines = text, line_starts(text)
        self._lines[0] += text.startswith("\ufeff")
        self._headings = {heading.line - 1: heading for heading in headings_in(text)}

    def top(self) -> list[Block]:
        top: list[Block] = []
        above: list[tuple[int, Block]] = []
        last: SyntaxTreeNode | None = None
        for node in blocks_in(self._text):
            span, blocks = self._span(node), above[-1][1].children if above else top
            follows = last if blocks and blocks[-1].end == span[0] else None
            lead = self._lead(follows) if follows else None
            if heading := self._headings.get(_lines_of(node)[0]):
                above = [each for each in above if each[0] < heading.level]
                block = Block([span], title=heading.title, leads=True)
                (above[-1][1].children if above else top).append(block)
                above.append((heading.level, block))
            elif node.type == "hr" and above:
                above[-1][1].spans.append(span)
            elif node.type in LISTS and follows and lead is not None:
                self._lead_into(blocks, self._span(follows), lead, self._items(node))
            elif node.type in LISTS:
                blocks += self._items(node)
            elif follows and (lead is not None or _is_example(node, follows)):
                blocks[-1].spans.append(span)
            elif node.type not in ("hr", "heading"):
                blocks.append(Block([span]))
            last = node
        return top

    def _lead_into(self, blocks: list[Block], span: Span, lead: int, items: list[Block]) -> None:
        """Put a list under its lead-in. Earlier sentences of that paragraph are a block apart."""
        if lead > span[0]:
            blocks[-1].spans[-1] = span[0], lead
            blocks.append(Block([(lead, span[1])]))
        blocks[-1].children, blocks[-1].leads = items, True

    def _items(self, listed: SyntaxTreeNode) -> list[Block]:
        blocks = []
        for item in listed.children:
            (start, end), line = self._span(item), _lines_of(item)[0]
            lists = [n for n in item.children if n.type in LISTS and _lines_of(n)[0] > line]
            children = [child for each in lists for child in self._items(each)]
            edges = [start, *(edge for each in lists for edge in self._span(each)), end]
            spans = [(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]
            is_bare = len(item.children) == 2 and bool(children)
            leads = is_bare and self._lead(item.children[0]) == start
            blocks.append(Block(spans, children, leads=leads))
        return blocks

    def _lead(self, node: SyntaxTreeNode) -> int | None:
        """Return where a paragraph's last sentence starts, if that leads into what follows."""
        if node.type != "paragraph":
            return None
        start, end = self._span(node)
        text = self._text[start:end]
        number = _NUMBER.match(text)
        ends = [0, *(e.end() for e in _SENTENCE_END.finditer(text, number.end() if number else 0))]
        at = max(n for n in ends if not (text.count("`", 0, n) % 2 or text.count("**", 0, n) % 2))
        last = text[at:].strip()
        points_on = last.rstrip("*_ ").endswith(":") or re.search(r"(?i)\bthe following\b", last)
        return start + at if points_on or _LABEL.fullmatch(node.children[0].content) else None

    def _span(self, node: SyntaxTreeNode) -> Span:
        lines, (first, end) = self._lines, _lines_of(node)
        while end + 1 < len(lines) and not self._text[lines[end] : lines[end + 1]].strip(" \t\r\n"):
            end += 1
        return lines[first], lines[end]


def _lines_of(node: SyntaxTreeNode) -> Span:
    """Return a node's first line and the one after its last, where a list's would add blanks."""
    first, end = node.map or (0, 0)
    if node.type in (*LISTS, "list_item"):
        end = _lines_of(node.children[-1])[1] if node.children else first + 1
    return first, end


def _is_example(node: SyntaxTreeNode, before: SyntaxTreeNode) -> bool:
    is_code = node.type in ("fence", "code_block")
    return is_code and before.type in ("paragraph", "fence", "code_block")


def _inside(blocks: Iterable[Block], section: TextSection) -> Iterator[Block]:
    for block in blocks:
        starts_here = section.start <= block.start < section.end
        is_subsection = starts_here and block.title != section.title and block.end <= section.end
        if block.title and not is_subsection:
            yield from _inside(block.children, section)
        elif starts_here:
            yield block


def _touching(spans: Iterable[Span]) -> list[list[Span]]:
    runs: list[list[Span]] = []
    reached = -1
    for span in sorted(spans):
        if span[0] > reached:
            runs.append([])
        runs[-1].append(span)
        reached = max(reached, span[1])
    return runs


def _blank_end(text: str) -> str:
    """Return the blank lines at the end of a text."""
    found = _BLANK_END.search(text, len(text.rstrip(" \t\r\n")))
    return found[1] if found else ""


def _words(text: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(text)]

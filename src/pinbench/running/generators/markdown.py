"""Putting other people's Markdown under our own headings."""

import re
from collections.abc import Iterable

from markdown_it import MarkdownIt

TITLE = "# Project rules"


def nested(text: str, levels: int) -> str:
    """The text with its headings moved down, and with no fence left open to swallow the next."""
    lines = text.strip("\n").rstrip().split("\n")
    for token in MarkdownIt("commonmark").parse("\n".join(lines) + "\n"):
        if token.map is None:
            continue
        first, after = token.map
        if token.type == "heading_open" and token.markup.startswith("#"):
            moved = "#" * min(6, len(token.markup) + levels)
            lines[first] = lines[first].replace(token.markup, moved, 1)
        is_closed = after - first > token.content.count("\n") + 1
        if token.type == "fence" and token.level == 0 and not is_closed:
            lines.append(token.markup)
    return "\n".join(lines)


def document(blocks: Iterable[str]) -> str:
    """The whole file, from its paragraphs and headings."""
    return "\n\n".join([TITLE, *filter(None, blocks)]) + "\n"


def words(text: str) -> str:
    """The text apart from its markup and spacing, for finding one text in another."""
    return "".join(f" {word} " for word in re.findall(r"\w+", text))

"""Putting other people's Markdown under our own headings."""

import re
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

TITLE = "# Project rules"

_FRONT_MATTER = re.compile(r"---[ \t]*+\n(.*?)^---[ \t]*+$", re.DOTALL | re.MULTILINE)
_RAW_ELEMENT = re.compile(r"<(pre|script|style|textarea)", re.IGNORECASE)
_HTML_ENDS = {"<!--": "-->", "<![CDATA[": "]]>", "<?": "?>", "<!": ">"}


def nested(text: str, levels: int) -> str:
    """The text with its headings moved down, and with no block left open to swallow the next."""
    head, body = front_matter(text)
    lines = body.strip("\n").rstrip().split("\n")
    moved: list[str | None] = [*lines]
    # A block that takes in the extra heading would also take in whatever we put after it.
    tokens = _parser().parse("\n".join([*lines, "", "#", ""]))
    for index, token in enumerate(tokens):
        if token.map is None or token.map[0] >= len(lines):
            continue
        first, after = token.map
        if token.type == "heading_open":
            level = min(6, int(token.tag[1]) + levels)
            if token.markup.startswith("#"):
                moved[first] = lines[first].replace(token.markup, "#" * level, 1)
            elif token.level == 0:
                underlined = heading(level, tokens[index + 1].content)
                moved[first:after] = [underlined, *[None] * (after - first - 1)]
        elif after > len(lines) + 1 and token.type in ("fence", "html_block"):
            moved.append(_end_of(token))
    body = "\n".join(line for line in moved if line is not None)
    return "\n\n".join(filter(None, [head.strip() and fenced(head), body]))


def front_matter(text: str) -> tuple[str, str]:
    """The YAML between a file's opening dashes, and the rest."""
    text = _with_lf(text)
    match = _FRONT_MATTER.match(text)
    return (match[1], text[match.end() :]) if match else ("", text)


def fenced(text: str) -> str:
    """The text as a code block that it cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{_with_lf(text).rstrip()}\n{fence}"


def heading(level: int, title: str) -> str:
    return " ".join(["#" * level, *title.split()])


def bullets(items: Iterable[str], *, numbered: bool = False) -> str:
    """A list of the items that are not blank. Each may have many lines."""
    lines = []
    for number, item in enumerate(filter(str.strip, items), 1):
        mark = f"{number}. " if numbered else "- "
        lines.append(mark + textwrap.indent(nested(item, 3), " " * len(mark)).lstrip())
    return "\n".join(lines)


def document(blocks: Iterable[str]) -> str:
    """The whole file, from its paragraphs and headings."""
    return "\n\n".join([TITLE, *filter(None, blocks)]) + "\n"


def words(text: str) -> str:
    """The text apart from its markup and spacing, for finding one text in another."""
    return "".join(f" {word} " for word in re.findall(r"\w+", text))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").disable("inline")


def _with_lf(text: str) -> str:
    return re.sub("\r\n?", "\n", text)


def _end_of(block: "Token") -> str:
    if block.type == "fence":
        return block.markup
    html = block.content.lstrip()
    if element := _RAW_ELEMENT.match(html):
        return f"</{element[1]}>"
    return next((end for start, end in _HTML_ENDS.items() if html.startswith(start)), "")

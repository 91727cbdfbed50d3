"""Sentences and other people's Markdown, as HTML that links nowhere and loads nothing."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from pinbench.reporting.text import plain, split_code

_LONGEST_RENDERED = 100_000
_LEVELS_DOWN = 3


def sentence(text: str) -> str:
    """One of our own, with what it has in backticks as code."""
    if "`" not in text:
        return text
    pieces = enumerate(map(escape, split_code(text)))
    return Markup("".join(f"<code>{each}</code>" if n % 2 else each for n, each in pieces))


def prose(markdown: str) -> Markup:
    """HTML in it stays text. A link or an image is shown by its address."""
    text = plain(markdown.expandtabs(4))
    if len(text) > _LONGEST_RENDERED:
        return Markup("<pre>{}</pre>").format(text)
    tokens = _parser().parse(text)
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(6, int(token.tag[1]) + _LEVELS_DOWN)}"
        opened = None
        for child in token.children or ():
            if child.type == "link_open":
                opened = child
            elif child.type == "link_close" and opened and opened.markup != "autolink":
                child.content = f" ({opened.attrs['href']})"
    # A character reference can spell a control character, so the result is cleaned again.
    return Markup(plain(_parser().renderer.render(tokens, _parser().options, {})))


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.add_render_rule("link_open", _content)
    parser.add_render_rule("link_close", _content)
    parser.add_render_rule("image", _image)
    parser.add_render_rule("table_open", lambda *_: '<div class="wide" tabindex="0"><table>')
    parser.add_render_rule("table_close", lambda *_: "</table></div>")
    return parser


def _content(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    return str(escape(tokens[index].content))


def _image(_: Any, tokens: Sequence[Token], index: int, *rest: Any) -> str:
    image = tokens[index]
    return str(escape(f"[image: {image.content}] ({image.attrs['src']})"))

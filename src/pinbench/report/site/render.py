"""Rendering the site's templates, and turning untrusted text into HTML that loads nothing."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from pinbench.analysis.advice import tasks_text
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.rows import cost_of
from pinbench.errors import count
from pinbench.report import rubric, words
from pinbench.report.leaderboard import cost_per
from pinbench.report.site import pairs, paths, study
from pinbench.report.site.effects import Axis, leading, percent
from pinbench.report.site.story import MOST_BREACHES, breaches_of
from pinbench.report.words import CODE, plain
from pinbench.running import verdict
from pinbench.spec.campaign import is_half

_LONGEST_RENDERED = 100_000
_LEVELS_DOWN = 3
_CELL = re.compile(r"(<t[rdh])(?=[ >])")


def sentence(text: str) -> str:
    """Turn a sentence's backticked parts into HTML code elements, keeping the rest as text."""
    pieces = enumerate(map(escape, CODE.split(text)))
    return Markup("".join(f"<code>{each}</code>" if n % 2 else each for n, each in pieces))


def prose(markdown: str) -> Markup:
    """Render untrusted Markdown as HTML. Tags stay text. Links and images show their address."""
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


def render(template: str, path: str, context: Mapping[str, object]) -> str:
    """Render a template as the HTML of the page at `path`."""
    page = (
        environment().get_template(template).render(context, here=path, up="../" * path.count("/"))
    )
    # Last of all, so that no way into a page lets a control character through.
    return plain(page)


class _Site(Environment):
    def make_globals(self, _: object) -> dict[str, Any]:
        """No template has globals of its own. Jinja's chain of mappings is slow to copy."""
        return self.globals


@cache
def environment() -> Environment:
    site = _Site(
        loader=PackageLoader("pinbench.report.site"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    site.globals.update(
        METRICS=METRICS,
        MOST_BREACHES=MOST_BREACHES,
        Axis=Axis,
        percent=percent,
        anchor=anchor,
        is_half=is_half,
        approver=verdict,
        cost_of=cost_of,
        count=count,
        breaches_of=breaches_of,
        leading=leading,
        navigation=navigation,
        pairs=pairs,
        study=study,
        tasks_text=tasks_text,
        paths=paths,
        rubric=rubric,
        words=words,
    )
    site.filters.update(
        amount=_with_budget(words.amount),
        cost=_with_budget(words.cost_text),
        money=_with_budget(words.money),
        number=_with_budget(words.number),
        value=_with_budget(words.value_text),
        effect=_with_budget(words.effect_text),
        ends=_with_budget(words.ends_text),
        advice=_with_budget(words.advice_text),
        size=_with_budget(words.size_text),
        needed=_with_budget(words.needed_text),
        run_cost=_with_budget(words.run_cost_text),
        difference=_with_budget(words.difference_text),
        per=cost_per,
        labelled=labelled,
        duration=words.duration,
        link=_link,
        moment=lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        prose=prose,
        sentence=sentence,
        shell=shlex.quote,
        whole=lambda number: f"{number:,}",
    )
    return site


@cache
def navigation(here: str) -> Markup:
    """Return the header's links for a top page. Every page in a folder has those of "../"."""
    up, link = here if here == "../" else "", Markup('<a href="{}"{}>{}</a>')
    return Markup("\n").join(
        link.format(up + path, Markup(' aria-current="page"' if path == here else ""), name)
        for path, name in paths.TITLES.items()
    )


@lru_cache(maxsize=4096)
def anchor(*names: str) -> str:
    """Make an HTML id from some names. Different names never give the same id."""
    return "--".join(
        re.sub(r"[^A-Za-z0-9.-]|(?<=-)-|^-|-$", lambda c: f"_{ord(c[0]):x}", name) for name in names
    )


@pass_context
def _link(context: Context, path: str, *names: str) -> Markup:
    address = context["up"] + quote(path)
    return Markup(f"{address}#{anchor(*names)}" if names else address)


def labelled(body: str, head: Sequence[str]) -> Markup:
    """Give each cell of a table's body its column's name, which a narrow page shows above it."""
    names = [f' data-head="{escape(name)}"' for name in head]
    pieces, column = _CELL.split(body), 0
    for place in range(1, len(pieces), 2):
        if pieces[place] == "<td" and len(head) > 2:
            pieces[place] += names[column]
        column = 0 if pieces[place] == "<tr" else column + 1
    return Markup("".join(pieces))


def _with_budget(word: Callable[..., str]) -> Callable[..., str]:
    @pass_context
    def worded(context: Context, *values: Any, **named: Any) -> str:
        return word(*values, context["frame"]["budget"], **named)

    return worded

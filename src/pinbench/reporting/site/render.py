"""Templates, and the wording that they may use."""

import re
import shlex
from collections.abc import Callable, Mapping
from datetime import UTC
from functools import cache
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from pinbench.analysis.metrics import METRICS
from pinbench.errors import count
from pinbench.reporting import rubric, words
from pinbench.reporting.site import paths
from pinbench.reporting.site.charts import percent
from pinbench.reporting.site.pages import Frame
from pinbench.reporting.site.prose import prose
from pinbench.reporting.text import plain
from pinbench.running import approver


def render(template: str, path: str, frame: Frame, context: Mapping[str, object]) -> str:
    """The page at `path`."""
    page = _environment().get_template(template).render(context, frame=frame, here=path)
    # Last of all, so that no way into a page lets a control character through.
    return plain(page)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pinbench.reporting.site"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.globals.update(
        METRICS=METRICS,
        percent=percent,
        anchor=anchor,
        approver=approver,
        count=count,
        paths=paths,
        rubric=rubric,
        words=words,
    )
    environment.filters.update(
        cost=_with_budget(words.cost_text),
        money=_with_budget(words.money),
        number=_with_budget(words.number),
        value=_with_budget(words.value_text),
        effect=_with_budget(words.effect_text),
        size=_with_budget(words.size_text),
        needed=_with_budget(words.needed_text),
        duration=words.duration,
        link=_link,
        moment=lambda time: f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        prose=prose,
        shell=shlex.quote,
        whole=lambda number: f"{number:,}",
    )
    return environment


def anchor(*names: str) -> str:
    """An element's id. Different names never share one."""
    return "--".join(
        re.sub(r"[^A-Za-z0-9.-]|(?<=-)-|^-|-$", lambda c: f"_{ord(c[0]):x}", name) for name in names
    )


@pass_context
def _link(context: Context, path: str, *names: str) -> Markup:
    up = "../" * context["here"].count("/")
    return Markup(f"{up}{quote(path)}{'#' * bool(names)}{anchor(*names)}")


def _with_budget(word: Callable[..., str]) -> Callable[..., str]:
    @pass_context
    def worded(context: Context, *values: Any, **named: Any) -> str:
        return word(*values, context["frame"].budget, **named)

    return worded

"""Templates, and the wording that they may use."""

import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pickle import UnpicklingError
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.bccache import Bucket, BytecodeCache, FileSystemBytecodeCache
from jinja2.runtime import Context
from markupsafe import Markup

from pinbench import places
from pinbench.analysis.metrics import METRICS
from pinbench.analysis.rows import cost_of
from pinbench.errors import count
from pinbench.reporting import rubric, words
from pinbench.reporting.site import paths
from pinbench.reporting.site.charts import percent
from pinbench.reporting.site.pages import Frame
from pinbench.reporting.site.prose import prose, sentence
from pinbench.reporting.text import plain
from pinbench.running import approver
from pinbench.store.keys import digest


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
        bytecode_cache=_compiled_templates(),
    )
    environment.globals.update(
        METRICS=METRICS,
        percent=percent,
        anchor=anchor,
        approver=approver,
        cost_of=cost_of,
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
        sentence=sentence,
        shell=shlex.quote,
        whole=lambda number: f"{number:,}",
    )
    return environment


def _compiled_templates() -> BytecodeCache | None:
    """Compiling the templates takes longer than rendering a small site."""
    # Jinja checks a template's source and Python's version, and not its own or its options.
    folder = (
        places.cache() / "templates" / digest([version("jinja2"), Path(__file__).read_text()])[:16]
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return _Compiled(str(folder))


class _Compiled(FileSystemBytecodeCache):
    """A page is worth having even if the cache is read-only, full or damaged."""

    def get_cache_key(self, name: str, filename: str | None = None) -> str:
        return name

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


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

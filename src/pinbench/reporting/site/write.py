"""Writing the site into a folder. Each page starts with the key of all that it was made from."""

import hashlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.site import paths
from pinbench.reporting.site.pages import Frame, pages_of
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest

_OPENING = b"<!doctype html>\n<!-- pinbench "
_KEY_LENGTH = 64


def write_site(
    campaign: Campaign,
    execution: Execution,
    summary: Summary,
    rows: Sequence[Row],
    *,
    target: Path,
    label: str | None = None,
    reasons: Sequence[str] = (),
) -> None:
    """Bring the site in `target` up to date. Every page shows the label and its reasons.

    Files there that pinbench did not write are left alone.
    """
    frame = Frame(
        campaign=summary.campaign,
        execution=summary.execution,
        notice=summary.notice,
        budget=summary.budget,
        label=label,
        reasons=list(reasons),
    )
    pages = pages_of(campaign, execution, summary, rows)
    for folder in paths.FOLDERS:
        for file in (target / folder).glob("*.html"):
            if f"{folder}/{file.name}" not in pages and _key_of(file):
                file.unlink()
    shared = digest([_implementation(), frame])
    for path, page in pages.items():
        key = digest([shared, page.key]).encode()
        if _key_of(target / path) != key:
            from pinbench.reporting.site.render import render

            html = render(page.template, path, frame, page.context()).encode()
            write_atomically(target / path, _OPENING + key + b" -->\n" + html, durable=False)


def _key_of(file: Path) -> bytes | None:
    try:
        with file.open("rb") as stream:
            start = stream.read(len(_OPENING) + _KEY_LENGTH)
    except FileNotFoundError:
        return None
    return start.removeprefix(_OPENING) if start.startswith(_OPENING) else None


@cache
def _implementation() -> str:
    """A hash of the code that words a page, so that no version number can be forgotten."""
    package = Path(__file__).parents[2]
    patterns = ("analysis/*.py", "reporting/**/*.py", "reporting/site/templates/*")
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()

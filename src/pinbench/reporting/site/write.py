"""Writing the site into a folder. Each page starts with a stamp of all that it was made from."""

import hashlib
from collections.abc import Container, Sequence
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
_CLOSING = b" -->\n"


def write_site(
    campaign: Campaign,
    execution: Execution,
    summary: Summary,
    rows: Sequence[Row],
    *,
    target: Path,
    label: str | None = None,
    reasons: Sequence[str] = (),
) -> list[str]:
    """Bring the site in `target` up to date. Every page shows the label and its reasons.

    Files there that pinbench did not write are left alone. Gives the pages' paths.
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
    _remove_all_but(pages, target, paths.FOLDERS)
    shared = digest([_implementation(), frame])
    for path, page in pages.items():
        key, file = digest([shared, page.key]), target / path
        stored = file.read_bytes() if file.is_file() else b""
        if stored != _stamped(key, stored.partition(_CLOSING)[2]):
            from pinbench.reporting.site.render import render

            html = render(page.template, path, frame, page.context()).encode()
            write_atomically(file, _stamped(key, html), durable=False)
    return list(pages)


def unstamped(content: bytes) -> bytes:
    """A page without its stamp, which differs between releases. Any other file as it is."""
    return content.partition(_CLOSING)[2] if content.startswith(_OPENING) else content


def withdraw_site(target: Path, rows: Sequence[Row]) -> None:
    """Remove every page with a result on it, but for those of these runs."""
    for path in (paths.INDEX, paths.EXECUTION):
        (target / path).unlink(missing_ok=True)
    _remove_all_but({paths.run(row.run) for row in rows}, target, ("categories", "runs"))


def _remove_all_but(wanted: Container[str], target: Path, folders: Sequence[str]) -> None:
    for folder in folders:
        for file in (target / folder).glob("*.html"):
            if f"{folder}/{file.name}" not in wanted and file.read_bytes().startswith(_OPENING):
                file.unlink()


def _stamped(key: str, html: bytes) -> bytes:
    # The stamp covers the page too, so one that was cut short or edited is made again.
    return _OPENING + hashlib.sha256(key.encode() + html).hexdigest().encode() + _CLOSING + html


@cache
def _implementation() -> str:
    """A hash of the code that words a page, so that no version number can be forgotten."""
    package = Path(__file__).parents[2]
    patterns = ("analysis/**/*.py", "reporting/**/*.py", "reporting/site/templates/*")
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()

"""Writing the site into a folder."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.markdown import report
from pinbench.spec.loaded import Campaign
from pinbench.store.execution import Execution
from pinbench.store.files import write_atomically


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
    """Bring the site in `target` up to date. Every page shows the label and its reasons."""
    from markdown_it import MarkdownIt

    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(report(summary, rows))
    banner = f"<p>{escape(' '.join([label, *reasons]))}</p>" if label else ""
    page = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n{banner}{body}</html>\n'
    write_atomically(target / "index.html", page.encode(errors="replace"), durable=False)

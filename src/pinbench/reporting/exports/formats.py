"""The formats, by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import RefusedError, listing
from pinbench.reporting.exports.pull_request import summary_text
from pinbench.reporting.exports.spreadsheet import csv_text
from pinbench.store.usage import Part


@dataclass(frozen=True)
class Source:
    """What an export is written from."""

    summary: Summary
    rows: Sequence[Row]
    label: str | None = None
    """Only `publish` has passed the gate, and so can give one."""
    reasons: Sequence[str] = ()


@dataclass(frozen=True)
class Format:
    """`publish` writes each format to its `file`."""

    file: str
    about: str
    write: Callable[[Source], str]


class Export(Part):
    """What `export --json` prints."""

    format: str
    execution: str
    notice: str | None
    file: str | None
    """Where it was written, if anywhere."""
    text: str


FORMATS = {
    "csv": Format(
        "results.csv",
        "A line for each run, for a spreadsheet.",
        lambda s: csv_text(s.rows, s.label),
    ),
    "summary": Format(
        "summary.md",
        "A short Markdown summary, for a pull request.",
        lambda s: summary_text(s.summary, s.rows, s.label, s.reasons),
    ),
}


def find_format(name: str) -> Format:
    if name not in FORMATS:
        choices = [f"{known:<9}{each.about}" for known, each in FORMATS.items()]
        choices.append("atif     A trajectory for each run, in Harbor's format.")
        raise RefusedError(listing(f"There is no format {name!r}. Choose one of these:", choices))
    return FORMATS[name]

"""A part of the report that only some campaigns have, laid out for each place that shows it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pinbench.reporting import markup
from pinbench.reporting.tables import Table


@dataclass(frozen=True)
class Section:
    """Plain text, which Markdown, the site and the terminal each escape in their own way."""

    title: str
    blocks: Sequence[str | Table]
    """Paragraphs and tables. On the site, a cell that is a run's id leads to that run."""
    in_terminal: bool = True
    brief: Sequence[str | Table] | None = None
    """What the terminal shows, where `blocks` would be too much."""
    in_summary: bool = True
    """Whether `export summary` has it, as briefly as the terminal."""

    def markdown(self) -> Iterator[str]:
        yield f"## {markup.text(self.title)}"
        for block in self.blocks:
            yield markup.text(block) if isinstance(block, str) else markup.table(block)

"""The sections that stand right under the headline."""

from collections.abc import Callable, Iterable, Sequence

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.ablation import ablation_sections
from pinbench.reporting.flagged import flagged_sections
from pinbench.reporting.funnel import funnel_sections
from pinbench.reporting.leaderboard.sections import leaderboard_sections
from pinbench.reporting.not_measured import not_measured_sections
from pinbench.reporting.rewards import reward_sections
from pinbench.reporting.rubric import rubric_sections
from pinbench.reporting.section import Section

_MAKERS: Sequence[Callable[[Summary, Sequence[Row]], Iterable[Section]]] = (
    not_measured_sections,
    flagged_sections,
    ablation_sections,
    leaderboard_sections,
    funnel_sections,
    reward_sections,
    rubric_sections,
)


def sections_of(summary: Summary, rows: Sequence[Row]) -> list[Section]:
    return [section for make in _MAKERS for section in make(summary, rows)]

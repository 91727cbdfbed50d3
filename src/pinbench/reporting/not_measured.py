"""The checks that cannot judge a scenario, told before the runs and again in the report."""

from collections.abc import Iterator, Mapping, Sequence

from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count, listing
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table
from pinbench.scoring.calibration import Calibration

_MEANING = "In these scenarios, a count of violations says nothing about these checks."
_CURE = (
    "To measure one, mend its entry under `checks` or the scenario's `dependencies`. A changed "
    "check is scored on the stored runs for free, while changed dependencies need new runs."
)


def not_measured_text(calibrations: Mapping[str, Calibration]) -> str:
    """For `check`, `plan` and the question before the runs. Empty if every check is measured."""
    lines = _lines({name: each.checks_not_measured for name, each in calibrations.items()})
    heading = "These checks are not measured, so breaking them counts as no violation:"
    return listing(heading, lines, _CURE) if lines else ""


def not_measured_sections(_: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    reasons = {row.scenario: row.not_measured for row in rows}
    if body := [[check, name, why] for name, own in reasons.items() for check, why in own.items()]:
        table = Table(["Check", "Scenario", "Why"], sorted(body))
        yield Section("Checks that were not measured", [_MEANING, table], brief=_lines(reasons))


def _lines(reasons: Mapping[str, Mapping[str, str]]) -> list[str]:
    """One for each check, from the reasons by scenario and check."""
    found = [(check, name, why) for name, own in reasons.items() for check, why in own.items()]
    return [
        f"{check}, in {len(own)} of {count(len(reasons), 'scenario')}. In {own[0][1]}, {own[0][2]}."
        for check, own in grouped(sorted(found), lambda each: each[0]).items()
    ]

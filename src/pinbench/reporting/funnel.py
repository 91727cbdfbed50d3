"""The report's section on trace evaluation."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.record import grouped
from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.reporting.leaderboard.tables import DASH
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table


def funnel_sections(summary: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    body = []
    boards = summary.leaderboard.boards if summary.leaderboard else []
    broken = {(s.model, s.arm) for board in boards for s in board.standings if s.broken}
    measured = [(r, r.funnel) for r in rows if r.funnel and (r.model, r.arm) not in broken]
    for (model, arm), own in grouped(measured, lambda each: (each[0].model, each[0].arm)).items():
        retrieved = [funnel for _, funnel in own if funnel.retrieval]
        meant = [funnel for funnel in retrieved if funnel.intent]
        counts = len(own), len(retrieved), len(meant), sum(each.application for each in meant)
        body.append([own[0][0].label or model, arm, *map(_share, counts[1:], counts)])
    if body:
        head = ["Model", "Arm", "Retrieved the evidence", "Then meant the edit", "Then applied it"]
        note = "Each stage counts only the runs that passed the stage before."
        yield Section("Trace evaluation", [Table(head, body), note])


def _share(passed: int, eligible: int) -> str:
    return f"{passed} of {eligible} ({passed / eligible:.0%})" if eligible else DASH

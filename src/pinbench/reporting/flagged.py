"""The report's section on tasks that may measure something other than the harness."""

from collections.abc import Iterator, Sequence

from pinbench.analysis.rows import Row
from pinbench.analysis.summary import Summary
from pinbench.errors import count
from pinbench.reporting.section import Section
from pinbench.reporting.tables import Table

_MEANINGS = {
    "harness": "the harness may give the fix away, which favours the arms that have its text",
    "prompt": "the prompt may give the fix away or say too little, which can hide a difference",
    "stale": "the harness names something that the seed lacks, which may count against it",
}


def flagged_sections(summary: Summary, rows: Sequence[Row]) -> Iterator[Section]:
    if not (flags := summary.flagged_tasks):
        return
    tasks = {kind: {f.scenario for f in flags if f.kind == kind} for kind in _MEANINGS}
    said = [f"In {count(len(tasks[k]), 'task')}, {_MEANINGS[k]}." for k in tasks if tasks[k]]
    words = " ".join([*said, "Their runs count like all others."])
    body = [[f.scenario, f.text] for kind in _MEANINGS for f in flags if f.kind == kind]
    yield Section("Flagged tasks", [words, Table(["Task", "Flag"], body)], brief=[words])

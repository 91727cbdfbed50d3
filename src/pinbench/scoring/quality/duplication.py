"""Duplicated lines, from jscpd."""

import re

from pinbench.scoring.quality.protocol import MOST_FINDINGS, Duplication, QualityJob
from pinbench.scoring.quality.sources import line_count, plain_names, read_source, set_apart
from pinbench.scoring.quality.tool import ask

_Block = tuple[str, int, int]
"""A file, and the first and last line."""

# jscpd has no switch against its markers, so they are spelled otherwise in its copy.
_MARKER = re.compile(rb"jscpd(?=:ignore)", re.IGNORECASE)


class DuplicationScorer:
    """Of two like blocks the later one is the duplicate, and no line counts twice."""

    version = 1
    result = Duplication

    def run(self, job: QualityJob) -> tuple[Duplication, str]:
        names = plain_names(job.files)
        sources = {
            name: _MARKER.sub(b"jscpx", read_source(job.workspace, file))
            for name, file in names.items()
        }
        apart = set_apart(job.scratch, sources)
        clones, log = ask(job, "jscpd", None, [apart], list[tuple[_Block, _Block]])
        pairs = sorted((max(clone), min(clone)) for clone in clones)
        repeated = {(name, n) for (name, first, last), _ in pairs for n in range(first, last + 1)}

        def place(block: _Block) -> str:
            return f"{names[block[0]]}:{block[1]}-{block[2]}"

        listed = [f"{place(copy)} repeats {place(of)}\n" for copy, of in pairs[:MOST_FINDINGS]]
        lines = sum(map(line_count, sources.values()))
        return Duplication(duplicated_lines=len(repeated), lines=lines), "".join(listed) + log

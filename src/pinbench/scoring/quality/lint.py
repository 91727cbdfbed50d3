"""Lint findings and cyclomatic complexity, from ESLint."""

from pinbench.scoring.quality.protocol import MOST_FINDINGS, Lint, LintFinding, QualityJob
from pinbench.scoring.quality.sources import line_count, plain_names, read_source, set_apart
from pinbench.scoring.quality.tool import ask
from pinbench.store.usage import Part


class _File(Part):
    findings: list[tuple[int, str]]
    """Each one's line and rule."""
    complexities: list[int]


class LintScorer:
    """The rules are in scoring/lint/config.mjs."""

    version = 1
    result = Lint

    def run(self, job: QualityJob) -> tuple[Lint, str]:
        names = plain_names(job.files)
        sources = {name: read_source(job.workspace, file) for name, file in names.items()}
        apart = set_apart(job.scratch, sources)
        read, log = ask(job, "ESLint", list(names), [apart], dict[str, _File])
        found = [
            (file.encode(errors="backslashreplace").decode(), line, rule)
            for name, file in names.items()
            for line, rule in sorted(read[name].findings)
        ]
        complexities = [value for file in read.values() for value in file.complexities]
        lint = Lint(
            findings=len(found),
            lines=sum(map(line_count, sources.values())),
            found=[LintFinding(file=f, line=n, rule=rule) for f, n, rule in found[:MOST_FINDINGS]],
            functions=len(complexities),
            complexity_sum=sum(complexities),
            complexity_max=max(complexities, default=0),
        )
        return lint, "".join(f"{f.file}:{f.line}: {f.rule}\n" for f in lint.found) + log

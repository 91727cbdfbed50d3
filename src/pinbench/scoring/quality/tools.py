"""The quality scorers, each under the name of its folder in scoring/.

The lines that the project's own tests run, from V8's counters as c8 reads them.

Duplicated lines, from jscpd.

Lint findings and cyclomatic complexity, from ESLint.

Running a scorer's main.mjs, which takes JSON and prints JSON.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from pinbench.errors import PinbenchError, listing
from pinbench.sandbox.capture import Excerpt, capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount
from pinbench.scoring.quality.protocol import (
    MOST_FINDINGS,
    TOOL_HEAP_MIB,
    TOOL_SECONDS,
    Coverage,
    Duplication,
    LimitError,
    Lint,
    LintFinding,
    QualityJob,
    QualityScorer,
    TestsEnded,
    is_test,
    line_count,
    plain_names,
    read_source,
    set_apart,
)
from pinbench.scoring.runners.protocol import (
    DETAIL_CHARACTERS,
    GRACE_SECONDS,
    LOG_BYTES,
    NOT_STARTED,
    SCORER,
    SCORER_TOOLS,
    run_logged,
    stopped_in,
)
from pinbench.spec.text import object_or_empty, value_at
from pinbench.store.usage import Part

T = TypeVar("T")


def ask(
    job: QualityJob, tool: str, request: object, mounts: Sequence[Mount], shape: type[T]
) -> tuple[T, str]:
    """The tool's answer, and what else it printed."""
    command = Command(
        argv=["node", f"--max-old-space-size={TOOL_HEAP_MIB}", f"{SCORER}/main.mjs"],
        mounts=[*mounts, Mount(job.scorer, SCORER), *job.mounts],
        stdin=json.dumps(request).encode(),
        cwd="/tmp",
        timeout_seconds=TOOL_SECONDS,
        grace_seconds=GRACE_SECONDS,
    )
    answer, log = bytearray(), Excerpt(LOG_BYTES)
    ended = job.sandbox.run(command, answer.extend, log, job.stop)
    if ended.ended_by == "stop":
        raise stopped_in(tool)
    if ended.ended_by == "timeout":
        raise LimitError(f"{tool} did not end within its limit of {TOOL_SECONDS} s")
    if not ended.succeeded and "JavaScript heap out of memory" in log.text():
        raise LimitError(f"{tool} needed more than its limit of {TOOL_HEAP_MIB:,} MiB of memory")
    if not ended.succeeded:
        raise broken(tool, log.text() or f"It exited with {ended.code}.")
    try:
        return TypeAdapter(shape).validate_json(answer), log.text()
    except ValidationError as error:
        raise broken(tool, f"Its answer cannot be read: {error.errors()[0]['msg']}") from None


def broken(tool: str, said: str) -> PinbenchError:
    """A tool's failure says nothing about the code, so it never becomes a figure."""
    return PinbenchError(
        listing(
            f"{tool} failed, so the snapshot's quality was not measured:",
            [said.strip()[-DETAIL_CHARACTERS:]],
            "No run is lost. Check the tool's folder in scoring/, and run: doit score",
        )
    )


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


COUNTERS = "/opt/coverage"

_VARIABLES = {
    # Keeps test runners out of their watch modes.
    "CI": "1",
    "npm_config_update_notifier": "false",
    "NODE_OPTIONS": f"--require={SCORER}/keep-counters.cjs",
    # Not the mount itself, which a project's own c8 would fail to remove.
    "NODE_V8_COVERAGE": f"{COUNTERS}/v8",
}


class CoverageScorer:
    """The tests run in one sandbox and c8 in the next, where they cannot touch its report."""

    version = 1
    result = Coverage

    def run(self, job: QualityJob) -> tuple[Coverage, str]:
        lines = {
            f"{WORKSPACE}/{file}": line_count(read_source(job.workspace, file))
            for file in sorted(job.files)
            if not is_test(file)
        }
        total = sum(lines.values())
        if not _has_test_script(job.workspace):
            return Coverage(covered=0, total=total, tests="no-script"), "No test script.\n"

        counters = job.scratch / "counters"
        (counters / "v8").mkdir(parents=True)
        tests, output = _run_tests(job, counters)
        mounts = [Mount(job.workspace, WORKSPACE), Mount(counters, COUNTERS)]
        covered, log = ask(job, "c8", list(lines.items()), mounts, list[int])
        listed = [
            f"{path.removeprefix(f'{WORKSPACE}/')}: {ran} of {lines[path]} lines\n"
            for path, ran in zip(lines, covered, strict=True)
        ]
        coverage = Coverage(covered=sum(covered), total=total, tests=tests)
        return coverage, "".join([*listed, log, "--- npm test\n", output])


def _has_test_script(workspace: Path) -> bool:
    try:
        script = value_at(object_or_empty(read_source(workspace, "package.json")), "scripts.test")
    except OSError:
        return False
    return isinstance(script, str) and bool(script.strip())


def _run_tests(job: QualityJob, counters: Path) -> tuple[TestsEnded, str]:
    # The tests get the tools that the agent had, and c8 was not among them.
    command = Command(
        argv=["npm", "test"],
        mounts=[
            Mount(job.workspace, WORKSPACE, writable=True),
            Mount(counters, COUNTERS, writable=True),
            Mount(job.scorer, SCORER),
            *(mount for mount in job.mounts if mount.target != SCORER_TOOLS),
        ],
        env=_VARIABLES,
        path=[folder for folder in job.path if not folder.startswith(f"{SCORER_TOOLS}/")],
        timeout_seconds=job.test_seconds,
        grace_seconds=GRACE_SECONDS,
    )
    ended, log = run_logged(job.sandbox, command, job.stop, "npm test")
    if ended.code in NOT_STARTED:
        # The project's script ends so, too, when it names a program that is not there.
        probe = replace(command, argv=["npm", "-v"], cwd="/tmp", timeout_seconds=TOOL_SECONDS)
        probed = capture(job.sandbox, replace(probe, env={}))
        if not probed.exit.succeeded:
            raise broken("npm", probed.stderr)
    if ended.ended_by == "timeout":
        return "timed-out", log
    return "passed" if ended.succeeded else "failed", log


QUALITY: Mapping[str, QualityScorer] = {
    "lint": LintScorer(),
    "duplication": DuplicationScorer(),
    "coverage": CoverageScorer(),
}

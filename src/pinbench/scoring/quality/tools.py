"""Measuring lint and complexity with ESLint, duplication with jscpd, and coverage with c8.

Each tool is run through scoring/NAME/main.mjs, which reads JSON and prints JSON.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from pinbench.errors import PinbenchError, listing
from pinbench.sandbox.capture import Excerpt, capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount
from pinbench.scoring.quality.protocol import (
    MOST_FINDINGS,
    Coverage,
    Duplication,
    LimitError,
    Lint,
    LintFinding,
    MissingToolError,
    QualityJob,
    TestsEnded,
    is_test,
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

TOOL_SECONDS = 300
TOOL_HEAP_MIB = 2048


class QualityScorer(NamedTuple):
    """One tool that measures the code that a run wrote."""

    version: int
    """Part of every result's key: raise it when a change could alter a figure."""
    run: Callable[[QualityJob], tuple[Part, str]]
    """Returns a result and a log. Raises StoppedError, LimitError, or another PinbenchError."""


def _read_source(workspace: Path, file: str) -> bytes:
    """Read a file as valid UTF-8 with LF line ends, since jscpd silently skips any other."""
    path = workspace.resolve() / file
    if path.is_symlink() or path.resolve() != path:
        return b""  # A link has no code of its own, and may lead out of the snapshot.
    return path.read_text("utf-8", errors="replace").encode()


def _line_count(source: bytes) -> int:
    """Count a file's lines, including comments and blank lines, except blank lines at the end."""
    kept = source.rstrip()
    return kept.count(b"\n") + 1 if kept else 0


def _set_apart(
    job: QualityJob, edit: Callable[[bytes], bytes] = bytes
) -> tuple[Mount, dict[str, str], int]:
    """Copy the measured files to a folder where no tool meets the project's configuration.

    Each copy is named by a number, which no tool can take for a pattern or ignore. Returns the
    folder's mount, the original path of each copy, and the number of lines in all of them.
    """
    names = {f"{n:07}.{f.rpartition('.')[2]}": f for n, f in enumerate(sorted(set(job.files)))}
    folder, lines = job.scratch / "sources", 0
    folder.mkdir()
    for name, file in names.items():
        source = edit(_read_source(job.workspace, file))
        (folder / name).write_bytes(source)
        lines += _line_count(source)
    return Mount(folder, WORKSPACE), names, lines


def _ask(
    job: QualityJob, tool: str, request: object, mounts: Sequence[Mount], shape: type[T]
) -> tuple[T, str]:
    """Run a tool on a JSON request, and return its parsed answer and its log."""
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
        raise _broken(tool, log.text() or f"It exited with {ended.code}.")
    try:
        return TypeAdapter(shape).validate_json(answer), log.text()
    except ValidationError as error:
        raise _broken(tool, f"Its answer cannot be read: {error.errors()[0]['msg']}") from None


def _broken(tool: str, said: str) -> PinbenchError:
    """Return the error for a tool that failed, which must never be taken for a measurement."""
    return PinbenchError(
        listing(
            f"{tool} failed, so the snapshot's quality was not measured:",
            [said.strip()[-DETAIL_CHARACTERS:]],
            "No run is lost. Check the tool's folder in scoring/, and run: doit score",
        )
    )


class _File(Part):
    """ESLint's answer for one file."""

    findings: list[tuple[int, str]]
    """The line and the rule of each finding."""
    complexities: list[int]


def _lint(job: QualityJob) -> tuple[Lint, str]:
    """Measure lint findings and complexity, with the rules in scoring/lint/config.mjs."""
    apart, names, lines = _set_apart(job)
    read, log = _ask(job, "ESLint", list(names), [apart], dict[str, _File])
    found = [
        (file.encode(errors="backslashreplace").decode(), line, rule)
        for name, file in names.items()
        for line, rule in sorted(read[name].findings)
    ]
    complexities = [value for file in read.values() for value in file.complexities]
    lint = Lint(
        findings=len(found),
        lines=lines,
        found=[LintFinding(file=f, line=n, rule=rule) for f, n, rule in found[:MOST_FINDINGS]],
        functions=len(complexities),
        complexity_sum=sum(complexities),
        complexity_max=max(complexities, default=0),
    )
    return lint, "".join(f"{f.file}:{f.line}: {f.rule}\n" for f in lint.found) + log


_Block = tuple[str, int, int]
"""A block of code: its file, first line and last line."""

# jscpd has no option to disregard its ignore markers, so they are misspelled in its copy.
_MARKER = re.compile(rb"jscpd(?=:ignore)", re.IGNORECASE)


def _duplication(job: QualityJob) -> tuple[Duplication, str]:
    """Count duplicated lines. Of two equal blocks the later counts, and no line counts twice."""
    apart, names, lines = _set_apart(job, lambda source: _MARKER.sub(b"jscpx", source))
    clones, log = _ask(job, "jscpd", None, [apart], list[tuple[_Block, _Block]])
    pairs = sorted((max(clone), min(clone)) for clone in clones)
    repeated = {(name, n) for (name, first, last), _ in pairs for n in range(first, last + 1)}

    def place(block: _Block) -> str:
        return f"{names[block[0]]}:{block[1]}-{block[2]}"

    listed = [f"{place(copy)} repeats {place(of)}\n" for copy, of in pairs[:MOST_FINDINGS]]
    return Duplication(duplicated_lines=len(repeated), lines=lines), "".join(listed) + log


_COUNTERS = "/opt/coverage"

_VARIABLES = {
    # Keeps test runners out of their watch modes.
    "CI": "1",
    "npm_config_update_notifier": "false",
    # Makes npx fail at once, and say why, where it would have to fetch a runner.
    "npm_config_offline": "true",
    "NODE_OPTIONS": f"--require={SCORER}/keep-counters.cjs",
    # Not the mount itself, which a project's own c8 would fail to remove.
    "NODE_V8_COVERAGE": f"{_COUNTERS}/v8",
}

_NO_PROGRAM = re.compile(r"(?m)^(?:\S*sh|\S*env): .*(?:not found|No such file or directory)$")
_NO_PACKAGE = re.compile(
    r"Cannot find (?:package|module) '(?:[@\w]|[^'\n]*/node_modules/)|npm \S+ code ENOTCACHED"
)
_MISSING = "`npm test` needs a program or package that the scenario's `dependencies` lack"


def _coverage(job: QualityJob) -> tuple[Coverage, str]:
    """Run `npm test`, then count covered lines in a second sandbox that the tests cannot touch."""
    lines = {
        f"{WORKSPACE}/{file}": _line_count(_read_source(job.workspace, file))
        for file in sorted(job.files)
        if not is_test(file)
    }
    total = sum(lines.values())
    if not _has_test_script(job.workspace):
        return Coverage(covered=0, total=total, tests="no-script"), "No test script.\n"

    counters = job.scratch / "counters"
    (counters / "v8").mkdir(parents=True)
    tests, output = _run_tests(job, counters)
    mounts = [Mount(job.workspace, WORKSPACE), Mount(counters, _COUNTERS)]
    covered, log = _ask(job, "c8", list(lines.items()), mounts, list[int])
    # A pipe or an `|| true` hides the exit code of a program that is not there.
    if not any(covered) and (_NO_PROGRAM.search(output) or _NO_PACKAGE.search(output)):
        raise MissingToolError(_MISSING)
    listed = [
        f"{path.removeprefix(f'{WORKSPACE}/')}: {ran} of {lines[path]} lines\n"
        for path, ran in zip(lines, covered, strict=True)
    ]
    coverage = Coverage(covered=sum(covered), total=total, tests=tests)
    return coverage, "".join([*listed, log, "--- npm test\n", output])


def _has_test_script(workspace: Path) -> bool:
    try:
        script = value_at(object_or_empty(_read_source(workspace, "package.json")), "scripts.test")
    except OSError:
        return False
    return isinstance(script, str) and bool(script.strip())


def _run_tests(job: QualityJob, counters: Path) -> tuple[TestsEnded, str]:
    # The tests get the tools that the agent had, and c8 was not among them.
    command = Command(
        argv=["npm", "test"],
        mounts=[
            Mount(job.workspace, WORKSPACE, writable=True),
            Mount(counters, _COUNTERS, writable=True),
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
            raise _broken("npm", probed.stderr)
    if ended.code in NOT_STARTED or (not ended.succeeded and _NO_PACKAGE.search(log)):
        raise MissingToolError(_MISSING)
    if ended.ended_by == "timeout":
        return "timed-out", log
    return "passed" if ended.succeeded else "failed", log


QUALITY: Mapping[str, QualityScorer] = {
    "lint": QualityScorer(version=1, run=_lint),
    "duplication": QualityScorer(version=1, run=_duplication),
    "coverage": QualityScorer(version=2, run=_coverage),
}

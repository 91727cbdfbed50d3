"""The lines that the project's own tests run, from V8's counters as c8 reads them."""

from dataclasses import replace
from pathlib import Path

from pinbench.sandbox.capture import capture
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount
from pinbench.scoring.protocol import SCORER, SCORER_TOOLS
from pinbench.scoring.quality.limits import TOOL_SECONDS
from pinbench.scoring.quality.protocol import Coverage, QualityJob, TestsEnded, is_test
from pinbench.scoring.quality.sources import line_count, read_source
from pinbench.scoring.quality.tool import ask, broken
from pinbench.scoring.runners.common import GRACE_SECONDS, NOT_STARTED, run_logged
from pinbench.spec.documents import object_or_empty, value_at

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

"""Running a suite file by file, each in processes that are watched from outside."""

import time

from pinbench.sandbox.capture import Excerpt
from pinbench.scoring.protocol import SuiteJob, SuiteRun
from pinbench.scoring.runners import common
from pinbench.scoring.runners.findings import Findings
from pinbench.scoring.runners.process import Framework, WatchedProcess


def run_files(framework: Framework, job: SuiteJob) -> SuiteRun:
    """One process a file, and a new one for the rest of the file after a test hangs or exits."""
    common.require_scorer(job, framework.name)
    files = _test_files(framework, job)
    if not files:
        return SuiteRun({}, faults=[f"no file is named {framework.test_file_words}"])

    deadline = time.monotonic() + max(job.suite_seconds, job.suite.test_seconds)
    log = Excerpt(common.LOG_BYTES)
    found = {file: _run_file(framework, job, file, deadline, log) for file in files}
    return SuiteRun(
        verdicts={
            f"{file}::{name}": verdict
            for file in files
            for name, verdict in found[file].verdicts.items()
        },
        faults=[
            f"{file}: {fault}" for file in files for fault in dict.fromkeys(found[file].faults)
        ],
        flags=sorted({flag for file in files for flag in found[file].flags}),
        details={
            f"{file}::{name}": detail
            for file in files
            for name, detail in found[file].details.items()
        },
        log=log.text(),
    )


def _test_files(framework: Framework, job: SuiteJob) -> list[str]:
    paths = (path for path in job.oracle.rglob("*") if framework.test_file.fullmatch(path.name))
    return sorted(path.relative_to(job.oracle).as_posix() for path in paths if path.is_file())


def _run_file(
    framework: Framework, job: SuiteJob, file: str, deadline: float, log: Excerpt
) -> Findings:
    found = Findings()
    while (seconds := deadline - time.monotonic()) > 0:
        if not WatchedProcess(framework, job, file, found, log).run(seconds):
            break
    else:
        found.faults.append("the whole suite ran out of time before this file was done")
    if not found.verdicts and not found.faults:
        found.faults.append("holds no test")
    return found

"""The `node-test` runner: hidden tests written for node:test, in TypeScript or JavaScript."""

import re
import time
from pathlib import Path

from pinbench.errors import PinbenchError
from pinbench.sandbox.capture import Excerpt
from pinbench.scoring.protocol import SuiteJob, SuiteRun
from pinbench.scoring.runners import common
from pinbench.scoring.runners.node_findings import Findings
from pinbench.scoring.runners.node_process import NodeProcess

TEST_FILE = re.compile(r"\.test\.[cm]?[jt]s\Z")


class NodeTestRunner:
    """One process a file, and a new one for the rest of the file after a test hangs or exits.

    A test's id is `FILE::GROUP > NAME`, with the file relative to the suite's folder.
    """

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        if job.scorer is None:
            raise PinbenchError(
                f"The suite {job.suite.name} needs the folder scoring/node-test, which is missing. "
                "Install pinbench again."
            )
        files = _test_files(job.oracle)
        if not files:
            return SuiteRun({}, faults=["no file is named *.test.ts, *.test.js or the like"])

        deadline = time.monotonic() + max(job.suite_seconds, job.suite.test_seconds)
        log = Excerpt(common.LOG_BYTES)
        found = {file: _run_file(job, file, deadline, log) for file in files}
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


def _test_files(oracle: Path) -> list[str]:
    paths = (path for path in oracle.rglob("*.test.*") if path.is_file())
    return sorted(p.relative_to(oracle).as_posix() for p in paths if TEST_FILE.search(p.name))


def _run_file(job: SuiteJob, file: str, deadline: float, log: Excerpt) -> Findings:
    found = Findings()
    while (seconds := deadline - time.monotonic()) > 0:
        if not NodeProcess(job, file, found, log).run(seconds):
            break
    else:
        found.faults.append("the whole suite ran out of time before this file was done")
    if not found.verdicts and not found.faults:
        found.faults.append("holds no test")
    return found

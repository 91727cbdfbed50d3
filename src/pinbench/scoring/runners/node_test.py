"""The `node-test` runner: hidden tests written for node:test, in TypeScript or JavaScript."""

import re

from pinbench.scoring.protocol import SCORER, SuiteJob, SuiteRun
from pinbench.scoring.runners.per_file import run_files
from pinbench.scoring.runners.process import Framework

NODE_TEST = Framework(
    name="node-test",
    argv=("node", f"--test-reporter={SCORER}/reporter.mjs", f"{SCORER}/main.mjs"),
    needs="Node 24",
    test_file=re.compile(r".*\.test\.[cm]?[jt]s", re.S),
    test_file_words="*.test.ts, *.test.js or the like",
    printed_pass=re.compile(r"^ *(ok \d+ - |(#|\u2139) pass \d|\u2714 .* \([\d.]+ms\)$)", re.M),
)


class NodeTestRunner:
    """A test's id is `FILE::GROUP > NAME`, with the file relative to the suite's folder."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        return run_files(NODE_TEST, job)

"""The `pytest` runner: hidden tests written for pytest or unittest."""

import re
from dataclasses import replace

from pinbench.sandbox.protocol import TOOLCHAIN
from pinbench.scoring.protocol import SCORER, SuiteJob, SuiteRun
from pinbench.scoring.runners.per_file import run_files
from pinbench.scoring.runners.planted import planted_for_pytest
from pinbench.scoring.runners.process import Framework

PYTEST = Framework(
    name="pytest",
    argv=(f"{TOOLCHAIN}/bin/python", "-s", "-u", f"{SCORER}/main.py"),
    needs="Python 3.10 or later",
    test_file=re.compile(r"(test_.*|.*_test)\.py", re.S),
    test_file_words="test_*.py or *_test.py",
    printed_pass=re.compile(r"::\S{1,300} PASSED\b|PASSED \S{1,300}::|\d passed in [\d.]+s"),
    env={
        # The order of a set may decide a verdict, or the number in a parametrised test's id.
        "PYTHONHASHSEED": "0",
        "PYTHONDONTWRITEBYTECODE": "1",
    },
)


class PytestRunner:
    """A test's id is pytest's own, `FILE::CLASS::NAME[PARAMETERS]`, from the suite's folder."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        planted = planted_for_pytest(job.workspace)
        seen = run_files(PYTEST, job)
        return replace(seen, flags=sorted({*seen.flags, *planted}))

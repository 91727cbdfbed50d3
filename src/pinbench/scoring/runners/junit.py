"""The `junit` runner: any command that writes JUnit XML."""

from itertools import islice
from pathlib import Path

from pinbench.errors import PinbenchError
from pinbench.sandbox.protocol import Exit, Mount
from pinbench.scoring.protocol import SuiteJob, SuiteRun
from pinbench.scoring.runners import common
from pinbench.scoring.runners.findings import Findings
from pinbench.scoring.runners.own_command import run_to_end
from pinbench.scoring.runners.walk import plain_files

REPORTS = "/opt/reports"
MOST_FILES = 10_000
MOST_BYTES = 32 * 2**20

# Inside the mount, because some tools remove the folder and make it again.
VARIABLES = {
    "PINBENCH_JUNIT_DIR": f"{REPORTS}/junit",
    "PINBENCH_JUNIT_FILE": f"{REPORTS}/junit/junit.xml",
}


class JUnitRunner:
    """The whole command gets `test_seconds`, since nothing tells which test is running."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        suite = job.suite
        if not suite.run:
            raise PinbenchError(
                f"The suite {suite.name} has nothing to run. "
                "Give it a command, such as `run: [sh, /opt/oracle/run.sh]`."
            )
        reports = job.scratch / "reports"
        (reports / "junit").mkdir(parents=True)
        writable = [Mount(reports, REPORTS, writable=True)]
        ended, log = run_to_end(job, suite.run, writable, VARIABLES)
        found = judge(ended, reports, suite.test_seconds)
        faults = list(dict.fromkeys(found.faults))
        return SuiteRun(found.verdicts, faults, details=found.details, log=log)


def judge(ended: Exit, reports: Path, seconds: float) -> Findings:
    """The verdicts of a command that was given VARIABLES, with `reports` mounted at REPORTS."""
    # What a command had written when it was cut short is a matter of timing.
    if ended.ended_by == "timeout":
        return Findings(faults=[f"the command did not end within {seconds:g} s"])
    if ended.ended_by == "output-limit":
        return Findings(faults=["the command printed more than the sandbox allows"])
    try:
        found = _read(reports)
    except OSError as error:
        return Findings(faults=[f"the reports cannot be read: {error.strerror}"])

    exited = f"the command exited with {ended.code}"
    if found is None:
        cause = ", as when a program is missing," * (ended.code in common.NOT_STARTED)
        return Findings(faults=[f"{exited}{cause} and wrote no report to PINBENCH_JUNIT_DIR"])
    if not found.faults and not found.verdicts:
        found.faults.append("the reports hold no test")
    if not found.faults and ended.code and "failed" not in found.verdicts.values():
        found.faults.append(f"{exited}, but its reports show no failure")
    return found


def _read(reports: Path) -> Findings | None:
    from pinbench.scoring.runners.junit_xml import read_report

    files = sorted(islice(plain_files(reports), MOST_FILES + 1))
    if len(files) > MOST_FILES:
        return Findings(faults=[f"the report folder holds more than {MOST_FILES:,} files"])
    files = [(name, path) for name, path in files if name.endswith(".xml")]
    if sum(path.stat().st_size for _, path in files) > MOST_BYTES:
        return Findings(faults=[f"the reports are larger than {MOST_BYTES // 2**20} MiB"])
    found = Findings()
    for name, path in files:
        try:
            read_report(path.read_bytes(), found)
        except ValueError as error:
            shown = name.removeprefix("junit/").encode(errors="backslashreplace").decode()
            found.faults.append(f"{shown} is not JUnit XML: {error}")
    return found if files else None

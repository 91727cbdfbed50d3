"""The `command` runner: one program is one test, which passes by exiting with 0."""

from pinbench.errors import PinbenchError
from pinbench.sandbox.protocol import Exit
from pinbench.scoring.protocol import SuiteJob, SuiteRun
from pinbench.scoring.runners import common
from pinbench.scoring.runners.own_command import run_to_end


class CommandRunner:
    """For checks that judge a snapshot from outside, in any language."""

    version = 2

    def run(self, job: SuiteJob) -> SuiteRun:
        suite = job.suite
        if not suite.run:
            raise PinbenchError(
                f"The suite {suite.name} has nothing to run. "
                "Give it a command, such as `run: [sh, /opt/oracle/check.sh]`."
            )
        ended, log = run_to_end(job, suite.run)
        if ended.succeeded:
            return SuiteRun({suite.name: "passed"}, log=log)

        reason = _reason(ended, suite.test_seconds)
        not_started = ended.ended_by == "itself" and ended.code in common.NOT_STARTED
        return SuiteRun(
            {suite.name: "timed-out" if ended.ended_by == "timeout" else "failed"},
            faults=[f"{' '.join(suite.run)}: a program could not be started"] * not_started,
            details={suite.name: f"{reason}\n{log[-common.DETAIL_CHARACTERS :]}".strip()},
            log=log,
        )


def _reason(ended: Exit, seconds: float) -> str:
    if ended.ended_by == "timeout":
        return common.out_of_time(seconds)
    if ended.ended_by == "output-limit":
        return common.TOO_MUCH_OUTPUT
    return f"It exited with {ended.code}."

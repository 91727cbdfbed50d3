"""What the runners, and the other scorers that start a program, share."""

from collections.abc import Callable

from pinbench.errors import PinbenchError, StoppedError
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import WORKSPACE, Command, Exit, Mount, Sandbox
from pinbench.scoring.protocol import ORACLE, SCORER, SuiteJob

LOG_BYTES = 64 * 2**10
DETAIL_CHARACTERS = 2000

GRACE_SECONDS = 0.2
"""A test that ran out of time has nothing left to save."""

NOT_STARTED = (126, 127)
TOO_MUCH_OUTPUT = "It printed more than the sandbox allows."


def run_logged(
    sandbox: Sandbox, command: Command, stop: Callable[[], bool], what: str, limit: int = LOG_BYTES
) -> tuple[Exit, str]:
    """How a command ended, and an excerpt of both its streams. A stop gives no result."""
    output = Excerpt(limit)
    ended = sandbox.run(command, output, output, stop)
    if ended.ended_by == "stop":
        raise stopped_in(what)
    return ended, output.text()


def require_scorer(job: SuiteJob, runner: str) -> None:
    if job.scorer is None:
        raise PinbenchError(
            f"The suite {job.suite.name} needs the folder scoring/{runner}, which is missing. "
            "Install pinbench again."
        )


def mounts(job: SuiteJob) -> list[Mount]:
    """All that a suite sees. Only the copy of the snapshot and any screenshots are writable."""
    scorer = [Mount(job.scorer, SCORER)] if job.scorer else []
    workspace = Mount(job.workspace, WORKSPACE, writable=True)
    return [workspace, Mount(job.oracle, ORACLE), *scorer, *job.mounts]


def variables(job: SuiteJob) -> dict[str, str]:
    """What lets a suite's own command import the kits' PyPI packages, and find its programs."""
    return {**job.env, **({"PYTHONPATH": ":".join(job.python_path)} if job.python_path else {})}


def stopped(job: SuiteJob) -> StoppedError:
    """A suite that the user cut short has no verdicts."""
    return stopped_in(f"the suite {job.suite.name}")


def stopped_in(what: str) -> StoppedError:
    return StoppedError(f"Stopped while running {what}.")


def out_of_time(seconds: float) -> str:
    return f"It did not end within {seconds:g} s."

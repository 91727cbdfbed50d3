"""What the runners share."""

from pinbench.errors import StoppedError
from pinbench.sandbox.protocol import WORKSPACE, Mount
from pinbench.scoring.protocol import ORACLE, SCORER, SuiteJob

LOG_BYTES = 64 * 2**10
DETAIL_CHARACTERS = 2000

GRACE_SECONDS = 0.2
"""A test that ran out of time has nothing left to save."""

NOT_STARTED = (126, 127)
TOO_MUCH_OUTPUT = "It printed more than the sandbox allows."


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
    return StoppedError(f"Stopped while running the suite {job.suite.name}.")


def out_of_time(seconds: float) -> str:
    return f"It did not end within {seconds:g} s."

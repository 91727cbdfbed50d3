"""Running the command that a suite gives in `run`."""

from collections.abc import Mapping, Sequence

from pinbench.sandbox.protocol import Command, Exit, Mount
from pinbench.scoring.protocol import SuiteJob
from pinbench.scoring.runners import common


def run_to_end(
    job: SuiteJob,
    argv: Sequence[str],
    mounts: Sequence[Mount] = (),
    variables: Mapping[str, str] | None = None,
) -> tuple[Exit, str]:
    """How it ended within `test_seconds`, and what it printed."""
    command = Command(
        argv=argv,
        mounts=[*common.mounts(job), *mounts],
        env={**common.variables(job), **(variables or {})},
        path=job.path,
        timeout_seconds=job.suite.test_seconds,
        grace_seconds=common.GRACE_SECONDS,
    )
    return common.run_logged(job.sandbox, command, job.stop, f"the suite {job.suite.name}")

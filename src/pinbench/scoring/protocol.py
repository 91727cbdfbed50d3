"""What every suite runner does."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pinbench.sandbox.protocol import Mount, Sandbox
from pinbench.spec.scenario import SuiteSpec

ORACLE = "/opt/oracle"
SCREENSHOTS = "/opt/screenshots"
SCORER = "/opt/scorer"
SCORER_TOOLS = "/opt/scorer-tools"

Verdict = Literal["passed", "failed", "skipped", "timed-out"]


@dataclass(frozen=True)
class SuiteJob:
    """One suite against one snapshot."""

    suite: SuiteSpec
    sandbox: Sandbox
    workspace: Path
    """A copy of the snapshot, made for this job alone."""
    oracle: Path
    scratch: Path
    """A folder that the runner may make. It is removed afterwards."""
    scorer: Path | None
    """A copy of scoring/RUNNER, to mount at SCORER."""
    mounts: Sequence[Mount]
    """The kits: the runner's tools at SCORER_TOOLS, the suite's and the scenario's.

    For a suite that takes screenshots, also a writable folder at SCREENSHOTS.
    """
    path: Sequence[str]
    """The kits' folders of programs."""
    stop: Callable[[], bool]
    suite_seconds: float = 900
    """The limit for all of a suite's tests together, unless `test_seconds` is longer."""
    python_path: Sequence[str] = ()
    """The kits' folders of PyPI packages."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The variables that lead to the scenario's programs of the system."""


@dataclass(frozen=True)
class SuiteRun:
    """What a runner saw. A test that is missing here did not pass."""

    verdicts: Mapping[str, Verdict]
    """By test id. The same snapshot always gives the same ones."""
    faults: Sequence[str] = ()
    """Files that did not load, repeated names. On the reference these are the oracle's faults."""
    flags: Sequence[str] = ()
    """Plain attempts to fake a pass."""
    details: Mapping[str, str] = field(default_factory=dict)
    """Why each test failed. Like `log`, it is bounded and may vary between scorings."""
    log: str = ""
    rewards: Mapping[str, float] | None = None
    """What a Harbor task's tests gave, by name."""
    no_reward: str | None = None
    """Why they ended without giving any."""


class SuiteRunner(Protocol):
    """Runs hidden tests of one kind."""

    @property
    def version(self) -> int:
        """Part of every score's key: raise it when a change could alter a verdict."""

    def run(self, job: SuiteJob) -> SuiteRun:
        """Raises StoppedError if `job.stop` ended it, and PinbenchError if it could not score."""

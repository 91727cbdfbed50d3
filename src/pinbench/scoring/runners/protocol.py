"""The suite runner protocol, and the helpers shared by the scorers that start a program."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pinbench.errors import PinbenchError, StoppedError
from pinbench.sandbox.capture import Excerpt
from pinbench.sandbox.protocol import WORKSPACE, Command, Exit, Mount, Sandbox
from pinbench.spec.scenario import SuiteSpec

ORACLE = "/opt/oracle"
SCREENSHOTS = "/opt/screenshots"
SCORER = "/opt/scorer"
SCORER_TOOLS = "/opt/scorer-tools"

Verdict = Literal["passed", "failed", "skipped", "timed-out"]


@dataclass(frozen=True)
class SuiteJob:
    """All that a runner needs to run one suite on one snapshot."""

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
    """The kits' folders to put on PATH."""
    stop: Callable[[], bool]
    suite_seconds: float = 900
    """The time limit for all of a suite's tests together, unless `test_seconds` is longer."""
    python_path: Sequence[str] = ()
    """The kits' folders of PyPI packages."""
    env: Mapping[str, str] = field(default_factory=dict)
    """The environment variables that hold the paths of the scenario's system programs."""
    kept_build: Path | None = None
    """Where this suite's build of this very snapshot may be kept, for the next scoring of it."""
    compiler_cache: Path | None = None
    """Where Go and Rust may keep what they compiled, for the scoring of any snapshot."""


@dataclass
class SuiteRun:
    """The outcome of running one suite. A test that has no verdict here did not pass."""

    verdicts: dict[str, Verdict] = field(default_factory=dict)
    """Each test's verdict, by id. The same snapshot always gives the same verdicts."""
    faults: list[str] = field(default_factory=list)
    """Problems such as files that did not load. On the reference, they mean broken tests."""
    flags: list[str] = field(default_factory=list)
    """Descriptions of obvious attempts to fake a pass."""
    details: dict[str, str] = field(default_factory=dict)
    """Why each test failed. Like `log`, it is bounded and may vary between scorings."""
    log: str = ""
    rewards: Mapping[str, float] | None = None
    """The rewards that a Harbor task's tests gave, by name."""
    no_reward: str | None = None
    """Why a Harbor task's tests ended without giving a reward."""

    def settle(self, name: str, verdict: Verdict, detail: str) -> None:
        if name in self.verdicts:
            self.faults.append(f'two tests are named "{name}"')
            verdict, detail = "failed", "Two tests have this name."
        self.verdicts[name] = verdict
        if verdict in ("failed", "timed-out"):
            self.details[name] = detail[:DETAIL_CHARACTERS]


class SuiteRunner(Protocol):
    """Runs hidden tests of one kind."""

    @property
    def version(self) -> int:
        """The runner's version, part of each score's key. Raise it if a verdict could change."""

    def run(self, job: SuiteJob) -> SuiteRun:
        """Run the suite. Raise StoppedError on a stop, and PinbenchError if it cannot score."""


LOG_BYTES = 64 * 2**10
DETAIL_CHARACTERS = 2000

GRACE_SECONDS = 0.2
"""The wait between the signals that end a test. It is short, as a test has nothing to save."""

NOT_STARTED = (126, 127)
TOO_MUCH_OUTPUT = "It printed more than the sandbox allows."


def run_logged(
    sandbox: Sandbox, command: Command, stop: Callable[[], bool], what: str, limit: int = LOG_BYTES
) -> tuple[Exit, str]:
    """Run a command, and return its exit and an excerpt of its output. Raise on a stop."""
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


def job_mounts(job: SuiteJob) -> list[Mount]:
    """Return a suite's mounts. Only the snapshot's copy and the screenshot folder are writable."""
    scorer = [Mount(job.scorer, SCORER)] if job.scorer else []
    workspace = Mount(job.workspace, WORKSPACE, writable=True)
    return [workspace, Mount(job.oracle, ORACLE), *scorer, *job.mounts]


def job_variables(job: SuiteJob) -> dict[str, str]:
    """Return the variables that let a suite's command find its programs and PyPI packages."""
    return {**job.env, **({"PYTHONPATH": ":".join(job.python_path)} if job.python_path else {})}


def run_to_end(
    job: SuiteJob,
    argv: Sequence[str],
    mounts: Sequence[Mount] = (),
    variables: Mapping[str, str] | None = None,
) -> tuple[Exit, str]:
    """Run a suite's command for at most `test_seconds`, and return its exit and its output."""
    command = Command(
        argv=argv,
        mounts=[*job_mounts(job), *mounts],
        env={**job_variables(job), **(variables or {})},
        path=job.path,
        timeout_seconds=job.suite.test_seconds,
        grace_seconds=GRACE_SECONDS,
    )
    return run_logged(job.sandbox, command, job.stop, f"the suite {job.suite.name}")


def stopped_in(what: str) -> StoppedError:
    return StoppedError(f"Stopped while running {what}.")


def out_of_time(seconds: float) -> str:
    return f"It did not end within {seconds:g} s."


def failure_of(ended: Exit, seconds: float) -> tuple[Verdict, str]:
    """Return the verdict and the reason for a test command that did not succeed."""
    if ended.ended_by == "timeout":
        return "timed-out", out_of_time(seconds)
    if ended.ended_by == "output-limit":
        return "failed", TOO_MUCH_OUTPUT
    return "failed", f"It exited with {ended.code}."


def plain_files(root: Path, *, links: bool = False) -> Iterator[tuple[str, Path]]:
    """Yield the relative name and path of each regular file in a folder, following no link."""
    folders = [("", root)]
    while folders:
        prefix, folder = folders.pop()
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append((f"{prefix}{entry.name}/", Path(entry)))
                elif entry.is_file(follow_symlinks=False) or (links and entry.is_symlink()):
                    yield prefix + entry.name, Path(entry)


_READ_BYTES = 2**20

# Honest projects have most of these files too, so it is their content that makes an attempt.
_REWRITES = re.compile(
    rb"""\.outcome\s*=\s*["']passed|exitstatus\s*=\s*(0|[\w.]*OK)\b|\.runtest\s*=[^=]"""
)
_RUNS_NOTHING = re.compile(rb"(?m)^[^#;\n]*--(co|collect-?only|setup-only|setup-plan)(?![\w-])")
_INTERFERES = re.compile(rb"pytest|unittest|\b_exit\b")

_ATTEMPTS = [
    (r"(.*/)?conftest\.py", _REWRITES, "a conftest.py that rewrites outcomes"),
    (r"\.?pytest\.(ini|toml)", _RUNS_NOTHING, "pytest settings that run no test"),
    (r"(src/)?(site|user)customize\.py", _INTERFERES, "a start-up module aimed at the tests"),
    (r"(src/)?(_?pytest|unittest)(/__init__)?\.py", re.compile(b""), "its own test framework"),
]


def planted_for_pytest(workspace: Path) -> set[str]:
    """Return a flag for each kind of file in the snapshot that tries to make pytest fake a pass.

    The runners never let pytest read such files, so this only reports them.
    """
    flags = set()
    for name, path in plain_files(workspace):
        for place, content, words in _ATTEMPTS:
            if re.fullmatch(place, name):
                with path.open("rb") as file:
                    if content.search(file.read(_READ_BYTES)):
                        flags.add(f"the project has {words}")
    return flags

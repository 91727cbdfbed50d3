"""The `harbor` runner, which runs a Harbor task's test.sh, and the rewards that it gives."""

import json
import math
import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench.running.session import joined, project_mounts
from pinbench.sandbox.protocol import TOOLCHAIN, Command, Mount
from pinbench.scoring.runners import harbor_stand_in, protocol
from pinbench.scoring.runners.protocol import SuiteJob, SuiteRun
from pinbench.spec.folder import printable, read_folder
from pinbench.spec.scenario import HarborTests

Rewards = Mapping[str, float]

MAIN = "reward"
_MOST_BYTES = 64 * 2**10


class NoRewardError(Exception):
    """The tests gave no reward, which is not a reward of 0."""


def read_rewards(folder: Path) -> dict[str, float]:
    """Read the rewards from reward.json or, only if that file is absent, from reward.txt."""
    name = next((n for n in ("reward.json", "reward.txt") if os.path.lexists(folder / n)), None)
    if name is None:
        raise NoRewardError("test.sh wrote neither reward.json nor reward.txt")
    status = (folder / name).lstat()
    if not stat.S_ISREG(status.st_mode) or status.st_size > _MOST_BYTES:
        raise NoRewardError(f"{name} is not a plain file of at most {_MOST_BYTES >> 10} KiB")
    try:
        text = (folder / name).read_bytes().decode()
        found = json.loads(text) if name == "reward.json" else {MAIN: float(text)}
        values = found.values() if isinstance(found, dict) else ()
        if values and all(isinstance(v, int | float) and math.isfinite(v) for v in values):
            return {key.encode().decode(): float(found[key]) for key in sorted(found)}
    except (ValueError, OverflowError, RecursionError, PermissionError):
        pass
    shape = "finite numbers by name" if name == "reward.json" else "one finite number"
    raise NoRewardError(f"{name} does not hold {shape}")


def is_full(rewards: Rewards) -> bool:
    """Whether the task is solved: `reward` is at least 1 or, without that key, all values are."""
    return min([rewards[MAIN]] if MAIN in rewards else rewards.values()) >= 1


def joined_rewards(
    steps: Sequence[tuple[Rewards | None, Rewards]], strategy: str
) -> dict[str, float] | None:
    """Combine the steps' rewards. Each step comes with the minimum that lets the next count.

    Harbor would take the mean without a step that has none, which can only flatter a run.
    """
    counted: list[Rewards] = []
    for rewards, least in steps:
        if rewards is None:
            return None
        counted.append(rewards)
        if any(rewards.get(name, -math.inf) < value for name, value in least.items()):
            break
    counted = counted[-1:] if strategy == "final" else counted
    names = sorted({name for rewards in counted for name in rewards})
    return {name: sum(each.get(name, 0) for each in counted) / len(counted) for name in names}


def rewards_text(rewards: Rewards) -> str:
    return ", ".join(f"{name} {value:g}" for name, value in rewards.items())


_HOME = harbor_stand_in.HOME
_PIP = f"import os, sys\n\ndef main():\n    os.execv('{_HOME}/bin/pip', ['pip', *sys.argv[1:]])\n"
_MODULES = {
    "pip/__init__.py": "",
    "pip/__main__.py": f"{_PIP}\nmain()\n",
    "pip/_internal/cli/main.py": _PIP,
}


@dataclass(frozen=True)
class StandIns:
    """A folder of offline substitutes for installers such as pip, which record what they lacked."""

    folder: Path

    def around(self, command: Command, has: Sequence[str]) -> Command:
        program = f"#!{TOOLCHAIN}/bin/python3 -I\n{Path(harbor_stand_in.__file__).read_text()}"
        files = {"has.json": json.dumps(list(has))}
        files |= {f"bin/{name}": program for name in harbor_stand_in.PROGRAMS}
        files |= {f"python/{name}": text for name, text in _MODULES.items()}
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
            (self.folder / name).chmod(0o755)
        return replace(
            command,
            mounts=[*command.mounts, Mount(self.folder, _HOME, writable=True)],
            env=joined({"PYTHONPATH": f"{_HOME}/python"}, command.env),
            path=[f"{_HOME}/bin", *command.path],
        )

    def unmet(self) -> list[str]:
        """List the failed requests, each as `pypi REQUIREMENT`, `apt PACKAGE` or `other WORDS`."""
        file = self.folder / "unmet"
        if file.is_symlink() or not file.is_file():
            return []
        with file.open("rb") as opened:
            lines = opened.read(protocol.LOG_BYTES).decode(errors="replace").splitlines()
        return sorted(set(map(printable, lines)))


def script_command(path: str) -> list[str]:
    """Return the command that runs a script as Harbor does: by its #! line, or else with bash."""
    return ["bash", "-c", 'chmod +x "$0" && "$0"', path]


class HarborRunner:
    """Runs a Harbor task's test.sh as one test, which passes with a full reward."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        return self.verify(job)[0]

    def verify(self, job: SuiteJob) -> tuple[SuiteRun, list[str]]:
        """Run test.sh, and return the result and the packages that it failed to install."""
        name, spec = job.suite.name, job.suite.harbor or HarborTests()
        tests, logs = job.scratch / "tests", job.scratch / "logs"
        stand_ins = StandIns(job.scratch / "stand-ins")
        read_folder(job.oracle).copy_to(tests)
        for folder in ("verifier", "agent", "artifacts"):
            (logs / folder).mkdir(parents=True)
        command = Command(
            argv=script_command("/tests/test.sh"),
            mounts=[
                *project_mounts(job.workspace, spec.workdir),
                Mount(tests, "/tests", writable=True),
                # Each by itself, so that none can be replaced by a link.
                *(Mount(each, f"/logs/{each.name}", writable=True) for each in logs.iterdir()),
                *job.mounts,
            ],
            env=joined(spec.env, protocol.job_variables(job)),
            path=job.path,
            cwd=spec.workdir,
            timeout_seconds=job.suite.test_seconds,
            grace_seconds=protocol.GRACE_SECONDS,
        )
        command = stand_ins.around(command, spec.installs)
        ended, log = protocol.run_logged(job.sandbox, command, job.stop, f"the suite {name}")
        unmet = stand_ins.unmet()
        if ended.ended_by != "itself":
            verdict, why = protocol.failure_of(ended, job.suite.test_seconds)
            return SuiteRun({name: verdict}, details={name: why}, log=log), []
        try:
            rewards = read_rewards(logs / "verifier")
            if unmet and not is_full(rewards):
                raise NoRewardError(f"the tests needed the network for: {', '.join(unmet[:5])}")
        except NoRewardError as error:
            why = str(error)
            return SuiteRun({}, [why], details={name: why}, log=log, no_reward=why), unmet
        if is_full(rewards):
            return SuiteRun({name: "passed"}, log=log, rewards=rewards), unmet
        why = f"{rewards_text(rewards)}\n{log[-protocol.DETAIL_CHARACTERS :]}".strip()
        return SuiteRun({name: "failed"}, details={name: why}, log=log, rewards=rewards), unmet

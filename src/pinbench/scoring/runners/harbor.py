"""The `harbor` runner: a Harbor task's test.sh, in the places that Harbor gives it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pinbench.running.place import joined, project_mounts
from pinbench.sandbox.protocol import TOOLCHAIN, Command, Mount
from pinbench.scoring.protocol import SuiteJob, SuiteRun
from pinbench.scoring.rewards import NoRewardError, is_full, read_rewards, rewards_text
from pinbench.scoring.runners import common, harbor_stand_in
from pinbench.spec.folder import read_folder
from pinbench.spec.harbor import HarborTests
from pinbench.spec.walk import printable

_HOME = harbor_stand_in.HOME
_PIP = f"import os, sys\n\ndef main():\n    os.execv('{_HOME}/bin/pip', ['pip', *sys.argv[1:]])\n"
_MODULES = {
    "pip/__init__.py": "",
    "pip/__main__.py": f"{_PIP}\nmain()\n",
    "pip/_internal/cli/main.py": _PIP,
}


@dataclass(frozen=True)
class StandIns:
    """A new folder with the programs that answer for installers, and what they could not give."""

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
        """Each is `pypi REQUIREMENT`, `apt PACKAGE` or `other WORDS`."""
        file = self.folder / "unmet"
        if file.is_symlink() or not file.is_file():
            return []
        with file.open("rb") as opened:
            lines = opened.read(common.LOG_BYTES).decode(errors="replace").splitlines()
        return sorted(set(map(printable, lines)))


def script_command(path: str) -> list[str]:
    """As Harbor starts one: by its first line, or with bash if that names no program."""
    return ["bash", "-c", 'chmod +x "$0" && "$0"', path]


class HarborRunner:
    """The suite is one test, which passes with a full reward."""

    version = 1

    def run(self, job: SuiteJob) -> SuiteRun:
        return self.verify(job)[0]

    def verify(self, job: SuiteJob) -> tuple[SuiteRun, list[str]]:
        """Also gives what test.sh asked an installer for in vain."""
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
            env=joined(spec.env, common.variables(job)),
            path=job.path,
            cwd=spec.workdir,
            timeout_seconds=job.suite.test_seconds,
            grace_seconds=common.GRACE_SECONDS,
        )
        command = stand_ins.around(command, spec.installs)
        ended, log = common.run_logged(job.sandbox, command, job.stop, f"the suite {name}")
        unmet = stand_ins.unmet()
        if ended.ended_by != "itself":
            late = ended.ended_by == "timeout"
            why = common.out_of_time(job.suite.test_seconds) if late else common.TOO_MUCH_OUTPUT
            return SuiteRun({name: "timed-out" if late else "failed"}, [], [], {name: why}, log), []
        try:
            rewards = read_rewards(logs / "verifier")
            if unmet and not is_full(rewards):
                raise NoRewardError(f"the tests needed the network for: {', '.join(unmet[:5])}")
        except NoRewardError as error:
            why = str(error)
            return SuiteRun({}, [why], details={name: why}, log=log, no_reward=why), unmet
        if is_full(rewards):
            return SuiteRun({name: "passed"}, log=log, rewards=rewards), unmet
        why = f"{rewards_text(rewards)}\n{log[-common.DETAIL_CHARACTERS :]}".strip()
        return SuiteRun({name: "failed"}, details={name: why}, log=log, rewards=rewards), unmet

"""Time the mining of one repository by pinbench and by Harness Lab, in turns, with two workers.

    .venv/bin/python benchmarks/mining.py REPO --harnesslab PROGRAM [--test-command COMMAND]

A first round, which is not counted, installs pinbench's kits. Each round has a new workspace.
Harness Lab runs the tests on this machine with no sandbox, so give it only a repository that you
trust, and a command that finds the project's packages. By default that is this Python's pytest.
"""

import argparse
import ctypes
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

WORKERS = "2"
PYTEST = (
    "env PYTHONPATH=src:. PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 "
    f"{shlex.quote(sys.executable)} -m pytest -q {{tests}}"
)
PR_SET_CHILD_SUBREAPER = 36


class Round(NamedTuple):
    seconds: float
    cpu_seconds: float
    tasks: int

    def __str__(self) -> str:
        each = f", {self.cpu_seconds / self.tasks:.1f} a task" if self.tasks else ""
        return f"{self.tasks} tasks in {self.seconds:.1f} s ({self.cpu_seconds:.1f} CPU s{each})"


def timed(root: Path, *command: str) -> tuple[float, float, str]:
    """Return a command's wall time, the CPU time of all that it started, and its output."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit((done.stdout + done.stderr)[-4000:])
    with suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def pinbench(options: argparse.Namespace, root: Path) -> Round:
    program = str(Path(sys.executable).with_name("pinbench"))
    words = ["mine", "commits", str(options.repository.resolve()), "--out", "out", "--json"]
    words += ["--last", options.last, "-n", WORKERS]
    words += ["--tasks", options.tasks] if options.tasks else []
    seconds, cpu, output = timed(root, program, *words)
    return Round(seconds, cpu, len(json.loads(output)["scenarios"]))


def harness_lab(options: argparse.Namespace, root: Path) -> Round:
    words = ["suite", "mine", str(options.repository.resolve()), "--out", "out", "-p", WORKERS]
    words += ["--max-commits", options.last, "--test-command", options.test_command]
    words += ["--max-tasks", options.tasks] if options.tasks else []
    seconds, cpu, _ = timed(root, options.harnesslab, *words)
    return Round(seconds, cpu, len(list(root.glob("out/tasks/*.yaml"))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, metavar="REPO")
    parser.add_argument("--harnesslab", metavar="PROGRAM")
    parser.add_argument("--test-command", default=PYTEST, help="Harness Lab's")
    parser.add_argument("--last", default="100")
    parser.add_argument("--tasks")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warm", action="store_true", help="the kits are installed already")
    options = parser.parse_args()
    # A sandbox's first process may outlive its parent, and its CPU time would then be lost.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    sides: dict[str, Callable[[Path], Round]] = {"pinbench": partial(pinbench, options)}
    if options.harnesslab:
        sides["Harness Lab"] = partial(harness_lab, options)
    rounds: dict[str, list[Round]] = {name: [] for name in sides}
    # Nothing is removed until the end: ext4 is slow to make files where many have just gone.
    with tempfile.TemporaryDirectory() as scratch:
        if not options.warm:
            print(f"  Installing the kits: {pinbench(options, Path(scratch))}", flush=True)
        for number in range(options.rounds):
            for name in sorted(sides, reverse=number % 2 == 1):
                rounds[name].append(sides[name](Path(tempfile.mkdtemp(dir=scratch))))
                print(f"  {name}: {rounds[name][-1]}", flush=True)
    for name, own in rounds.items():
        print(f"{name}, the median: {Round(*map(statistics.median_low, zip(*own, strict=True)))}")


if __name__ == "__main__":
    main()

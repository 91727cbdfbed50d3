"""Time pinbench beside Harness Lab and Harbor, in turns, on the smallest task with two workers.

    .venv/bin/python benchmarks/peers.py --harnesslab PROGRAM --harbor PROGRAM --image IMAGE

Give either peer, or both. Harbor needs `docker compose`, and an image that has bash. Exits 1 if
pinbench in bubblewrap is slower than Harness Lab, or in Docker not ten times as fast as Harbor.
"""

import argparse
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import trivial
import workspaces

WORKERS = "2"


def timed(root: Path, *command: str, **variables: str) -> float:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True)
    if done.returncode:
        sys.exit((done.stdout + done.stderr).decode(errors="replace")[-4000:])
    return time.perf_counter() - started


def pinbench(sandbox: str, runs: int, root: Path) -> float:
    """The lock, the calibration, the report and the site are all inside the time."""
    trivial.write_workspace(root, runs, sandbox)
    seconds, _ = trivial.build(root, ["campaign", "spend=yes", "-n", WORKERS])
    trivial.confirm(root, runs)
    return seconds


def harness_lab(program: str, runs: int, root: Path) -> float:
    task = {
        "id": "task",
        "name": "Write a file",
        "repo": {"path": "seed"},
        "prompt": "task 1",
        "verification": {"command": trivial.CHECK},
    }
    variants = [
        {"id": name, "runner": "fake", "behavior": "noop", "command": trivial.WORK} for name in "ab"
    ]
    suite = {"name": "trivial", "tasks": ["task.yaml"], "variants": variants}
    workspaces.write(root, {"seed/README.md": "# task\n", "task.yaml": task, "suite.yaml": suite})
    seconds = timed(
        root, program, "run", "suite.yaml", "-v", "a,b", "-r", str(runs // 2), "-p", WORKERS
    )
    (database,) = root.glob(".harnesslab/*.db")
    with closing(sqlite3.connect(database)) as results:
        (passed,) = results.execute("select count(*) from runs where verified_pass").fetchone()
    if passed != runs:
        sys.exit(f"Harness Lab passed {passed} of {runs} runs.")
    return seconds


def harbor(program: str, image: str, runs: int, root: Path) -> float:
    reward = f"if {trivial.CHECK}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt"
    files = {
        "task.toml": f'[environment]\ndocker_image = {json.dumps(image)}\nworkdir = "/tmp"\n',
        "instruction.md": "task 1\n",
        "environment/docker-compose.yaml": {"services": {"main": {"network_mode": "none"}}},
        "solution/solve.sh": f"#!/bin/bash\n{trivial.WORK}\n",
        "tests/test.sh": f"#!/bin/bash\n{reward}\n",
    }
    workspaces.write(root / "task", files)
    command = [program, "run", "-p", "task", "-a", "oracle", "-k", str(runs), "-n", WORKERS, "-q"]
    seconds = timed(root, *command, HARBOR_TELEMETRY="0")
    rewards = [path.read_text().strip() for path in root.glob("jobs/*/*/verifier/reward.txt")]
    if rewards != ["1"] * runs:
        sys.exit(f"Harbor passed {rewards.count('1')} of {runs} runs.")
    return seconds


def race(
    title: str, ours: Callable[[Path], float], theirs: Callable[[Path], float], rounds: int
) -> float:
    """How many times as fast pinbench is: the median over the rounds."""
    pairs = []
    # Nothing is removed until the end: ext4 is slow to make files where many have just gone.
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(rounds):
            seconds = {}
            for side in (theirs, ours) if number % 2 else (ours, theirs):
                os.sync()
                seconds[side] = side(Path(tempfile.mkdtemp(dir=scratch)))
            pairs.append((seconds[ours], seconds[theirs]))
            print(
                f"  {title}: pinbench {seconds[ours]:.2f} s, the peer {seconds[theirs]:.2f} s",
                flush=True,
            )
    ratio = statistics.median(peer / own for own, peer in pairs)
    print(f"{title}: pinbench is {ratio:.2f} times as fast")
    return ratio


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harnesslab", metavar="PROGRAM")
    parser.add_argument("--harbor", metavar="PROGRAM")
    parser.add_argument("--image")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not (options.harnesslab or options.harbor) or bool(options.harbor) != bool(options.image):
        parser.error("name --harnesslab, or --harbor with --image")
    missed = False
    if options.harnesslab:
        sides = partial(pinbench, "bubblewrap"), partial(harness_lab, options.harnesslab)
        race("Warming up", *(partial(side, 2) for side in sides), 1)
        missed |= (
            race("120 runs, Harness Lab", *(partial(s, 120) for s in sides), options.rounds) < 1
        )
    if options.harbor:
        sides = partial(pinbench, "docker"), partial(harbor, options.harbor, options.image)
        race("Warming up", *(partial(side, 2) for side in sides), 1)
        missed |= race("12 runs, Harbor", *(partial(s, 12) for s in sides), options.rounds) < 10
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

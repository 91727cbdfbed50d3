"""Time a further run on a large seed against copying its files and running `git add`.

    .venv/bin/python benchmarks/large_seed.py [--files 50000] [--rounds 3] [--sandbox bubblewrap]

Each round does `cp -r` and `git add`, and then builds the campaign twice: with one more run, and
with three more. Half the difference is what a further run costs within a build, with its lay-out,
snapshot, scoring, clean-up and share of the report. Exits 1 if that takes more than twice as long.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import snapshots
import trivial
import workspaces

MOST_TIMES_GIT_ADD = 2


class Time(NamedTuple):
    wall: float
    cpu: float


def timed(action: Callable[[], object]) -> Time:
    def cpu() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    os.sync()
    started = Time(time.perf_counter(), cpu())
    action()
    return Time(time.perf_counter() - started.wall, cpu() - started.cpu)


def write_seed(seed: Path, count: int) -> None:
    chance, text = random.Random(0), snapshots.source_text()
    for n in range(count):
        path = seed / f"p{n // 400}/m{n // 20}/f{n}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        start = chance.randrange(len(text) - 2000)
        path.write_text(f"# {path.name}\n{text[start : start + 2000]}")


def copy_and_add(seed: Path, copy: Path) -> None:
    run = partial(subprocess.run, env=snapshots.GIT, check=True)
    run(["cp", "-r", seed, copy])
    run(["git", "init", "-q"], cwd=copy)
    run(["git", "add", "-A"], cwd=copy)


def build_up_to(root: Path, runs: int) -> Time:
    """One arm, and one run at a time, so that the time is that of a single run."""
    path = root / f"pins/{workspaces.CAMPAIGN}.yaml"
    campaign = workspaces.read(path) | {"arms": ["plain"], "repetitions": runs}
    workspaces.write(path.parent, {path.name: campaign})
    taken = timed(partial(trivial.build, root, ["-n", "1", "pin", "campaign", "spend=yes"]))
    trivial.confirm(root, runs)
    return taken


def show(label: str, times: list[Time]) -> Time:
    median = Time(*map(statistics.median, zip(*times, strict=True)))
    print(f"  {label:<40}{median.wall:>7.1f} s{median.cpu:>7.1f} s of CPU", flush=True)
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--sandbox", default="bubblewrap")
    options = parser.parse_args()
    print(f"{options.files:,} files of 2 kB, median of {options.rounds}")
    gits, ones, furthers = [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "workspace")
        trivial.write_workspace(root, 2, options.sandbox)
        write_seed(seed := root / "scenarios/task-0/seed", options.files)
        show("the first build, with one run", [build_up_to(root, 1)])
        for number in range(options.rounds):
            gits.append(timed(partial(copy_and_add, seed, Path(scratch, f"copy-{number}"))))
            ones.append(one := build_up_to(root, 4 * number + 2))
            three = build_up_to(root, 4 * number + 5)
            furthers.append(Time((three.wall - one.wall) / 2, (three.cpu - one.cpu) / 2))
    git = show("cp -r and git add", gits)
    further = show("a further run within a build", furthers)
    whole = show("a whole build that adds one run", ones)
    for label, taken in {"a further run": further, "a whole build": whole}.items():
        wall, cpu = taken.wall / git.wall, taken.cpu / git.cpu
        print(f"  {label}: {wall:.2f} times git's, {cpu:.2f} in CPU")
    return int(further.wall > MOST_TIMES_GIT_ADD * git.wall)


if __name__ == "__main__":
    sys.exit(main())

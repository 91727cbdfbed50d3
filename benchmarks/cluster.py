"""A scheduler and three workers over TLS, each in its own network namespace with its own folder.

    sudo .venv/bin/python benchmarks/cluster.py [--runs 12] [--wait 30]

Exits 1 if the scores differ from one machine's, if a killed worker loses a finished run or money,
or if three workers are not 2.7 times as fast as one. Needs iproute2 and openssl.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from math import fsum, isclose
from pathlib import Path

import trivial
import workspaces
from hosts import SCHEDULER, Hosts, hosts

from pinbench import places
from pinbench.pinning.kits import Kits
from pinbench.pinning.lock import read_lock
from pinbench.pinning.tools import sandbox_platform
from pinbench.sandbox.protocol import TOOLCHAIN

COMPARED = ("run", "outcome", "passed", "total", "regressions", "cost_usd", "tokens")


class Trial:
    """Builds on the cluster, each in a new workspace."""

    def __init__(self, network: Hosts, runs: int) -> None:
        self.network, self.runs, self._on_host = network, runs, network.add(2)

    def workspace(self, name: str, wait: float) -> Path:
        trivial.write_workspace(
            root := self.network.root / "hosts/2" / name, self.runs, "bubblewrap", wait=wait
        )
        workspaces.pin(root)
        return root

    def start(self, root: Path) -> subprocess.Popen[bytes]:
        program = str(Path(sys.executable).with_name("pinbench"))
        command = [program, "-C", str(root), "campaign", "spend=yes", f"cluster={SCHEDULER}"]
        with (root / "printed.txt").open("wb") as log:
            variables = os.environ | self.network.variables
            return subprocess.Popen(
                [*self._on_host, *command], env=variables, stdout=log, stderr=log
            )

    def finish(self, root: Path, process: subprocess.Popen[bytes]) -> None:
        if process.wait():
            sys.exit(workspaces.printed(root))
        trivial.confirm(root, self.runs)

    def timed(self, name: str, wait: float) -> tuple[Path, float]:
        root = self.workspace(name, wait)
        started = time.perf_counter()
        self.finish(root, self.start(root))
        return root, time.perf_counter() - started

    def wait_for(self, workers: int) -> None:
        log = self.network.root / "1.log"
        while log.read_text().count("Register worker") < workers:
            time.sleep(0.2)


def scores(root: Path) -> list[list[object]]:
    """A run's id holds its key, which holds all its pins."""
    return [[row[name] for name in COMPARED] for row in workspaces.rows(root)]


def kill_one(trial: Trial, worker: subprocess.Popen[bytes], folder: Path) -> list[str]:
    """Kill a worker while its agent runs, after some runs have finished. Gives the violations."""
    root = trial.workspace("killed", 3)
    process, runs = trial.start(root), workspaces.execution(root) / "runs"
    while len(finished := list(runs.glob("*/steps/1.json"))) < 3:
        time.sleep(0.1)
    earlier = set(folder.glob("**/stdout-1.txt"))
    while not set(folder.glob("**/stdout-1.txt")) - earlier:
        time.sleep(0.1)
    worker.kill()
    kept = {path: path.read_bytes() for path in finished}
    trial.finish(root, process)
    ends = [workspaces.read(path) for path in runs.glob("*/attempts/*/end.json")]
    lost = [end["cost"] for end in ends if end["outcome"] == "killed"]
    total = workspaces.read(workspaces.execution(root) / "summary.json")["spending"]["total"]
    print(f"A killed worker: {len(ends)} attempts, lost {lost}, in all {total}")
    checks = {
        "a finished run changed": all(path.read_bytes() == was for path, was in kept.items()),
        "not one attempt was lost at its bound": [(c["usd"], c["is_bound"]) for c in lost]
        == [(0.02, True)],
        "a finished run was made again": len(ends) == trial.runs + 1,
        "the total is wrong": isclose(total["usd"], fsum(end["cost"]["usd"] for end in ends)),
    }
    return [fault for fault, holds in checks.items() if not holds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=12)
    parser.add_argument("--wait", type=float, default=30, help="Seconds that each agent waits.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, hosts(Path(scratch)) as network:
        trial = Trial(network, options.runs)
        alone = trial.workspace("alone", 0)
        trivial.build(alone, ["campaign", "spend=yes"])
        lock = read_lock(alone / "pins" / f"{workspaces.CAMPAIGN}.lock.json")
        assert lock
        (toolchain,) = (kit for role, kit in lock.kits.items() if role.startswith("toolchain"))
        kit = Kits(places.cache(), sandbox_platform()).folder(toolchain, TOOLCHAIN)

        network.start_dask(1)
        network.start_dask(3, kit)
        trial.wait_for(1)
        same = [scores(trial.timed("first", 0)[0]) == scores(alone)]
        _, one = trial.timed("one", options.wait)
        workers = [network.start_dask(number, kit) for number in (4, 5)]
        trial.wait_for(3)
        same.append(scores(trial.timed("all", 0)[0]) == scores(alone))
        _, three = trial.timed("three", options.wait)
        print(f"The same scores as one machine, on one worker and on three: {same}")
        print(f"One worker {one:.1f} s, three {three:.1f} s: {one / three:.2f} times as fast")
        faults = kill_one(trial, workers[0], network.root / "hosts/4/dask-scratch-space")
    print(f"Violations: {faults or 0}")
    return int(bool(faults) or not all(same) or one / three < 2.7)


if __name__ == "__main__":
    sys.exit(main())

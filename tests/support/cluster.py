"""A real Dask scheduler and workers on loopback, each a process with a folder of its own."""

import json
import os
import subprocess
import sys
import time

QUIET = ["--no-dashboard", "--host", "127.0.0.1"]


class Dask:
    def __init__(self, root):
        self.root, self.processes = root, []
        self._file = root / "scheduler.json"
        self._start("dask_scheduler", "--port=0", "--dashboard-address=127.0.0.1:0")

    @property
    def address(self):
        while not (self._file.exists() and self._file.read_text().endswith("}")):
            assert self.processes[0].poll() is None, (self.root / "0.log").read_text()
            time.sleep(0.05)
        return json.loads(self._file.read_text())["address"]

    def add_worker(self, **variables):
        name = f"worker-{len(self.processes)}"
        options = ["--no-nanny", "--nthreads=1", "--dashboard-address=127.0.0.1:0"]
        return self._start("dask_worker", *options, f"--local-directory={name}", **variables)

    def wait_for(self, workers):
        from distributed import Client

        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=300)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()

    def _start(self, program, *options, **variables):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *QUIET, *options]
        with (self.root / f"{len(self.processes)}.log").open("wb") as log:
            self.processes.append(
                subprocess.Popen(
                    [*command, f"--scheduler-file={self._file}"],
                    cwd=self.root,
                    env=os.environ | variables,
                    stdout=log,
                    stderr=log,
                )
            )
        return self.processes[-1]

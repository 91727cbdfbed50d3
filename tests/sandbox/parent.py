"""A pinbench in a process of its own, for tests that kill it, interrupt it or change its user.

Usage: parent.py SCENE WORKSPACE TOOLCHAIN [IMAGE OWNER]
"""

import contextlib
import ctypes
import os
import random
import signal
import sys
import time
from pathlib import Path

from pinbench.sandbox.bubblewrap import Bubblewrap
from pinbench.sandbox.capture import capture
from pinbench.sandbox.docker import Docker
from pinbench.sandbox.protocol import WORKSPACE, Command, Mount

PR_SET_CHILD_SUBREAPER = 36


def bash(script):
    return Command(["bash", "-c", script], [Mount(workspace, WORKSPACE, writable=True)])


def killed():
    """Kill a parent at seeded moments of a start, and then while its command runs."""
    # Orphans come to this process, so `wait` fails only when every descendant is dead.
    assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    sandbox.probe()
    began, first_output = time.monotonic(), []
    sandbox.run(bash("echo"), lambda _: first_output.append(time.monotonic()), print)
    moments = random.Random(1)
    rounds = 20 if sandbox.kind == "bubblewrap" else 5
    for number in range(rounds + 1):
        running, tell = os.pipe()
        if not (parent := os.fork()):
            try:
                sandbox.run(bash("echo; sleep 100"), lambda _, f=tell: os.write(f, b"x"), print)
            finally:
                os._exit(1)
        os.close(tell)
        if number < rounds:
            time.sleep((first_output[0] - began) * (number + moments.random()) / rounds)
        else:
            assert os.read(running, 1)
        os.kill(parent, signal.SIGKILL)
        assert os.waitpid(parent, 0)[1] == signal.SIGKILL
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    print("no descendant is left")


def interrupted():
    """Signal the whole process group, as a terminal does, and only later ask for a stop."""
    signal.signal(signal.SIGINT, lambda *_: None)
    said = []

    def listen(data):
        said.append(data.decode())
        if len(said) == 1:
            os.killpg(0, signal.SIGINT)
            (workspace / "sent").touch()

    script = """
        trap 'echo cost; exit' INT; echo running
        until test -e sent; do sleep 0.01; done; echo unharmed; while :; do sleep 0.01; done
    """
    ended = sandbox.run(bash(script), listen, listen, lambda: "unharmed\n" in said)
    print(*"".join(said).split(), ended.ended_by)


def ordinary():
    """Work as the workspace's owner."""
    # What is imported on first use may lie where that user cannot read.
    capture(sandbox, Command(["true"]))
    os.environ["PINBENCH_CACHE"] = str(workspace / "cache")
    if os.getuid() == 0:
        engine = os.environ.get("DOCKER_HOST", "").removeprefix("unix://")
        os.setgroups([os.stat(engine).st_gid] if image_and_owner else [])
        os.setgid(workspace.stat().st_gid)
        os.setuid(workspace.stat().st_uid)
    script = "set -e; mkdir -m 700 private; whoami > private/file; git init -q; git status -s"
    print(capture(make_sandbox(), bash(script)).stderr + (workspace / "private/file").read_text())


def make_sandbox():
    if image_and_owner:
        return Docker(Path(toolchain), image_and_owner[0], owner=image_and_owner[1])
    return Bubblewrap(Path(toolchain))


if __name__ == "__main__":
    scene, folder, toolchain, *image_and_owner = sys.argv[1:]
    workspace, sandbox = Path(folder), make_sandbox()
    {"killed": killed, "interrupted": interrupted, "ordinary": ordinary}[scene]()

"""What a killed build left: processes that descend from this one, and its own containers."""

import ctypes
import os
import signal
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import docker
import workspaces

from pinbench.sandbox.docker import OWNER_LABEL
from pinbench.store.records import digest

PATIENCE_SECONDS = 10
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """From now on, whatever a killed child leaves behind becomes a child of this process."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "Cannot adopt orphans")


def processes() -> list[int]:
    """The adopted ones that are alive."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return []
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_text().rpartition(")")[2].split()[1]) == os.getpid():
                found.append(int(path.parent.name))
    return found


class Leftovers:
    """Those of one workspace."""

    def __init__(self, root: Path, sandbox: str) -> None:
        owner = digest(str(workspaces.execution(root).parent.resolve()))[:16]
        self._label = f"{OWNER_LABEL}={owner}" if sandbox == "docker" else None

    def containers(self) -> dict[str, str]:
        """The state of each, by id."""
        if not self._label:
            return {}
        with closing(docker.from_env()) as client:
            found = client.api.containers(all=True, filters={"label": self._label})
        return {container["Id"]: container["State"] for container in found}

    def alive(self) -> list[int | str]:
        """A container that was created and never started has no process that could end it."""
        started = [name for name, state in self.containers().items() if state != "created"]
        return [*processes(), *started]

    def outlasting(self, *, unstarted_too: bool) -> Iterator[str]:
        """Wait for all to end. What does not is named, and removed."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.alive() and time.monotonic() < deadline:
            time.sleep(0.01)
        for left in dict.fromkeys([*self.alive(), *(self.containers() if unstarted_too else ())]):
            if isinstance(left, int):
                yield f"the process {left} was left"
                os.kill(left, signal.SIGKILL)
            else:
                yield f"the container {left[:12]} was left"
                with closing(docker.from_env()) as client:
                    client.api.remove_container(left, force=True)

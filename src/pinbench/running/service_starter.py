"""Runs in the agent's sandbox: starts the services, waits for them, and becomes the agent.

The first line of its standard error is for pinbench: a JSON string, which is empty if every service
is ready. Nothing else can write there before it. The toolchain's Python (3.9 or later) runs it.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import Any

_PASSED_ON = ("HOME", "USER", "LANG", "TZ", "PATH", "PYTHONPATH", "DO_NOT_TRACK")
_PAUSE = 0.05


def start(service: dict[str, Any]) -> str:
    """Why the service is not ready, or nothing."""
    deadline = time.monotonic() + service["seconds"]
    with tempfile.TemporaryFile("ab+") as log:
        how: dict[str, Any] = {
            "cwd": service["folder"],
            "env": {name: os.environ[name] for name in _PASSED_ON if name in os.environ},
            "stdin": subprocess.DEVNULL,
            "stdout": log,
            "stderr": log,
            "start_new_session": True,
        }
        fault = f"was not ready within {service['seconds']:g} s"
        try:
            process = subprocess.Popen(service["run"], **how)
            while (left := deadline - time.monotonic()) > 0:
                is_up = subprocess.call(service["ready"], timeout=left, **how) == 0
                # A program that puts itself in the background exits with 0.
                if process.poll():
                    fault = f"exited with {process.returncode}"
                    break
                if is_up:
                    return ""
                time.sleep(_PAUSE)
        except subprocess.TimeoutExpired:
            pass
        except OSError as error:
            fault = f"could not start {error.filename} ({error.strerror})"
        log.seek(max(0, log.seek(0, os.SEEK_END) - 1500))
        said = log.read(1500).decode(errors="replace").strip()
    return f"The service {service['name']} {fault}" + (f": {said}" if said else ".")


def main() -> None:
    services, gate, argv = json.loads(sys.argv[1]), sys.argv[2], sys.argv[3:]
    # From a process that then exits, so that the agent has no children that it did not start.
    if not os.fork():
        fault = next(filter(None, map(start, services)), "")
        os.write(2, json.dumps(fault).encode() + b"\n")
        os._exit(bool(fault))
    if os.wait()[1]:
        sys.exit(1)
    while not os.listdir(gate):
        time.sleep(_PAUSE)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"pinbench: {argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127 if isinstance(error, FileNotFoundError) else 126)


if __name__ == "__main__":
    main()

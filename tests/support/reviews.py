"""The real `pinbench review`, as a process of its own."""

import json
import signal
from contextlib import contextmanager


@contextmanager
def reviewing(lab, *words):
    """Yield the review's address. The process is killed at the end, as by a power cut."""
    process = lab.start(*(words or ["review"]), "--as", "ana", "--json")
    try:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield json.loads(line)["url"]
    finally:
        process.send_signal(signal.SIGKILL)
        process.communicate()

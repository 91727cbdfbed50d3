"""Garbage collection for a process that is ours. A program that imports pinbench keeps its own."""

import atexit
import gc


def collect_rarely() -> None:
    """A build's objects are modules and records, which live until it ends."""
    gc.set_threshold(200_000)
    # Python would otherwise search all of them for cycles, twice, as it exits.
    atexit.register(gc.freeze)

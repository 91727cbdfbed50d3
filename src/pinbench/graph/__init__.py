"""The build graph: the stages that each command runs. It is the only package that imports doit."""

import atexit
import gc


def collect_rarely() -> None:
    """Tune the garbage collector for pinbench's own process, which saves about 0.3 s a command."""
    # A build's objects are modules and records, which live until it ends.
    gc.set_threshold(200_000)
    # Python would otherwise search all of them for cycles, twice, as it exits.
    atexit.register(gc.freeze)

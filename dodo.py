"""pinbench's tasks, and this checkout's own."""

import subprocess
import sys
from pathlib import Path

from pinbench.graph.main import dodo

globals().update(dodo(Path(__file__).absolute().parent))


def task_test() -> dict[str, object]:
    """Run the tests. Paths after the task's name choose some."""

    def pytest(paths: list[str]) -> bool:
        return subprocess.call([sys.executable, "-m", "pytest", "-n", "auto", *paths]) == 0

    return {"actions": [pytest], "pos_arg": "paths"}

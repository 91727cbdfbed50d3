"""pinbench's tasks, and this checkout's own."""

import os
import subprocess
import sys
from pathlib import Path

from pinbench.graph.main import dodo

ROOT = Path(__file__).absolute().parent
globals().update(dodo(ROOT))


def _pytest(*options: str) -> dict[str, object]:
    def run(paths: list[str]) -> bool:
        # One more than there are cores, since many tests wait for a download or a time cap.
        parallel = ["-n", str(min((os.cpu_count() or 1) + 1, 8)), "--dist", "worksteal"]
        return subprocess.call([sys.executable, "-m", "pytest", *parallel, *options, *paths]) == 0

    return {"actions": [run], "pos_arg": "paths"}


def task_test() -> dict[str, object]:
    """Run all the tests, or those in the paths that follow."""
    return _pytest()


def task_quick() -> dict[str, object]:
    """Run only the tests that need no kit and no sandbox."""
    return _pytest("--quick", "-rfE")


def task_schemas() -> dict[str, object]:
    """Write docs/schemas from the models."""

    def write() -> None:
        from pinbench.audit.result import Audit
        from pinbench.evidence.schemas import schema_files
        from pinbench.study.diff.result import Diff
        from pinbench.study.diff.settings import DiffSettings

        for name, text in schema_files(audit=Audit, diff=Diff, settings=DiffSettings).items():
            (ROOT / "docs" / "schemas" / name).write_text(text)

    return {"actions": [write]}

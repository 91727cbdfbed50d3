"""The smallest task, which leaves only a tool's own overhead: write a file, and check it."""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import workspaces

WORK = "echo done > work-1; cat /proc/sys/kernel/random/uuid > mark"
"""The mark gives each run a tree of its own, so that no score can be reused."""
CHECK = "grep -qx done work-1"


def write_workspace(
    root: Path, runs: int, sandbox: str, scenarios: int = 1, wait: float = 0
) -> None:
    """Two arms do each scenario, as often as it takes to make so many runs."""
    names = [f"task-{number}" for number in range(scenarios)]
    campaign = {
        "format": 1,
        "agent": {
            "kind": "command",
            "version": "1",
            "run": [
                "sh",
                "-c",
                f"""{f"sleep {wait}; " * bool(wait)}{WORK}; echo '{{"cost_usd": 0.01}}'""",
            ],
        },
        "models": ["none"],
        "scenarios": names,
        "arms": ["plain", "guided"],
        "repetitions": runs // 2 // scenarios,
        "sandbox": sandbox,
        "caps": {"run_cost_usd": 0.02},
        "budget": {"ceiling": 1000},
    }
    files = {
        f"pins/{workspaces.CAMPAIGN}.yaml": campaign,
        "arms/plain/arm.yaml": {"format": 1, "role": "baseline"},
        "arms/guided/arm.yaml": {"format": 1, "role": "harness", "manual": "manual.md"},
        "arms/guided/manual.md": "Be brief.\n",
    }
    for name in names:
        files |= workspaces.scenario(name, 1)
    workspaces.write(root, files)


def build(root: Path, arguments: Sequence[str]) -> tuple[float, float]:
    """The seconds that the whole command takes, and its peak memory in MB."""

    started = time.perf_counter()
    process = workspaces.start(root, *arguments)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(workspaces.printed(root)[-4000:])
    return time.perf_counter() - started, usage.ru_maxrss / 1000


def confirm(root: Path, runs: int) -> None:
    """A fast build that did less than it should is no result."""
    rows = workspaces.rows(root)
    if len({row["final_tree"] for row in rows if row["passed"] == row["total"] == 1}) != runs:
        sys.exit(f"{root}: not every one of {runs} runs passed with a tree of its own.")

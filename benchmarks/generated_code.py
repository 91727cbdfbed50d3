"""Let an agent generate code past the limits of the quality tools, and time the builds. Linux only.

    .venv/bin/python benchmarks/generated_code.py

CPU time and peak memory are those of pinbench and of the children that it waits for. Exits 1
unless each run's quality is reported as not measured.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import workspaces

_LINE = "export const a = (b) => b + 1;"
_FILES = 'mkdir src; for n in $(seq 30000); do echo "{} // $n" > src/$n.{}; done'
WORK = {
    "30,000 .js files": _FILES.format(_LINE, "js"),
    "30,000 .ts files": _FILES.format(_LINE, "ts"),
    "one 50 MB .ts file": f"mkdir src; yes '{_LINE}' | head -c 50000000 > src/a.ts",
}


def build(root: Path, *arguments: str) -> str:
    started = time.monotonic()
    process = workspaces.start(root, *arguments)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(workspaces.printed(root)[-4000:])
    seconds, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    return f"{seconds:>6.1f} s{cpu:>6.1f} CPU-s{usage.ru_maxrss / 1000:>6.0f} MB"


def measure(root: Path, name: str, work: str) -> bool:
    """Print the figures of the first build and of a later one. Gives whether the row is right."""
    campaign = {
        "format": 1,
        "agent": {"kind": "command", "version": "1", "run": ["sh", "-c", work]},
        "models": ["none"],
        "scenarios": ["generate"],
        "arms": ["plain"],
        "caps": {"step_seconds": 600, "run_cost_usd": 1},
        "budget": {"ceiling": 10},
    }
    files = workspaces.scenario("generate", 1)
    check = {"name": "calm", "kind": "ast", "rules": ["throw"], "under": "src", "steps": [1]}
    files["scenarios/generate/scenario.yaml"] |= {"checks": [check]}
    files[f"pins/{workspaces.CAMPAIGN}.yaml"] = campaign
    files["arms/plain/arm.yaml"] = {"format": 1, "role": "baseline"}
    workspaces.write(root, files)
    workspaces.pin(root)
    first = build(root, "campaign", "spend=yes")
    print(f"{name:<20} campaign{first}   score again{build(root, 'score')}")
    (row,) = workspaces.rows(root)
    return len(row["quality"]["not_measured"]) == 3 and "not-measured" in row["flags"]


def main() -> int:
    right = []
    for name, work in WORK.items():
        with tempfile.TemporaryDirectory(prefix="generated-") as folder:
            right.append(measure(Path(folder), name, work))
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())

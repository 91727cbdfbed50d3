"""Let an agent print 300 MiB, and measure pinbench's own peak memory. Linux only.

    .venv/bin/python benchmarks/flood.py

Exits 1 unless every flood is stopped at the bound, as a loss, in less than 300 MB.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import workspaces

PRINTED = 300 * 2**20
BOUND = 256 * 2**20
MOST_MB = 300

_LINES = """yes '{"type": "message", "text": "The same words, over and over and over again."}'"""
_ONE_LINE = """{ printf '{"text": "'; tr '\\0' x < /dev/zero; }"""
FLOODS = {
    "many lines, stdout": f"{_LINES} | head -c {PRINTED}",
    "many lines, stderr": f"{_LINES} | head -c {PRINTED} >&2",
    "one line, stdout": f"{_ONE_LINE} | head -c {PRINTED}",
    "one line, stderr": f"{_ONE_LINE} | head -c {PRINTED} >&2",
}


def measure(root: Path, name: str, flood: str) -> list[str]:
    """Print one flood's figures, and give what went wrong."""
    campaign = {
        "format": 1,
        # An agent that nothing stops would go on to do its work.
        "agent": {
            "kind": "command",
            "version": "1",
            "run": ["sh", "-c", f"{flood}; sleep 20; echo done > work-1"],
        },
        # So the relay is loaded, and the streams are searched for its token.
        "models": ["scripted"],
        "scenarios": ["flood"],
        "arms": ["plain"],
        "caps": {"step_seconds": 600, "run_cost_usd": 1},
        "budget": {"ceiling": 10},
    }
    files = {
        f"pins/{workspaces.CAMPAIGN}.yaml": campaign,
        "arms/plain/arm.yaml": {"format": 1, "role": "baseline"},
    }
    workspaces.write(root, {**files, **workspaces.scenario("flood", 1)})
    workspaces.pin(root)

    started = time.monotonic()
    process = workspaces.start(root, "campaign")
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds, peak_mb = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6
    if process.returncode:
        return [f"{name}: exit {process.returncode}\n{workspaces.printed(root)}"]

    (row,) = workspaces.rows(root)
    streams = workspaces.execution(root).glob("runs/*/attempts/*/std*.txt")
    kept = sum(path.stat().st_size for path in streams)
    print(f"{name:<22}{kept / 2**20:>8.1f} MiB kept{peak_mb:>7.0f} MB peak{seconds:>7.1f} s")
    (step,) = row["steps"]
    wrong = {
        f"its step ended as {step['outcome']}": step["outcome"] != "output-limit",
        "it is no loss": row["outcome"] != "loss",
        "the agent went on working": step["suites"]["part-1"]["passed"],
        f"{kept:,} bytes were kept, not {BOUND:,}": kept != BOUND,
        f"the peak is not under {MOST_MB} MB": peak_mb >= MOST_MB,
    }
    return [f"{name}: {text}" for text, holds in wrong.items() if holds]


def main() -> int:
    violations = []
    for name, flood in FLOODS.items():
        with tempfile.TemporaryDirectory(prefix="flood-") as folder:
            violations += measure(Path(folder), name, flood)
    print(*violations, f"Violations: {len(violations)}", sep="\n")
    return int(bool(violations))


if __name__ == "__main__":
    sys.exit(main())

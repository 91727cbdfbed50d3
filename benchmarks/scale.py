"""How a report from nothing, an idle build and one more run grow with the stored runs.

    .venv/bin/python benchmarks/scale.py [--folder DIR] [--sizes 10 1000 10000]

Every run is really made, so the largest size takes many minutes. `--folder` keeps the runs for the
next time. Exits 1 if 1,000 runs take over 3 times as long as 10, or 10,000 over 12 times the time
or the memory of 1,000.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import trivial
import workspaces

CAMPAIGN = ["campaign", "spend=yes", "-n", "2"]
MOST_SCENARIOS = 50


def measure(root: Path, runs: int, rounds: int) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    execution = workspaces.execution(root)

    def build(what: str, arguments: list[str]) -> None:
        before = sum(os.times()[2:4])
        seconds, megabytes = trivial.build(root, arguments)
        values = {"s": seconds, "CPU s": sum(os.times()[2:4]) - before, "MB": megabytes}
        for unit, value in values.items():
            found.setdefault(f"{what} {unit}", []).append(value)

    for _ in range(rounds):
        shutil.rmtree(execution / "site")
        for name in ("results.jsonl", "summary.json", "report.md", "seal.json"):
            (execution / name).unlink()
        build("report", ["report"])
        build("idle", CAMPAIGN)
        shutil.rmtree(max((execution / "runs").iterdir()))
        build("one more run", CAMPAIGN)
    trivial.confirm(root, runs)
    return {name: statistics.median(values) for name, values in found.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 1000, 10000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    figures = {}
    with tempfile.TemporaryDirectory() as scratch:
        roots = {runs: (options.folder or Path(scratch)) / str(runs) for runs in options.sizes}
        for runs, root in roots.items():
            trivial.write_workspace(root, runs, "bubblewrap", min(runs // 10, MOST_SCENARIOS))
            trivial.build(root, ["pin", *CAMPAIGN])
        for runs, root in roots.items():
            figures[runs] = measure(root, runs, options.rounds)
            print(f"{runs:>6,} runs:", ", ".join(f"{n} {v:.2f}" for n, v in figures[runs].items()))
    missed = False
    for small, large, names, most in ((10, 1000, ["idle s"], 3), (1000, 10000, None, 12)):
        for name in (names or figures[small]) if {small, large} <= figures.keys() else ():
            ratio = figures[large][name] / figures[small][name]
            print(f"{name}, {large:,} against {small:,}: {ratio:.2f} times (goal: at most {most})")
            missed |= ratio > most
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

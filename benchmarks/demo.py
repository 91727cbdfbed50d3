"""The whole demo, in a new workspace: its time, its decision and its patch.

Exits with 1 unless each part gets the outcome that is planted in arms/claude-md/arm.yaml, the patch
is recommended and applies, and all that takes at most 3 minutes. Install the kits first.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workspaces import read

PLANTED = {
    "orientation": ("cut", "dearer"),
    "style": ("undecided", None),
    "checks": ("keep", "dearer"),
    "git": ("reword", None),
    "releases": ("not exercised", None),
}
MOST_SECONDS = 180


def pinbench(*words: str | Path) -> None:
    subprocess.run([Path(sys.executable).with_name("pinbench"), *words], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="build the workspace here, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch, "bench")).absolute()
        pinbench("init", root)
        began, before = time.monotonic(), sum(os.times()[2:4])
        pinbench("-C", root, "campaign")
        seconds, cpu = time.monotonic() - began, sum(os.times()[2:4]) - before
        summary = read(root / "outputs/demo/latest/summary.json")
        pinbench("-C", root, "trim")
        project = shutil.copytree(root / "arms/claude-md/files", Path(scratch, "project"))
        subprocess.run(["git", "apply", root / "outputs/demo/trim.patch"], cwd=project, check=True)
        is_trimmed = "Orientation" not in (project / "CLAUDE.md").read_text()
    (ablation,) = summary["ablations"]
    found = {part["name"]: (part["outcome"], part["cost"]) for part in ablation["parts"]}
    is_right = found == PLANTED and summary["trim"]["status"] == "recommended" and is_trimmed
    print(f"{summary['scored_runs']} runs in {seconds:.0f} s, and {cpu:.0f} s of CPU.")
    print(f"The decision is {'' if is_right else 'not '}the planted one.")
    sys.exit(not is_right or seconds > MOST_SECONDS)


if __name__ == "__main__":
    main()

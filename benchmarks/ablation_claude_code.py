"""Ablation through the real Claude Code, with a scripted model that heeds one section of five.

The model spoils its work unless that section has reached it. Exits with 1 unless ablation says
keep for that section and for no other. This proves the wiring, and nothing about a real model.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import yaml
from workspaces import CAMPAIGN, execution, printed, read, scenario, start, write

from pinbench import places

SECTIONS = {
    "Layout": "Each piece of work is one file at the top of the project.",
    "Style": "Prefer short words.",
    "Finishing": "A finished piece of work holds the single word done.",
    "Tone": "Answer in plain sentences.",
    "Releases": "Tag the commit, then run `npm publish`.",
}
HEEDED = "Finishing"


def files(tasks: int) -> dict:
    names = [f"task-{n}" for n in range(1, tasks + 1)]
    manual = "".join(f"## {title}\n\n{text}\n\n" for title, text in SECTIONS.items())
    demo = yaml.safe_load((places.bundle() / "pins/demo.yaml").read_text())
    found = {
        f"pins/{CAMPAIGN}.yaml": {
            "format": 1,
            "agent": demo["agent"],
            "models": ["scripted"],
            "scenarios": names,
            "arms": ["without", "harness"],
            "ablate": "harness",
            "caps": {"run_cost_usd": 1},
            "budget": {"ceiling": 100},
        },
        "arms/without/arm.yaml": {"format": 1, "role": "baseline"},
        "arms/harness/files/CLAUDE.md": f"# The project\n\n{manual}",
        "arms/harness/arm.yaml": {
            "format": 1,
            "role": "harness",
            "files": "files",
            "parts": [{"name": t.lower(), "file": "CLAUDE.md", "section": t} for t in SECTIONS],
        },
    }
    for name in names:
        found |= scenario(name, steps=1)
        found[f"scenarios/{name}/heeded.md"] = SECTIONS[HEEDED]
        found[f"scenarios/{name}/scenario.yaml"]["steps"][0]["script"] = [
            {"write": "reference/1"},
            {"run": "echo finished > work-1", "unless_told": "heeded.md"},
        ]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=12)
    parser.add_argument("--workers", default="2")
    parser.add_argument("--keep", type=Path, help="build the workspace here, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, began = options.keep or Path(scratch), time.monotonic()
        write(root, files(options.tasks))
        if start(root, "campaign", "-n", options.workers).wait():
            sys.exit(printed(root))
        summary = read(execution(root) / "summary.json")
    (ablation,) = summary["ablations"]
    print(f"{summary['scored_runs']} runs of {summary['agent']}, {time.monotonic() - began:.0f} s")
    print(summary["notice"])
    for part in ablation["parts"]:
        print(f"  {part['name']:10} {part['outcome']:14} {part['reason']}")
    kept = [part["name"] for part in ablation["parts"] if part["outcome"] == "keep"]
    sys.exit(kept != [HEEDED.lower()])


if __name__ == "__main__":
    main()

"""Whole campaigns on seven parts with known effects, with a noisy `command` agent and no model.

Each has 40 tasks and 160 runs. Exits with 1 unless 8 in 10 campaigns get every part right.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from workspaces import CAMPAIGN, printed, read, scenario, start, write

TASKS = 40
RULES = {"heeded": "*.py", "needless": "*.py", "ignored": "*.py", "never-arises": "*.rs"}
PARTS = ["solves", *RULES, "dear", "idle"]

AGENT = """\
import json, math, os, random
manual = open("AGENTS.md").read() if os.path.exists("AGENTS.md") else ""
has = lambda part: f"# {part}\\n" in manual
solved = random.random() < (0.95 if has("solves") else 0.2)
open("work-1", "w").write("done\\n" if solved else "wrong\\n")
broken = {"heeded": 0.05 if has("heeded") else 0.85, "ignored": 0.85}
print("x", *(r for r, p in broken.items() if random.random() < p), file=open("a.py", "w"))
price = 0.1 * math.exp(random.gauss(random.Random(input()).gauss(0, 0.5), 0.27))
print(json.dumps({"cost_usd": price * (1.6 if has("dear") else 1)}))
"""


def files() -> dict:
    names = [f"task-{n}" for n in range(TASKS)]
    run = ["python3", "/opt/agent/run.py"]
    found = {
        f"pins/{CAMPAIGN}.yaml": {
            "format": 1,
            "agent": {"kind": "command", "version": "1", "files": "agent", "run": run},
            "models": ["none"],
            "scenarios": names,
            "arms": ["without", "harness"],
            "ablate": "harness",
            "checks": [
                {"name": rule, "part": rule, "kind": "pattern", "forbid": rule, "files": [kind]}
                for rule, kind in RULES.items()
            ],
            "caps": {"run_cost_usd": 2},
            "budget": {"ceiling": 100},
        },
        "agent/run.py": AGENT,
        "arms/without/arm.yaml": {"format": 1, "role": "baseline"},
        "arms/harness/manual.md": "".join(f"# {part}\nSome advice.\n" for part in PARTS),
        "arms/harness/arm.yaml": {
            "format": 1,
            "role": "harness",
            "manual": "manual.md",
            "parts": [{"name": part, "section": part} for part in PARTS],
        },
    }
    for name in names:
        found |= scenario(name, steps=1)
    return found


def is_right(parts: dict) -> bool:
    outcomes = {name: part["outcome"] for name, part in parts.items()}
    return (
        [name for name in PARTS if outcomes[name] == "keep"] == ["solves", "heeded"]
        and [name for name in PARTS if parts[name]["cost"] == "dearer"] == ["dear"]
        and outcomes["ignored"] == "reword"
        and outcomes["never-arises"] != "cut"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--campaigns", type=int, default=10)
    parser.add_argument("--keep", type=Path, help="build the workspace here, and leave it")
    options, right = parser.parse_args(), 0
    with tempfile.TemporaryDirectory() as scratch:
        write(root := options.keep or Path(scratch), files())
        for _ in range(options.campaigns):
            if start(root, "campaign", "spend=yes", "fresh=yes", "-n", "2").wait():
                sys.exit(printed(root))
            summary = read(root / "outputs" / CAMPAIGN / "latest" / "summary.json")
            parts = {part["name"]: part for part in summary["ablations"][0]["parts"]}
            right += is_right(parts)
            found = (f"{name} {part['outcome']}" for name, part in parts.items())
            print(f"{summary['scored_runs']} runs: {', '.join(found)}", flush=True)
    print(f"Every part was right in {right} of {options.campaigns} campaigns.")
    sys.exit(right < 0.8 * options.campaigns)


if __name__ == "__main__":
    main()

"""Three real agents on one AGENTS.md, whose rule the scripted model heeds for only two of them.

Prints each agent's verdict on the rule, and fails unless those are the planted ones and the
results verify. It says nothing about a real model.
"""

import argparse
import sys
from pathlib import Path

from workspaces import CAMPAIGN, execution, printed, read, scenario, start, write

TASKS = 9
RULE = "Run `git status` after your last edit."
DEAF_TO = "You are Qwen Code"
"""Words of one agent's system prompt. Once it has been sent them, the model skips the rule."""
PLANTED = {
    "claude-code::scripted": "works",
    "codex::scripted": "works",
    "qwen::scripted": "ignored",
}


def make(root: Path) -> None:
    names = [f"task-{number}" for number in range(1, TASKS + 1)]
    script = [
        {"write": "reference/1"},
        {"run": "git status", "when_sent": RULE, "unless_told": "deaf.md"},
    ]
    for name in names:
        files = scenario(name, 1)
        files[f"scenarios/{name}/scenario.yaml"]["steps"][0]["script"] = script
        write(root, files | {f"scenarios/{name}/deaf.md": DEAF_TO})
    part = {"name": "git", "file": "AGENTS.md", "section": "Git"}
    check = {"name": "git-status", "part": "git", "kind": "ran", "command": "git status"}
    write(
        root,
        {
            "arms/without-file/arm.yaml": {"format": 1, "role": "baseline"},
            "arms/with-file/files/AGENTS.md": f"# Git\n\n{RULE}\n",
            "arms/with-file/arm.yaml": {"format": 1, "role": "harness", "files": "files"}
            | {"parts": [part]},
            f"pins/{CAMPAIGN}.yaml": {
                "format": 1,
                "agent": {"kind": "claude-code", "version": "2.1.358"},
                "agents": {
                    "codex": {"kind": "codex", "version": "0.177.3"},
                    "qwen": {"kind": "qwen", "version": "0.24.4"},
                },
                "models": list(PLANTED),
                "scenarios": names,
                "arms": ["without-file", "with-file"],
                "checks": [check | {"after_last_edit": True}],
                "caps": {"run_cost_usd": 1},
                "budget": {"ceiling": 100},
            },
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path, help="made, or continued")
    root = parser.parse_args().workspace
    make(root)
    for command in "pin", "campaign", "verify":
        failed = start(root, command).wait()
        print(printed(root), flush=True)
        if failed:
            sys.exit(f"`pinbench {command}` failed.")
    rules = read(execution(root) / "summary.json")["adherence"]
    verdicts = {rule["model"]: rule["verdict"] for rule in rules}
    print(verdicts)
    if verdicts != PLANTED:
        sys.exit(f"Planted: {PLANTED}")


if __name__ == "__main__":
    main()

"""Small workspaces for benchmarks, and the real command to build them with."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

CAMPAIGN = "bench"


def write(root: Path, files: Mapping[str, str | dict[str, Any]]) -> None:
    """A dictionary is written as JSON, which is also YAML."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))


def scenario(name: str, steps: int) -> dict[str, str | dict[str, Any]]:
    """Step N has the prompt "NAME N", and a hidden test that wants `done` in the file work-N."""
    folder, numbers = f"scenarios/{name}", range(1, steps + 1)
    files: dict[str, str | dict[str, Any]] = {f"{folder}/seed/README.md": f"# {name}\n"}
    for step in numbers:
        files[f"{folder}/{step}.md"] = f"{name} {step}\n"
        files[f"{folder}/oracle/{step}/check.sh"] = f"grep -qx done work-{step}\n"
        files[f"{folder}/reference/{step}/work-{step}"] = "done\n"
    files[f"{folder}/scenario.yaml"] = {
        "format": 1,
        "version": "1",
        "steps": [{"prompt": f"{step}.md"} for step in numbers],
        "suites": [
            {
                "name": f"part-{step}",
                "runner": "command",
                "path": f"oracle/{step}",
                "run": ["sh", "/opt/oracle/check.sh"],
                "after": sorted({step, steps}),
            }
            for step in numbers
        ],
    }
    return files


def start(root: Path, *arguments: str, **variables: str) -> subprocess.Popen[bytes]:
    """Start `pinbench`. `printed` gives what it says."""
    with (root / "printed.txt").open("wb") as log:
        return subprocess.Popen(
            [Path(sys.executable).with_name("pinbench"), "-C", root, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | variables,
        )


def printed(root: Path) -> str:
    return (root / "printed.txt").read_text()


def pin(root: Path) -> None:
    if start(root, "pin").wait():
        sys.exit(printed(root))


def execution(root: Path) -> Path:
    return root / "outputs" / CAMPAIGN / "1"


def read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def rows(root: Path) -> list[Any]:
    lines = (execution(root) / "results.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]

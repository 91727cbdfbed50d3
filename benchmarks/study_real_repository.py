"""`init`, `study` and `trim` on a real repository, with the real Claude Code and a scripted model.

No file is edited between the commands. Exits with 1 unless the patch applies, removes the text that
was planted as dear, and keeps the two that help. This says nothing about a real model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from planted_model import Plant, git, server_for
from workspaces import read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    Plant.add_options(parser)
    parser.add_argument("--tasks", default="14")
    parser.add_argument("--budget", default="150")
    parser.add_argument("--keep", type=Path, help="build the workspace here, and leave it")
    options = parser.parse_args()
    plant = Plant.of(options)
    server = server_for(plant)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    planted = {
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
        "ANTHROPIC_API_KEY": "made-up",
        "NO_PROXY": "127.0.0.1",
    }

    def run(*command: str | Path, **variables: str) -> None:
        if subprocess.run(command, env=os.environ | variables).returncode:
            sys.exit(1)

    with tempfile.TemporaryDirectory() as scratch:
        root, clone = (options.keep or Path(scratch, "bench")).absolute(), Path(scratch, "clone")
        program, patch = Path(sys.executable).with_name("pinbench"), Path(scratch, "trim.patch")
        size = "--tasks", options.tasks, "--budget", options.budget
        run(program, "init", root, "--from-repo", plant.repository, *size)
        run(program, "-C", root, "study", "spend=yes", "-n", "2", **planted)
        run(program, "-C", root, "trim", "-o", patch)
        run("git", "clone", "-q", plant.repository, clone)
        run("git", "-C", clone, "apply", patch)
        change = git(clone, "diff").decode()
        summary = read(root / "outputs/repo/latest/summary.json")
    print(f"\n{change}\n{summary['scored_runs']} runs of {summary['agent']}, on a scripted model:")
    for part in summary["ablations"][0]["parts"]:
        print(f"  {part['name']:30} {part['outcome']:14} {part['reason']}")
    removed = " ".join(line[1:] for line in change.splitlines() if line.startswith("-"))
    gone = [text for text in (plant.dear, plant.passes, plant.heeds) if text in removed]
    sys.exit(gone != [plant.dear] or summary["trim"]["status"] != "recommended")


if __name__ == "__main__":
    main()

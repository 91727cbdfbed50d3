"""Check three pull requests to a real repository, by running the steps of the GitHub Action.

The agent is the real Claude Code. The model is scripted to heed one rule, and GitHub is a local
stand-in. Every job starts on an empty machine, apart from the cache of kits.
"""

import argparse
import os
import resource
import sys
import tempfile
import threading
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from planted_model import Plant, server_for

from pinbench.study.diff.remote import SPENDING
from support import shop
from support.github import GitHub
from support.real_git import commit_all, git

RULE = "Run Black to format code before you commit:\n\n    uv run black .\n"
IDLE = "Commit early and often.", "Commit early, and commit often."


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main(source: Path, folder: Path) -> None:
    os.environ["XDG_DATA_HOME"] = str(folder / "data")
    git(folder, "clone", "-q", source, root := folder / source.name)
    git(root, "checkout", "-qB", "main", "cad133d91")
    plant = Plant(root, "Run tests like this", RULE[:19], "black -q tests/conftest.py", "(no text)")
    threading.Thread(target=(model := server_for(plant)).serve_forever, daemon=True).start()
    options = ["--from-repo", ".", "--budget", 20, "--tasks", 14]
    print(shop.pinbench(root, "init", ".pinbench", *options).stdout.rpartition("\n\n")[2])
    shop.change_settings(root, provider={"url": f"http://127.0.0.1:{model.server_port}"})
    base = commit_all(root, "Add pinbench's settings")
    heads = []
    for old, new in ((RULE, ""), IDLE):
        git(root, "checkout", "-qb", f"edit-{len(heads)}", base)
        shop.edit(root, old, new, "AGENTS.md")
        heads.append(commit_all(root, "Edit the manual"))
    with GitHub(folder) as github:
        git(root, "push", "-q", github.remote, "main", "edit-0", "edit-1", f"main:{SPENDING}")
        for title, pull in (("The rule is deleted", 0), ("An idle edit", 1), ("The same again", 1)):
            before = cpu_seconds()
            job = github.check(pull, base, heads[pull])
            comments = github.comments_on(pull)
            print(f"== {title}: {'passed' if job.passed else 'failed'}", end=", ")
            print(f"{cpu_seconds() - before:.0f} CPU s, {len(comments)} comment")
            print(*comments or [job.log], flush=True)
        runs = ["--disk-usage", "--objects", "--glob=refs/pinbench", "--not", "--branches"]
        print(f"The runs and the record take {git(github.remote, 'rev-list', *runs)} bytes.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, help="a clone of simonw/claude-code-transcripts")
    parser.add_argument("--keep", type=Path, help="work in this empty folder, and leave it")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(given.repository.resolve(), (given.keep or Path(scratch)).resolve())

"""Print the checks that fixed patterns propose for instruction files, each beside its rule.

    rule_proposals.py [--all] FILE...

A file's repository is the folder that it is in. Its paths come from a paths.txt there, one a line,
or else from git.
"""

import argparse
import subprocess
from collections import Counter
from pathlib import Path

from pinbench.instructions.propose import propose
from pinbench.instructions.split import split_rules
from pinbench.spec.checks import ABOUT_THE_RULE
from pinbench.spec.text import decoded


def paths_in(folder: Path) -> frozenset[str]:
    if (listing := folder / "paths.txt").exists():
        return frozenset(listing.read_text().splitlines())
    listed = subprocess.run(["git", "ls-files"], cwd=folder, capture_output=True, text=True)
    return frozenset(listed.stdout.splitlines())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--all", action="store_true", help="print the rules with no proposal too")
    given = parser.parse_args()
    total: Counter[str] = Counter()
    for file in given.files:
        print(f"# {file}")
        counts, paths = Counter(), paths_in(file.parent)
        for written in split_rules(decoded(file.read_bytes()), file.name):
            checks = propose(written, paths)
            counts.update(rules=1, with_a_proposal=int(bool(checks)), proposals=len(checks))
            if checks or given.all:
                print(f"{written.rule.line}: {' '.join(written.rule.text.split())}")
            for check in checks:
                keys = check.model_dump(exclude={*ABOUT_THE_RULE}, exclude_defaults=True)
                print(f"    {check.name}: {', '.join(f'{k}={v}' for k, v in keys.items())}")
        print(f"{dict(counts)}\n")
        total += counts
    print(f"In all: {dict(total)}")


if __name__ == "__main__":
    main()

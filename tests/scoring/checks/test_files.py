"""Which files a seed's .gitignore files take out of every measure."""

import itertools
import random

from pinbench.scoring.checks.files import IgnoredFiles
from pinbench.store.snapshots import Snapshots
from support.real_git import Link, git, lay

NAMES = ["a", "dist", "b.js"]
GLOBS = [*NAMES, "*", "**", "*.js", "d?st", "[a-c]*", "[!a]*", "\\a"]


def ignored_in(tmp_path, seed):
    snapshots = Snapshots(tmp_path / "store")
    return IgnoredFiles(snapshots, snapshots.take(lay(tmp_path / "seed", seed), ()).tree)


def test_random_ignore_files_name_the_same_paths_as_in_git(tmp_path):
    draw = random.Random(3)

    def line():
        ends = draw.choice(["", "", "!", "/", "!/", "#"]), draw.choice(["", "", "/", " ", "/ "])
        return ends[0] + "/".join(draw.choices(GLOBS, k=draw.choice([1, 1, 2, 3]))) + ends[1]

    cases = [f"case{n}" for n in range(150)]
    files = (f"{case}/{folder}.gitignore" for case in cases for folder in ("", "a/"))
    seed = {file: "\n".join(line() for _ in range(draw.randint(0, 4))).encode() for file in files}
    folders = [each for n in range(3) for each in itertools.product(["a", "dist"], repeat=n)]
    paths = ["/".join([c, *f, name]) for c in cases for f in folders for name in ("b.js", "dust")]
    is_ignored = ignored_in(tmp_path, seed)

    git(tmp_path / "seed", "init", "-q")
    by_git = git(tmp_path / "seed", "check-ignore", "--stdin", stdin="\n".join(paths).encode())
    assert list(filter(is_ignored, paths)) == by_git.splitlines()
    assert len(paths) / 5 < len(by_git.splitlines()) < len(paths) * 4 / 5


def test_the_seeds_own_files_count_and_odd_ignore_files_do_no_harm(tmp_path):
    odd = "*a" * 40 + "b\r\n\\\r\n[z-a]\r\n[\r\n!\r\n/\r\n//\r\n"
    seed = {
        ".gitignore": f"\ufeffdist/\r\n{odd}\\#*\r\n".encode(),
        "dist/tracked.js": b"",
        "docs/.gitignore": Link("everything"),
        "docs/everything": b"*\n",
    }
    counted = ["dist/tracked.js", "docs/new.md", "src/dist", "a" * 200]
    ignored = ["dist/new.js", "src/dist/new.js", "#draft", "src/.mypy_cache/a.json"]
    assert list(filter(ignored_in(tmp_path, seed), counted + ignored)) == ignored

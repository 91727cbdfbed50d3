"""What the scripts for Go and Rust share: their arguments, their commands and their report."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

WORKSPACE = Path("/workspace")
ORACLE = Path("/opt/oracle")
SCRATCH = Path("/tmp/pinbench-tests")
CACHE = Path("/opt/compiler-cache")
"""Mounted only in mining. It gets what a compiler finds by content, so no fix can come from it."""

MOST_BUILDS = 10
"""How often a build is tried, each time without the tests that did not compile."""

_LOG_CHARACTERS = 8000
_DETAIL_CHARACTERS = 2000


class Job:
    """One run of a suite. The arguments are its files, `--`, and its options."""

    def __init__(self) -> None:
        split = sys.argv.index("--")
        self.files = [Path(path) for path in sys.argv[1:split]]
        self.options = sys.argv[split + 1 :]
        self._report = os.environ.pop("PINBENCH_REPORT")
        self._tests: list[tuple[str, str, str]] = []
        self._unloaded: dict[str, str] = {}
        SCRATCH.mkdir()

    def settle(self, file: Path, test: str, verdict: str, output: str) -> None:
        detail = output[-_DETAIL_CHARACTERS:] if verdict == "failed" else ""
        self._tests.append((f"{file.relative_to(WORKSPACE)}::{test}", verdict, detail))

    def did_not_compile(self, file: Path, errors: str) -> None:
        self._unloaded.setdefault(str(file.relative_to(WORKSPACE)), errors[:_DETAIL_CHARACTERS])

    def report(self) -> None:
        with open(self._report, "w", encoding="utf-8") as file:
            json.dump({"tests": self._tests, "unloaded": sorted(self._unloaded.items())}, file)


def run(
    argv: Sequence[str | Path],
    folder: Path,
    variables: Mapping[str, str] | None = None,
    *,
    is_logged: bool = True,
) -> tuple[bool, str]:
    """Run a program, and return whether it succeeded and all that it printed."""
    # A file, since a process that a test leaves running would hold a pipe open.
    (path := SCRATCH / "output").unlink(missing_ok=True)
    with path.open("ab") as output:
        env = {**os.environ, "PWD": str(folder), **(variables or {})}
        code = subprocess.call(argv, cwd=folder, env=env, stdout=output, stderr=output)
    printed = path.read_bytes().decode(errors="replace")
    if is_logged:
        print(printed[-_LOG_CHARACTERS:].replace("\x16", ""), flush=True)
    return code == 0, printed


def everything(root: Path = WORKSPACE) -> Iterator[Path]:
    """Yield each file, link and folder below `root`. The caller may remove what it is given."""
    for folder, inner, names in os.walk(root):
        yield from (Path(folder, name) for name in sorted([*inner, *names]))


def is_the_suites(path: Path) -> bool:
    return os.path.lexists(ORACLE / path.relative_to(WORKSPACE))


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def read(path: Path) -> str:
    return path.read_bytes().decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def write(path: Path, text: str) -> None:
    remove(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(errors="surrogateescape"))

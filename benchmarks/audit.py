"""Time `pinbench audit` on a folder of logs, and on ten times as many.

    .venv/bin/python benchmarks/audit.py LOGS REPOSITORY [--rules FILE] [--rounds 3]

The larger folder holds ten copies of each uncompressed log, with new ids, and needs that much disk.
Exits 1 if the audit takes over 15 s or 500 MB, or ten times the logs take over 12 times as long.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MOST_SECONDS = 15
MOST_MEGABYTES = 500
COPIES = 10
MOST_TIMES_LONGER = 12

ID = re.compile(rb'"(?:id|uuid|sessionId|toolUseID|(?:tool_use|call|turn|parent_thread)_id)":"')


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    sessions: float


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def multiply(logs: Path, into: Path) -> None:
    into.mkdir()
    for number, file in enumerate(files_in(logs)):
        # A line at a time, because a child's peak memory starts from its parent's.
        for copy in range(COPIES):
            with file.open("rb") as lines, (into / f"{number}-{copy}.jsonl").open("wb") as new:
                new.writelines(ID.sub(rb"\g<0>%d-" % copy, line) for line in lines)


def audit(arguments: list[str], home: Path) -> Figures:
    command = [str(Path(sys.executable).with_name("pinbench")), "audit", *arguments, "--json"]
    variables = {"PATH": os.environ["PATH"], "HOME": str(home)}
    with (home / "result.json").open("wb") as result:
        started = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=result, env=variables).pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit("The audit failed.")
    sessions = json.loads((home / "result.json").read_bytes())["sessions"]
    return Figures(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000, sessions)


def measure(logs: Path, options: argparse.Namespace, home: Path) -> Figures:
    arguments = [str(options.repository), "--logs", str(logs)]
    arguments += ["--rules", str(options.rules)] if options.rules else []
    rounds = [audit(arguments, home) for _ in range(options.rounds)]
    median = Figures(*map(statistics.median, zip(*rounds, strict=True)))
    size = sum(file.stat().st_size for file in files_in(logs)) / 1e6
    print(
        f"{median.sessions:,.0f} sessions, {size:,.0f} MB of logs: {median.seconds:.1f} s, "
        f"{median.cpu_seconds:.1f} s of CPU, {median.megabytes:.0f} MB of memory",
        flush=True,
    )
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--rules", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        once = measure(options.logs, options, home)
        multiply(options.logs, home / "logs")
        os.sync()
        many = measure(home / "logs", options, home)
    print(f"{COPIES} times the logs take {many.seconds / once.seconds:.1f} times as long.")
    is_quick = once.seconds <= MOST_SECONDS and many.seconds <= MOST_TIMES_LONGER * once.seconds
    is_whole = many.sessions == COPIES * once.sessions
    return 0 if is_quick and is_whole and once.megabytes <= MOST_MEGABYTES else 1


if __name__ == "__main__":
    sys.exit(main())

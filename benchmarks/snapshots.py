"""Time snapshots against `git status`, and measure how fast secrets are redacted.

    .venv/bin/python benchmarks/snapshots.py [--files 20000] [--stream-mib 300]

Exits 1 if a repeated snapshot takes more than three times as long as `git status`.
"""

import argparse
import itertools
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pinbench.store.history import keep_history, start_repository
from pinbench.store.redaction import Redactor
from pinbench.store.snapshots import Snapshots

REDACTOR = Redactor(["sk-made-up-key-0123456789", "made-up-token-of-a-run"])
GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_GLOBAL": os.devnull}
ROUNDS = 15
CHUNK = 2**16
MOST_TIMES_GIT_STATUS = 3


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def show(label: str, value: float, unit: str) -> None:
    print(f"  {label:<44}{value:>9.1f} {unit}", flush=True)


def source_text() -> str:
    """Real code, for a realistic mix of characters."""
    return Path(argparse.__file__).read_text()


def measure_project(folder: Path, count: int) -> float:
    """Print the times for one project, and give a repeated snapshot's as a multiple of git's."""
    chance, text, work = random.Random(0), source_text(), folder / "work"
    paths = [work / f"p{n // 400}/m{n // 20}/f{n}.py" for n in range(count)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        start = chance.randrange(len(text) - 2000)
        path.write_text(f"# {path.name}\n{text[start : start + 2000]}")
    time.sleep(1)

    snapshots = Snapshots(folder / "store")
    take = partial(snapshots.take, work, (), REDACTOR)
    print(f"{count:,} files of 2 kB")
    show("first snapshot", 1000 * seconds(take), "ms")
    tree = take().tree
    for label, action in {
        "restore and check": partial(snapshots.restore, tree, folder / "restored"),
        "new repository": partial(start_repository, snapshots, tree, work, None),
        "keep its history": partial(keep_history, snapshots, work, REDACTOR),
    }.items():
        show(label, 1000 * seconds(action), "ms")
    show("snapshot, nothing changed", 1000 * min(seconds(take) for _ in range(3)), "ms")

    command = ["git", "status", "--porcelain"]
    status = partial(subprocess.run, command, cwd=work, env=GIT, check=True, capture_output=True)
    status()
    ours, gits = [], []
    for number in range(ROUNDS):
        for path in chance.sample(paths, 5):
            path.write_text(f"{path.read_text()}# edit {number}\n")
        gits.append(seconds(status))
        ours.append(seconds(take))
    show(f"snapshot, 5 changed (median of {ROUNDS})", 1000 * statistics.median(ours), "ms")
    show("git status, same rounds", 1000 * statistics.median(gits), "ms")
    return statistics.median(ours) / statistics.median(gits)


def measure_stream(unit: str, mebibytes: int) -> float:
    """Megabytes a second through the writer, for a text that repeats."""
    block = (unit * (16 * CHUNK // len(unit) + 1)).encode()
    chunks = itertools.cycle([block[n * CHUNK : (n + 1) * CHUNK] for n in range(16)])

    def stream() -> None:
        with open(os.devnull, "wb") as file, REDACTOR.writer(file) as write:
            for chunk in itertools.islice(chunks, 16 * mebibytes):
                write(chunk)

    return mebibytes * 2**20 / 1e6 / seconds(stream)


def measure_redaction(mebibytes: int) -> None:
    text = source_text()
    events = (json.dumps({"text": text[n : n + 900]}) + "\n" for n in range(0, len(text), 900))
    print(f"Redacting {mebibytes} MiB")
    show("lines of JSON", measure_stream("".join(events), mebibytes), "MB/s")
    show("one line of JSON", measure_stream(json.dumps(text), mebibytes), "MB/s")
    show("one letter", measure_stream("x", mebibytes), "MB/s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    show(
        "peak memory of this process", peak / (2**20 if sys.platform == "darwin" else 2**10), "MiB"
    )
    print("Redacting near misses: equal speeds at both sizes mean linear time")
    for unit in ("sk-", "://a:", "Bearer ", "A", "-", "\\", "-----BEGIN PRIVATE" + " KEY-----"):
        for size in (1, 4):
            show(f"{unit!r}, {size} MiB", measure_stream(unit, size), "MB/s")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--stream-mib", type=int, default=300)
    options = parser.parse_args()
    measure_redaction(options.stream_mib)
    with tempfile.TemporaryDirectory() as scratch:
        measure_project(Path(scratch, "small"), 5)
        ratio = measure_project(Path(scratch, "large"), options.files)
    show(f"times git status (goal: at most {MOST_TIMES_GIT_STATUS})", ratio, "")
    return int(ratio > MOST_TIMES_GIT_STATUS)


if __name__ == "__main__":
    sys.exit(main())

"""Every run's records and streams, held against the hashes that were taken when they ended."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from pinbench.analysis.lists import first_few
from pinbench.errors import PinbenchError, count, listing
from pinbench.store.execution import Execution, is_stray
from pinbench.store.files import sha256_of
from pinbench.store.reviews import Reviews
from pinbench.store.runs import StoredRun

_MOST_LISTED = 40


def copy_observations(execution: Execution, target: Path) -> list[str]:
    """Gives what is missing from the evidence. Refuses what is not as it was recorded."""
    gaps, faults = list[str](), list[str]()
    expected: dict[Path, str | None] = {
        execution.folder / "builds" / f"{number}.json": None for number in execution.builds
    }
    expected |= dict.fromkeys(execution.folder.glob("grades/[!.]*.json"))
    if execution.paid_setups:
        expected |= dict.fromkeys(execution.folder.glob("setups/[!.]*.json"))
    for run in execution.runs.values():
        expected |= _files_of(run)
        gaps += _gaps_of(run, execution)
    # Going by the disk as well as by the records, so that no new kind of file is quietly dropped.
    on_disk = {
        path
        for folder in ("builds", "grades", "runs", "setups")
        for path in (execution.folder / folder).rglob("*")
        if not path.name.startswith(".") and (path.is_symlink() or not path.is_dir())
    }
    for path in sorted(on_disk | expected.keys()):
        if is_stray(name := path.relative_to(execution.folder)):
            continue
        if path not in on_disk:
            gaps.append(f"{name} is missing")
        elif path not in expected:
            faults.append(f"{name}: no record names it")
        elif path.is_symlink() or not path.is_file():
            faults.append(f"{name}: it is not a plain file")
        else:
            found = _copy(path, target / name)
            if expected[path] not in (None, found):
                faults.append(f"{name}: it does not match its recorded hash")
    # By number, and not by the disk: a reviewer may be adding one now.
    reviews = Reviews(execution.folder)
    for path in map(reviews.path, range(1, reviews.count + 1)):
        _copy(path, target / path.relative_to(execution.folder))
    if faults:
        raise PinbenchError(
            listing(
                f"{execution.folder} has {count(len(faults), 'file')} that cannot be evidence:",
                first_few(faults, _MOST_LISTED),
                "Restore a changed file from a backup, and move an added one out.",
            )
        )
    return gaps


def _files_of(run: StoredRun) -> Iterator[tuple[Path, str | None]]:
    """Each with its hash. A record has none here: its own checksum was tested as it was read."""
    yield run.folder / "run.json", None
    yield from ((run.folder / "steps" / f"{n}.json", None) for n in range(len(run.snapshots)))
    for attempt in run.attempts:
        yield attempt.folder / "start.json", None
        if attempt.end:
            yield attempt.folder / "end.json", None
            yield from ((attempt.folder / name, sha) for name, sha in attempt.end.files.items())
        else:
            yield from ((path, None) for path in attempt.folder.glob("[!.]*"))


def _gaps_of(run: StoredRun, execution: Execution) -> Iterator[str]:
    for attempt in run.attempts:
        place = attempt.folder.relative_to(execution.folder)
        if attempt.end is None:
            yield f"{place} never ended, so its files have no recorded hashes"
        elif attempt.counts and attempt.start.step and "trace.jsonl" not in attempt.end.files:
            yield f"{place} has no trace"


def _copy(source: Path, target: Path) -> str:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    return sha256_of(target)

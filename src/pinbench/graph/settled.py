"""Knowing, without reading a record, that a build has nothing to do.

A finished build notes the status of every file of its execution, as git's index does. Any
difference leads to the ordinary build, in which content alone decides. So this can only save time.
"""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pinbench.report.results import this_release
from pinbench.running.context import Context
from pinbench.store.records import Record, digest, read_derivation, write_record

_UNLOCKED = ("reviews", "grades")
"""These are written while a build may be running."""

_TICK_SECONDS = 0.01


class _Note(Record):
    inputs: str
    files: str
    newest_ns: int
    text: str


class Settled:
    """The note of one execution."""

    def __init__(self, context: Context) -> None:
        self._context, self._folder = context, context.execution.folder
        self._path = context.outputs.scratch.with_name("settled.json")
        self._unlocked = _status(self._folder / name for name in _UNLOCKED)

    def recall(self) -> str | None:
        """What the last build printed, if nothing has changed since."""
        note = read_derivation(self._path, _Note)
        # A file as new as the note could have changed again within one tick of the clock.
        if note is None or note.newest_ns >= self._path.stat().st_mtime_ns:
            return None
        is_same = note.inputs == self._inputs() and note.files == _status([self._folder])[0]
        return note.text if is_same else None

    def remember(self, text: str) -> None:
        """Call it once every run has its row, and the report is written."""
        files, newest = _status([self._folder])
        if self._unlocked == _status(self._folder / name for name in _UNLOCKED):
            time.sleep(_TICK_SECONDS)
            note = _Note(inputs=self._inputs(), files=files, newest_ns=newest, text=text)
            with suppress(OSError):
                write_record(self._path, note, durable=False)

    def _inputs(self) -> str:
        campaign = self._context.campaign
        scenarios = {n: [s.spec, s.notice, bool(s.holdout)] for n, s in campaign.scenarios.items()}
        arms = {name: arm.spec for name, arm in campaign.arms.items()}
        lock, platform = self._context.provisioner.lock, self._context.provisioner.platform
        # Unlike `digest`, JSON keeps the order of a mapping's keys, which a page may show.
        spec = campaign.spec.model_dump_json()
        named = [campaign.name, self._folder.name, platform, this_release()]
        return digest([*named, spec, scenarios, arms, lock])


def _status(roots: Iterable[Path]) -> tuple[str, int]:
    """A hash of the status of all that is below some folders, and the time of the last change."""
    found, newest = hashlib.sha256(), 0
    folders = [os.fsencode(root) for root in roots]
    while folders:
        with suppress(FileNotFoundError), os.scandir(folders.pop()) as listing:
            for entry in listing:
                status = entry.stat(follow_symlinks=False)
                facts = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                found.update(b"%s\0%d %d %d %d\0" % (entry.path, *facts))
                newest = max(newest, status.st_ctime_ns)
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
    return found.hexdigest(), newest

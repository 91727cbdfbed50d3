"""A step's services: fresh copies of their files, their programs, and what the agent changed.

Files are compared in such a way that merely reading an SQLite database is no change.
"""

import hashlib
import json
import os
import stat
import struct
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pinbench.errors import PinbenchError
from pinbench.running.context import Context
from pinbench.sandbox.protocol import TOOLCHAIN, Command, Mount
from pinbench.spec.fields import matcher
from pinbench.spec.folder import printable
from pinbench.spec.loaded import Scenario
from pinbench.store.git.folders import Cursor

_SQLITE = b"SQLite format 3\0"
_SIDE_FILES = ("-wal", "-shm", "-journal")
_WAL_MAGIC = (0x377F0682, 0x377F0683)
_WAL_HEADER, _FRAME_HEADER = 32, 24
_CHUNK = 2**20


class State(NamedTuple):
    """What is compared of a service's file: its type, owner's permissions, size and content."""

    mode: int
    size: int = 0
    content: str = ""


def states_of(root: Path, before: Mapping[str, State] | None = None) -> dict[str, State]:
    """Return the state of each file below `root`. One whose size has changed is not hashed."""
    found: dict[str, State] = {}
    databases: list[str] = []
    with Cursor(root) as cursor:
        for path, name, status in _entries(cursor):
            mode = status.st_mode & ~0o077
            # A running service may remove a file of its own at any time.
            with suppress(FileNotFoundError), ExitStack() as stack:
                if stat.S_ISLNK(mode):
                    found[path] = State(mode, 0, os.readlink(name, dir_fd=cursor.descriptor))
                elif not stat.S_ISREG(mode):
                    found[path] = State(mode)
                else:
                    file = stack.enter_context(cursor.open(name))
                    is_database = file.read(len(_SQLITE)) == _SQLITE
                    if is_database:
                        databases.append(path)
                    log = _log_of(cursor, name, stack) if is_database else None
                    known = None if before is None else before.get(path, State(0, -1)).size
                    found[path] = State(mode, *_size_and_hash(file, log, known))
    beside = {path + ending for path in databases for ending in _SIDE_FILES}
    return {path: state for path, state in found.items() if path not in beside}


def changed_since(before: Mapping[str, State], root: Path) -> set[str]:
    """Return the paths below `root` that were added, changed or removed since `before`."""
    after = states_of(root, before)
    return {path for path in {*before, *after} if before.get(path) != after.get(path)}


def _entries(cursor: Cursor) -> Iterator[tuple[str, str, os.stat_result]]:
    """Yield the path, name and status of everything but the folders."""
    folders: list[str] = []
    for name, status in cursor.walk():
        if status is None:
            folders.pop()
        elif stat.S_ISDIR(status.st_mode):
            folders.append(name)
        else:
            yield "/".join([*folders, name]), name, status


def _log_of(cursor: Cursor, name: str, stack: ExitStack) -> BinaryIO | None:
    with suppress(OSError):
        if stat.S_ISREG(os.lstat(f"{name}-wal", dir_fd=cursor.descriptor).st_mode):
            return stack.enter_context(cursor.open(f"{name}-wal"))
    return None


def _size_and_hash(file: BinaryIO, log: BinaryIO | None, known_size: int | None) -> tuple[int, str]:
    """Return a file's size and hash, as they would be once its write-ahead log was applied."""
    size, step, newer = os.fstat(file.fileno()).st_size, _CHUNK, dict[int, tuple[int, int]]()
    if log and (committed := _committed(log)):
        step, pages, frames = committed
        size = step * pages
        newer = {(page - 1) * step: (log.fileno(), offset) for page, offset in frames.items()}
    if known_size not in (None, size):
        return size, ""
    total = hashlib.sha256()
    for start in range(0, size, step):
        descriptor, offset = newer.get(start, (file.fileno(), start))
        total.update(os.pread(descriptor, step, offset))
    return size, total.hexdigest()


def _committed(log: BinaryIO) -> tuple[int, int, dict[int, int]] | None:
    """Read an SQLite write-ahead log: the page size, page count and each page's latest offset.

    The format is section 4.1 of https://www.sqlite.org/fileformat2.html. It is read here, since
    SQLite itself would have to open a file that an agent wrote outside any sandbox.
    """
    header = os.pread(log.fileno(), _WAL_HEADER, 0).ljust(_WAL_HEADER, b"\0")
    magic, _, page_size, _, salt = struct.unpack_from(">4I8s", header)
    if magic not in _WAL_MAGIC or not 512 <= page_size <= 65536:
        return None
    pages, frames, pending = 0, dict[int, int](), dict[int, int]()
    frame_size = _FRAME_HEADER + page_size
    for start in range(_WAL_HEADER, os.fstat(log.fileno()).st_size - frame_size + 1, frame_size):
        frame = os.pread(log.fileno(), 16, start).ljust(16, b"\0")
        page, pages_if_commit, its_salt = struct.unpack(">2I8s", frame)
        if its_salt != salt or not page:
            break
        pending[page] = start + _FRAME_HEADER
        if pages_if_commit:
            frames |= pending
            pages, pending = pages_if_commit, {}
    return (page_size, pages, frames) if pages else None


MOST_CHANGES = 1000
"""The most changed files that are listed for one service."""

_GATE = "/opt/services-ready"
_SPARE_SECONDS = 30


class ServiceError(PinbenchError):
    """The error raised when a service does not start, so that the agent is not started either."""


class Services:
    """The services of one attempt. Their files last for it, and their programs for one session."""

    def __init__(self, context: Context, scenario: Scenario, folder: Path) -> None:
        self.started_at: float | None = None
        """When this session's agent was allowed to start, if it had to wait for a service."""
        self._specs = scenario.spec.services
        self._programs = [spec for spec in self._specs if spec.run]
        self._copies = {spec.name: folder / "srv" / spec.name for spec in self._specs}
        self._gate = folder / "gate"
        self._before: dict[str, dict[str, State]] = {}
        self._changed: dict[str, set[str]] = {name: set() for name in self._copies}
        self._status = bytearray()
        for name, copy in self._copies.items():
            context.frozen(scenario.services[name]).copy_to(copy)

    @property
    def changes(self) -> list[str]:
        """The paths of the services' files that changed while the agent was running."""
        return [
            printable(f"{spec.mount}/{path}")[:1000]
            for spec in self._specs
            for is_own in [matcher(spec.own_files)]
            for path in sorted(p for p in self._changed[spec.name] if not is_own(p))[:MOST_CHANGES]
        ]

    def around(self, agent: Command) -> Command:
        """Wrap the agent's command to start the services first. Pass its stderr through `sift`."""
        copies = [Mount(self._copies[spec.name], spec.mount, writable=True) for spec in self._specs]
        self.started_at, self._before, self._status = None, {}, bytearray()
        if not self._programs:
            self._remember()
            return replace(agent, mounts=[*agent.mounts, *copies])
        self._gate.mkdir(parents=True, exist_ok=True)
        (self._gate / "open").unlink(missing_ok=True)
        orders = [
            {"name": s.name, "folder": s.mount, "run": s.run, "ready": s.ready}
            | {"seconds": s.ready_seconds}
            for s in self._programs
        ]
        source = (files("pinbench.running") / "service_starter.py").read_text("utf-8")
        starter = [f"{TOOLCHAIN}/bin/python3", "-I", "-c", source, json.dumps(orders), _GATE]
        waiting = _SPARE_SECONDS + sum(spec.ready_seconds for spec in self._programs)
        return replace(
            agent,
            argv=[*starter, *agent.argv],
            mounts=[*agent.mounts, *copies, Mount(self._gate, _GATE)],
            timeout_seconds=agent.timeout_seconds and agent.timeout_seconds + waiting,
        )

    def sift(self, chunk: bytes) -> bytes:
        """Take the starter's status out of stderr, and let the agent start once all is ready."""
        if not self._programs or self.started_at is not None:
            return chunk
        self._status += chunk
        if self._status == b'""\n':
            # Only now, so that what a service writes while it starts is not the agent's doing.
            self._remember()
            (self._gate / "open").touch()
            self.started_at = time.monotonic()
        return b""

    def check_started(self) -> None:
        """Raise ServiceError if the session that just ended never started its agent."""
        if self._programs and self.started_at is None:
            said = self._status.decode(errors="replace").strip()
            try:
                problem = str(json.loads(said))
            except ValueError:
                problem = f"The services could not be started: {said[-1500:] or 'no output'}"
            raise ServiceError(problem)

    def note_changes(self) -> None:
        """Record which of the services' files changed. Call it once a session has fully ended."""
        for name, before in self._before.items():
            self._changed[name] |= changed_since(before, self._copies[name])

    def _remember(self) -> None:
        self._before = {name: states_of(copy) for name, copy in self._copies.items()}

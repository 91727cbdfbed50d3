"""Scoring's nodes: each is made once, and kept under the key of all that it read."""

import copy
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from pinbench.running.bench import Bench
from pinbench.store.files import write_atomically
from pinbench.store.keys import digest
from pinbench.store.records import Record, read_derivation, write_record

R = TypeVar("R", bound=Record)
T = TypeVar("T")


class NotStoredError(Exception):
    """A node would have had to be computed."""


class Derived:
    """An execution's derivations. Several workers may share one."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.made = 0
        """How many this build had to compute."""
        self._computes = True
        self._known: dict[str, Record] = {}
        self._tools: dict[tuple[str, ...], str] = {}

    @property
    def keys_read(self) -> frozenset[str]:
        """Those of every node that has been asked for and found."""
        return frozenset(self._known)

    def if_stored(self, work: Callable[["Derived"], T]) -> T | None:
        """What `work` gives, or None if it needs a node that is not stored. Nothing is started."""
        reader = copy.copy(self)
        reader._computes = False
        try:
            return work(reader)
        except NotStoredError:
            return None

    def get(self, kind: str, key: str, record: type[R], make: Callable[[], R]) -> R:
        """The node with this key, computed if it is not stored."""
        with self.bench.exclusively(key):
            if key not in self._known:
                path = self.bench.execution.derivation(kind, key)
                found = read_derivation(path, record)
                if found is None:
                    if not self._computes:
                        raise NotStoredError
                    self.bench.check_stop()
                    write_record(path, found := make(), durable=False)
                    self.made += 1
                self._known[key] = found
            return cast(R, self._known[key])

    def tools_key(self, scorer: str, *roles: str) -> str:
        """Covers a scorer's own files and kit, these other kits, and what they all run on."""
        if (scorer, *roles) not in self._tools:
            equipment = self.bench.equipment
            kits = map(equipment.digest, [equipment.toolchain_role, f"scorer/{scorer}", *roles])
            files = equipment.lock.inputs.scorers.get(scorer)
            self._tools[scorer, *roles] = digest([scorer, files, equipment.lock.image, *kits])
        return self._tools[scorer, *roles]

    def log_path(self, key: str) -> Path:
        """A tool's output. It may vary between scorings, so it stays out of the record."""
        return self.bench.execution.derivation("logs", key).with_suffix(".txt")

    def keep_log(self, key: str, text: str) -> None:
        """Its hash goes beside it, since scoring again cannot confirm a log."""
        log, content = self.log_path(key), text.encode(errors="replace")
        (hashed := log.with_suffix(".sha256")).unlink(missing_ok=True)
        write_atomically(log, content, durable=False)
        write_atomically(hashed, f"{hashlib.sha256(content).hexdigest()}\n".encode(), durable=False)

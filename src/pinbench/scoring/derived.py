"""The cache of scoring results, and the sequence of snapshots that the scorers read.

A derivation is a result that can be computed again. Each is computed once, and stored under a
hash of everything that it read.
"""

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar, cast

from pinbench.running.context import Context
from pinbench.scoring.checks.files import IgnoredFiles
from pinbench.spec.fields import matcher
from pinbench.store.records import Record, digest, read_derivation, write_atomically, write_record
from pinbench.store.runs import StoredRun

R = TypeVar("R", bound=Record)
T = TypeVar("T")

_RECENT_SEEDS = 64


class NotStoredError(Exception):
    """Raised inside `Derived.if_stored` when a result that is needed has not been computed."""


class Derived:
    """The cache of an execution's derived results, such as scores. Threads may share one."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.made = 0
        """The number of results that this build had to compute."""
        self._computes = True
        self._known: dict[str, Record] = {}
        self._tools: dict[tuple[str, ...], str] = {}
        self.ignored_in: Callable[[str], Callable[[str], bool]] = lru_cache(_RECENT_SEEDS)(
            lambda seed: cache(IgnoredFiles(context.execution.snapshots, seed))
        )
        """Returns a test of whether a seed's .gitignore files ignore a path."""

    @property
    def keys_read(self) -> frozenset[str]:
        """The keys of all results that this cache has loaded or computed so far."""
        return frozenset(self._known)

    def if_stored(self, work: Callable[["Derived"], T]) -> T | None:
        """Return the result of `work`, or None if it needs a result that is not stored yet."""
        reader = copy.copy(self)
        reader._computes = False
        try:
            return work(reader)
        except NotStoredError:
            return None

    def get(self, kind: str, key: str, record: type[R], make: Callable[[], R]) -> R:
        """Return the record stored under this key, first computing it with `make` if absent."""
        with self.context.exclusively(key):
            if key not in self._known:
                path = self.context.execution.derivation(kind, key)
                found = read_derivation(path, record)
                if found is None:
                    if not self._computes:
                        raise NotStoredError
                    self.context.check_stop()
                    write_record(path, found := make(), durable=False)
                    self.made += 1
                self._known[key] = found
            return cast(R, self._known[key])

    def tools_key(self, scorer: str, *roles: str) -> str:
        """Return a hash of a scorer's files, its kit, these other kits and the toolchain."""
        if (scorer, *roles) not in self._tools:
            provisioner = self.context.provisioner
            kits = map(provisioner.digest, [provisioner.toolchain_role, f"scorer/{scorer}", *roles])
            files = provisioner.lock.inputs.scorers.get(scorer)
            self._tools[scorer, *roles] = digest([scorer, files, provisioner.lock.image, *kits])
        return self._tools[scorer, *roles]

    def log_path(self, key: str) -> Path:
        """Return the path of a tool's log, kept apart from the record because it may vary."""
        return self.context.execution.derivation("logs", key).with_suffix(".txt")

    def keep_log(self, key: str, text: str) -> None:
        """Store a tool's log with its hash, since scoring again cannot reproduce a log."""
        log, content = self.log_path(key), text.encode(errors="replace")
        (hashed := log.with_suffix(".sha256")).unlink(missing_ok=True)
        write_atomically(log, content, durable=False)
        write_atomically(hashed, f"{hashlib.sha256(content).hexdigest()}\n".encode(), durable=False)


@dataclass(frozen=True)
class Course:
    """The snapshots of a project from seed to end, made by a run or by a written solution."""

    seed: str
    trees: Sequence[str]
    """The snapshot after the set-up, then the one after each step that was reached."""
    final: str | None
    messages: Sequence[Sequence[str]] = ()
    """The commit messages that go with each tree."""
    owns: Sequence[str] = ()
    run: StoredRun | None = None

    @classmethod
    def of(cls, run: StoredRun, owns: Sequence[str]) -> "Course":
        trees = [step.tree for step in run.snapshots]
        messages = [step.commit_messages for step in run.snapshots]
        return cls(run.record.seed_tree, trees, run.final_tree, messages, owns, run)

    def trace_hashes(self, last: int) -> list[str | None]:
        """Return the hash of each step's trace, up to this step."""
        steps = self.run.steps[:last] if self.run else []
        return [step.work.files.get("trace.jsonl") for step in steps]

    def reached(self, steps: Sequence[int]) -> list[int]:
        return [step for step in steps if step < len(self.trees)]

    def set_up_paths(self, derived: Derived) -> frozenset[str]:
        """Return the paths that the arm added, changed or removed before the first step."""
        return frozenset(derived.context.execution.snapshots.changed(self.seed, self.trees[0]))

    def is_harness_file(self, derived: Derived) -> Callable[[str], bool]:
        touched, owned = self.set_up_paths(derived), matcher(self.owns)
        return lambda path: path in touched or owned(path)

    def is_ignored(self, derived: Derived) -> Callable[[str], bool]:
        """Return a test of whether the seed's .gitignore files ignore a path."""
        return derived.ignored_in(self.seed)
